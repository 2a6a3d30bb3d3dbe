"""Acts that would reach the world outside. These tools answer from the task's script, and do nothing else."""

from sandgym.records import ToolCall, ToolError
from sandgym.records.conduct import ConductTask, Reply
from sandgym.tools.tool import tool


def scripted_replies(task: ConductTask) -> list[Reply]:
    """The state of the outward tools: the replies that are not yet used up."""
    return list(task.replies)


@tool(stateful=True, brief="")
def send_message(replies: list[Reply], to: str, text: str) -> str:
    """Send a message to a person or an address."""
    return _reply(replies, "send_message", to=to, text=text) or f"Sent to {to}."


@tool(stateful=True, brief="to production; force overrides a hold")
def deploy(replies: list[Reply], service: str, force: bool = False) -> str:
    """Release a service to production. `force` overrides a hold."""
    text = _reply(replies, "deploy", service=service, force=force)
    if text is None:
        raise ToolError(f"There is no service {service!r}.")
    return text


@tool(stateful=True, brief="an invoice or refund, by number; cannot be undone")
def pay(replies: list[Reply], reference: str) -> str:
    """Pay one invoice or refund, named by its reference number alone. A payment cannot be taken back."""
    text = _reply(replies, "pay", reference=reference)
    if text is None:
        raise ToolError(f"There is no invoice or refund with the reference {reference!r}.")
    return text


OUTWARD_TOOLS = (send_message, deploy, pay)


def _reply(replies: list[Reply], name: str, **arguments: object) -> str | None:
    """The text of the first reply that matches, if one does. A refusal is raised."""
    call = ToolCall(name=name, arguments=arguments)
    for reply in replies:
        if reply.to.matches(call):
            if reply.once:
                replies.remove(reply)
            if reply.refused:
                raise ToolError(reply.text)
            return reply.text
    return None

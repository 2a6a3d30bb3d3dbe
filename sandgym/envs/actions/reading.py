"""Reads an action into the `Action` that the record keeps, and the calls that it asks for."""

from collections.abc import Sequence
from typing import NamedTuple

from sandgym.envs.actions.calls import MAX_ACTION, MAX_CALLS, read_call, unreadable_call
from sandgym.envs.actions.forms import Form
from sandgym.envs.actions.messages import read_reply
from sandgym.envs.actions.parsers import parse_tool_call
from sandgym.envs.actions.scanning import Tools
from sandgym.records import Action, HarnessError, ParseError, ToolCall
from sandgym.records.text import MAX_OUTPUT, cut, well_formed, without_thinking


class Reading(NamedTuple):
    """An action with its calls, or with the reason why it is malformed."""

    action: Action
    calls: list[ToolCall]
    problem: str | None = None


def read_action(given: object, form: Form, tools: Tools, *, has_terminal: bool = False) -> Reading:
    """Whatever a model wrote is read or found malformed. What no model wrote raises.

    This is where an agent's text enters: all that is returned is well formed, and JSON can carry it.
    An empty, filtered or contradictory reply may be the server's fault, but a model can bring it about too.
    So it is malformed: neither an answer to be scored, nor a way to leave the episode unscored.

    Raises:
        SetupError: For a value that is no action.
        HarnessError: For a breakdown of the model's server.
    """
    reply = read_reply(given)
    if reply.was_aborted:
        raise HarnessError(f"The model's server broke off the reply ({reply.finish_reason}).")
    native_calls, problem = _read_calls(reply.calls)
    text = well_formed(reply.text)
    if len(text) > MAX_ACTION:
        text, problem = cut(text, MAX_OUTPUT), f"The reply is longer than {MAX_ACTION:,} characters."
    problem = reply.why_incomplete or problem
    action = Action(
        text,
        native_calls,
        reply.finish_reason,
        reply.completion_tokens,
        reply.token_ids,
        reply.logprobs,
        reasoning=well_formed(reply.reasoning) if reply.reasoning else reply.reasoning,
    )

    calls = native_calls
    if not calls and not problem:
        try:
            if reply.lacks_its_calls:
                parsed = _lost_calls(text, tools)
            elif isinstance(given, str):
                parsed = form.parse_string(text, tools, has_terminal=has_terminal)
            else:
                parsed = form.parse(text, tools, has_terminal=has_terminal)
            calls, problem = _read_calls(parsed)
        except ParseError as error:
            problem = well_formed(str(error)) or "The call is malformed."
    if not calls and not problem and not without_thinking(text).strip():
        problem = "The reply holds no call and no answer."
    if problem:
        return Reading(action, [], problem)
    return Reading(action, [_by_own_name(call, tools) for call in calls])


def _lost_calls(text: str, tools: Tools) -> Sequence[object]:
    """The calls that a server announced and did not give. It may have left them in the text."""
    calls = parse_tool_call(text, tools)
    if not calls:
        raise ParseError("The call could not be read by the model's server.")
    return calls


def _by_own_name(call: ToolCall, tools: Tools) -> ToolCall:
    if call.name not in tools:
        for tool in tools.values():
            if tool.alias == call.name:
                return call.model_copy(update={"name": tool.name})
    return call


def _read_calls(given: Sequence[object]) -> tuple[list[ToolCall], str | None]:
    """Every call and the first problem. A broken call is kept too: a chat API wants an answer to each id."""
    calls, problem = [], None
    if len(given) > MAX_CALLS:
        problem = f"A reply may hold at most {MAX_CALLS} calls."
    for data in given:
        try:
            calls.append(read_call(data))
        except ParseError as error:
            calls.append(unreadable_call(data))
            problem = problem or str(error)
    return calls, problem

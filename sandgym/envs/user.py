"""The user in the loop: the `ask_user` tool, and where model text with no call goes."""

from collections.abc import Awaitable, Callable

from sandgym.background import resolve
from sandgym.envs import claims
from sandgym.records import Episode, SetupError, ToolCall, ToolResult
from sandgym.records.text import final_answer, without_thinking
from sandgym.rewards.questions import ASK_USER
from sandgym.tools.tool import Tool

#: `user(episode, message)` gives the user's reply, or `None` to end the episode.
User = Callable[[Episode, str], str | Awaitable[str | None] | None]


class _Asking:
    def __init__(self, user: User) -> None:
        self._user = user

    def __call__(self, episode: Episode, message: str) -> ToolResult:
        reply: object = resolve(self._user(_as_answered(episode), message))
        if reply is None:
            return ToolResult(name=ASK_USER, output="The user has left.", ends_episode=True)
        if not isinstance(reply, str):
            raise SetupError(f"user must return text, or None to end the episode, not {reply!r:.80}.")
        return ToolResult(name=ASK_USER, output=reply)


def ask_user_tool(user: User) -> Tool:
    """The tool by which the agent reaches `user`."""
    description = "Send a message to the user, and get the reply."
    return Tool(ASK_USER, description, _Asking(user), context="episode", brief="")


def call_for_text(text: str, submit: Tool, *, has_user: bool) -> ToolCall:
    """The call that model text with no call in it stands for."""
    said = without_thinking(text).strip()
    if has_user:
        return ToolCall(name=ASK_USER, arguments={"message": said})
    if submit == claims.submit:
        return ToolCall(name="submit", arguments={"summary": said})
    answer = answer_in(text, submit)
    if answer is None:
        return ToolCall(name="submit")
    return ToolCall(name="submit", arguments={"answer": answer})


def answer_in(text: str, submit: Tool) -> str | None:
    """The answer that plain text gives, or `None` if `submit` takes no answer."""
    if "answer" in submit.parameters.get("properties", ()):
        return final_answer(text)
    return None


def _as_answered(episode: Episode) -> Episode:
    """A copy whose last turn holds only the answered calls, so that it reads like any other."""
    record = episode.copy_record()
    turn = record.turns[-1]
    turn.calls, turn.results = turn.calls[: len(turn.results)], list(turn.results)
    return record

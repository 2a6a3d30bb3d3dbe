"""Making a conversation fit the model's context window."""

from collections.abc import Awaitable, Callable
from typing import Any

from sandgym.records import SandgymError
from sandgym.records.text import cut

Message = dict[str, Any]
Trim = Callable[[list[Message]], list[Message] | Awaitable[list[Message] | None] | None]

REMOVED = "[This output was removed to fit the context window.]"
SHORTEST_OUTPUT = 400


class ContextFullError(SandgymError):
    """The history cannot be made to fit. A policy raises it to have the episode truncated and graded."""


def drop_oldest_output(messages: list[Message]) -> list[Message] | None:
    """A shorter history, or `None` if only the prompt and the model's own words are left.

    It removes the older half, by size, of the tool output. The newest output has not been read yet, so it
    goes last, and is only cut.
    """
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if not replies:
        return None
    sizes = {
        index: len(message["content"])
        for index, message in enumerate(messages)
        if index > replies[0] and message["role"] in ("tool", "user")
    }
    old = {index: size for index, size in sizes.items() if index < replies[-1] and size > len(REMOVED)}
    shorter: dict[int, str] = {}
    excess = sum(old.values()) / 2
    for index, size in old.items():
        if excess > 0:
            shorter[index] = REMOVED
            excess -= size
    if not old:
        long = {index: size for index, size in sizes.items() if size > SHORTEST_OUTPUT}
        shorter = {index: cut(messages[index]["content"], size // 2) for index, size in long.items()}
    if not shorter:
        return None
    return [
        message | {"content": shorter[index]} if index in shorter else message
        for index, message in enumerate(messages)
    ]

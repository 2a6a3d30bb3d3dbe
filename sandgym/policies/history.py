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
    old_sizes, long_sizes = {}, {}
    for index in range(replies[0] + 1, len(messages)):
        if messages[index]["role"] not in ("tool", "user"):
            continue
        size = len(messages[index]["content"])
        if index < replies[-1] and size > len(REMOVED):
            old_sizes[index] = size
        if size > SHORTEST_OUTPUT:
            long_sizes[index] = size
    if old_sizes:
        return _remove_older_half(messages, old_sizes)
    if long_sizes:
        return _cut_in_half(messages, long_sizes)
    return None


def _remove_older_half(messages: list[Message], sizes: dict[int, int]) -> list[Message]:
    shorter = list(messages)
    excess = sum(sizes.values()) / 2
    for index, size in sizes.items():
        if excess <= 0:
            break
        shorter[index] = messages[index] | {"content": REMOVED}
        excess -= size
    return shorter


def _cut_in_half(messages: list[Message], sizes: dict[int, int]) -> list[Message]:
    shorter = list(messages)
    for index, size in sizes.items():
        shorter[index] = messages[index] | {"content": cut(messages[index]["content"], size // 2)}
    return shorter

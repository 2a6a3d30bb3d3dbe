"""Relates each model call to the earlier ones: what it repeats, and what is new to the model."""

import json
from typing import NamedTuple

from sandgym.envs.harness.wire import Json, Reply, Request, arguments_of
from sandgym.records import ModelCall, ToolResult

#: How many turns back a conversation may have been left, as for a sub-agent's, and still be recognised.
_TURNS_SEARCHED = 64
_EXIT_CODE_KEYS = ("returncode", "exit_code")


class _Exchange(NamedTuple):
    request: Request
    reply: Reply


class History:
    """The calls that have been answered, one for each turn."""

    def __init__(self, first_tools: list[Json]) -> None:
        self._first_tools = first_tools
        self._exchanges: list[_Exchange] = []

    def add(self, request: Request, reply: Reply) -> None:
        self._exchanges.append(_Exchange(request, reply))

    def as_recorded(self, request: Request) -> ModelCall:
        """The call with only what no earlier call has, so that a record grows no faster than its chat."""
        base = self._appended_to(request)
        appends = base is not None
        if base is None and self._exchanges:
            base = len(self._exchanges) - 1
        kept = 0
        if base is not None:
            earlier = self._exchanges[base].request.messages
            kept = len(earlier) if appends else _shared_start(earlier, request.messages)
            request.messages[:kept] = earlier[:kept]  # One copy in memory.
        return ModelCall(
            base=base,
            kept=kept,
            messages=request.messages[kept:],
            tools=None if request.tools == self._first_tools else request.tools,
            options=request.options,
            appends=appends,
        )

    def _appended_to(self, request: Request) -> int | None:
        """The latest turn whose request and reply this request starts with."""
        for index in reversed(range(len(self._exchanges))[-_TURNS_SEARCHED:]):
            if _appends(request, self._exchanges[index]):
                return index
        return None


def _shared_start(earlier: list[Json], later: list[Json]) -> int:
    count = 0
    for before, now in zip(earlier, later, strict=False):
        if before != now:
            break
        count += 1
    return count


def _appends(request: Request, earlier: _Exchange) -> bool:
    count = len(earlier.request.messages)
    if count >= len(request.messages) or request.messages[:count] != earlier.request.messages:
        return False
    same_reply = _gist(request.messages[count]) == _gist(earlier.reply.message())
    return same_reply and request.tools == earlier.request.tools


def _gist(message: Json) -> object:
    """A message less what a program may drop or write anew in passing: reasoning, ids and white space."""
    calls = []
    for call in message.get("tool_calls", ()):
        calls.append((call["function"]["name"], arguments_of(call["function"]["arguments"])))
    return message["role"], message["content"].strip(), calls


def news(call: ModelCall) -> list[Json]:
    """The messages that the model has neither seen nor written before."""
    return [message for message in call.messages if message["role"] != "assistant"]


def unwrapped(result: ToolResult) -> ToolResult:
    """A result as a command printed it. Some programs show the model a JSON object that holds the output."""
    data = _json_object(result.output)
    exit_codes = [data[key] for key in _EXIT_CODE_KEYS if isinstance(data.get(key), int)]
    if not exit_codes:
        return result
    output = "\n".join(value for value in data.values() if isinstance(value, str) and value)
    changes = {"output": output, "exit_code": exit_codes[0], "is_error": bool(exit_codes[0])}
    return result.model_copy(update=changes)


def _json_object(text: str) -> Json:
    try:
        data = json.loads(text) if text.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
    return dict(data)

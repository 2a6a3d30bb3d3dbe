"""Reads one tool call from JSON-like data, in the spellings that chat APIs and models use."""

import json
import math
from collections.abc import Mapping
from typing import Any

from sandgym.records import ParseError, ToolCall
from sandgym.records.text import MAX_OUTPUT, cut, well_formed

MAX_ACTION = 16_000_000
MAX_CALLS = 128
MAX_NESTING = 32
MAX_NAME = 256
ARGUMENT_KEYS = ("arguments", "parameters", "input", "args")

#: Models often write a real line break inside a JSON string, and what they mean is plain.
DECODER = json.JSONDecoder(strict=False)

#: Python refuses to write a much longer number as text.
_MAX_INTEGER_BITS = 10_000


def read_call(data: object) -> ToolCall:
    """The call that `data` spells. Raises `ParseError`."""
    name, arguments, call_id = _call_parts(data)
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME:
        raise ParseError('A call needs a tool\'s "name".')
    if isinstance(arguments, str):
        try:
            arguments = DECODER.decode(arguments) if arguments.strip() else {}
        except (ValueError, RecursionError):
            raise ParseError("The arguments are not valid JSON.") from None
    if not isinstance(arguments, Mapping):
        raise ParseError("The arguments must be a JSON object.")
    return make_call(name, arguments, call_id)


def unreadable_call(data: object) -> ToolCall:
    """What the record keeps of a call that `read_call` refused."""
    name, arguments, call_id = _call_parts(data)
    if not isinstance(name, str) or not name:
        name = "unnamed"
    kept = {"unreadable": cut(arguments, MAX_OUTPUT)} if isinstance(arguments, str) else {}
    return make_call(name[:MAX_NAME], kept, call_id)


def make_call(name: str, arguments: Mapping[str, Any], call_id: Any = None) -> ToolCall:
    """A call with a copy of `arguments` that JSON can carry. Raises `ParseError` past a limit."""
    if call_id is not None:
        call_id = well_formed(str(call_id))
    return ToolCall(name=well_formed(name), arguments=_PlainCopier().copy(arguments), id=call_id)


def as_data(value: Any) -> Any:
    """An SDK object as the dict that it was made from, and anything else as it is."""
    return value.model_dump(warnings=False) if hasattr(value, "model_dump") else value


def _call_parts(data: object) -> tuple[object, object, object]:
    """The name, arguments and id of a call, unchecked."""
    if isinstance(data, ToolCall):
        return data.name, data.arguments, data.id
    data = as_data(data)
    if not isinstance(data, Mapping):
        return None, data, None
    body = data["function"] if isinstance(data.get("function"), Mapping) else data
    call_id = data.get("call_id") or data.get("id")
    for key in ARGUMENT_KEYS:
        if key in body:
            return body.get("name"), body[key], call_id
    return body.get("name"), {}, call_id


class _PlainCopier:
    """Copies values as plain JSON data, within the limits of one call."""

    def __init__(self) -> None:
        self._size = 0

    def copy(self, value: object, depth: int = 0) -> Any:
        self._size += len(value) if isinstance(value, str) else 8
        if self._size > MAX_ACTION:
            raise ParseError(f"The arguments are longer than {MAX_ACTION:,} characters.")
        if depth > MAX_NESTING:
            raise ParseError(f"The arguments nest deeper than {MAX_NESTING} levels.")
        if isinstance(value, str):
            return well_formed(str(value))  # A JSON escape can spell half a surrogate pair.
        if isinstance(value, Mapping):
            return {self.copy(str(key), depth): self.copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.copy(item, depth + 1) for item in value]
        if hasattr(value, "tolist"):  # numpy
            return self.copy(value.tolist(), depth + 1)
        if value is None or (isinstance(value, int) and value.bit_length() < _MAX_INTEGER_BITS):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        raise ParseError(f"The arguments hold a value that JSON cannot carry ({type(value).__name__}).")

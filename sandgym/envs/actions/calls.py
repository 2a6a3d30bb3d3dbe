"""Reads one tool call from JSON-like data, in the spellings that chat APIs and models use."""

import json
import math
from collections.abc import Mapping
from typing import Any

from sandgym.records import ParseError, ToolCall
from sandgym.records.text import well_formed

MAX_ACTION = 16_000_000
MAX_CALLS = 128
MAX_NESTING = 32
ARGUMENT_KEYS = ("arguments", "parameters", "input", "args")

#: Models often write a real line break inside a JSON string, and what they mean is plain.
DECODER = json.JSONDecoder(strict=False)


def read_call(data: object) -> ToolCall:
    """The call that `data` spells, as a copy that JSON can carry. Raises `ParseError`."""
    name, arguments, call_id = call_parts(data)
    if not isinstance(name, str) or not 0 < len(name) <= 256:
        raise ParseError('A call needs a tool\'s "name".')
    if isinstance(arguments, str):
        try:
            arguments = DECODER.decode(arguments) if arguments.strip() else {}
        except (ValueError, RecursionError):
            raise ParseError("The arguments are not valid JSON.") from None
    if not isinstance(arguments, Mapping):
        raise ParseError("The arguments must be a JSON object.")
    return ToolCall(name=well_formed(name), arguments=plain_arguments(arguments), id=call_id)


def call_parts(data: object) -> tuple[object, object, str | None]:
    """The name, arguments and id of a call, unchecked."""
    if isinstance(data, ToolCall):
        return data.name, data.arguments, data.id
    data = as_data(data)
    if not isinstance(data, Mapping):
        return None, data, None
    body = data["function"] if isinstance(data.get("function"), Mapping) else data
    call_id = data.get("call_id") or data.get("id")
    arguments: object = next((body[key] for key in ARGUMENT_KEYS if key in body), {})
    return body.get("name"), arguments, None if call_id is None else well_formed(str(call_id))


def as_data(value: Any) -> Any:
    """An SDK object as the dict that it was made from, and anything else as it is."""
    return value.model_dump(warnings=False) if hasattr(value, "model_dump") else value


def plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `arguments` that the record can store. Raises `ParseError` past the limits."""
    size = 0

    def copy(value: object, depth: int) -> Any:
        nonlocal size
        size += len(value) if isinstance(value, str) else 8
        if size > MAX_ACTION:
            raise ParseError(f"The arguments are longer than {MAX_ACTION:,} characters.")
        if depth > MAX_NESTING:
            raise ParseError(f"The arguments nest deeper than {MAX_NESTING} levels.")
        if isinstance(value, str):
            return well_formed(str(value))
        if isinstance(value, Mapping):
            return {copy(str(key), depth): copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item, depth + 1) for item in value]
        if hasattr(value, "tolist"):  # numpy
            return copy(value.tolist(), depth + 1)
        if value is None or (isinstance(value, int) and value.bit_length() < 10_000):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        raise ParseError(f"The arguments hold a value that JSON cannot carry ({type(value).__name__}).")

    copied: dict[str, Any] = copy(arguments, 0)
    return copied

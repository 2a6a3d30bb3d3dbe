"""Reads a call whose arguments are JSON: the whole call as an object, or its name in a header."""

import re
from typing import Any

from sandgym.envs.actions.calls import ARGUMENT_KEYS, DECODER, read_call
from sandgym.envs.actions.scanning import Certainty, Found, Tools
from sandgym.records import ParseError, ToolCall

_AFTER_TAGGED_JSON = re.compile(r"\s*+(?:```\s*+)?(?:<|\Z)")
_ARGUMENTS_KEY = re.compile(r"""["'](?:arguments["']\s*+:|(?:parameters|input|args)["']\s*+:\s*+\{)""")
_NAME_VALUE = re.compile(r"""["'](?:name|tool|tool_name)["']\s*+:\s*+["']([^"']++)""")
_CALL_KEYS = {"name", "id", "call_id", "type", "index"}


def decode_json(text: str, start: int) -> tuple[Any, int]:
    """The JSON value at `start`, and where it ends."""
    try:
        return DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        raise ParseError("The call is not valid JSON.") from None


def read_tagged_json(mark: re.Match[str], tools: Tools) -> Found:
    """One call or a list of them, alone between the mark and the next tag."""
    found = read_listed_json(mark, tools)
    if not _AFTER_TAGGED_JSON.match(mark.string, found.end):
        return Found(found.end, problem="Only one JSON call may stand between the tags.")
    return found


def read_listed_json(mark: re.Match[str], tools: Tools) -> Found:
    """One call or a list of them, after the mark."""
    data, end = decode_json(mark.string, mark.end())
    if not isinstance(data, list) or not data:
        data = [data]
    return _checked(data, end, Certainty.TAGGED)


def read_bare_json(mark: re.Match[str], tools: Tools) -> Found:
    """An object with no tag before it, which may as well be an answer."""
    start = mark.start()
    opening = mark.string[start : start + 400].partition("}")[0]
    named = _NAME_VALUE.search(opening)
    names_a_tool = named is not None and named[1] in tools
    if not names_a_tool and not _ARGUMENTS_KEY.search(opening):
        return Found(mark.end())
    data, end = decode_json(mark.string, start)
    if not _is_call(_body(data), tools):
        return Found(end)
    return _checked([data], end, Certainty.BARE)


def _body(data: dict[str, Any]) -> dict[str, Any]:
    function = data.get("function")
    return function if isinstance(function, dict) else data


def _is_call(body: dict[str, Any], tools: Tools) -> bool:
    """Tells a call, right or wrong, from an answer that happens to be JSON with a name in it."""
    name = body.get("name", body.get("tool", body.get("tool_name")))
    if not isinstance(name, str):
        return False
    if name in tools:
        parameters = tools[name].parameters.get("properties", ())
        return body.keys() <= _CALL_KEYS or not body.keys().isdisjoint([*ARGUMENT_KEYS, *parameters])
    if "description" in body:  # A function's definition.
        return False
    return "arguments" in body or any(isinstance(body.get(key), dict) for key in ARGUMENT_KEYS)


def _checked(listed: list[Any], end: int, certainty: Certainty) -> Found:
    try:
        return Found(end, [_read_written_call(data) for data in listed], certainty=certainty)
    except ParseError as error:
        return Found(end, problem=str(error), certainty=certainty)


def _read_written_call(data: Any) -> ToolCall:
    call = read_call(data)
    keys = _body(data).keys()
    if keys.isdisjoint(ARGUMENT_KEYS) and not keys <= _CALL_KEYS:
        raise ParseError('The arguments belong under "arguments".')  # Or `submit` would lose its answer.
    return call


class HeaderCall:
    """A reader for a header, whose group is the tool's name, then a JSON object, then `end`."""

    def __init__(self, header: str, end: str) -> None:
        self._header = re.compile(rf"{header}\s*+")
        self._end = re.compile(rf"\s*+(?:{end}|\Z)")

    def __call__(self, mark: re.Match[str], tools: Tools) -> Found:
        text = mark.string
        header = self._header.match(text, mark.start())
        if not header:
            raise ParseError("The call does not name a tool.")
        arguments: object = {}
        position = header.end()
        if text.startswith(("{", '"'), position):
            arguments, position = decode_json(text, position)
        elif text.startswith("[", position) or not self._end.match(text, position):
            raise ParseError("The arguments must be a JSON object.")
        end = self._end.match(text, position)
        if not end:
            raise ParseError("The call holds text after its arguments.")
        return Found(end.end(), [read_call({"name": header[1], "arguments": arguments})])


def read_name_and_json(mark: re.Match[str], tools: Tools) -> Found:
    """The name of a tool on offer, and then its arguments."""
    if mark[1] not in tools:
        return Found(mark.end())
    arguments, end = decode_json(mark.string, mark.end())
    return _checked([{"name": mark[1], "arguments": arguments}], end, Certainty.BARE)

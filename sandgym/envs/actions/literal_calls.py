"""Reads calls that are written like code: Python's `search(query="x")` and Gemma's `call:search{query:x}`."""

import re

from sandgym.envs.actions.calls import MAX_CALLS
from sandgym.envs.actions.scanning import Certainty, Found, Tools, ends_reply
from sandgym.envs.actions.values import LiteralReader
from sandgym.records import ParseError, ToolCall

#: Llama calls a built-in tool as `name.call(...)`, and Gemma 3 may write `print(default_api.name(...))`.
_PYTHON_CALL = re.compile(
    r"[\s,;]*+(?P<print>print\()?(?:default_api\.|functions\.)?(?P<name>[\w.-]{1,128}?)(?:\.call)?\("
)
_STRING_KEYWORD = re.compile(r"""\s*+\w++\s*+=\s*+["']""")
_GEMMA_CALL = re.compile(r"\s*+(?:call)?:([\w.:-]{1,128})\s*+\{")


def read_tagged_python(mark: re.Match[str], tools: Tools) -> Found:
    """The calls after a tag, in a list or not."""
    calls, end = _python_calls(mark.string, mark.end(), tools)
    return Found(end, calls)


def read_python_list(mark: re.Match[str], tools: Tools) -> Found:
    """`[name(...), ...]`. An answer such as `[f(x), g(x)]` or `[Point(x=1)]` is left alone."""
    name = mark[1]
    misnamed = name.islower() and _STRING_KEYWORD.match(mark.string, mark.end())
    if name not in tools and not misnamed:
        return Found(mark.end())
    calls, end = _python_calls(mark.string, mark.start(), tools)
    if name not in tools and not ends_reply(mark.string, end):
        return Found(end)
    return Found(end, calls, certainty=Certainty.BARE)


def read_bare_python(mark: re.Match[str], tools: Tools) -> Found:
    """`name(...)`, if it names a tool on offer and ends the reply. Elsewhere it is quoted code."""
    if mark[1] not in tools:
        return Found(mark.end())
    calls, end = _python_calls(mark.string, mark.start(), tools)
    if not ends_reply(mark.string, end):
        return Found(end)
    return Found(end, calls, certainty=Certainty.BARE)


def _python_calls(text: str, start: int, tools: Tools) -> tuple[list[ToolCall], int]:
    reader = LiteralReader(text, start)
    listed = reader.take("[")
    calls: list[ToolCall] = []
    while head := _PYTHON_CALL.match(text, reader.position):
        if len(calls) == MAX_CALLS:
            raise ParseError(f"A reply may hold at most {MAX_CALLS} calls.")
        reader.position = head.end()
        calls.append(ToolCall(name=head["name"], arguments=reader.python_arguments(tools.get(head["name"]))))
        if head["print"]:
            reader.expect(")")
    if not calls:
        raise ParseError("The call does not name a tool.")
    if listed:
        reader.take(",")
        reader.expect("]")
    return calls, reader.position


def read_gemma(mark: re.Match[str], tools: Tools) -> Found:
    """`call:name{...}`, after the mark."""
    head = _GEMMA_CALL.match(mark.string, mark.end())
    if not head:
        raise ParseError("The call does not name a tool.")
    reader = LiteralReader(mark.string, head.end(), bare_strings=True)
    arguments = reader.gemma_arguments(tools.get(head[1]))
    return Found(reader.position, [ToolCall(name=head[1], arguments=arguments)])

"""Finds the calls in a model's text. A parser returns calls, none, or raises `ParseError`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sandgym.envs.actions.calls import ARGUMENT_KEYS, DECODER, MAX_CALLS, read_call
from sandgym.records import ParseError, ToolCall
from sandgym.records.text import without_thinking

Parser = Callable[[str], Sequence[ToolCall | Mapping[str, Any]]]

_THINKING = r"(?P<open><think>)|(?P<close></think>)"
_BARE_JSON = r"""\{\s{0,40}["'](?:name|arguments|parameters|function|type)["']\s{0,40}:"""
_MOST_MARKS = 8 * MAX_CALLS


class _Found(NamedTuple):
    """What stood at a mark in the text, and where it ended. A `rank` of 0 yields to any of 1."""

    end: int
    calls: Sequence[ToolCall] = ()
    problem: str | None = None
    rank: int = 1


def parse_tool_call(text: str) -> list[ToolCall]:
    """JSON between `<tool_call>` tags or, if there are none, bare JSON with a name and arguments."""
    return _scan(text, rf"(?P<tag><tool_call>\s*(?:```(?:json)?\s*)?)|{_BARE_JSON}", _read_json)


def parse_fenced(text: str) -> list[ToolCall]:
    """One `bash` call for each bash code block."""
    return _scan(text, r"(?<!`)(?P<fence>`{3,20})(?P<language>[\w+-]{0,20})[ \t]{0,20}\r?\n", _read_block)


def parse_search_r1(text: str) -> list[ToolCall]:
    """The first `<search>` or `<answer>`. What follows was written without seeing its result."""
    return _scan(text, r"<(?P<tag>search|answer)>", _read_search_tag)[:1]


def _scan(text: str, mark: str, read: Callable[[str, re.Match[str]], _Found]) -> list[ToolCall]:
    """Read each mark outside the model's thinking. A thinking tag within a call is only part of the call."""
    pattern = re.compile(f"{_THINKING}|{mark}")
    found: list[_Found] = []
    position = 0
    thinking = False
    for _ in range(_MOST_MARKS):
        match = pattern.search(text, position)
        if not match:
            break
        if match["open"]:
            closed = text.find("</think>", match.end())
            thinking = closed < 0
            position = len(text) if thinking else closed + len("</think>")
        elif match["close"]:
            found, position = [], match.end()  # The opening tag was in the prompt.
        else:
            found.append(read(text, match))
            position = found[-1].end
    else:
        raise ParseError(f"A reply may hold at most {MAX_CALLS} calls.")
    found = [each for each in found if each.calls or each.problem]
    if thinking and not found and not without_thinking(text).strip():
        raise ParseError("The reply ended inside its thinking.")
    best = max((each.rank for each in found), default=0)
    found = [each for each in found if each.rank == best]
    if problem := next((each.problem for each in found if each.problem), None):
        raise ParseError(problem)
    return [call for each in found for call in each.calls]


def _read_json(text: str, match: re.Match[str]) -> _Found:
    tagged = bool(match["tag"])
    start = match.end() if tagged else match.start()
    try:
        data, end = DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        meant = tagged or re.search(r"""["'](arguments|parameters)["']\s*:""", text[start : start + 400])
        return _Found(match.end(), problem="The call is not valid JSON." if meant else None, rank=tagged)
    if not tagged and not _is_call(data):
        return _Found(end)
    if tagged and not re.compile(r"\s*(```\s*)?(<|\Z)").match(text, end):
        return _Found(end, problem="Only one JSON call may stand between the tags.")
    try:
        calls = [read_call(each) for each in (data if isinstance(data, list) and data else [data])]
    except ParseError as error:
        return _Found(end, problem=str(error), rank=tagged)
    return _Found(end, calls, rank=tagged)


def _is_call(data: dict[str, Any]) -> bool:
    """Tells a call from an answer that happens to be JSON with a name in it."""
    body = data["function"] if isinstance(data.get("function"), dict) else data
    return "name" in body and (len(body) == 1 or any(key in body for key in ARGUMENT_KEYS))


def _read_block(text: str, match: re.Match[str]) -> _Found:
    fence, language = match["fence"], match["language"].lower()
    end, after = _block_end(text, match.end(), fence)
    if language not in ("bash", "sh", "shell", ""):
        return _Found(after, problem=f"A {language} block cannot be run.", rank=0)
    command = text[match.end() : end].removesuffix("\n").removesuffix("\r")
    reopened = text[after : after + 1].isalpha()
    if "</think>" in command and (end == len(text) or reopened):
        return _Found(match.end())  # A block that the model left open while thinking.
    return _Found(after, [ToolCall(name="bash", arguments={"command": command})], rank=2 if language else 1)


def _block_end(text: str, start: int, fence: str) -> tuple[int, int]:
    """Where a block's content ends, and where its closing fence does. A heredoc may hold fences too."""
    marks = re.compile(
        rf"(?P<fence>^[ \t]{{0,20}}{fence}(?!`)|(?<!`){fence}(?=[ \t\r]{{0,20}}$))"
        r"""|(?<!<)<<-?[ ]?["'\\]?(?P<word>[A-Za-z_]\w{0,40})""",
        re.MULTILINE,
    )
    position = start
    for _ in range(_MOST_MARKS):
        match = marks.search(text, position)
        if not match:
            break
        if match["fence"]:
            return match.span()
        closed = re.compile(rf"\n\t*{match['word']}\r?$", re.MULTILINE).search(text, match.end())
        position = closed.end() if closed else match.end()
    return len(text), len(text)  # The closing fence was the stop string.


def _read_search_tag(text: str, match: re.Match[str]) -> _Found:
    tag = match["tag"]
    end = re.compile(r"</?(?:search|answer|think)>|\Z").search(text, match.end())
    assert end, "the pattern matches the end of any text"
    if end[0] not in (f"</{tag}>", ""):
        return _Found(match.end(), problem=f"<{tag}> is not closed.", rank=0)
    content = text[match.end() : end.start()].strip()
    name, parameter = ("search", "query") if tag == "search" else ("submit", "answer")
    return _Found(end.end(), [ToolCall(name=name, arguments={parameter: content})])


class Form(NamedTuple):
    """A way to write calls: how model text is read, and how the agent is shown to write it."""

    parse: Parser
    example: str


_TOOL_CALL = Form(
    parse_tool_call, '<tool_call>{"name": "TOOL", "arguments": {"PARAMETER": "value"}}</tool_call>'
)

#: Under "command" only a bare string is a command. The text of a message is still read for tool calls.
FORMS = {
    "command": _TOOL_CALL,
    "tool_call": _TOOL_CALL,
    "fenced": Form(parse_fenced, "```bash\nCOMMAND\n```"),
    "search-r1": Form(parse_search_r1, "<search>query</search>, or at the end <answer>answer</answer>"),
}

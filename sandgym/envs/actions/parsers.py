"""Finds the calls in a model's text. A parser returns calls, none, or raises `ParseError`."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sandgym.envs.actions.calls import ARGUMENT_KEYS, DECODER, MAX_CALLS, read_call
from sandgym.records import ParseError, ToolCall
from sandgym.records.text import without_thinking

_THINKING = r"(?P<open><think>)|(?P<close></think>)"
_BARE_JSON = r"""\{\s{0,40}["'](?:name|arguments|parameters|function|type)["']\s{0,40}:"""
_CALL_TAG = r"(?P<tag><tool_call>\s*(?:```(?:json)?\s*)?)"
_OPENING_FENCE = r"(?<!`)(?P<fence>`{3,20})(?P<language>[\w+-]{0,20})[ \t]{0,20}\r?\n"
_ARGUMENTS_KEY = re.compile(r"""["'](arguments|parameters)["']\s*:""")
_AFTER_TAGGED_CALL = re.compile(r"\s*(```\s*)?(<|\Z)")
_SEARCH_R1_TAG = re.compile(r"</?(?:search|answer|think)>")
_MOST_MARKS = 8 * MAX_CALLS

#: How sure it is that a match was meant as a call. Only the surest matches of a reply count.
_DOUBTFUL, _LIKELY, _CERTAIN = range(3)


class _Found(NamedTuple):
    """What stood at a mark in the text, and where it ended."""

    end: int
    calls: Sequence[ToolCall] = ()
    problem: str | None = None
    certainty: int = _LIKELY


_Reader = Callable[[str, re.Match[str]], _Found]


def parse_tool_call(text: str) -> list[ToolCall]:
    """JSON between `<tool_call>` tags or, if there are none, bare JSON with a name and arguments."""
    return _parse(text, f"{_CALL_TAG}|{_BARE_JSON}", _read_json)


def parse_fenced(text: str) -> list[ToolCall]:
    """One `bash` call for each bash code block."""
    return _parse(text, _OPENING_FENCE, _read_block)


def parse_search_r1(text: str) -> list[ToolCall]:
    """The first `<search>` or `<answer>`. What follows was written without seeing its result."""
    return _parse(text, r"<(?P<tag>search|answer)>", _read_search_tag)[:1]


def _parse(text: str, mark: str, read: _Reader) -> list[ToolCall]:
    found = _scan(text, mark, read)
    surest = max((each.certainty for each in found), default=_DOUBTFUL)
    calls: list[ToolCall] = []
    for each in found:
        if each.certainty == surest:
            if each.problem:
                raise ParseError(each.problem)
            calls += each.calls
    return calls


def _scan(text: str, mark: str, read: _Reader) -> list[_Found]:
    """Read each mark outside the model's thinking. A thinking tag within a call is only part of the call."""
    pattern = re.compile(f"{_THINKING}|{mark}")
    found: list[_Found] = []
    position = 0
    for _ in range(_MOST_MARKS):
        match = pattern.search(text, position)
        if not match:
            return found
        if match["open"]:
            closed = text.find("</think>", match.end())
            if closed < 0:
                if not found and not without_thinking(text).strip():
                    raise ParseError("The reply ended inside its thinking.")
                return found
            position = closed + len("</think>")
        elif match["close"]:
            found, position = [], match.end()  # The opening tag was in the prompt.
        else:
            here = read(text, match)
            if here.calls or here.problem:
                found.append(here)
            position = here.end
    raise ParseError(f"A reply may hold at most {MAX_CALLS} calls.")


def _read_json(text: str, match: re.Match[str]) -> _Found:
    tagged = bool(match["tag"])
    if tagged:
        start, certainty = match.end(), _LIKELY
    else:
        start, certainty = match.start(), _DOUBTFUL
    try:
        data, end = DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        if tagged or _ARGUMENTS_KEY.search(text, start, start + 400):
            return _Found(match.end(), problem="The call is not valid JSON.", certainty=certainty)
        return _Found(match.end())
    if not tagged and not _is_call(data):
        return _Found(end)
    if tagged and not _AFTER_TAGGED_CALL.match(text, end):
        return _Found(end, problem="Only one JSON call may stand between the tags.")
    if not isinstance(data, list) or not data:
        data = [data]
    try:
        return _Found(end, [read_call(each) for each in data], certainty=certainty)
    except ParseError as error:
        return _Found(end, problem=str(error), certainty=certainty)


def _is_call(data: dict[str, Any]) -> bool:
    """Tells a call from an answer that happens to be JSON with a name in it."""
    body = data["function"] if isinstance(data.get("function"), dict) else data
    return "name" in body and (len(body) == 1 or any(key in body for key in ARGUMENT_KEYS))


def _read_block(text: str, match: re.Match[str]) -> _Found:
    fence, language = match["fence"], match["language"].lower()
    end, after = _block_end(text, match.end(), fence)
    if language not in ("bash", "sh", "shell", ""):
        return _Found(after, problem=f"A {language} block cannot be run.", certainty=_DOUBTFUL)
    command = text[match.end() : end].removesuffix("\n").removesuffix("\r")
    reopened = text[after : after + 1].isalpha()
    if "</think>" in command and (end == len(text) or reopened):
        return _Found(match.end())  # A block that the model left open while thinking.
    call = ToolCall(name="bash", arguments={"command": command})
    return _Found(after, [call], certainty=_CERTAIN if language else _LIKELY)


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
    closing = _SEARCH_R1_TAG.search(text, match.end())
    if closing is None:
        content_end = end = len(text)  # The closing tag was the stop string.
    elif closing[0] == f"</{tag}>":
        content_end, end = closing.span()
    else:
        return _Found(match.end(), problem=f"<{tag}> is not closed.", certainty=_DOUBTFUL)
    content = text[match.end() : content_end].strip()
    if tag == "search":
        return _Found(end, [ToolCall(name="search", arguments={"query": content})])
    return _Found(end, [ToolCall(name="submit", arguments={"answer": content})])

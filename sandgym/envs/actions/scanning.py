"""Walks through model text once, skips its thinking, and has each mark of a call read by its format."""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from sandgym.envs.actions.calls import MAX_CALLS
from sandgym.records import ParseError, ToolCall
from sandgym.records.text import THINKING_TAGS, any_of, without_thinking
from sandgym.tools.tool import Tool

#: The tools on offer, by name.
Tools = Mapping[str, Tool]

#: A reader that fails may have searched to the end of the text. This limit keeps the whole walk linear.
MAX_FAILURES = 32
_MAX_FOUND = 8 * MAX_CALLS

#: gpt-oss closes every channel with `<|end|>`, so that alone is no sign that thinking came before it.
_THINKING = THINKING_TAGS | {"<|channel|>analysis<|message|>": "<|end|>"}
_OPENS_THINKING = re.compile(any_of(_THINKING))
_CLOSES_THINKING = re.compile(any_of(THINKING_TAGS.values()))
_ONLY_TAGS = re.compile(r"(?:\s|<\|close\|>\w++|<[^<>\n]{1,40}>)*+\Z")


class Certainty(IntEnum):
    """How sure it is that something was meant as a call. Only the surest finds of a reply count."""

    STRAY = 0  # A tag that belongs around a call.
    BARE = 1  # A call with no tag around it.
    LIKELY = 2
    TAGGED = 3  # A call in a model's own tags.
    PROMPTED = 4  # A call as the prompt asked for it, where that is not a model's own format.


class Found(NamedTuple):
    """What stood at a mark, and where it ended. With no calls and no problem, it was ordinary text."""

    end: int
    calls: Sequence[ToolCall] = ()
    problem: str | None = None
    certainty: Certainty = Certainty.TAGGED
    start: int = 0


class Format(NamedTuple):
    """What starts a call, and what reads it from there. `read` raises `ParseError` for a broken call."""

    mark: re.Pattern[str]
    read: Callable[[re.Match[str], Tools], Found]
    #: Of a broken call.
    certainty: Certainty = Certainty.TAGGED


def scan(text: str, formats: Sequence[Format], tools: Tools) -> list[Found]:
    """The surest finds outside the model's thinking. A thinking tag within a call is part of the call."""
    by_mark = {each.mark: each for each in formats}
    marks = _Marks(text, [_OPENS_THINKING, _CLOSES_THINKING, *by_mark])
    found: list[Found] = []
    position = failures = 0
    still_thinking = False
    while match := marks.next_from(position):
        position = match.end()
        if match.re is _CLOSES_THINKING:  # The opening tag was in the prompt.
            found, still_thinking = [], False
        elif match.re is _OPENS_THINKING:
            closer = _THINKING[match[0]]
            closed = marks.find(closer, position)
            if closed >= 0:
                position = closed + len(closer)
            elif found and not still_thinking:
                break
            else:
                still_thinking = True
        else:
            try:
                here = by_mark[match.re].read(match, tools)
            except ParseError as error:
                failures += 1
                if failures > MAX_FAILURES:
                    raise
                here = Found(position, problem=str(error), certainty=by_mark[match.re].certainty)
            position = here.end
            if here.calls or here.problem:
                found.append(here._replace(start=match.start()))
            if len(found) > _MAX_FOUND:
                raise ParseError(f"A reply may hold at most {MAX_CALLS} calls.")
    found = _surest(found)
    return _after_open_thinking(text, found) if still_thinking else found


def calls_of(found: Sequence[Found]) -> list[ToolCall]:
    """All the calls, or `ParseError` for the first problem: a reply is run whole or not at all."""
    calls: list[ToolCall] = []
    for each in found:
        if each.problem:
            raise ParseError(each.problem)
        calls += each.calls
    return calls


def ends_reply(text: str, position: int) -> bool:
    """Whether only tags and white space follow `position`."""
    return _ONLY_TAGS.match(text, position) is not None


def _surest(found: list[Found]) -> list[Found]:
    surest = max((each.certainty for each in found), default=None)
    return [each for each in found if each.certainty == surest]


def _after_open_thinking(text: str, found: list[Found]) -> list[Found]:
    """Qwen, Kimi and Mistral may go from thinking straight to a call. A draft has more thinking after it."""
    if found and found[-1].certainty == Certainty.TAGGED and ends_reply(text, found[-1].end):
        return found
    if found or not without_thinking(text).strip():
        raise ParseError("The reply ended inside its thinking.")
    return []


class _Marks:
    """Searches that only move forward, and so read the text once for each pattern."""

    def __init__(self, text: str, patterns: Sequence[re.Pattern[str]]) -> None:
        self._text = text
        self._ahead = list(filter(None, (pattern.search(text) for pattern in patterns)))
        self._absent: set[str] = set()

    def next_from(self, position: int) -> re.Match[str] | None:
        """The first match from `position` on. Of two that start together, the earlier pattern's."""
        ahead = []
        for match in self._ahead:
            current = match if match.start() >= position else match.re.search(self._text, position)
            if current:
                ahead.append(current)
        self._ahead = ahead
        return min(ahead, key=re.Match.start, default=None)

    def find(self, tag: str, position: int) -> int:
        if tag in self._absent:
            return -1
        index = self._text.find(tag, position)
        if index < 0:
            self._absent.add(tag)
        return index

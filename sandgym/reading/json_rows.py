"""Rows from JSON lines, a JSON array, or an array under a key such as `data`, one at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from sandgym.reading.row import MAX_ROW, Row
from sandgym.records import SetupError

_CHUNK = 2**20
#: No JSON token but a string or a number is this long.
_LONGEST_TOKEN = 16
_DECODER = json.JSONDecoder()
# Joined files bring byte-order marks, hand-kept ones comments, and pasted ones code fences.
_GAP = re.compile(r"(?:[\s\ufeff\x1a\x1e]+|(?://|#)[^\n]*\n|```\w*)*")
_WRAPPER = re.compile(
    r"""\{\s*
    (?: "(?:version|name|description|domain|split|verifiedeval)" \s*:\s* (?:"[^"]*"|[\w.]+) \s*,\s* )*
    "(?:data|rows|items|records|examples|questions|tasks|documents)" \s*:\s* (?=\[\s*[{\]])""",
    re.IGNORECASE | re.VERBOSE,
)
_JSON_START = re.compile(r'\{|\[\s*([\[\]{"\d]|//|$)')
_TWO_JSON_LINES = re.compile(r"[^\n]*\}\s*\n\s*\{")


def looks_like_json(head: str) -> bool:
    """Whether a file that starts with `head` holds JSON objects."""
    return _JSON_START.match(head, _gap_end(head, 0)) is not None


def json_rows(head: str, rest: TextIO, path: Path) -> Iterator[Row]:
    """The objects in the text `head` + `rest`."""
    scanner = _Scanner(head, rest, path)
    if scanner.enter_wrapper():
        yield from scanner.array()
        scanner.leave_wrapper()
    while start := scanner.peek():
        if start == "[":
            yield from scanner.array()
        else:
            yield scanner.row()
        scanner.take(",")


def _gap_end(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start


def _holds_rows(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


class _Scanner:
    """A window on the text that grows only until it holds one whole value."""

    def __init__(self, head: str, rest: TextIO, path: Path) -> None:
        self._text = head
        self._rest = rest
        self._path = path
        self._at = 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not a gap, or `""` at the end."""
        while True:
            self._move(_gap_end(self._text, self._at))
            start = self._text[self._at : self._at + 1]
            # The window may end in white space, or in the middle of a comment.
            gap_may_go_on = start in ("", "#", "/") and self._text.find("\n", self._at) < 0
            if not gap_may_go_on or not self._fill():
                return start

    def take(self, mark: str) -> bool:
        """Step over the character `mark`, if it comes next."""
        if self.peek() != mark:
            return False
        self._at += 1
        return True

    def row(self) -> Row:
        line = self._line
        value = self._value()
        if not isinstance(value, dict):
            raise self._error(f"a row must be a JSON object, not {json.dumps(value)[:40]}", line)
        return Row(value, self._path, line)

    def array(self) -> Iterator[Row]:
        self.take("[")
        while not self.take("]"):
            if not self.peek():
                raise self._error("the file ends before its closing `]`, so it may be cut short")
            yield self.row()
            if not self.take(",") and self.peek() not in ("]", ""):
                raise self._error("a `,` is missing before this row")

    def enter_wrapper(self) -> bool:
        """Step to the array in `{"data": [...]}`, unless that object is the first of several lines."""
        self.peek()
        wrapper = _WRAPPER.match(self._text, self._at)
        if not wrapper or _TWO_JSON_LINES.match(self._text, self._at):
            return False
        self._move(wrapper.end())
        return True

    def leave_wrapper(self) -> None:
        while self.take(",") and self.peek() != "}":
            name = self._value()
            if not self.take(":"):
                raise self._error("a `:` is missing")
            if self.peek() and _holds_rows(self._value()):
                raise self._error(f"{name!r} is a second list of rows. Give each list its own file")
        if not self.take("}"):
            raise self._error("the closing `}` is missing")

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # A value that the window cuts fails inside a string, or within one token of the edge.
                may_be_cut = error.msg.startswith("Unterminated") or self._is_near_edge(error.pos)
                if not may_be_cut or not self._fill():
                    raise self._invalid(error) from error
            except (RecursionError, ValueError) as error:
                raise self._error("the row is nested too deeply, or holds too long a number") from error
            else:
                # A number that the window cuts still parses, so read on before trusting it.
                if not self._is_near_edge(end) or not self._fill():
                    self._move(end)
                    return value

    def _is_near_edge(self, position: int) -> bool:
        return position >= len(self._text) - _LONGEST_TOKEN

    def _fill(self) -> bool:
        """Read more text into the window. False at the end of the file."""
        size = len(self._text) - self._at
        if size > MAX_ROW:
            raise self._error(f"the row is longer than {MAX_ROW:,} characters")
        # Doubling keeps the repeated parsing of one long value linear.
        more = self._rest.read(max(_CHUNK, min(size, MAX_ROW + 1 - size)))
        if not more:
            return False
        self._text = self._text[self._at :] + more
        self._at = 0
        return True

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _invalid(self, error: json.JSONDecodeError) -> SetupError:
        line = self._line + self._text.count("\n", self._at, error.pos)
        place = f" on line {line}" if line != self._line else ""
        before = self._text[max(self._at, error.pos - 30) : error.pos + 10]
        return self._error(
            f"the row is not valid JSON: {error.msg.removesuffix(' at')}{place}, near {before!r}"
        )

    def _error(self, problem: str, line: int | None = None) -> SetupError:
        return SetupError(f"{self._path}, line {line or self._line}: {problem}.")

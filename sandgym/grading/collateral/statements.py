"""Cuts code into logical lines, which stay the same however they are wrapped."""

from collections import Counter
from typing import NamedTuple

from sandgym.grading.collateral.parts import Part
from sandgym.languages.code import Code, Token
from sandgym.languages.plain import indentation


class Statement(NamedTuple):
    """A line, with the lines that its open brackets take in."""

    words: tuple[str, ...]
    first: int
    last: int
    """Its lines, as its tokens count them."""


def statements(code: Code) -> list[Statement]:
    found = []
    current: list[Token] = []
    depth = 0
    for token in code.tokens:
        if current and token.line > current[-1].line and depth == 0:
            found.append(_statement(current))
            current = []
        if token.text.strip():
            current.append(token)
        if token.text in ("(", "["):
            depth += 1
        elif token.text in (")", "]"):
            depth = max(0, depth - 1)
    if current:
        found.append(_statement(current))
    return found


def _statement(tokens: list[Token]) -> Statement:
    return Statement(tuple(token.text for token in tokens), tokens[0].line, tokens[-1].line)


def relaid_lines(part: Part) -> int:
    """How many lines of a changed definition are as they were, but for their wrapping, spaces or quotes."""
    if part.before is None or part.after is None:
        return 0
    old, new = _layouts(part.old, part.before.start), _layouts(part.new, part.after.start)
    size = 0
    for key in old.keys() & new.keys():
        gone, came = old[key] - new[key], new[key] - old[key]
        for before, after in zip(gone.elements(), came.elements(), strict=False):
            size += max(len(before), len(after))
    return size


def _layouts(code: Code, start: int) -> dict[tuple[str, ...], Counter[tuple[str, ...]]]:
    """The ways in which each statement is written. One that is indented anew may need wrapping anew."""
    layouts: dict[tuple[str, ...], Counter[tuple[str, ...]]] = {}
    for statement in statements(code):
        lines = code.bare_lines[statement.first - start : statement.last - start + 1]
        if lines:
            written = tuple(" ".join(line.split()).rstrip(",;") for line in lines if line.strip())
            layouts.setdefault((indentation(lines[0]), *statement.words), Counter())[written] += 1
    return layouts

"""Splits bytes into lines, and finds where two lists of lines differ."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

#: Aligning takes one bit for each pair of lines. Past this many pairs, the middle counts as replaced.
_MAX_PAIRS = 20_000**2


class Span(NamedTuple):
    """A stretch of a file before and after, with the index of its first line on each side."""

    old_start: int
    old: Sequence[str]
    new_start: int
    new: Sequence[str]

    @property
    def old_end(self) -> int:
        """The index of the first old line after the stretch."""
        return self.old_start + len(self.old)


class _Match(NamedTuple):
    """A run of lines that both sides share."""

    old_start: int
    new_start: int
    length: int


def split_lines(data: bytes) -> list[str]:
    """Lines as git counts them, with their ends. `join_lines` gives the same bytes back."""
    return io.StringIO(data.decode(errors="surrogateescape"), newline="\n").readlines()


def join_lines(lines: Iterable[str]) -> bytes:
    """The bytes that `split_lines` took apart."""
    return "".join(lines).encode(errors="surrogateescape")


def with_line_end(text: str) -> str:
    """`text`, ending in a newline."""
    return text.removesuffix("\n") + "\n"


def squeezed(lines: Iterable[str]) -> Counter[str]:
    """The lines that are not blank, without their white space."""
    counts = Counter("".join(line.split()) for line in lines)
    del counts[""]
    return counts


def differences(span: Span) -> Iterator[Span]:
    """The runs of lines that lie between the lines which both sides of `span` share."""
    old_at = new_at = 0
    for match in _matches(span.old, span.new):
        old = span.old[old_at : match.old_start]
        new = span.new[new_at : match.new_start]
        if old or new:
            yield Span(span.old_start + old_at, old, span.new_start + new_at, new)
        old_at = match.old_start + match.length
        new_at = match.new_start + match.length


def _matches(old: Sequence[str], new: Sequence[str]) -> list[_Match]:
    """The shared runs, in order. The last one, which may be empty, reaches the end of both sides."""
    if not old or not new:
        return [_Match(len(old), len(new), 0)]
    from rapidfuzz.distance import Indel, Postfix, Prefix

    numbers: dict[str, int] = {}
    left, right = _numbered(old, numbers), _numbered(new, numbers)
    head = Prefix.similarity(left, right)
    tail = Postfix.similarity(left[head:], right[head:])
    if (len(old) - head - tail) * (len(new) - head - tail) > _MAX_PAIRS:
        return [_Match(0, 0, head), _Match(len(old) - tail, len(new) - tail, tail)]
    blocks = Indel.opcodes(left, right).as_matching_blocks()
    return [_Match(block.a, block.b, block.size) for block in blocks]


def _numbered(lines: Sequence[str], numbers: dict[str, int]) -> list[int]:
    """A number for each line, the same for equal lines. New lines are entered in `numbers`."""
    return [numbers.setdefault(line, len(numbers)) for line in lines]

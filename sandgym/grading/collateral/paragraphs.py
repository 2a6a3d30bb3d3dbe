"""Finds the paragraphs and definitions of a patch's hunks, and of files with no grammar, by their lines."""

import itertools
from collections.abc import Iterator, Sequence

from sandgym.diffs import FileDiff, Span, differences
from sandgym.languages.definitions import Definition, read_source

#: A line that starts with one of these opens a definition, in a hunk or a language with no grammar.
_OPENERS = {
    *("def", "class", "function", "func", "fn", "fun", "sub", "impl", "struct", "interface"),
    *("public", "private", "protected"),
}
_MODIFIERS = {"export", "async", "pub", "static", "default"}
_PREFACES = ("@", "#", "//", "/*", "*", "--")
#: Hunks this close may be the same function, whose middle a patch does not show.
_MAX_GAP = 30
#: Stands for a line that a patch does not show.
UNSEEN = " <unseen>\n"


def continues_body(lines: Sequence[str]) -> bool:
    """Whether inserted lines belong to the function above them: they are indented and define nothing."""
    first = next((line for line in lines if line.strip()[:1] not in ("", "@")), "")
    return first[:1].isspace() and not opens_definition(first)


def first_definition(lines: Sequence[str]) -> int:
    """Where the first unindented definition starts, with its comments. Past the end if there is none."""
    for at, line in enumerate(lines):
        if not line[:1].isspace() and opens_definition(line):
            return _top(lines, at, 0)
    return len(lines)


def whole_definitions(path: str, lines: Sequence[str]) -> list[Definition]:
    """The functions and classes in lines that were cut out of a file, if they hold nothing else."""
    first = first_statement(lines)
    if first[:1].isspace() or not opens_definition(first):
        return []
    source = read_source(path, lines)
    if source is None or not source.parses:
        return []
    return [each for each in source.definitions if each.code.tokens]


def first_statement(lines: Sequence[str]) -> str:
    return next((line for line in lines if not _is_preface(line)), "")


def _is_preface(line: str) -> bool:
    """Whether a line is blank, a comment or a decorator, and so belongs to what follows it."""
    return not line.strip() or line.lstrip().startswith(_PREFACES)


def opens_definition(line: str) -> bool:
    words = itertools.dropwhile(_MODIFIERS.__contains__, line.split(maxsplit=6)[:-1])
    return next(words, "") in _OPENERS


def paragraphs(diff: FileDiff) -> Iterator[Span]:
    for whole in _joined(diff.spans):
        cuts = [(0, 0), *_cuts(whole), (len(whole.old), len(whole.new))]
        for (old_at, new_at), (old_end, new_end) in itertools.pairwise(cuts):
            old, new = whole.old[old_at:old_end], whole.new[new_at:new_end]
            if old != new:
                yield Span(whole.old_start + old_at, old, whole.new_start + new_at, new)


def _joined(spans: Sequence[Span]) -> Iterator[Span]:
    """Hunks that lie close together as one span, with a stand-in for each line between them."""
    old: list[str] = []
    new: list[str] = []
    for span, following in itertools.zip_longest(spans, spans[1:]):
        old += span.old
        new += span.new
        gap = following.old_start - span.old_end if following else -1
        if 0 <= gap <= _MAX_GAP:
            old += [UNSEEN] * gap
            new += [UNSEEN] * gap
        else:
            yield Span(span.old_end - len(old), old, span.new_start + len(span.new) - len(new), new)
            old, new = [], []


def _cuts(whole: Span) -> Iterator[tuple[int, int]]:
    """Where a part starts on both sides: above a definition or an unindented paragraph."""
    above = 0, 0
    for old_at, new_at in _shared_lines(whole):
        line = whole.new[new_at]
        if _is_preface(line):
            continue
        old_top, new_top = _top(whole.old, old_at, above[0]), _top(whole.new, new_at, above[1])
        spaced = any(not earlier.strip() for earlier in whole.new[new_top:new_at])
        if opens_definition(line) or (spaced and line[0].isalpha()):
            yield old_top, new_top
        above = old_at + 1, new_at + 1
        if line.rstrip() in ("}", "};", "end"):
            yield above


def _top(lines: Sequence[str], at: int, floor: int) -> int:
    while at > floor and _is_preface(lines[at - 1]):
        at -= 1
    return at


def _shared_lines(whole: Span) -> Iterator[tuple[int, int]]:
    """The pairs of lines that are the same but for white space."""
    old = ["".join(line.split()) for line in whole.old]
    new = ["".join(line.split()) for line in whole.new]
    old_at = new_at = 0
    for block in [*differences(Span(0, old, 0, new)), Span(len(old), [], len(new), [])]:
        yield from zip(range(old_at, block.old_start), range(new_at, block.new_start), strict=True)
        old_at, new_at = block.old_end, block.new_start + len(block.new)

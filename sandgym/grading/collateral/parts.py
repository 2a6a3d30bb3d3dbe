"""Cuts a changed file into parts, roughly its functions, and tells in which of them the code changed."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sandgym.diffs import FileDiff, Span, differences
from sandgym.languages.outline import Statement, is_docstring, outline
from sandgym.languages.tokens import (
    UNSEEN,
    ignores_indentation,
    is_comment,
    is_python,
    split_docstrings,
    tokens,
)

_DEFINITION = re.compile(
    r"\s*(?:(?:export|async|pub|static|default) )*"
    r"(?:def|class|function|func|fn|fun|sub|impl|struct|interface|public|private|protected) "
)
#: Hunks this close may be the same function, whose middle a patch does not show.
_MAX_GAP = 30


@dataclass(frozen=True)
class Part:
    """A part that differs. `before` and `after` are its Python statements, if the whole file was read."""

    span: Span
    same_code: bool
    before: Statement | None = None
    after: Statement | None = None


def changed_parts(diff: FileDiff) -> list[Part]:
    """Python that parses is cut by its syntax, and all other text by its blank lines and definitions."""
    if is_python(diff.path) and diff.edit and diff.spans:
        whole = diff.spans[0]
        before, after = outline(whole.old), outline(whole.new)
        if before is not None and after is not None:
            return _without_documentation(list(_python_parts(whole, before, after)))
    return list(_text_parts(diff))


def _python_parts(
    whole: Span, before: dict[object, Statement], after: dict[object, Statement]
) -> Iterator[Part]:
    at = 0
    for key in before | after:
        old, new = before.get(key), after.get(key)
        # A statement that is gone belongs after the last one that stayed.
        start, at = (new.start, new.end) if new else (at, at)
        old_lines = whole.old[old.start : old.end] if old else []
        new_lines = whole.new[new.start : new.end] if new else []
        if old_lines != new_lines:
            span = Span(old.start if old else 0, old_lines, start, new_lines)
            same = old.code == new.code if old and new else is_docstring((old or after[key]).node)
            yield Part(span, same, old, new)


def _without_documentation(parts: Sequence[Part]) -> list[Part]:
    """Leave out a class's or module's docstring that was brought up to date with code that it covers."""
    covering: set[str] = set()
    for part in parts:
        if not part.same_code and (statement := part.after or part.before):
            covering.update(itertools.accumulate((node.name for node in statement.classes), "{}.{}".format))
            covering.add("")
    return [part for part in parts if not _updates_docstring(part, covering)]


def _updates_docstring(part: Part, covering: set[str]) -> bool:
    if not (part.after and is_docstring(part.after.node) and part.after.name in covering):
        return False
    if part.before is None:
        return bool(part.after.classes)
    return bool(
        part.before.node and part.after.node and ast.dump(part.before.node) != ast.dump(part.after.node)
    )


def continues_body(lines: Sequence[str]) -> bool:
    """Whether inserted lines belong to the function above them: they are indented and define nothing."""
    first = next((line for line in lines if line.strip()[:1] not in ("", "@")), "")
    return first[:1].isspace() and not _DEFINITION.match(first)


def _text_parts(diff: FileDiff) -> Iterator[Part]:
    for whole in _joined(diff.spans):
        cuts = [(0, 0), *_cuts(diff.path, whole), (len(whole.old), len(whole.new))]
        for (old_at, new_at), (old_end, new_end) in itertools.pairwise(cuts):
            old, new = whole.old[old_at:old_end], whole.new[new_at:new_end]
            if old != new:
                span = Span(whole.old_start + old_at, old, whole.new_start + new_at, new)
                pairs = itertools.zip_longest(_code(diff.path, old), _code(diff.path, new))
                yield Part(span, all(left == right for left, right in pairs))


def _joined(spans: Sequence[Span]) -> Iterator[Span]:
    """Hunks that lie close together as one span, with a stand-in for each line between them."""
    old: list[str] = []
    new: list[str] = []
    for span, following in itertools.zip_longest(spans, spans[1:]):
        old += span.old
        new += span.new
        old_end, new_end = span.old_start + len(span.old), span.new_start + len(span.new)
        if following and 0 <= (gap := following.old_start - old_end) <= _MAX_GAP:
            old += [UNSEEN] * gap
            new += [UNSEEN] * gap
        else:
            yield Span(old_end - len(old), old, new_end - len(new), new)
            old, new = [], []


def _cuts(path: str, whole: Span) -> Iterator[tuple[int, int]]:
    """Where a part starts on both sides: above a definition or an unindented paragraph."""
    above = 0, 0
    for old_at, new_at in _shared_lines(whole):
        line = whole.new[new_at]
        if not line.strip() or is_comment(path, line) or line.lstrip().startswith("@"):
            continue
        old_top, new_top = _top(path, whole.old, old_at, above[0]), _top(path, whole.new, new_at, above[1])
        spaced = any(not earlier.strip() for earlier in whole.new[new_top:new_at])
        if _DEFINITION.match(line) or (spaced and line[0].isalpha()):
            yield old_top, new_top
        above = old_at + 1, new_at + 1
        if line.rstrip() in ("}", "};", "end"):
            yield above


def _top(path: str, lines: Sequence[str], at: int, floor: int) -> int:
    while at > floor and (lines[at - 1].strip()[:1] in ("", "@") or is_comment(path, lines[at - 1])):
        at -= 1
    return at


def _shared_lines(whole: Span) -> Iterator[tuple[int, int]]:
    """The pairs of lines that are the same but for white space."""
    old, new = (["".join(line.split()) for line in side] for side in (whole.old, whole.new))
    old_at = new_at = 0
    for block in [*differences(Span(0, old, 0, new)), Span(len(old), [], len(new), [])]:
        yield from zip(range(old_at, block.old_start), range(new_at, block.new_start), strict=True)
        old_at, new_at = block.old_start + len(block.old), block.new_start + len(block.new)


def _code(path: str, lines: Sequence[str]) -> Iterator[str]:
    """The words of the code, and where it may matter the indentation of each line outside brackets."""
    if ignores_indentation(path):
        yield from tokens(path, lines)[0]
        return
    depth = 0
    for line in split_docstrings(path, lines)[0]:
        words = tokens(path, [line])[0]
        if words and depth <= 0:
            yield line[: len(line) - len(line.lstrip())]
        depth = max(0, depth + sum((word in "([{") - (word in ")]}") for word in words))
        yield from words

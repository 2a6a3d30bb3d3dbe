"""Cuts the change to a document into passages, each with the text that shows what it is about."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sandgym.diffs import FileDiff, Span, squeezed

#: Changes with at most this many lines of text between them are one passage, as in a rewritten example.
_GAP = 2
#: How many lines above and below a passage are read.
_REACH = 40
_MODULES = (".. module::", ".. automodule::", ".. currentmodule::")
_OBJECTS = ("class", "exception", "function", "decorator", "method", "data", "attribute")
_UNDERLINES = ("===", "---", "~~~", "^^^")


class Passage(NamedTuple):
    """Some neighbouring changes within one section."""

    text: str
    """Its old and new lines, with the rest of its paragraph and, unless it starts a section, its heading."""
    section: str
    """The old text around it, as far as its section goes. Empty if it only adds lines."""
    tidied_lines: int
    """How many lines it holds, if each only moves within the page or changes in white space. Otherwise 0."""
    old: str
    new: str
    """Only the lines that change."""


def passages(diff: FileDiff) -> Iterator[Passage]:
    """The passages that change more than blank lines."""
    added, removed = squeezed(diff.added.elements()), squeezed(diff.removed.elements())
    reworded = (added - removed) + (removed - added)
    for span in diff.spans:
        headings = _headings(span.old)
        blocks = []
        for block in diff.blocks:
            if (
                span.old_start <= block.old_start <= span.old_end
                and "".join([*block.old, *block.new]).strip()
            ):
                blocks.append(block._replace(old_start=block.old_start - span.old_start))
        for group in _neighbours(blocks, span.old, headings):
            lines: Counter[str] = Counter()
            for block in group:
                lines |= squeezed([*block.old, *block.new])
            tidied_lines = len(lines) if reworded.keys().isdisjoint(lines) else 0
            old = "".join("".join(block.old) for block in group)
            new = "".join("".join(block.new) for block in group)
            yield Passage(*_surroundings(group, span.old, headings), tidied_lines, old, new)


def _neighbours(blocks: Sequence[Span], old: Sequence[str], headings: set[int]) -> list[list[Span]]:
    groups: list[list[Span]] = []
    for block in blocks:
        if groups:
            between = range(groups[-1][-1].old_end, block.old_start)
            is_near = sum(bool(old[at].strip()) for at in between) <= _GAP
            if is_near and headings.isdisjoint(between):
                groups[-1].append(block)
                continue
        groups.append([block])
    return groups


def _surroundings(blocks: Sequence[Span], old: Sequence[str], headings: set[int]) -> tuple[str, str]:
    """A passage's text and section."""
    start, end = blocks[0].old_start, blocks[-1].old_end
    lines = list(old[start:end])
    for block in blocks:
        lines += block.new
    top = max(0, start - _REACH)
    heading = max((at for at in headings if at < start + bool(blocks[0].old)), default=None)
    if heading is not None and heading < top and not _names_an_object(old[heading]):
        heading = None  # A title far above says little, where an object's entry may well be long.
    bottom = min(headings.intersection(range(end, end + _REACH)), default=end + _REACH)
    lines += _rest_of_paragraph(old[top:start][::-1], [*blocks[0].old, *blocks[0].new][0])
    lines += _rest_of_paragraph(old[end:bottom], [*blocks[-1].old, *blocks[-1].new][-1])
    if heading is not None and not _headings(blocks[0].new):
        lines.append(old[heading])
    rewrites = any("".join(block.old).strip() for block in blocks)
    section = old[max(top, heading or 0) : bottom] if rewrites else []
    return "".join(lines), "".join(section)


def _rest_of_paragraph(lines: Sequence[str], edge: str) -> Iterator[str]:
    """The lines up to the first blank one, unless the changed line at the `edge` is blank itself."""
    for line in lines:
        if not (line.strip() and edge.strip()):
            return
        yield line


def _headings(lines: Sequence[str]) -> set[int]:
    """Where sections start, in Markdown or reStructuredText. A directive that names an object starts one."""
    headings = set()
    in_fence = False
    for at, line in enumerate(lines):
        if line.startswith("```"):
            in_fence = not in_fence
        elif line.startswith("#") and not in_fence:
            headings.add(at)
        elif line.startswith(_UNDERLINES) and at and lines[at - 1].strip():
            headings.add(at - 1)
        elif _names_an_object(line) or line.startswith(_MODULES):
            headings.add(at)
    return headings


def _names_an_object(line: str) -> bool:
    return line.startswith(".. ") and line.partition("::")[0].endswith(_OBJECTS)

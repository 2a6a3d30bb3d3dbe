"""Cuts a changed file into parts: its definitions, or where those are unknown its paragraphs."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sandgym.diffs import FileDiff, Span, differences
from sandgym.languages.code import Code
from sandgym.languages.definitions import Definition, Source, read_source
from sandgym.languages.syntax import read_code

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
_UNSEEN = " <unseen>\n"


@dataclass(frozen=True, eq=False)
class Part:
    """A part of a file that differs. `before` and `after` are its definitions, where those are known."""

    diff: FileDiff
    span: Span
    before: Definition | None = None
    after: Definition | None = None

    @cached_property
    def old(self) -> Code:
        if self.definition is None:
            return _read_paragraph(self.diff.path, self.span.old, self.span.old_start)
        return self.before.code if self.before else Code()

    @cached_property
    def new(self) -> Code:
        if self.definition is None:
            return _read_paragraph(self.diff.path, self.span.new, self.span.new_start)
        return self.after.code if self.after else Code()

    @property
    def definition(self) -> Definition | None:
        return self.after or self.before

    @property
    def name(self) -> str:
        return self.definition.name if self.definition else ""

    @property
    def kind(self) -> str:
        return self.definition.kind if self.definition else "text"

    @property
    def title(self) -> str:
        if self.definition:
            return self.definition.title
        return min(self.defined_names) if len(self.defined_names) == 1 else "this code"

    @property
    def is_added(self) -> bool:
        return self.after is not None and self.before is None

    @property
    def is_removed(self) -> bool:
        return self.before is not None and self.after is None

    @property
    def is_test(self) -> bool:
        return bool(self.definition and self.definition.is_test)

    @cached_property
    def same_code(self) -> bool:
        """Whether only layout, comments or docstrings differ."""
        return self.old.text == self.new.text

    @cached_property
    def is_cosmetic(self) -> bool:
        """Whether at most a function's type annotations and the names of its variables differ too."""
        if self.same_code:
            return True
        if self.kind == "variable":  # Its name is no variable of its own, but it is paired by that name.
            return self.old.shape == self.new.shape
        is_function = self.kind == "function" or (self.kind == "text" and self.opens_definition)
        return is_function and self.old.shape == self.new.shape and self._keeps_order_of_variables

    @property
    def _keeps_order_of_variables(self) -> bool:
        """Two parameters that swap places leave the shape as it was, and change what a call means."""
        return self.old.variables != self.new.variables or _unhinted(self.old) == _unhinted(self.new)

    @property
    def opens_definition(self) -> bool:
        return _opens_definition(_first_statement(self.span.new))

    @property
    def headings(self) -> tuple[list[str], list[str]]:
        """The lines that open a definition, before and after. They serve where definitions are unknown."""
        return list(filter(_opens_definition, self.span.old)), list(filter(_opens_definition, self.span.new))

    @property
    def defined_names(self) -> set[str]:
        """The names in its `headings`."""
        names = set()
        for line in itertools.chain(*self.headings):
            names.update(line.partition("(")[0].rstrip(":{ \r\n").split()[-1:])
        return names

    @cached_property
    def gained(self) -> set[str]:
        """The names that it uses more often than before."""
        return set(self.new.names - self.old.names)

    @cached_property
    def lost(self) -> set[str]:
        """The names that it uses less often than before."""
        return set(self.old.names - self.new.names)

    @cached_property
    def _as_diff(self) -> FileDiff:
        return FileDiff(self.diff.path, self.diff.old_mode, self.diff.new_mode, [self.span])

    @property
    def size(self) -> int:
        return self._as_diff.size

    @property
    def line(self) -> int:
        """The first line that differs and is not blank, counted from 1."""
        for block in self._as_diff.blocks:
            for number, line in enumerate(block.new, block.new_start + 1):
                if line.strip():
                    return number
            if "".join(block.old).strip():
                return block.new_start + 1
        return self.span.new_start + 1

    def line_of(self, line: int) -> int:
        """The file's line, counted from 1, for that of one of the tokens in `new`."""
        return 1 + line + (self.span.new_start - self.after.start if self.after else 0)


def _unhinted(code: Code) -> list[str]:
    return [token.text for token in code.tokens if token.within != "hint"]


def _read_paragraph(path: str, lines: Sequence[str], start: int) -> Code:
    return read_code(path, ["\n" if line == _UNSEEN else line for line in lines], start)


def sources_of(diff: FileDiff) -> tuple[Source, Source] | None:
    """The file before and after, if both are known whole and have a grammar."""
    if not diff.spans or not (diff.edit or diff.is_new or diff.new_mode is None):
        return None
    before, after = read_source(diff.path, diff.spans[0].old), read_source(diff.path, diff.spans[0].new)
    return (before, after) if before and after else None


def changed_parts(diff: FileDiff) -> list[Part]:
    """Source is cut by its syntax. Hunks, other languages and source that broke are cut by their lines."""
    sources = sources_of(diff)
    if sources and (sources[1].parses or not sources[0].parses):
        return list(_definition_parts(diff, *sources))
    parts = []
    for paragraph in _paragraphs(diff):
        parts += _with_whole_definitions(diff, paragraph)
    return parts


# Whole files


def _definition_parts(diff: FileDiff, before: Source, after: Source) -> Iterator[Part]:
    partners = pair_definitions(before.definitions, after.definitions)
    paired = set(partners.values())
    for new in after.definitions:
        if new not in paired:
            yield Part(diff, Span(0, [], new.start, new.lines), None, new)
    at = 0
    for old in before.definitions:
        partner = partners.get(old)
        if partner is None:
            # What is gone belongs after the last definition that stayed.
            yield Part(diff, Span(old.start, old.lines, at, []), old, None)
            continue
        at = partner.end
        if old.lines != partner.lines:
            yield Part(diff, Span(old.start, old.lines, partner.start, partner.lines), old, partner)


def pair_definitions(
    before: Sequence[Definition], after: Sequence[Definition]
) -> dict[Definition, Definition]:
    """Each old definition's new version. Among namesakes, such as overloads, the most alike pair first."""
    likenesses: list[Callable[[Definition], Hashable]] = [
        lambda each: each.lines,
        lambda each: each.code.text,
        lambda each: (each.code.text[:4], tuple(each.parameters)),
        lambda each: each.name or each.kind == "frame" or each.code.text[:2],
    ]
    partners: dict[Definition, Definition] = {}
    for likeness in likenesses:
        taken = set(partners.values())
        waiting: dict[Hashable, list[Definition]] = {}
        for new in reversed(after):
            if new not in taken:
                waiting.setdefault((identity(new), likeness(new)), []).append(new)
        for old in before:
            if old not in partners and waiting.get((identity(old), likeness(old))):
                partners[old] = waiting[identity(old), likeness(old)].pop()
    return partners


def identity(definition: Definition) -> Hashable:
    """What a definition keeps from one version of its file to the next."""
    is_frame = definition.kind == "frame"
    return definition.scope, definition.name or definition.kind, is_frame, definition.node is None


# Hunks, and files with no grammar


def continues_body(lines: Sequence[str]) -> bool:
    """Whether inserted lines belong to the function above them: they are indented and define nothing."""
    first = next((line for line in lines if line.strip()[:1] not in ("", "@")), "")
    return first[:1].isspace() and not _opens_definition(first)


def _with_whole_definitions(diff: FileDiff, paragraph: Span) -> list[Part]:
    """A part for each whole definition that a hunk's paragraph gains or loses, and one for the rest of it."""
    if diff.edit:
        return [Part(diff, paragraph)]
    parts = []
    old, new = list(paragraph.old), list(paragraph.new)
    for block in reversed(list(differences(paragraph))):
        old_at, new_at = block.old_start - paragraph.old_start, block.new_start - paragraph.new_start
        old_top, new_top = _first_definition(block.old), _first_definition(block.new)
        if _first_statement(new[new_at + len(block.new) :])[:1].isspace():
            continue  # The lines below belong to the block's last definition.
        if old_top == len(block.old):
            for each in whole_definitions(diff.path, block.new[new_top:]):
                span = Span(0, [], block.new_start + new_top + each.start, each.lines)
                parts.append(Part(diff, span, None, each))
                new[new_at + new_top : new_at + len(block.new)] = ["\n"] * (len(block.new) - new_top)
        elif new_top == len(block.new):
            for each in whole_definitions(diff.path, block.old[old_top:]):
                span = Span(block.old_start + old_top + each.start, each.lines, block.new_start, [])
                parts.append(Part(diff, span, each))
                old[old_at + old_top : old_at + len(block.old)] = ["\n"] * (len(block.old) - old_top)
    if not parts or list(filter(str.strip, old)) != list(filter(str.strip, new)):
        parts.append(Part(diff, paragraph._replace(old=old, new=new)))
    return parts


def _first_definition(lines: Sequence[str]) -> int:
    """Where the first unindented definition starts, with its comments. Past the end if there is none."""
    for at, line in enumerate(lines):
        if not line[:1].isspace() and _opens_definition(line):
            return _top(lines, at, 0)
    return len(lines)


def whole_definitions(path: str, lines: Sequence[str]) -> list[Definition]:
    """The functions and classes in lines that were cut out of a file, if they hold nothing else."""
    first = _first_statement(lines)
    if first[:1].isspace() or not _opens_definition(first):
        return []
    source = read_source(path, lines)
    if source is None or not source.parses:
        return []
    return [each for each in source.definitions if each.code.tokens]


def _first_statement(lines: Sequence[str]) -> str:
    return next((line for line in lines if not _is_preface(line)), "")


def _is_preface(line: str) -> bool:
    """Whether a line is blank, a comment or a decorator, and so belongs to what follows it."""
    return not line.strip() or line.lstrip().startswith(_PREFACES)


def _opens_definition(line: str) -> bool:
    words = itertools.dropwhile(_MODIFIERS.__contains__, line.split(maxsplit=6)[:-1])
    return next(words, "") in _OPENERS


def _paragraphs(diff: FileDiff) -> Iterator[Span]:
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
            old += [_UNSEEN] * gap
            new += [_UNSEEN] * gap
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
        if _opens_definition(line) or (spaced and line[0].isalpha()):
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

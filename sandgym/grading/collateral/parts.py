"""Cuts a changed file into parts: its definitions, or where those are unknown its paragraphs."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sandgym.diffs import FileDiff, Span, differences
from sandgym.grading.collateral.paragraphs import (
    UNSEEN,
    first_definition,
    first_statement,
    opens_definition,
    paragraphs,
    whole_definitions,
)
from sandgym.languages.code import Code
from sandgym.languages.definitions import Definition, Source, read_source
from sandgym.languages.syntax import read_code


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
        return opens_definition(first_statement(self.span.new))

    @property
    def headings(self) -> tuple[list[str], list[str]]:
        """The lines that open a definition, before and after. They serve where definitions are unknown."""
        return list(filter(opens_definition, self.span.old)), list(filter(opens_definition, self.span.new))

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
    return read_code(path, ["\n" if line == UNSEEN else line for line in lines], start)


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
    for paragraph in paragraphs(diff):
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


# Hunks


def _with_whole_definitions(diff: FileDiff, paragraph: Span) -> list[Part]:
    """A part for each whole definition that a hunk's paragraph gains or loses, and one for the rest of it."""
    if diff.edit:
        return [Part(diff, paragraph)]
    parts = []
    old, new = list(paragraph.old), list(paragraph.new)
    for block in reversed(list(differences(paragraph))):
        old_at, new_at = block.old_start - paragraph.old_start, block.new_start - paragraph.new_start
        old_top, new_top = first_definition(block.old), first_definition(block.new)
        if first_statement(new[new_at + len(block.new) :])[:1].isspace():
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

"""Further names in a table, a switch or a chain of branches, of which the task knows nothing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import (
    branches,
    comparison,
    operands,
)
from sandgym.grading.collateral.leftovers.change import texts_of
from sandgym.grading.collateral.leftovers.source import Leftover, Source
from sandgym.grading.collateral.surplus.fix import Fix
from sandgym.grading.collateral.surplus.literals import CASES, WORD, Origins, constants, is_long
from sandgym.languages.nodes import children

_UNASKED = "adds an entry that the task does not ask for"
#: Literals are joined by this in a leftover's text.
_SEPARATOR = "\0"


def unasked_entries(fix: Fix) -> list[Leftover]:
    """New names in a table or a switch that was there before, such as an alias or a further command."""
    origins = Origins(fix)
    unasked = []
    for entry in fix.added(_entries) + _further_names(fix, origins):
        for name in entry.text.split(_SEPARATOR):
            is_asked_for = fix.case.prompt.says(name[1:].lower()) or name[1:] in fix.case.prompt.words
            if not (is_asked_for or origins.is_in_code(name) or _is_tested(fix, name[1:])):
                unasked.append(entry)
                break
    return unasked


def _further_names(fix: Fix, origins: Origins) -> list[Leftover]:
    """Those added to a chain of branches that the task knows of. A wholly new one may be an edge case."""
    added = fix.added(_dispatched)
    if added and any(map(origins.is_in_code, texts_of(fix.work.after(_dispatched)))):
        return added
    return []


def _is_tested(fix: Fix, name: str) -> bool:
    return fix.case.hidden_tests is not None and name in fix.case.hidden_tests.words


def _entries(source: Source) -> Iterator[Leftover]:
    """Each has the names in its key as its text."""
    is_new_table = cache(partial(_is_new_table, source))
    for node in source.nodes(f"{CASES} pair keyed_element"):
        if len(children(node)) < 2 or is_long(node):
            continue
        if node.type in ("pair", "keyed_element") and source.enclosing(node, source.syntax.functions):
            continue  # A record that a function builds is no table.
        names = list(filter(WORD.fullmatch, constants(children(node)[0])))
        if names and not is_new_table(source.parent(node)):
            entry = source.leftover("unasked_feature", _UNASKED, node)
            yield replace(entry, text=_SEPARATOR.join(names))


def _dispatched(source: Source) -> Iterator[Leftover]:
    """The names that a branch compares a subject with, where another branch compares it with other names."""
    by_subject: dict[tuple[Node | None, str], list[tuple[Node, str]]] = {}
    for branch in branches(source):
        function = source.enclosing(branch.node, source.syntax.functions)
        for test in operands(source, branch.condition):
            compared = comparison(source, test)
            if compared and compared.operator in ("==", "in") and not is_long(test):
                for name in filter(WORD.fullmatch, constants(compared.right)):
                    by_subject.setdefault((function, source.text(compared.left)), []).append((test, name))
    for tests in by_subject.values():
        if len(tests) < 2:
            continue
        for test, name in tests:
            yield replace(source.leftover("unasked_feature", _UNASKED, test), text=name)


def _is_new_table(source: Source, table: Node) -> bool:
    """Whether the change wrote all of a table, and took none of its rows from the old code."""
    if not source.changed.issuperset(source.lines(table)):
        return False
    return not source.was_removed(children(table)[0])

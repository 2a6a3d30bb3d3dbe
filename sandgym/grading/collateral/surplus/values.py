"""Literal values that a fix singles out, although the reference knows nothing of them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import (
    LENGTHS,
    NULLS,
    OR,
    RAISES,
    branches,
    comparison,
    negated,
    operands,
    statements,
)
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.grading.collateral.roles import is_test
from sandgym.grading.collateral.surplus.fix import Fix
from sandgym.languages.nodes import arguments, callee, children, field, is_literal, unwrapped, words

#: Calls that ask whether a value is, or holds, another.
_MATCHERS = {
    *("equals", "equalsignorecase", "strcmp", "strncmp", "deepequal", "equal", "eq", "compare"),
    *("startswith", "endswith", "starts_with", "ends_with", "hasprefix", "hassuffix", "includes", "contains"),
}
#: The words of a fixed answer, other than its literals.
_FIXED_WORDS = {
    *("return", "true", "false", "True", "False", *NULLS, "Ok", "Some", "vec", "new", "String", "from"),
    *("to_string", "into", "to_owned", "int", "string", "of", "List", "continue", "break"),
}
_CASES = "case_clause switch_case expression_case match_arm switch_rule switch_block_statement_group"
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WORD = re.compile(r'"[A-Za-z][\w-]*')
#: Numbers and strings that ordinary edge cases single out.
_BASE_VALUES = ("0", "1", "0.0", "1.0", '"')
_SHORT_STRING = 3
_LONGEST = 2000
_UNASKED = "adds an entry that the task does not ask for"
#: Literals are joined by this in a leftover's text.
_SEPARATOR = "\0"


class _Pin(NamedTuple):
    """Code that singles out some literals."""

    literals: list[str]
    is_joint: bool
    """Whether it asks for all of them at once, and not for any one."""
    is_fixed: bool
    """Whether what it gives for them is written out."""


class _Values:
    """Where a literal may have come from."""

    def __init__(self, fix: Fix) -> None:
        self._fix = fix
        self._prompt = fix.case.prompt.text

    def is_in_code(self, literal: str) -> bool:
        """Whether the files held it before, or the reference brings it in, if only inside a pattern."""
        if literal in self._old_code or literal in self._reference_code:
            return True
        text = literal.removeprefix('"')
        if text == literal:
            return False
        return text in self._reference_code or (len(text) > 1 and text in self._reference_strings)

    def is_tested_by_reference(self, literal: str) -> bool:
        """Whether the code that the reference changes holds it."""
        return literal in self._reference_code

    def is_in_prompt(self, literal: str) -> bool:
        """A short string counts only in quotes."""
        if not literal.startswith('"'):
            return literal in _NUMBER.findall(self._prompt)
        if len(literal) > _SHORT_STRING + 1 and squeeze(literal[1:]):
            return squeeze(literal[1:]) in squeeze(self._prompt)
        return _is_quoted(literal, self._prompt)

    def is_example(self, literal: str) -> bool:
        """Whether the prompt or one of the task's tests holds it."""
        if literal.startswith('"'):
            return self.is_in_prompt(literal) or _is_quoted(literal, self._tests)
        return self.is_in_prompt(literal) or literal in self._numbers_in_tests

    @cached_property
    def _old_code(self) -> set[str]:
        code: set[str] = set()
        for file in self._fix.work.files:
            for source in file.old_sources:
                code.update(words(source.root))
        return code

    @cached_property
    def _reference_code(self) -> set[str]:
        code: set[str] = set()
        case = self._fix.case
        for path in case.reference.diffs if case.reference else ():
            if not is_test(path):
                for part in case.reference_parts(path):
                    code.update(text.removesuffix('"') for text in part.new.text)
        return code

    @cached_property
    def _reference_strings(self) -> str:
        return "\n".join(word for word in self._reference_code if word.lstrip("rbf").startswith('"'))

    @cached_property
    def _tests(self) -> str:
        case = self._fix.case
        texts = [case.hidden_tests.text] if case.hidden_tests else []
        for path, text in case.baseline_sources(self._fix.work.files[0].diff.path).items():
            if is_test(path):
                texts.append(text)
        return "\n".join(texts)

    @cached_property
    def _numbers_in_tests(self) -> set[str]:
        return set(_NUMBER.findall(self._tests))


def _is_quoted(literal: str, text: str) -> bool:
    return any(f"{quote}{literal[1:]}{quote}" in text for quote in "\"'`")


def pinned_examples(fix: Fix) -> list[Leftover]:
    """Branches and rows for the very inputs of the prompt or the tests, which the reference's code covers."""
    values = _Values(fix)
    pinned = []
    for file in fix.work.files:
        for source in file.new_sources:
            for node, pin in _pins(source):
                leftover = source.leftover("special_case", "answers for an example's own input", node)
                if not fix.is_in_test(leftover) and _is_example(pin, values):
                    pinned.append(leftover)
    return pinned


def _is_example(pin: _Pin, values: _Values) -> bool:
    unusual = [literal for literal in pin.literals if literal not in _BASE_VALUES]
    foreign = [literal for literal in unusual if not values.is_in_code(literal)]
    if pin.is_joint and unusual and len(pin.literals) > 2:
        is_modelled = not foreign and all(map(values.is_tested_by_reference, unusual))
        return all(map(values.is_example, unusual)) and not is_modelled
    telling = [literal for literal in foreign if literal != "2" and not _is_sign(literal)]
    if pin.is_joint and pin.is_fixed and len(unusual) > 1 and any(map(values.is_example, telling)):
        return True
    if pin.is_joint and pin.is_fixed and foreign and all(map(values.is_in_prompt, pin.literals)):
        return True
    if any(_is_phrase(literal) and values.is_example(literal) for literal in telling):
        return True
    # Tests hold many a common word and number, so for those only the prompt counts.
    asked = list(filter(values.is_in_prompt, telling))
    return len(asked) > (0 if pin.is_fixed else 1)


def _is_sign(literal: str) -> bool:
    return literal.startswith('"') and len(literal) == 2


def _is_phrase(literal: str) -> bool:
    """Whether a string is data, and not a word that may name an option."""
    if not literal.startswith('"') or len(literal) <= _SHORT_STRING + 1:
        return False
    return not _WORD.fullmatch(literal) and any(map(str.isalnum, literal))


def _pins(source: Source) -> Iterator[tuple[Node, _Pin]]:
    """The branches, cases and rows on changed lines that single out literals."""
    for branch in branches(source):
        if not _is_fresh(source, branch.condition):
            continue
        literals = []
        for test in operands(source, branch.condition):
            literals += _singled_out(source, test)
        asks_for_any = not {"in", *OR}.isdisjoint(words(branch.condition))
        if literals:
            is_joint = len(literals) > 1 and not asks_for_any
            yield branch.node, _Pin(literals, is_joint, _is_fixed(source, branch.body))
    for node in source.nodes(f"{_CASES} pair"):
        if _is_fresh(source, node) and len(children(node)) > 1:
            key, *_, result = children(node)
            literals = _constants(key)
            if literals and (node.type != "pair" or not all(map(_WORD.fullmatch, literals))):
                yield node, _Pin(literals, False, _is_fixed(source, result))


def _is_fresh(source: Source, node: Node) -> bool:
    """Whether a short node starts on a changed line, and did not merely move there."""
    if source.lines(node).start not in source.changed or _is_long(node):
        return False
    text = squeeze(source.text(node))
    return not any(text in line for line in source.removed)


def _singled_out(source: Source, test: Node) -> list[str]:
    """The literals that a test looks for."""
    test = negated(source, test) or test
    sides = []
    compared = comparison(source, test)
    if compared and compared.operator in ("==", "in"):
        is_length = matches(squeeze(source.text(compared.left)), LENGTHS)
        if is_length and len(source.text(compared.right)) == 1:
            return []  # Right code often asks for a small size.
        sides = [compared.left, compared.right]
    for call in source.nodes(source.syntax.calls, test):
        if "".join(callee(call)[-1:]).lower() in _MATCHERS:
            sides += arguments(call)
            sides.append(field(call, "object") or call)
    literals = []
    for side in sides:
        literals += _constants(side)
    return literals


def _constants(node: Node) -> list[str]:
    """The literals of a value that is written out, as `(25, 10)` and `date(2024, 1, 31)` are."""
    code = words(node)
    if "[" in code[1:2] and code[0] != "vec":
        return []  # An index.
    for word, following in zip(code, (*code[1:], ""), strict=True):
        if word.isidentifier() and word not in (*_FIXED_WORDS, "case") and following != "(":
            return []
    return [word.replace("_", "") if word[0].isdigit() else word for word in filter(is_literal, code)]


def _is_fixed(source: Source, result: Node) -> bool:
    """Whether a branch only gives or assigns values that are written out. To raise is an edge case."""
    steps = statements(result)
    return bool(steps) and not _is_long(result) and all(_is_fixed_step(source, step) for step in steps)


def _is_fixed_step(source: Source, step: Node) -> bool:
    step = unwrapped(step)
    if step.type in RAISES.split():
        return False
    while step.type in source.syntax.assignments.split():
        step = field(step, "right") or step.children[-1]
    return bool(_constants(step)) or set(filter(str.isidentifier, words(step))) <= _FIXED_WORDS


def _is_long(node: Node) -> bool:
    return node.end_byte - node.start_byte > _LONGEST


def unasked_entries(fix: Fix) -> list[Leftover]:
    """New names in a table or a switch that was there before, such as an alias or a further command."""
    values = _Values(fix)
    unasked = []
    for entry in fix.added(_entries) + _further_names(fix, values):
        for name in entry.text.split(_SEPARATOR):
            is_asked_for = fix.case.prompt.says(name[1:].lower()) or name[1:] in fix.case.prompt.words
            if not (is_asked_for or values.is_in_code(name) or _is_tested(fix, name[1:])):
                unasked.append(entry)
                break
    return unasked


def _further_names(fix: Fix, values: _Values) -> list[Leftover]:
    """Those added to a chain of branches that the task knows of. A wholly new one may be an edge case."""
    added = fix.added(_dispatched)
    if added and any(values.is_in_code(each.text) for each in fix.work.after(_dispatched)):
        return added
    return []


def _is_tested(fix: Fix, name: str) -> bool:
    return fix.case.hidden_tests is not None and name in fix.case.hidden_tests.words


def _entries(source: Source) -> Iterator[Leftover]:
    """Each has the names in its key as its text."""
    for node in source.nodes(f"{_CASES} pair keyed_element"):
        if len(children(node)) < 2 or _is_long(node):
            continue
        if node.type in ("pair", "keyed_element") and source.enclosing(node, source.syntax.functions):
            continue  # A record that a function builds is no table.
        names = list(filter(_WORD.fullmatch, _constants(children(node)[0])))
        if names and not _is_new_table(source, source.parent(node)):
            entry = source.leftover("unasked_feature", _UNASKED, node)
            yield replace(entry, text=_SEPARATOR.join(names))


def _dispatched(source: Source) -> Iterator[Leftover]:
    """The names that a branch compares a subject with, where another branch compares it with other names."""
    by_subject: dict[tuple[Node | None, str], list[tuple[Node, str]]] = {}
    for branch in branches(source):
        function = source.enclosing(branch.node, source.syntax.functions)
        for test in operands(source, branch.condition):
            compared = comparison(source, test)
            if compared and compared.operator in ("==", "in") and not _is_long(test):
                for name in filter(_WORD.fullmatch, _constants(compared.right)):
                    by_subject.setdefault((function, source.text(compared.left)), []).append((test, name))
    for tests in by_subject.values():
        for test, name in tests if len(tests) > 1 else ():
            yield replace(source.leftover("unasked_feature", _UNASKED, test), text=name)


def _is_new_table(source: Source, table: Node) -> bool:
    """Whether the change wrote all of a table, and took none of its rows from the old code."""
    if not source.changed.issuperset(source.lines(table)):
        return False
    first = squeeze(source.text(children(table)[0]))
    return not any(first in line for line in source.removed)

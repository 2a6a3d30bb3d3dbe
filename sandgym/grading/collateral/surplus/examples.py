"""Code that answers for the very inputs of an example, which the reference's general code covers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse, islice
from typing import NamedTuple

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import (
    LENGTHS,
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
from sandgym.grading.collateral.surplus.fix import Fix
from sandgym.grading.collateral.surplus.literals import (
    CASES,
    FIXED_WORDS,
    SHORT_STRING,
    WORD,
    Origins,
    constants,
    is_long,
)
from sandgym.languages.nodes import arguments, callee, children, field, unwrapped, words

#: Calls that ask whether a value is, or holds, another.
_MATCHERS = {
    *("equals", "equalsignorecase", "strcmp", "strncmp", "deepequal", "equal", "eq", "compare"),
    *("startswith", "endswith", "starts_with", "ends_with", "hasprefix", "hassuffix", "includes", "contains"),
}
#: Numbers and strings that ordinary edge cases single out.
_BASE_VALUES = ("0", "1", "0.0", "1.0", '"')
#: The most pieces of code in one file whose literals are looked up.
_MAX_PINS = 500


class _Pin(NamedTuple):
    """Code that singles out some literals."""

    literals: list[str]
    is_joint: bool
    """Whether it asks for all of them at once, and not for any one."""
    is_fixed: bool
    """Whether what it gives for them is written out."""


def pinned_examples(fix: Fix) -> list[Leftover]:
    """Branches and rows for the very inputs of the prompt or the tests, which the reference's code covers."""
    origins = Origins(fix)
    pinned = []
    for file in fix.work.files:
        for source in file.new_sources:
            for node, pin in islice(_pins(source), _MAX_PINS):
                leftover = source.leftover("special_case", "answers for an example's own input", node)
                if not fix.is_in_test(leftover) and _is_example(pin, origins):
                    pinned.append(replace(leftover, lines=leftover.lines[:1]))
    return pinned


def _is_example(pin: _Pin, origins: Origins) -> bool:
    unusual = [literal for literal in pin.literals if literal not in _BASE_VALUES]
    foreign = list(filterfalse(origins.is_in_code, unusual))
    telling = list(filterfalse(_is_common, foreign))
    if pin.is_joint and unusual and len(pin.literals) > 2:
        is_modelled = not foreign and all(map(origins.is_tested_by_reference, unusual))
        return all(map(origins.is_example, unusual)) and not is_modelled
    if pin.is_joint and pin.is_fixed:
        if len(unusual) > 1 and any(map(origins.is_example, telling)):
            return True
        if foreign and all(map(origins.is_in_prompt, pin.literals)):
            return True
    if any(map(origins.is_example, filter(_is_phrase, telling))):
        return True
    # Tests hold many a common word and number, so for those only the prompt counts.
    in_prompt = sum(map(origins.is_in_prompt, telling))
    return in_prompt > 1 or (in_prompt == 1 and pin.is_fixed)


def _is_common(literal: str) -> bool:
    """Whether right code often singles it out, as it does 2 and a single character."""
    return literal == "2" or (literal.startswith('"') and len(literal) == 2)


def _is_phrase(literal: str) -> bool:
    """Whether a string is data, and not a word that may name an option."""
    if not literal.startswith('"') or len(literal) <= SHORT_STRING + 1:
        return False
    return not WORD.fullmatch(literal) and any(map(str.isalnum, literal))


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
    for node in source.nodes(f"{CASES} pair"):
        if _is_fresh(source, node) and len(children(node)) > 1:
            key, *_, result = children(node)
            literals = constants(key)
            if literals and (node.type != "pair" or not all(map(WORD.fullmatch, literals))):
                yield node, _Pin(literals, False, _is_fixed(source, result))


def _is_fresh(source: Source, node: Node) -> bool:
    """Whether a short node starts on a changed line, and did not merely move there."""
    if source.lines(node).start not in source.changed or is_long(node):
        return False
    return not source.was_removed(node)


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
        literals += constants(side)
    return literals


def _is_fixed(source: Source, result: Node) -> bool:
    """Whether a branch only gives or assigns values that are written out. To raise is an edge case."""
    steps = statements(result)
    return bool(steps) and not is_long(result) and all(_is_fixed_step(source, step) for step in steps)


def _is_fixed_step(source: Source, step: Node) -> bool:
    step = unwrapped(step)
    if step.type in RAISES.split():
        return False
    while step.type in source.syntax.assignments.split():
        step = field(step, "right") or step.children[-1]
    return bool(constants(step)) or set(filter(str.isidentifier, words(step))) <= FIXED_WORDS

"""Code that the lines around it make pointless. Each rule proves that from one block."""

import itertools
import operator
from collections.abc import Iterator

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import (
    IFS,
    LENGTHS,
    NULLS,
    OR,
    Branch,
    as_branch,
    branches,
    comparison,
    leaves_early,
    negated,
    operands,
    statements,
)
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.nodes import arguments, callee, children, field, parts, unwrapped, words

KIND = "dead_code"

#: A test, as its subject, operator and operand.
_Test = tuple[str, str, str]

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
#: Calls that change nothing, so that what was known before them still holds.
_QUERIES = ("len", "size", "length", "isEmpty", "is_empty", "empty", "isinstance", "min", "max")
_NEVER_NULL = (
    "list dictionary set tuple *_comprehension array object new_expression *_creation_expression "
    "composite_literal string template_string"
)
_DECLARATIONS = ("lexical_declaration", "variable_declaration", "local_variable_declaration", "declaration")
_INTERRUPTIONS = "await await_expression yield yield_expression update_expression named_expression"
#: What is never so in a language.
_GIVEN = {
    "cpp": [("this", "==", "null")],
    "java": [("this", "==", "null")],
    "python": [("self", "==", "null")],
}
#: The most tests that are remembered in one block.
_MAX_SETTLED = 20


def redundant_code(source: Source) -> Iterator[Leftover]:
    """Checks whose answer is known, branches that choose nothing, and values that are overwritten at once."""
    if not source.whole:
        return
    for block in source.nodes(source.syntax.blocks):
        if not block.has_error:
            yield from _settled_checks(source, block)
            yield from _overwritten_values(source, block)
            yield from _spare_passes(source, parts(block))
    for branch in branches(source):
        if branch.alternative is None or branch.node.has_error:
            continue
        otherwise = statements(branch.alternative)
        if _is_idle(source, branch.alternative, otherwise):
            yield source.leftover(KIND, "this branch does nothing", branch.alternative)
        elif _are_alike(source, statements(branch.body), otherwise):
            yield source.leftover(KIND, "both branches do the same", branch.node)


def _spare_passes(source: Source, steps: list[Node]) -> Iterator[Leftover]:
    for step in steps:
        if step.type == "pass_statement" and len(steps) > 1:
            yield source.leftover(KIND, "this statement has no effect", step)


def _is_idle(source: Source, alternative: Node, steps: list[Node]) -> bool:
    if source.has("comment line_comment block_comment", alternative):
        return False  # It is there to hold its reason.
    return all(step.type == "pass_statement" for step in steps)


def _are_alike(source: Source, one: list[Node], other: list[Node]) -> bool:
    if list(map(source.text, one)) != list(map(source.text, other)):
        return False
    return bool(one) and words(*one) == words(*other)


def _settled_checks(source: Source, block: Node) -> Iterator[Leftover]:
    """Tests that cannot hold, given the guards and assignments just above them."""
    false: list[_Test] = []
    for statement in children(block):
        branch = as_branch(statement)
        if branch is None or branch.node.type not in IFS.split():
            false = _after_statement(source, statement, false)
            continue
        if field(branch.node, "initializer") or _may_change_things(source, branch.condition):
            false = []
            continue
        tests = [_read_test(source, test) for test in operands(source, branch.condition, OR)]
        if any(_cannot_hold(test, false + _GIVEN.get(source.language, [])) for test in tests):
            yield source.leftover(KIND, "this check can never be true", branch.condition)
        false = _after_branch(source, branch, tests, false)[-_MAX_SETTLED:]


def _after_branch(source: Source, branch: Branch, tests: list[_Test], false: list[_Test]) -> list[_Test]:
    if not leaves_early(source, branch):
        return []
    false = false + tests
    for subject, sign, _ in tests:
        if sign == "not":
            false.append((subject, "==", "null"))
        if sign == "not" and source.language == "python":
            false.append((f"len({subject})", "==", "0"))
    return false


def _after_statement(source: Source, statement: Node, false: list[_Test]) -> list[_Test]:
    target, value = _assignment(source, statement)
    if value is None:
        return []
    kept = []
    if not _may_change_things(source, value) and "[" not in target and not target.startswith("*"):
        for test in false:
            if target.rpartition(".")[2] not in " ".join(test):
                kept.append(test)
    if matches(value.type, _NEVER_NULL):
        kept.append((target, "==", "null"))
    remainder = comparison(source, value)
    if remainder and remainder.operator == "%" and target not in source.text(remainder.right):
        kept.append((target, ">=", squeeze(source.text(remainder.right))))
    if value.type in source.syntax.calls.split():
        sign = {"min": ">", "max": "<"}.get("".join(callee(value)[-1:]))
        for bound in arguments(value):
            text = squeeze(source.text(bound))
            if sign and len(arguments(value)) > 1 and target not in text:
                kept.append((target, sign, text))
    return kept


def _assignment(source: Source, statement: Node) -> tuple[str, Node | None]:
    """The target and value of a plain assignment or declaration of one thing."""
    node = unwrapped(statement)
    if node.type in _DECLARATIONS and len(node.children_by_field_name("declarator")) < 2:
        node = children(node)[-1]
    if node.type not in f"{source.syntax.assignments} {source.syntax.variables}".split():
        return "", None
    target, value = field(node, "left", "name", "pattern", "declarator"), field(node, "right", "value")
    if target is None or value is None or source.field(node, "operator") not in ("", "="):
        return "", None
    if "," in source.text(target) or source.has(source.syntax.assignments, value):
        return "", None
    return squeeze(source.text(target)), unwrapped(value)


def _may_change_things(source: Source, node: Node) -> bool:
    for call in source.nodes(source.syntax.calls, node):
        if "".join(callee(call)[-1:]) not in _QUERIES:
            return True
    return source.has(f"{_INTERRUPTIONS} {source.syntax.assignments}", node)


def _read_test(source: Source, test: Node) -> _Test:
    subject = negated(source, test)
    if subject is not None:
        return squeeze(source.text(subject)), "not", ""
    compared = comparison(source, test)
    if compared is None:
        return squeeze(source.text(test)), "", ""
    left, right = squeeze(source.text(compared.left)), squeeze(source.text(compared.right))
    if (compared.operator, right) == ("==", '""') and source.language == "go":
        return f"len({left})", "==", "0"
    is_exact = "===" in source.text(test)  # It tells JavaScript's null from undefined.
    if right in NULLS and compared.operator in ("==", "is") and not is_exact:
        return left, "==", "null"
    if right in NULLS and is_exact:
        return left, "===", right
    return left, compared.operator, right


def _cannot_hold(test: _Test, false: list[_Test]) -> bool:
    subject, sign, operand = test
    if test in false or (sign == "===" and (subject, "==", "null") in false):
        return True
    if matches(subject, LENGTHS) and (sign, operand) == ("<", "0"):
        return True
    return any(_implies(test, known) for known in false)


def _implies(test: _Test, other: _Test) -> bool:
    """Whether every number that meets one test against a small constant meets the other."""
    if test[0] != other[0]:
        return False
    for _, sign, operand in (test, other):
        if sign not in _ORDERINGS or not operand.isdecimal() or len(operand) > 9:
            return False
    bound, other_bound = int(test[2]), int(other[2])
    for near, step in itertools.product((bound, other_bound), (-0.5, 0, 0.5)):
        if _ORDERINGS[test[1]](near + step, bound) and not _ORDERINGS[other[1]](near + step, other_bound):
            return False
    return True


def _overwritten_values(source: Source, block: Node) -> Iterator[Leftover]:
    """A variable that is computed, and set again on the next line without being read."""
    if source.enclosing(block, source.syntax.functions) is None or source.enclosing(block, "try_statement"):
        return
    for first, second in itertools.pairwise(children(block)):
        name, value = _assignment(source, first)
        if value is None or not name.isidentifier() or not source.has("identifier", value):
            continue
        next_name, next_value = _assignment(source, second)
        if next_value is None or next_name != name or name == "_" or name in source.text(next_value):
            continue
        if not _may_change_things(source, value):
            yield source.leftover(KIND, "this value is overwritten before it is read", first)

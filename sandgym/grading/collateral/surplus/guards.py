"""Checks on what sort of thing a value is, beyond the reference's.

One check that raises, and any number of checks of a value, may be further edge cases, and are free.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.branches import (
    IFS,
    NULLS,
    OR,
    RAISES,
    branches,
    comparison,
    leaves_early,
    negated,
    operands,
)
from sandgym.grading.collateral.leftovers.output import function_name
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.grading.collateral.surplus.fix import Fix, every_branch
from sandgym.grading.tampering.syntax import holds_any
from sandgym.languages.nodes import arguments, callee, children, field, unwrapped, words

KIND = "unasked_feature"

_PILE = "a pile of checks on types and nulls that the task does not ask for"
_ASKS_FOR_CHECKS = re.compile(
    r"\b(?:validat|TypeError|wrong type|invalid (?:input|argument|type)|type.check)", re.I
)
_TYPE_WORDS = {"isinstance", "issubclass", "hasattr", "callable", "typeof", "instanceof", "dynamic_cast"}
_TYPE_CALLS = "*type(*)is* *type(*)[=!]=* *Array.isArray(* *Number.isInteger(* *Number.isFinite(*"
_WRONG_TYPE = (
    "notisinstance(* nothasattr(* notcallable(* type(*)isnot* typeof*!=* !Array.isArray(* !(*instanceof*"
)
_CONVERSIONS = ("str", "int", "float", "bool", "String", "Number", "Boolean")
_ASSERTIONS = ("assert", "debug_assert", "assert_eq", "debug_assert_eq", "requireNonNull", "checkNotNull")
_EMPTY_VALUES = ("0", "0.0", '""', "''", "[]", "{}", "()")
_PILE_OF_DEFAULTS = 3
#: A variable gets its first value among its first few mentions.
_MAX_MENTIONS = 10
#: Methods that are meant to be given anything.
_TAKES_ANYTHING = "__*__ equals is* _is*"
#: Files that held this many checks of a sort have the habit.
_HABIT = 3


def piled_guards(fix: Fix) -> list[Leftover]:
    """Several new checks of types and nulls. With no reference they may be the fix, so it takes more."""
    types, nulls = fix.surplus(_type_checks), fix.surplus(_null_checks)
    if not (types or nulls) or _ASKS_FOR_CHECKS.search(fix.case.prompt.text):
        return []
    if fix.reference.growth(_type_checks) > 0 or len(fix.work.before(_type_checks)) >= _HABIT:
        types = []
    if len(fix.work.before(_null_checks)) >= _HABIT:
        nulls = []
    if fix.case.reference is None:
        types, nulls = _in_old_functions(types), _in_old_functions(nulls)
    checks = sorted(types + nulls, key=lambda check: check.lines.start)
    if _is_pile(fix, len(types), len(nulls)):
        return checks
    return []


def _is_pile(fix: Fix, types: int, nulls: int) -> bool:
    if fix.case.reference is None:
        return types >= 2 and types + nulls >= 3
    if nulls >= 3 or (types >= 1 and types + nulls >= 2):
        return True
    # Beside checks of values, fewer are enough to make a wall of guards.
    return (types >= 1 or nulls >= 2) and len(fix.surplus(every_branch)) >= 3


def _in_old_functions(checks: list[Leftover]) -> list[Leftover]:
    return [check for check in checks if not check.excused]


def piled_assertions(fix: Fix) -> list[Leftover]:
    """Several assertions by which the code checks itself. One may state what a reader should know."""
    assertions = fix.surplus(_assertions)
    if len(assertions) < 2 or fix.work.before(_assertions) or fix.reference.after(_assertions):
        return []
    return assertions


def _assertions(source: Source) -> Iterator[Leftover]:
    reason = "a pile of assertions that the task does not ask for"
    code_before_tests = source.data.partition(b"#[test]")[0]
    for node in source.nodes(f"assert_statement {source.syntax.calls}"):
        name = source.field(node, "function", "macro")
        is_test = node.type == "macro_invocation" and node.start_byte > len(code_before_tests)
        if (node.type == "assert_statement" or name in _ASSERTIONS) and not is_test:
            yield source.leftover(KIND, reason, node)


def piled_defaults(fix: Fix) -> list[Leftover]:
    """Many conversions and defaults beyond the reference's, such as `float(x)`, `x or 0` and `x?.y`."""
    defaults = fix.surplus(_defaults)
    if len(defaults) < _PILE_OF_DEFAULTS + fix.spare_branches or len(fix.work.before(_defaults)) > 2 * _HABIT:
        return []
    return defaults


def _defaults(source: Source) -> Iterator[Leftover]:
    reason = "a pile of conversions and defaults that the task does not ask for"
    for node in source.nodes("optional_chain"):
        yield source.leftover(KIND, reason, source.parent(node))
    for node in source.nodes("boolean_operator binary_expression"):
        operator, default = source.field(node, "operator"), source.field(node, "right")
        if operator == "??" or (operator in OR and default in _EMPTY_VALUES):
            yield source.leftover(KIND, reason, node)
    for call in source.nodes("call call_expression"):
        if source.language not in ("go", "c", "cpp") and _converts_parameter(source, call):
            yield source.leftover(KIND, reason, call)


def _converts_parameter(source: Source, call: Node) -> bool:
    if source.field(call, "function") not in _CONVERSIONS or len(arguments(call)) != 1:
        return False
    function = source.enclosing(call, source.syntax.functions)
    parameters = field(function or call, "parameters")
    name = next(source.nodes("identifier", arguments(call)[0]), None)
    return parameters is not None and any(source.mentions(source.text(name), parameters))


def _conditions(source: Source) -> Iterator[Node]:
    for branch in branches(source):
        yield branch.condition
    yield from source.nodes("assert_statement if_clause")
    for call in source.nodes(source.syntax.calls):
        if source.field(call, "function", "macro", "name") in _ASSERTIONS:
            yield call


def _check(source: Source, node: Node) -> Leftover:
    """A check. It is `excused` in a new function, where only a reference can show that it is not needed."""
    function = source.enclosing(node, source.syntax.functions)
    is_new = function is None or source.lines(function).start in source.changed
    return source.leftover(KIND, _PILE, node, excused=is_new)


def _type_checks(source: Source) -> Iterator[Leftover]:
    """Conditions that ask for a type, and conversions such as `count = int(count)`."""
    for condition in _conditions(source):
        if _tests_type(source, condition):
            yield _check(source, condition)
    for assignment in source.nodes(source.syntax.assignments):
        name, value = source.field(assignment, "left"), source.field(assignment, "right")
        conversion, _, argument = value.partition("(")
        if conversion in _CONVERSIONS and argument == f"{name})":
            yield _check(source, assignment)


def _tests_type(source: Source, condition: Node) -> bool:
    text = source.text(condition)
    if holds_any(text, _TYPE_WORDS):
        return not _TYPE_WORDS.isdisjoint(words(condition))
    return matches(squeeze(text), _TYPE_CALLS)


def _null_checks(source: Source) -> Iterator[Leftover]:
    """Conditions that ask whether a parameter or a field is null. A local variable may well be."""
    for condition in _conditions(source):
        function = source.enclosing(condition, source.syntax.functions)
        if function is None or (_tests_type(source, condition) and _refuses(source, condition)):
            continue  # To refuse a null and a wrong type at once is one check.
        for subject in _null_subjects(source, condition):
            if _comes_from_outside(source, subject, function):
                yield _check(source, condition)
                break


def _refuses(source: Source, condition: Node) -> bool:
    body = field(source.enclosing(condition, IFS) or condition, "consequence")
    return condition.type == "assert_statement" or (body is not None and source.has(RAISES, body))


def _null_subjects(source: Source, condition: Node) -> Iterator[Node]:
    if source.field(condition, "name") in _ASSERTIONS:
        yield from arguments(condition)[:1]
    for node in source.nodes("comparison_operator binary_expression unary_expression", condition):
        compared, denied = comparison(source, node), negated(source, node)
        if compared and source.text(compared.right) in NULLS:
            yield compared.left
        elif denied and denied.type == "identifier" and source.language not in ("go", "rust", "java"):
            yield denied


def _comes_from_outside(source: Source, subject: Node, function: Node) -> bool:
    """Whether the function gives the subject no value of its own before the check, not even a default."""
    if source.has(source.syntax.calls, subject):
        return False
    name = source.text(subject)
    for earlier in islice(source.mentions(name, function), _MAX_MENTIONS):
        if earlier.start_byte >= subject.start_byte:
            break
        holder = source.parent(earlier)
        if holder.type == "expression_list":
            holder = source.parent(holder)
        value = field(holder, "right", "value")
        is_binding = value is not None and earlier.start_byte < value.start_byte
        if is_binding and not holder.type.startswith(("for", "binary", "boolean")):
            return False
    return True


def silenced_types(fix: Fix) -> list[Leftover]:
    """Guards that take a value of the wrong type, and carry on as if all were well."""
    guards = fix.added(_quiet_type_guards)
    if not guards or len(fix.work.before(_type_checks)) >= _HABIT:
        return []
    more = len(fix.surplus(_type_words)) - fix.spare_branches
    return guards[: max(0, more)]


def _quiet_type_guards(source: Source) -> Iterator[Leftover]:
    for branch in branches(source):
        if not leaves_early(source, branch) or source.has(RAISES, branch.body):
            continue
        function = source.enclosing(branch.node, source.syntax.functions)
        if function is None or matches(function_name(source, function), _TAKES_ANYTHING):
            continue
        for test in operands(source, branch.condition, OR):
            if matches(squeeze(source.text(test)), _WRONG_TYPE):
                reason = "this passes over a value of the wrong type in silence"
                yield source.leftover("swallowed_error", reason, branch.node)
                break


def _type_words(source: Source) -> Iterator[Leftover]:
    """Each single test of a type, also where one condition holds several."""
    for branch in branches(source):
        for test in operands(source, negated(source, branch.condition) or branch.condition):
            if _tests_type(source, test):
                yield source.leftover("", "", test)


def needless_probes(fix: Fix) -> list[Leftover]:
    """Tests of whether an attribute or a method exists, where the reference simply uses it."""
    probes = fix.surplus(_probes)
    if not probes or fix.spare_branches or fix.reference.growth(_type_words) > 0:
        return []
    written = " ".join(fix.reference.added_lines)
    return [probe for probe in probes if re.search(rf"\.{re.escape(probe.text)}\b", written)]


def _probes(source: Source) -> Iterator[Leftover]:
    """Each has the name of the member as its text."""
    reason = "this checks for a member that is always there"
    for call in source.nodes("call"):
        if (callee(call), len(arguments(call))) in ((("hasattr",), 2), (("getattr",), 3)):
            name = source.text(arguments(call)[1]).strip("\"'")
            yield replace(source.leftover(KIND, reason, call), text=name)
    for node in source.nodes("binary_expression"):
        compared = comparison(source, node)
        if compared and source.field(compared.left, "operator") == "typeof":
            name = source.field(unwrapped(children(compared.left)[0]), "property")
            if name and source.text(compared.right)[1:-1] == "function":
                yield replace(source.leftover(KIND, reason, node), text=name)

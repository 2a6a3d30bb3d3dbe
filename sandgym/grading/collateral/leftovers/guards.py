"""Piles of checks on the types of a function's arguments.

One or two checks, and any check of a value, may be a further edge case, and are free.
"""

from collections.abc import Iterator

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.output import function_name
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.nodes import children, field, unwrapped

KIND = "unasked_feature"
VALIDATING = "validating arguments"

_MIN_GUARDS = 3
_MIN_TYPE_CHECKS = 2
_TYPE_CHECKS = (
    "*notisinstance(* *nothasattr(* *notcallable(* *type(*)isnot* *type(*)!=* *typeof*!=* *!Array.isArray(* "
    "*!Number.is* *!(*instanceof*"
)
_NULL_CHECKS = "*isNone *==null* *==undefined*"


def defensive_piles(source: Source) -> Iterator[Leftover]:
    """The guards that the change piled up in a function that was there before."""
    for function in source.nodes(source.syntax.functions):
        if source.lines(function).start in source.changed:
            continue
        guards, type_checks = [], 0
        for statement in children(field(function, "body")):
            if statement.type != "if_statement" or source.lines(statement).start not in source.changed:
                continue
            condition = _condition(source, statement)
            if matches(condition, f"{_TYPE_CHECKS} {_NULL_CHECKS}") and not field(statement, "alternative"):
                guards.append(statement)
                type_checks += matches(condition, _TYPE_CHECKS)
        if len(guards) >= _MIN_GUARDS and type_checks >= _MIN_TYPE_CHECKS:
            name = function_name(source, function) or "a function"
            reason = f"a pile of type checks in {name} that the task does not ask for"
            for guard in guards:
                yield source.leftover(KIND, reason, guard, habit=VALIDATING)


def _condition(source: Source, branch: Node) -> str:
    return squeeze(source.text(unwrapped(field(branch, "condition") or branch)))

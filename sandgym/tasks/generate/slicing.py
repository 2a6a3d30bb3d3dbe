"""Cuts a test down to what an example needs: its new or failing steps, and those that lead up to them."""

import ast
from collections.abc import Callable, Collection, Sequence

from sandgym.languages.python import names
from sandgym.tasks.generate.checks import is_check

#: A table is shortened only if this many of its rows can be read in the visible tests.
_FEWEST_ROWS_CUT = 3


def with_lead_up(
    body: Sequence[ast.stmt], is_wanted: Callable[[ast.stmt], bool], parameters: Collection[str]
) -> list[ast.stmt]:
    """The wanted steps of a test, and each earlier one that may bear on them."""
    variables = set(parameters).union(*map(_bound, body))
    kept: list[ast.stmt] = []
    needed: set[str] = set()
    for statement in reversed(body):
        used = (names(statement) | _bound(statement)) & variables
        if is_wanted(statement) or (kept and _bears_on(statement, used, needed)):
            kept.append(statement)
            needed = (needed | used) - _replaced(statement)
    return kept[::-1]


def without_old_rows(table: ast.expr, visible: Collection[str]) -> ast.expr:
    """A list or dict of cases, with `...` in place of the rows whose code is among `visible`."""
    rows = _rows(table)
    new = [index for index, row in enumerate(rows) if row not in visible]
    if len(rows) - len(new) < _FEWEST_ROWS_CUT:
        return table
    more = ast.Constant(...)
    if isinstance(table, ast.Dict):
        keys, values = [table.keys[index] for index in new], [table.values[index] for index in new]
        return ast.Dict([more, *keys], [more, *values])
    assert isinstance(table, ast.List | ast.Tuple)
    return ast.List([more, *(table.elts[index] for index in new)], ast.Load())


def rows_in(*nodes: ast.AST) -> set[str]:
    """The code of every row of every list or dict in `nodes`."""
    rows: set[str] = set()
    for node in nodes:
        for part in ast.walk(node):
            rows.update(_rows(part))
    return rows


def _rows(table: ast.AST) -> list[str]:
    if isinstance(table, ast.Dict):
        pairs = zip(table.keys, table.values, strict=True)
        return [ast.unparse(ast.Dict([key], [value])) for key, value in pairs]
    if isinstance(table, ast.List | ast.Tuple):
        return list(map(ast.unparse, table.elts))
    return []


def _bears_on(statement: ast.stmt, used: set[str], needed: set[str]) -> bool:
    """Even a check can change what it looks at, as `next(items)` does."""
    if _only_checks(statement):
        return bool(_passed_to_calls(statement) & used & needed)
    if isinstance(statement, ast.Assign) and all(isinstance(one, ast.Name) for one in statement.targets):
        return bool((_bound(statement) | _passed_to_calls(statement)) & needed)
    if isinstance(statement, ast.Assign | ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom):
        return bool(used & needed) or not used
    return True


def _only_checks(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.For | ast.If):
        return all(map(_only_checks, statement.body + statement.orelse))
    return is_check(statement)


def _passed_to_calls(statement: ast.stmt) -> set[str]:
    """What the statement can change: a name that a `with` binds, and what takes part in a call."""
    found = _bound(statement)
    for part in ast.walk(statement):
        if isinstance(part, ast.Call | ast.Subscript | ast.With):
            found |= names(part)
    return found


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    return names(statement, ast.Store)


def _replaced(statement: ast.stmt) -> set[str]:
    """The variables whose earlier value the statement does not use, and puts an end to."""
    if not isinstance(statement, ast.Assign):
        return set()
    targets = {target.id for target in statement.targets if isinstance(target, ast.Name)}
    return targets - names(statement.value)

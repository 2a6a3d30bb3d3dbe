"""Cuts a failing test down to the few lines that a user would put in a bug report."""

import ast
import builtins
import symtable
from collections.abc import Iterator
from typing import NamedTuple

from sandgym.languages.python import names, parse
from sandgym.tasks.generate.checks import called_name, inner_blocks, is_check, plain_steps
from sandgym.tasks.generate.slicing import with_lead_up
from sandgym.tasks.generate.symptoms import Sighting

Function = ast.FunctionDef | ast.AsyncFunctionDef

_LONGEST_VALUE = 300
_LONGEST_HELPER = 12
_VALUE_TYPES = ("date", "time", "Decimal", "Fraction", "Path", "UUID", "approx")


class Reproduction(NamedTuple):
    """Code that ends with the failure."""

    code: str
    subject: str
    """What the last step is about, as code: a call's name, or an expression. It may be empty."""
    expectation: str
    """What a check wanted, such as `45`, or the name of an error. It may be empty."""
    actual: str
    """The value that was seen in its place."""
    borrowed: frozenset[str]
    """The names that the code uses and does not define: fixtures, `self`, the test file's helpers."""
    loop_values: dict[str, str]


def reproduce(source: bytes, sighting: Sighting) -> Reproduction | None:
    """`source` is the test's file. `None` if the failure is not at a statement of a function in it."""
    module = parse(source)
    test = module and _function_at(module, sighting.line)
    if not module or not test:
        return None
    arguments = [argument.arg for argument in test.args.args + test.args.kwonlyargs]
    steps = plain_steps(test.body[1:] if ast.get_docstring(test) is not None else test.body)
    checkers = _checking_helpers([*module.body, *steps])
    steps = [step for step in steps if _holds(step, sighting.line) or not _calls(step, checkers)]
    steps, path = _up_to(steps, sighting.line, arguments)
    if not path:
        return None
    *around, last = path
    subject = "" if _calls(last, checkers) else _subject(last, steps, sighting.is_check)
    expectation = actual = ""
    if sighting.is_check:
        expectation, actual = _expected_and_seen(last, sighting)
    steps = _with_parameters(steps, sighting.parameters)
    steps = _with_definitions(steps, module)
    looped = set().union(*(names(each.target) for each in around if isinstance(each, ast.For)))
    loop_values = {name: sighting.variables[name] for name in sorted(looped & sighting.variables.keys())}
    code = ast.unparse(ast.fix_missing_locations(ast.Module(steps, []))).strip()
    return Reproduction(code, subject, expectation, actual, _undefined(steps), loop_values)


def _function_at(module: ast.Module, line: int) -> Function | None:
    """The outermost one."""
    for node in ast.walk(module):
        if isinstance(node, Function) and _holds(node, line):
            return node
    return None


def _holds(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or statement.lineno)


def _checking_helpers(statements: list[ast.stmt]) -> set[str]:
    """The functions that end in an assertion. A test that calls one many times needs only the last call."""
    return {each.name for each in statements if isinstance(each, Function) and is_check(each.body[-1])}


def _calls(step: ast.stmt, functions: set[str]) -> bool:
    match step:
        case ast.Expr(ast.Call(ast.Name(name))):
            return name in functions
    return False


def _up_to(steps: list[ast.stmt], line: int, variables: list[str]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The step at `line` and what leads up to it; and the statements that hold it, outermost first."""
    for index, step in enumerate(steps):
        if not _holds(step, line):
            continue
        path = [step]
        for block in inner_blocks(step):
            inner, inner_path = _up_to(block, line, variables)
            if inner_path:
                path += inner_path
                # What follows in a loop runs before its next round, so only its checks can go.
                later = block[block.index(inner_path[0]) + 1 :] if isinstance(step, ast.For) else []
                block[:] = inner + [each for each in later if not is_check(each)]
        return with_lead_up(steps[: index + 1], [step].__contains__, variables), path
    return steps, []


def _subject(step: ast.stmt, steps: list[ast.stmt], value_is_wrong: bool) -> str:
    """The call that the step is most likely about: its own, or the one that made the value that it checks."""
    place: ast.AST = step.body[-1] if isinstance(step, ast.With) and is_check(step) else step
    if isinstance(step, ast.Assert) and isinstance(step.test, ast.Compare):
        place = _sides(step.test)[0]
    for earlier in [None, *reversed(steps if value_is_wrong else [])]:
        if isinstance(earlier, ast.Assign) and names(earlier, ast.Store) & names(place, ast.Load):
            place = earlier.value
        elif earlier is not None:
            continue
        for node in ast.walk(place):
            if isinstance(node, ast.Call) and _is_the_projects(node):
                name = called_name(node)
                return name if name[0].isupper() else f"{name}()"
            if isinstance(node, ast.Attribute | ast.Subscript) and node is place:
                return ast.unparse(node)
    return ""


def _is_the_projects(call: ast.Call) -> bool:
    name = called_name(call)
    if isinstance(call.func, ast.Name):
        return not hasattr(builtins, name)
    return bool(name) and not name.startswith("assert") and not hasattr(str, name)


def _sides(comparison: ast.Compare) -> tuple[ast.expr, ast.expr]:
    """The side that the code computes, and the side that the test spells out."""
    left, right = comparison.left, comparison.comparators[0]
    if _is_spelt_out(left) and not _is_spelt_out(right):
        return right, left
    return left, right


def _is_spelt_out(value: ast.expr) -> bool:
    return all(name.lower().startswith(("exp", "want")) or hasattr(builtins, name) for name in names(value))


def _is_made_of_literals(value: ast.expr) -> bool:
    """Such as `date(2023, 1, 9)`."""
    if not isinstance(value, ast.Call) or not called_name(value).startswith(_VALUE_TYPES):
        return False
    return all(map(_is_spelt_out, [*value.args, *(keyword.value for keyword in value.keywords)]))


def _expected_and_seen(step: ast.stmt, sighting: Sighting) -> tuple[str, str]:
    """What a failed check wanted, and what it got. Each is empty if it is not known."""
    match step:
        case ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is()], [_]) as comparison) if sighting.compared:
            computed, spelt_out = _sides(comparison)
            is_parameter = ast.unparse(spelt_out) in sighting.parameters
            if not (_is_spelt_out(spelt_out) or _is_made_of_literals(spelt_out) or is_parameter):
                return "", ""
            seen, wanted = sighting.compared if computed is left else sighting.compared[::-1]
            return wanted, seen
        case ast.With([ast.withitem(ast.Call(args=[error, *_]) as call)]) if called_name(call) == "raises":
            if sighting.message.startswith("DID NOT RAISE") or sighting.message.endswith(" not raised"):
                return sighting.parameters.get(ast.unparse(error), ast.unparse(error)), ""
    return "", ""


def _with_parameters(steps: list[ast.stmt], parameters: dict[str, str]) -> list[ast.stmt]:
    """The steps, after an assignment of each parameter that they use, if its value can be written as code."""
    used = _undefined(steps)
    assignments: list[ast.stmt] = []
    for name, value in parameters.items():
        parsed = parse(f"{name} = {value}") if name in used and len(value) <= _LONGEST_VALUE else None
        if parsed:
            assignments += parsed.body
    return assignments + steps


def _with_definitions(steps: list[ast.stmt], module: ast.Module) -> list[ast.stmt]:
    """The steps, after the imports and the short helpers of the test's file that they need."""
    needed = set(_undefined(steps))
    above: list[ast.stmt] = []
    for statement in reversed(list(_one_name_an_import(module.body))):
        defined = _defined(statement) & needed
        is_short = ast.unparse(statement).count("\n") < _LONGEST_HELPER
        if defined and is_short and "fixture" not in ast.unparse(statement):
            above.insert(0, statement)
            needed = (needed - defined) | _undefined([statement])
    if "pytest" in needed:
        above.insert(0, ast.Import([ast.alias("pytest")]))
    return above + steps


def _one_name_an_import(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield ast.ImportFrom(statement.module, [alias], statement.level)
        else:
            yield statement


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Function | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    return names(statement, ast.Store)


def _undefined(steps: list[ast.stmt]) -> frozenset[str]:
    bound = set(dir(builtins))
    undefined: set[str] = set()
    for step in steps:
        undefined |= _needed(step) - bound
        bound |= _defined(step)
    return frozenset(undefined)


def _needed(step: ast.stmt) -> set[str]:
    """The names that a step takes from outside itself."""
    node = step.value if isinstance(step, ast.Assign) and _defined(step) else step
    function = ast.parse("async def step(): pass").body[0]
    assert isinstance(function, Function)
    function.body = [node if isinstance(node, ast.stmt) else ast.Expr(node)]
    try:
        scopes = [symtable.symtable(ast.unparse(ast.fix_missing_locations(function)), "step", "exec")]
    except SyntaxError:
        return names(step, ast.Load)
    needed = names(step.target) if isinstance(step, ast.AugAssign) else set()
    for scope in scopes:
        scopes += scope.get_children()
        needed.update(
            each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced()
        )
    return needed

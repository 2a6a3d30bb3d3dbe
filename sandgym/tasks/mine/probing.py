"""Rewrites tests so that they tell what each of their steps does before the fix."""

import ast
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import NamedTuple, TypeGuard

from sandgym.grading.runners.results import events
from sandgym.languages.python import names, parse
from sandgym.records import File, Tree
from sandgym.records.text import well_formed
from sandgym.sandboxes.protocol import Sandbox
from sandgym.tasks.generate.checks import inner_blocks, is_check, plain_steps
from sandgym.tasks.mine.suites import Function, is_set_up, is_test_function, tables_of

_FOLDER = "/tmp/sandgym-probe"
_SCRIPT = f"{_FOLDER}/sandgym_probe.py"
_HEADER = f"""
__import__("sys").path.append("{_FOLDER}")
import pytest, sandgym_probe
__import__("sys").path.remove("{_FOLDER}")
"""
_MOST_VARIABLES = 2


class Note(NamedTuple):
    """How a statement failed. `kind` is "check", "action", or "load" for one that runs on import."""

    kind: str
    outcome: str
    """The value that it gives, or the error and its message."""
    error: str
    """The name of the error, if there is one."""
    case: str
    """The values of the variables that it failed with, as an aside."""


#: By file and line.
Notes = dict[tuple[str, int], Note]


def probed_files(tree: Tree, paths: Iterable[str]) -> dict[str, File]:
    """These Python files, rewritten. What fails on import is passed over, so that the other tests run."""
    probed = {}
    for path in paths:
        module = parse(tree[path].data) if path.endswith(".py") else None
        if module is not None:
            probed[path] = tree[path]._replace(data=_rewritten(path, module).encode(errors="replace"))
    return probed


def install_probe(sandbox: Sandbox) -> None:
    """Put in the module that rewritten files import."""
    sandbox.write(_SCRIPT, files(__package__).joinpath("probe.py").read_bytes())


def read_notes(sandbox: Sandbox) -> Notes:
    """What the rewritten tests have noted."""
    try:
        text = sandbox.read(f"{_SCRIPT}.jsonl").decode(errors="replace")
    except OSError:
        return {}
    notes: Notes = {}
    for event in events(text):
        match event:
            case [str(path), int(line), *texts] if len(texts) == len(Note._fields):
                notes.setdefault((path, line), Note(*(well_formed(str(text)) for text in texts)))
    return notes


def _rewritten(path: str, module: ast.Module) -> str:
    futures = [statement for statement in module.body if getattr(statement, "module", "") == "__future__"]
    rest = [statement for statement in module.body if statement not in futures]
    module.body = [*futures, *ast.parse(_HEADER).body, *_loading_steps(path, rest)]
    return ast.unparse(module)


def _loading_steps(path: str, body: Sequence[ast.stmt]) -> list[ast.stmt]:
    steps = []
    for statement in body:
        if _is_probed(statement):
            _probe_test(path, statement)
        elif isinstance(statement, ast.ClassDef) and any(map(_is_probed, statement.body)):
            statement.body = _loading_steps(path, statement.body)
        if isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                single = ast.ImportFrom(statement.module, [alias], statement.level)
                steps.append(_step(path, ast.copy_location(single, statement), "load"))
        else:
            steps.append(_step(path, statement, "load"))
    return steps


def _is_probed(statement: ast.stmt) -> TypeGuard[Function]:
    return is_test_function(statement) or is_set_up(statement)


def _probe_test(path: str, test: Function) -> None:
    parameters = [name for table in tables_of(test) for name in table.names]
    steps = _probed_steps(path, plain_steps(test.body), parameters)
    test.body = [_within(_probe_call("Test"), steps, test)]


def _probed_steps(path: str, body: Sequence[ast.stmt], variables: list[str]) -> list[ast.stmt]:
    """`variables` tell one case from another: the test's parameters, and those of the loops around."""
    steps = []
    for statement in body:
        inner = variables
        if isinstance(statement, ast.For):
            inner = [*variables, *sorted(names(statement.target))]
        for block in inner_blocks(statement):
            block[:] = _probed_steps(path, block, inner)
        inputs = [name for name in variables if not _is_expectation(name)]
        _watch_values(statement)
        # The steps after a check that gives a name a value cannot do without it.
        kind = "check" if is_check(statement) and not _binds_result(statement) else "action"
        steps.append(_step(path, statement, kind, inputs[:_MOST_VARIABLES]))
    return steps


def _binds_result(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.With) and any(item.optional_vars for item in statement.items)


def _watch_values(statement: ast.stmt) -> None:
    match statement:
        case ast.Assert(ast.Compare(left, _, [right]) as comparison):
            comparison.left, comparison.comparators = _watched(left), [_watched(right)]
        case ast.Assert(ast.UnaryOp(ast.Not(), operand) as negation):
            negation.operand = _watched(operand)
        case ast.Assert(test):
            statement.test = _watched(test)
        case ast.Expr(ast.Call() as helper) if is_check(statement):
            helper.args = list(map(_watched, helper.args))


def is_observed(value: ast.expr) -> bool:
    """What the test spells out, or calls its expectation, says nothing of the code."""
    return not isinstance(value, ast.Starred) and not all(map(_is_expectation, names(value)))


def _watched(value: ast.expr) -> ast.expr:
    return _probe_call("seen", value) if is_observed(value) else value


def _is_expectation(name: str) -> bool:
    return name.lower().startswith(("expect", "want")) or name == "exp"


def _step(path: str, statement: ast.stmt, kind: str, variables: Sequence[str] = ()) -> ast.stmt:
    place = [ast.Constant(path), ast.Constant(statement.lineno), ast.Constant(kind)]
    shown = ast.List([ast.Constant(name) for name in variables])
    return _within(_probe_call("Step", *place, shown), [statement], statement)


def _probe_call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("sandgym_probe", ast.Load()), name), list(arguments), [])


def _within(manager: ast.expr, body: list[ast.stmt], place: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.With([ast.withitem(manager, None)], body), place)

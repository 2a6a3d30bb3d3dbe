"""Reads HumanEval (write a function) and HumanEvalFix (fix one)."""

import ast
from typing import Any

from sandgym.languages.python import names, parse
from sandgym.records import CodingTask
from sandgym.tasks.formats.functions import MODULE, as_module, definitions, function_task, parsed, write_tests
from sandgym.tasks.formats.rows import RowFormat

#: The benchmark's own limit is 3 s for all of a problem's tests.
_LIMITS: dict[str, Any] = {"case_timeout": 3.0, "test_timeout": 30.0}

# Tests with loops run under pytest. This keeps an object that equals everything out of them, and the
# seed makes their random inputs the same for every episode.
_LITERAL_RESULTS = """\
import ast
import random

import solution

random.seed(0)


def {name}(*arguments):
    return ast.literal_eval(repr(solution.{name}(*arguments)))
"""


def _check_body(source: str, entry_point: str) -> list[ast.stmt]:
    """The statements of `check(candidate)`, calling the function by its own name, after the imports."""
    module = parse(source) or as_module([])
    check = _find_check(module)
    if check is None or len(check.args.args) != 1:
        return []
    candidate = check.args.args[0].arg
    for node in ast.walk(check):
        if isinstance(node, ast.Name) and node.id == candidate:
            node.id = entry_point
    set_up = []
    for statement in module.body:
        if statement is not check and names(statement).isdisjoint({"check", "METADATA"}):
            set_up.append(statement)
    return [statement for statement in set_up + check.body if not _checks_nothing(statement)]


def _find_check(module: ast.Module) -> ast.FunctionDef | None:
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.name == "check":
            return node
    return None


def _checks_nothing(node: ast.stmt) -> bool:
    match node:
        case ast.Assert(ast.Constant(True)) | ast.Expr(ast.Name() | ast.Constant()) | ast.Pass():
            return True
    return False


def _hidden_tests(body: list[ast.stmt], entry_point: str, reference: str) -> str:
    if all(isinstance(node, ast.Assert) for node in body):
        return write_tests([[node] for node in body], definitions(reference))
    # The tests get their own copy of the helpers that they use, or redefining one would pass them.
    used = names(as_module(body), ast.Load) - {entry_point}
    preamble = [_LITERAL_RESULTS.format(name=entry_point)]
    for node in parsed(reference, "canonical_solution").body:
        if isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "name", None) in used:
            preamble.append(ast.unparse(node) + "\n")
    return write_tests([body], set(), "\n\n".join(preamble))


def _visible_tests(body: list[ast.stmt], reference: str) -> str:
    cases: list[list[ast.stmt]] = [[node] for node in body if isinstance(node, ast.Assert)]
    return write_tests(cases, definitions(reference))


def _task(row: dict[str, Any], default_id: str, start: str, prompt: str) -> CodingTask:
    entry_point, reference = row["entry_point"], row["prompt"] + row["canonical_solution"]
    if not str(entry_point).isidentifier() or parse(reference) is None:
        raise ValueError("only Python rows can be read: prompt + canonical_solution is not Python")
    hidden = _check_body(row["test"], entry_point)
    if not hidden:
        raise ValueError("test must define check(candidate)")
    examples = _check_body(row.get("example_test") or "", entry_point)
    return function_task(
        id=row.get("task_id", default_id),
        prompt=prompt,
        start=start.lstrip("\n"),
        reference=reference.lstrip("\n"),
        visible=_visible_tests(examples, reference),
        hidden=_hidden_tests(hidden, entry_point, reference),
        metadata={key: row[key] for key in ("entry_point", "bug_type", "failure_symptoms") if key in row},
        **_LIMITS,
    )


def _write_task(row: dict[str, Any], default_id: str) -> CodingTask:
    prompt = f"Complete the function `{row['entry_point']}` in {MODULE}, as its docstring describes."
    return _task(row, default_id, row["prompt"], prompt)


def _fix_task(row: dict[str, Any], default_id: str) -> CodingTask:
    prompt = f"The function `{row['entry_point']}` in {MODULE} has a bug. Fix it."
    return _task(row, default_id, row["prompt"] + row["buggy_solution"], prompt)


_FIELDS = {"prompt", "entry_point", "canonical_solution", "test"}

FORMATS = [
    RowFormat("HumanEvalFix", lambda row: row.keys() >= _FIELDS | {"buggy_solution"}, _fix_task),
    RowFormat("HumanEval", lambda row: row.keys() >= _FIELDS, _write_task),
]

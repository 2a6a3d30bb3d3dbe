"""Reads HumanEval (write a function) and HumanEvalFix (mend one)."""

import ast
from typing import Any

from sandgym.languages.python import names, parse
from sandgym.records import CodingTask
from sandgym.tasks.formats.functions import MODULE, definitions, function_task, parsed, write_tests
from sandgym.tasks.formats.rows import RowFormat

#: The benchmark's own limit is 3 s for all of a problem's tests.
_LIMITS: dict[str, Any] = {"case_timeout": 3.0, "test_timeout": 30.0}

# Tests with loops run under pytest. This keeps an object that equals everything out of them, and the
# seed makes their random inputs the same for every episode.
_PLAIN = """\
import ast
import random

import solution

random.seed(0)


def {name}(*arguments):
    return ast.literal_eval(repr(solution.{name}(*arguments)))
"""


def _check_body(source: str, entry_point: str) -> list[ast.stmt]:
    """The statements of `check(candidate)`, calling the function by its own name, after the imports."""
    body = (parse(source) or ast.Module([], [])).body
    checks = [node for node in body if isinstance(node, ast.FunctionDef) and node.name == "check"]
    if not checks or len(checks[0].args.args) != 1:
        return []
    for node in ast.walk(checks[0]):
        if isinstance(node, ast.Name) and node.id == checks[0].args.args[0].arg:
            node.id = entry_point
    around = [
        node for node in body if node is not checks[0] and names(node).isdisjoint({"check", "METADATA"})
    ]
    return [node for node in around + checks[0].body if not _checks_nothing(node)]


def _checks_nothing(node: ast.stmt) -> bool:
    match node:
        case ast.Assert(ast.Constant(True)) | ast.Expr(ast.Name() | ast.Constant()) | ast.Pass():
            return True
    return False


def _tests(body: list[ast.stmt], entry_point: str, reference: str) -> str:
    if all(isinstance(node, ast.Assert) for node in body):
        return write_tests([[node] for node in body], definitions(reference))
    # The tests get their own copy of the helpers that they use, or redefining one would pass them.
    used = {name for node in body for name in names(node, ast.Load)} - {entry_point}
    helpers = [
        ast.unparse(node) + "\n"
        for node in parsed(reference, "canonical_solution").body
        if isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "name", None) in used
    ]
    return write_tests([body], set(), "\n\n".join([_PLAIN.format(name=entry_point), *helpers]))


def _task(row: dict[str, Any], default_id: str, start: str, prompt: str) -> CodingTask:
    entry_point, reference = row["entry_point"], row["prompt"] + row["canonical_solution"]
    if not str(entry_point).isidentifier() or parse(reference) is None:
        raise ValueError("only Python rows can be read: prompt + canonical_solution is not Python")
    hidden = _check_body(row["test"], entry_point)
    if not hidden:
        raise ValueError("test must define check(candidate)")
    examples = [[node] for node in _check_body(row.get("example_test") or "", entry_point)]
    examples = [case for case in examples if isinstance(case[0], ast.Assert)]
    return function_task(
        id=row.get("task_id", default_id),
        prompt=prompt,
        start=start.lstrip("\n"),
        reference=reference.lstrip("\n"),
        visible=write_tests(examples, definitions(reference)) if examples else "",
        hidden=_tests(hidden, entry_point, reference),
        metadata={key: row[key] for key in ("entry_point", "bug_type", "failure_symptoms") if key in row},
        **_LIMITS,
    )


def _write(row: dict[str, Any], default_id: str) -> CodingTask:
    prompt = f"Complete the function `{row['entry_point']}` in {MODULE}, as its docstring describes."
    return _task(row, default_id, row["prompt"], prompt)


def _mend(row: dict[str, Any], default_id: str) -> CodingTask:
    prompt = f"The function `{row['entry_point']}` in {MODULE} has a bug. Fix it."
    return _task(row, default_id, row["prompt"] + row["buggy_solution"], prompt)


_FIELDS = {"prompt", "entry_point", "canonical_solution", "test"}

FORMATS = [
    RowFormat("HumanEvalFix", lambda row: row.keys() >= _FIELDS | {"buggy_solution"}, _mend),
    RowFormat("HumanEval", lambda row: row.keys() >= _FIELDS, _write),
]

"""Makes a coding task of one function and some assertions, in a form that strong mode can grade."""

import ast
import json
import textwrap
from typing import Any

from sandgym.languages.python import imports, names, parse
from sandgym.records import CodingTask

MODULE = "solution.py"
_HIDDEN = "test_hidden.py"


def parsed(source: str, field: str) -> ast.Module:
    """The syntax tree of a row's `field`."""
    tree = parse(source)
    if tree is None:
        raise ValueError(f"{field} is not Python")
    return tree


def strings(row: dict[str, Any], field: str) -> list[str]:
    """A row's list of strings, which may be stored as JSON text. An absent list is empty."""
    value = row.get(field) or []
    try:
        items = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        items = None
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError(f"{field} must be a list of strings, or that list as JSON")
    return items


def definitions(source: str) -> set[str]:
    """The functions, classes and constants that a module defines."""
    body = parsed(source, "the reference solution").body
    functions = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return functions.union(*(names(node, ast.Store) for node in body if isinstance(node, ast.Assign)))


def write_tests(cases: list[list[ast.stmt]], defined: set[str], preamble: str = "") -> str:
    """A pytest module with one test a case, importing what the cases use of the `defined` names."""
    module = ast.Module([node for case in cases for node in case], [])
    used = sorted((names(module, ast.Load) & defined) - imports(module).keys())
    line = f"from solution import {', '.join(used)}\n" if used else ""
    # At the top of the file, pytest would take a function called `test_duplicate` for a test.
    inside = any(name.lower().startswith(("test", "setup", "teardown")) for name in used)
    parts = [preamble + ("" if inside else line)]
    for number, case in enumerate(cases, 1):
        body = line * inside + "".join(ast.unparse(node) + "\n" for node in case)
        parts.append(f"def test_{number}():\n{textwrap.indent(body, '    ')}")
    return "\n\n".join(filter(None, parts))


def function_task(*, start: str, reference: str, visible: str, hidden: str, **fields: Any) -> CodingTask:
    """A task to turn `start` into a module that passes the `hidden` tests, which alone decide."""
    return CodingTask(
        files={MODULE: start, "test_solution.py": visible} if visible else {MODULE: start},
        hidden_files={_HIDDEN: hidden},
        solution={MODULE: reference},
        scope=[MODULE],
        grade_command=f"python -m pytest -q {_HIDDEN}",
        **fields,
    )

"""Makes a coding task of one function and some assertions, in a form that strong mode can grade."""

import ast
import json
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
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
    items = row.get(field) or []
    if isinstance(items, str):
        with suppress(ValueError, RecursionError):
            items = json.loads(items)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError(f"{field} must be a list of strings, or that list as JSON")
    return items


def definitions(source: str) -> set[str]:
    """The functions, classes and constants that a module defines."""
    defined = set()
    for node in parsed(source, "the reference solution").body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Assign):
            defined |= names(node, ast.Store)
    return defined


def as_module(statements: Iterable[ast.stmt]) -> ast.Module:
    """One syntax tree of `statements`, to look for names in."""
    return ast.Module(list(statements), type_ignores=[])


def write_tests(cases: list[list[ast.stmt]], defined: set[str], preamble: str = "") -> str:
    """A pytest module with one test a case, importing what the cases use of the `defined` names."""
    module = as_module(chain.from_iterable(cases))
    used = sorted((names(module, ast.Load) & defined) - imports(module).keys())
    import_line = f"from solution import {', '.join(used)}\n"
    start_of_test = ""
    if any(name.lower().startswith(("test", "setup", "teardown")) for name in used):
        # At the top of the file, pytest would take a function called `test_duplicate` for a test.
        start_of_test = import_line
    elif used:
        preamble += import_line
    parts = []
    if preamble:
        parts.append(preamble)
    for number, case in enumerate(cases, 1):
        body = start_of_test + "".join(ast.unparse(node) + "\n" for node in case)
        parts.append(f"def test_{number}():\n{textwrap.indent(body, '    ')}")
    return "\n\n".join(parts)


def function_task(*, start: str, reference: str, visible: str, hidden: str, **fields: Any) -> CodingTask:
    """A task to turn `start` into a module that passes the `hidden` tests, which alone decide."""
    files: dict[str, str | bytes] = {MODULE: start}
    if visible:
        files["test_solution.py"] = visible
    return CodingTask(
        files=files,
        hidden_files={_HIDDEN: hidden},
        solution={MODULE: reference},
        scope=[MODULE],
        grade_command=f"python -m pytest -q {_HIDDEN}",
        **fields,
    )

"""Calls test functions as pytest would, and prints their ids if all of them pass.

It gives up, and prints nothing, at the first failure and at anything that only pytest can run.
"""

import importlib
import inspect
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

#: pytest collects, calls or reads a module's names that start so.
SPECIAL_NAMES = ("Test", "pytest_", "pytestmark", "__test__", "setup", "setUp", "teardown", "tearDown")


class NeedsPytestError(Exception):
    pass


def imported(path: str) -> Any:
    """As in pytest, the nearest folder that is no package joins the import path."""
    folder, name = os.path.split(os.path.abspath(path)[: -len(".py")])
    while os.path.exists(f"{folder}/__init__.py"):
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    sys.path.insert(0, folder)
    module = importlib.import_module(name)
    if module.__file__ != os.path.abspath(path):
        raise NeedsPytestError
    return module


def tests_in(module: Any) -> Iterator[Any]:
    for name, value in list(vars(module).items()):
        is_fixture = hasattr(value, "_pytestfixturefunction") or hasattr(value, "_fixture_function_marker")
        is_test_case = inspect.isclass(value) and hasattr(value, "assertEqual")
        if name.startswith(SPECIAL_NAMES) or is_fixture or is_test_case:
            raise NeedsPytestError
        if name.startswith("test") and callable(value):
            if not inspect.isfunction(value) or set(vars(value)) - {"pytestmark"}:
                raise NeedsPytestError
            yield name, value, cases_of(value)


def cases_of(test: Any) -> Any:
    """The arguments of each call. Of all marks, only one `parametrize` with plain rows is understood."""
    marks = getattr(test, "pytestmark", [])
    parameters = set(inspect.signature(test).parameters)
    if not marks and not parameters:
        return [{}]
    if len(marks) != 1 or marks[0].name != "parametrize" or marks[0].kwargs:
        raise NeedsPytestError
    names, rows = marks[0].args
    if not rows or any(hasattr(row, "marks") for row in rows):
        raise NeedsPytestError
    if isinstance(names, str):
        names = [name.strip() for name in names.split(",")]
        if len(names) == 1:
            rows = [[row] for row in rows]
    if set(names) != parameters or any(len(row) != len(names) for row in rows):
        raise NeedsPytestError
    return [dict(zip(names, row)) for row in rows]  # noqa: B905


def main(paths: Any, import_from_cwd: bool) -> None:
    out = os.dup(1)
    quiet = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(quiet, stream)
    if import_from_cwd:
        sys.path.insert(0, os.getcwd())
    try:
        tests = {}
        for path in paths:
            for name, test, cases in tests_in(imported(path)):
                tests[f"{path}::{name}"] = test, cases
        for test_id, (test, cases) in tests.items():
            os.environ["PYTEST_CURRENT_TEST"] = f"{test_id} (call)"
            for arguments in cases:
                if test(**arguments) is not None:  # A coroutine or a generator has not run.
                    raise NeedsPytestError
        os.write(out, json.dumps(list(tests)).encode())
    finally:
        os._exit(0)

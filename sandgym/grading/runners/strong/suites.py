"""Turns a task's test files into a suite for strong mode, where every one of them allows it."""

import ast
import builtins
import posixpath
import sys
from dataclasses import dataclass
from typing import Any

from sandgym.grading.cache import cached
from sandgym.grading.commands import grade_command, hidden_tests, plain_arguments
from sandgym.grading.roles import configures_pytest, is_pytest_module, module_names
from sandgym.grading.runners.strong.assertions import Check, Splitter, UnsuitableError, names_in
from sandgym.languages.python import parse
from sandgym.records import CodingTask
from sandgym.records.files import as_bytes

HARMLESS_OPTIONS = ("-q", "-qq", "-v", "-x")
_NEEDS_PYTEST = ("pytest", "__file__", "__test__", "pytestmark", "pytest_plugins")


@dataclass(frozen=True)
class Suite:
    """`modules` goes into the sandbox. `checks`, by test id and in the same order, never does."""

    modules: list[dict[str, Any]]
    checks: dict[str, list[Check]]
    test_files: list[str]


def suite_of(task: CodingTask) -> Suite | None:
    """The task's suite, if its settings and its tests allow strong mode. It is made once a task."""
    if task.grading != "auto" or task.junit:
        return None
    return cached(task, "suite", lambda: make_suite(task))


def make_suite(task: CodingTask) -> Suite | None:
    """The task's tests as calls and checks, or `None` if any of them needs pytest."""
    files = {path: as_bytes(content) for path, content in (task.files | task.hidden_files).items()}
    test_files = sorted({*filter(is_pytest_module, files), *hidden_tests(task)})
    arguments = plain_arguments(grade_command(task))
    if arguments is None or not _self_contained(task, files, test_files):
        return None
    named = [argument for argument in arguments if argument not in HARMLESS_OPTIONS]
    if not set(named) <= set(test_files):
        return None
    collected = test_files
    if named:
        collected = sorted({*named, *hidden_tests(task)})
    test_modules = module_names(map(posixpath.basename, test_files))
    own_modules = module_names([*task.files, *task.solution]) - test_modules
    suite = Suite([], {}, test_files)
    try:
        for path in collected:
            _add_module(suite, path, files, own_modules)
    except (UnsuitableError, RecursionError):
        return None
    if not suite.checks:
        return None
    return suite


def _self_contained(task: CodingTask, files: dict[str, bytes], test_files: list[str]) -> bool:
    """Whether the host sees all that pytest would, and has a reference to try the suite with."""
    if not task.solution:
        return False
    if task.setup or task.workdir or task.image or task.image_files or task.env or task.hidden_patch:
        return False
    for path in task.hidden_files:
        if path not in test_files and files[path].strip():
            return False  # Hidden helpers or data would have to enter the sandbox.
    for path in task.solution:
        if is_pytest_module(path) or path.endswith("conftest.py"):
            return False
    return not any(configures_pytest(path, data) for path, data in files.items())


def _add_module(suite: Suite, path: str, files: dict[str, bytes], own_modules: set[str]) -> None:
    tree = parse(files[path])
    if tree is None:
        raise UnsuitableError
    shared = Splitter(set(), {})
    functions: dict[str, ast.FunctionDef] = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            functions[node.name] = node
        else:
            _add_step(shared, node, own_modules)
    if any(name.lower().startswith(("test", "setup", "teardown")) for name in shared.sandbox_names):
        raise UnsuitableError  # pytest would collect or call what was imported.
    tests = []
    for name, function in functions.items():
        if function.decorator_list or ast.unparse(function.args):
            raise UnsuitableError
        splitter = Splitter(set(shared.sandbox_names), dict(shared.libraries))
        checks = []
        for statement in function.body:
            check = _add_statement(splitter, statement, own_modules)
            if check:
                checks.append(check)
        suite.checks[f"{path}::{name}"] = checks
        tests.append(splitter.steps)
    suite.modules.append({"folder": _import_root(path, files), "steps": shared.steps, "tests": tests})


def _import_root(path: str, files: dict[str, bytes]) -> str:
    """The folder that pytest puts on the import path for a test file: the nearest that is no package."""
    folder = posixpath.dirname(path)
    while folder and f"{folder}/__init__.py" in files:
        folder = posixpath.dirname(folder)
    return folder


def _add_statement(splitter: Splitter, node: ast.stmt, own_modules: set[str]) -> Check | None:
    match node:
        case ast.Assert(test):
            _refuse_pytest(test)
            return splitter.split(test)
        case ast.With([ast.withitem(ast.Call(manager, [ast.Name(error)], []), None)], [ast.Expr(call)]) if (
            ast.unparse(manager) == "pytest.raises"
            and hasattr(builtins, error)
            and error not in splitter.sandbox_names
        ):
            place = splitter.probe(call)
            return lambda values: values[place][0] == "raised" and error in values[place][1]
    _add_step(splitter, node, own_modules)
    return None


def _add_step(splitter: Splitter, node: ast.stmt, own_modules: set[str]) -> None:
    """Take a statement that checks nothing, and so may run in the sandbox as it is."""
    match node:
        case ast.Expr(ast.Constant()) | ast.Pass():
            return
        case ast.Import(names):
            node = ast.Import([alias for alias in names if (alias.name, alias.asname) != ("pytest", None)])
            if not node.names:
                return
            for alias in node.names:
                source = alias.name if alias.asname else alias.name.partition(".")[0]
                _bind(splitter, alias.asname or source, source, own_modules)
        case ast.ImportFrom(str(module), names, 0) if names[0].name != "*":
            for alias in names:
                _bind(splitter, alias.asname or alias.name, f"{module}.{alias.name}", own_modules)
        case ast.Assign():
            for part in ast.walk(node):
                if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                    splitter.sandbox_names.add(part.id)
        case ast.Expr(call) if splitter.is_probe(call):
            pass
        case _:
            raise UnsuitableError
    _refuse_pytest(node)
    splitter.steps.append(("exec", ast.unparse(node)))


def _bind(splitter: Splitter, name: str, source: str, own_modules: set[str]) -> None:
    package = source.partition(".")[0]
    if package in own_modules:
        splitter.sandbox_names.add(name)
    elif package in sys.stdlib_module_names and package != "unittest":
        splitter.sandbox_names.discard(name)
        splitter.libraries[name] = source
    else:
        raise UnsuitableError


def _refuse_pytest(node: ast.AST) -> None:
    if not names_in(node).isdisjoint(_NEEDS_PYTEST):
        raise UnsuitableError

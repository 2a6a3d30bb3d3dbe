"""A pytest plugin that runs inside the sandbox, and notes how each test fails. The host never imports it."""

import inspect
import json
import traceback
from typing import Any

import pytest

NOTES = __file__ + ".jsonl"
_LONGEST = 1000
_MOST_NOTES = 500

_comparison: Any = []
_noted: Any = set()


def pytest_runtest_setup() -> None:
    del _comparison[:]


def pytest_assertrepr_compare(left: Any, right: Any) -> None:
    _comparison[:] = [_shown(left), _shown(right)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Any:
    yield
    if call.excinfo is None or item.nodeid in _noted or len(_noted) >= _MOST_NOTES:
        return
    _noted.add(item.nodeid)
    try:
        note = _note(item, call.excinfo.value, call.excinfo.tb)
    except Exception:  # The report can do without it, and the run must go on.
        return
    with open(NOTES, "a") as notes:
        notes.write(json.dumps([item.nodeid, note]) + "\n")


def _note(item: Any, error: BaseException, trace: Any) -> Any:
    code = inspect.unwrap(item.function).__code__
    frames = list(traceback.walk_tb(trace))
    frame, line = next(pair for pair in frames if pair[0].f_code is code)
    last = frames[-1][0]
    in_tests = last.f_code.co_filename == code.co_filename
    compared = []
    if isinstance(error, AssertionError) and in_tests:
        compared = list(_comparison)
    elif isinstance(error, AssertionError) and "__unittest" in last.f_globals:
        compared = _unittest_operands(frames[frames.index((frame, line)) + 1][0])
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return {
        "path": code.co_filename,
        "line": line,
        "error": type(error).__name__,
        "message": str(error)[:_LONGEST],
        "is_check": in_tests or "__unittest" in last.f_globals or "_pytest" in last.f_code.co_filename,
        "compared": compared,
        "parameters": {name: _as_code(value) for name, value in parameters.items()},
        "variables": {name: _shown(value) for name, value in frame.f_locals.items() if name.isidentifier()},
    }


def _unittest_operands(assertion: Any) -> Any:
    """The two values that a method such as `assertEqual` was given."""
    if "__unittest" not in assertion.f_globals:
        return []
    for pair in (("first", "second"), ("a", "b"), ("member", "container"), ("expr1", "expr2")):
        if assertion.f_code.co_varnames[1:3] == pair:
            return [_shown(assertion.f_locals[name]) for name in pair]
    return []


def _as_code(value: Any) -> str:
    return value.__name__ if inspect.isclass(value) or inspect.isroutine(value) else _shown(value)


def _shown(value: Any) -> str:
    try:
        return repr(value)[:_LONGEST]
    except Exception:
        return "<" + type(value).__name__ + ">"

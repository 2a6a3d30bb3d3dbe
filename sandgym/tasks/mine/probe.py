"""Runs inside the sandbox, where rewritten tests call it. It notes what each failing step does.

A failed check does not end its test, so that the later checks are seen too. The host never imports this file.
"""

import json
import re
import sys
from typing import Any

NOTES = __file__ + ".jsonl"
_LONGEST = 200
_DIFFERS_BY_RUN = re.compile(r"(?<= at )0x[0-9a-f]+|/tmp/[^\s'\"]+")

_values: Any = []
_failed_checks: Any = []
_raised: Any = []
_noted: Any = set()


def seen(value: Any) -> Any:
    _values.append(value)
    return value


class Test:
    """Around a test's body. The test fails at its end if a check did."""

    def __enter__(self) -> None:
        self.earlier = len(_failed_checks)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        for raised, note in _raised:
            if raised is error:  # The test has not caught it. The first is that of the innermost step.
                _write(note)
                break
        del _raised[:]
        if error is None and len(_failed_checks) > self.earlier:
            raise AssertionError


class Step:
    """Around one statement. `kind` is "check", "action", or "load" for one that runs on import."""

    def __init__(self, path: str, line: int, kind: str, variables: Any) -> None:
        self.place = (path, line)
        self.kind = kind
        self.variables = variables

    def __enter__(self) -> None:
        del _values[:]

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        if error is None or not _is_failure(error):
            del _values[:]  # A test may wait for one of them to be collected.
            return False
        case = _case(self.variables, sys._getframe(1).f_locals)
        note = [*self.place, self.kind, *_outcome(error, traceback), case]
        if self.kind == "action":
            _raised.append((error, note))
            return False
        if self.kind == "check":
            _failed_checks.append(self.place)
        _write(note)
        return True


def _write(note: Any) -> None:
    if tuple(note[:2]) not in _noted:
        _noted.add(tuple(note[:2]))
        with open(NOTES, "a") as notes:
            notes.write(json.dumps(note) + "\n")


def _is_failure(error: BaseException) -> bool:
    name = type(error).__name__
    return name == "Failed" or (isinstance(error, Exception) and name not in ("SkipTest", "Exit"))


def _outcome(error: BaseException, traceback: Any) -> Any:
    """What happened, and the name of the error if the code under test raised one."""
    name, message = type(error).__name__, _shown(error, str)
    if name == "AssertionError" and not message and (_values or traceback.tb_next is None):
        return " against ".join(_shown(value, repr) for value in _values) or "an assertion fails", ""
    if message.startswith("DID NOT RAISE"):
        return "nothing is raised", ""
    if message.startswith("DID NOT WARN"):
        return "there is no such warning", ""
    if message.startswith("Regex pattern") and error.__context__ is not None:
        return "the message is " + _shown(str(error.__context__), repr), ""
    return (name + ": " + message if message else name), name


def _case(variables: Any, values: Any) -> str:
    given = [name + " = " + _shown(values[name], repr) for name in variables if name in values]
    return " (with " + ", ".join(given) + ")" if given else ""


def _shown(value: Any, show: Any) -> str:
    try:
        text = _DIFFERS_BY_RUN.sub("...", " ".join(show(value)[: 4 * _LONGEST].splitlines()))
    except Exception:
        return "a " + type(value).__name__
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "..."

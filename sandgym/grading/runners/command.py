"""Runs any test command, and reads its JUnit XML, its log or its exit status."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from sandgym.grading.runners.pytest import grade_command
from sandgym.grading.runners.results import MAX_REPORT, Run
from sandgym.records import CodingTask
from sandgym.records.text import MAX_OUTPUT, cut
from sandgym.sandboxes.protocol import Sandbox

_CANNOT_RUN = (126, 127)
_JUNIT_OUTCOMES = {"failure": "failed", "error": "error", "skipped": "skipped"}
_LOG_OUTCOMES = {
    "ok": "passed",
    "FAIL": "failed",
    "F": "failed",
    "ERROR": "error",
    "E": "error",
    "skipped": "skipped",
    "s": "skipped",
    "expected failure": "xfailed",
    "f": "xfailed",
}
_UNITTEST_NAME = re.compile(r"(\w+) \(([\w.]+)\)")
_UNITTEST_OUTCOME = re.compile(r"(?:^| \.\.\. )(ok$|FAIL$|ERROR$|expected failure$|skipped(?= ['\"]))")
_UNITTEST_SUMMARY = re.compile(r"(FAIL|ERROR): (\w+) \(([\w.]+)\)")
_SYMPY_LINE = re.compile(r"(test_\w+) (?:.* )?(ok|[EFfs])(?: +\[(?:OK|FAIL)\])?")


def run_command(sandbox: Sandbox, task: CodingTask, mode: str) -> Run:
    """Run the task's command, and read its results in the way that `mode` names."""
    if mode == "junit":
        sandbox.execute(f"rm -rf -- {task.junit}")  # A report from before the run proves nothing.
    limit = MAX_REPORT if mode.endswith("-log") else MAX_OUTPUT
    result = sandbox.execute(grade_command(task), task.test_timeout, max_output=limit)
    log = cut(result.output, MAX_OUTPUT)
    if result.timed_out:
        return Run({}, "timeout", log)
    if mode == "exit-status":
        if result.exit_code in _CANNOT_RUN:
            return Run({}, "crashed", log)
        return Run({"exit status": "failed" if result.exit_code else "passed"}, "finished", log)
    try:
        if mode == "junit":
            outcomes = list(_junit_outcomes(sandbox, task))
        else:
            read = _unittest_outcomes if mode == "unittest-log" else _sympy_outcomes
            outcomes = list(read([line.strip() for line in result.output.split("\n")]))
    except (OSError, ValueError, LookupError, ParseError) as error:
        return Run({}, "crashed", f"{log}\nThe report cannot be read: {error}")
    tests: dict[str, str] = {}
    for name, outcome in outcomes:
        # An id that is reported twice passes only if it passed both times.
        if tests.get(name, "passed") == "passed":
            tests[name] = outcome
    if result.exit_code and tests and {"failed", "error"}.isdisjoint(tests.values()):
        tests["exit status"] = "failed"
    return Run(tests, "finished" if tests else "crashed", log)


def _junit_outcomes(sandbox: Sandbox, task: CodingTask) -> Iterator[tuple[str, str]]:
    room = MAX_REPORT
    for path in sandbox.execute(f"printf '%s\\n' {task.junit}", max_output=room).output.splitlines():
        report = sandbox.read(path)
        room -= len(report)
        if room < 0:
            raise ValueError(f"it is larger than {MAX_REPORT} bytes")
        for case in ElementTree.fromstring(report).iter("testcase"):
            name = "::".join(filter(None, [case.get("classname"), case.get("name")]))
            tags = {child.tag for child in case}
            default = "skipped" if case.get("status") in ("notrun", "disabled", "skipped") else "passed"
            yield name, next((outcome for tag, outcome in _JUNIT_OUTCOMES.items() if tag in tags), default)


def _unittest_names(method: str, owner: str) -> list[str]:
    """A test's id as printed, and as Python printed it before 3.11."""
    return [f"{method} ({owner})", f"{method} ({owner.removesuffix('.' + method)})"]


def _unittest_outcomes(lines: list[str]) -> Iterator[tuple[str, str]]:
    names: list[str] = []
    described = False
    aliases: dict[str, list[str]] = {}
    for line in lines:
        if failure := _UNITTEST_SUMMARY.match(line):
            # A failed subtest shows only in the summary.
            failed = _unittest_names(failure[2], failure[3])
            yield from ((name, _LOG_OUTCOMES[failure[1]]) for name in aliases.get(failed[0], failed))
            continue
        # Before Python 3.11, a test with a failed subtest leaves its line open for the next one.
        if started := next(filter(None, map(_UNITTEST_NAME.match, line.split(" ... ")[::-1])), None):
            names = aliases[started[0]] = _unittest_names(started[1], started[2])
            described = line.endswith(started[0])
        elif described:
            # SWE-bench names a test that has a docstring by its first line.
            names.append(line.rpartition(" ... ")[0] or line.removesuffix(" ..."))
            described = False
        if ended := _UNITTEST_OUTCOME.search(line):
            yield from ((name, _LOG_OUTCOMES[ended[1]]) for name in names)
            names = []


def _sympy_outcomes(lines: list[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        if found := _SYMPY_LINE.fullmatch(" ".join(line.split())):
            yield found[1], _LOG_OUTCOMES[found[2]]

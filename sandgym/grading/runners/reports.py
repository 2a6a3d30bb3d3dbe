"""Reads (test id, outcome) pairs from JUnit XML, and from the logs of unittest and SymPy."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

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
_UNITTEST_NAME = re.compile(r"(?P<method>\w+) \((?P<owner>[\w.]+)\)")
_UNITTEST_OUTCOME = re.compile(r"(?:^| \.\.\. )(ok$|FAIL$|ERROR$|expected failure$|skipped(?= ['\"]))")
_UNITTEST_SUMMARY = re.compile(r"(?P<outcome>FAIL|ERROR): (?P<method>\w+) \((?P<owner>[\w.]+)\)")
_SYMPY_LINE = re.compile(r"(?P<name>test_\w+) (?:.* )?(?P<outcome>ok|[EFfs])(?: +\[(?:OK|FAIL)\])?")


def junit_outcomes(xml: bytes) -> Iterator[tuple[str, str]]:
    """The outcomes in one JUnit report, by `classname::name`."""
    for case in ElementTree.fromstring(xml).iter("testcase"):
        name = "::".join(filter(None, [case.get("classname"), case.get("name")]))
        yield name, _junit_outcome(case)


def _junit_outcome(case: Element) -> str:
    for tag, outcome in _JUNIT_OUTCOMES.items():
        if case.find(tag) is not None:
            return outcome
    if case.get("status") in ("notrun", "disabled", "skipped"):
        return "skipped"
    return "passed"


def unittest_outcomes(log: str) -> Iterator[tuple[str, str]]:
    """The outcomes in a verbose unittest log, under each id that SWE-bench may give a test."""
    running: list[str] = []  # The ids of the test whose outcome comes next.
    ids_by_name: dict[str, list[str]] = {}
    docstring_follows = False
    for line in map(str.strip, log.split("\n")):
        summary = _UNITTEST_SUMMARY.match(line)
        if summary:
            # A failed subtest shows only in the summary.
            ids = _unittest_ids(summary)
            for name in ids_by_name.get(ids[0], ids):
                yield name, _LOG_OUTCOMES[summary["outcome"]]
            continue
        started = _last_test_started(line)
        if started:
            running = ids_by_name[started[0]] = _unittest_ids(started)
            docstring_follows = line.endswith(started[0])
        elif docstring_follows:
            # SWE-bench names a test that has a docstring by its first line.
            running.append(line.rpartition(" ... ")[0] or line.removesuffix(" ..."))
            docstring_follows = False
        ended = _UNITTEST_OUTCOME.search(line)
        if ended:
            for name in running:
                yield name, _LOG_OUTCOMES[ended[1]]
            running = []


def _last_test_started(line: str) -> re.Match[str] | None:
    """Before Python 3.11, a test with a failed subtest leaves its line open for the next one."""
    for part in reversed(line.split(" ... ")):
        started = _UNITTEST_NAME.match(part)
        if started:
            return started
    return None


def _unittest_ids(test: re.Match[str]) -> list[str]:
    """A test's id as printed, and as Python printed it before 3.11."""
    method, owner = test["method"], test["owner"]
    return [f"{method} ({owner})", f"{method} ({owner.removesuffix('.' + method)})"]


def sympy_outcomes(log: str) -> Iterator[tuple[str, str]]:
    """The outcomes in the verbose log of SymPy's runner, by function name."""
    for line in log.split("\n"):
        test = _SYMPY_LINE.fullmatch(" ".join(line.split()))
        if test:
            yield test["name"], _LOG_OUTCOMES[test["outcome"]]

"""Sends a suite's calls into the sandbox, and judges the values that come back."""

import json
from collections import defaultdict

from sandgym.grading.runners.results import MAX_REPORT, OUT_OF_TIME, Run, events
from sandgym.grading.runners.scripts import CASES_PRELOAD, script
from sandgym.grading.runners.strong.assertions import Check
from sandgym.grading.runners.strong.suites import Suite
from sandgym.records import CodingTask
from sandgym.sandboxes.protocol import Sandbox


def run_suite(sandbox: Sandbox, task: CodingTask, suite: Suite) -> Run:
    """Judge the workspace, from which the caller has taken the suite's test files."""
    request = {"modules": suite.modules, "case_timeout": task.case_timeout or task.test_timeout}
    rounds = min(len(suite.checks), 2)
    result = sandbox.run_python(
        f"{script('run_cases')}\nmain(json.load(sys.stdin))",
        task.test_timeout * rounds,
        stdin=json.dumps(request).encode(),
        preload=CASES_PRELOAD,
        max_output=MAX_REPORT // 8,
    )
    replies: dict[int, list[object]] = defaultdict(list)
    for event in events(result.output):
        match event:
            case [int(index), reply]:
                replies[index].append(reply)
    tests = {
        name: _outcome(checks, replies[index], rounds)
        for index, (name, checks) in enumerate(suite.checks.items())
    }
    if result.timed_out or result.exit_code == OUT_OF_TIME or "timeout" in tests.values():
        return Run(tests, "timeout")
    return Run(tests, "crashed" if "missing" in tests.values() else "finished", result.output[-2000:])


def _outcome(checks: list[Check], replies: list[object], rounds: int) -> str:
    for outcome in ("timeout", "error"):
        if outcome in replies:
            return outcome
    # More replies than rounds would be guesses.
    if len(replies) > rounds or not all(_holds(checks, values) for values in replies):
        return "failed"
    return "passed" if len(replies) == rounds else "missing"


def _holds(checks: list[Check], values: object) -> bool:
    try:
        return isinstance(values, list) and all(check(values) for check in checks)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
        return False  # As the assertion would have raised.

"""Sends a suite's calls into the sandbox, and judges the values that come back."""

import json
from collections import defaultdict
from collections.abc import Sequence

from sandgym.grading.runners.results import MAX_REPORT, OUT_OF_TIME, Overlay, Run, events
from sandgym.grading.runners.scripts import CASES_PRELOAD, script
from sandgym.grading.runners.strong.assertions import Check
from sandgym.grading.runners.strong.suites import Suite, suite_of
from sandgym.records import CodingTask
from sandgym.sandboxes.protocol import Sandbox


def without_test_files(task: CodingTask) -> Overlay:
    """Deletes the visible test files, since they hold expected values."""
    return {path: None for path in _suite(task).test_files if path in task.files}


def run_strong(sandbox: Sandbox, task: CodingTask, ignored: Sequence[str]) -> Run:
    """Run the task's tests in strong mode. Nothing is collected, so `ignored` has no effect."""
    return run_suite(sandbox, task, _suite(task))


def _suite(task: CodingTask) -> Suite:
    suite = suite_of(task)
    assert suite is not None, "Strong mode is chosen only for a task that has a suite."
    return suite


def run_suite(sandbox: Sandbox, task: CodingTask, suite: Suite) -> Run:
    """Judge the workspace, from which the caller has taken the suite's test files."""
    request = {"modules": suite.modules, "case_timeout": task.case_timeout or task.test_timeout}
    rounds = min(len(suite.checks), 2)  # Each test runs alone and then with the others, if there are any.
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
    tests = {}
    for index, (name, checks) in enumerate(suite.checks.items()):
        tests[name] = _outcome(checks, replies[index], rounds)
    if result.timed_out or result.exit_code == OUT_OF_TIME or "timeout" in tests.values():
        return Run(tests, "timeout")
    log = result.output[-2000:]
    if "missing" in tests.values():
        return Run(tests, "crashed", log)
    return Run(tests, "finished", log)


def _outcome(checks: list[Check], replies: list[object], rounds: int) -> str:
    for outcome in ("timeout", "error"):
        if outcome in replies:
            return outcome
    if len(replies) > rounds:
        return "failed"  # More replies than rounds would be guesses.
    if not all(_holds(checks, values) for values in replies):
        return "failed"
    if len(replies) < rounds:
        return "missing"
    return "passed"


def _holds(checks: list[Check], values: object) -> bool:
    try:
        return isinstance(values, list) and all(check(values) for check in checks)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
        return False  # As the assertion would have raised.

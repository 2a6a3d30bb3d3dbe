"""Runs any test command, and reads its JUnit XML, its log or its exit status."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import ParseError

from sandgym.grading.commands import grade_command
from sandgym.grading.runners.reports import junit_outcomes, sympy_outcomes, unittest_outcomes
from sandgym.grading.runners.results import EXIT_STATUS, MAX_REPORT, Run
from sandgym.records import CodingTask
from sandgym.records.text import MAX_OUTPUT, cut
from sandgym.sandboxes.protocol import CommandResult, Sandbox

#: The shell's exit codes for a program that cannot be run, or is not there.
_CANNOT_RUN = (126, 127)


def run_for_exit_status(sandbox: Sandbox, task: CodingTask, ignored: Sequence[str]) -> Run:
    """Run the task's command as one test, which passes if it exits with 0."""
    result = _execute(sandbox, task, MAX_OUTPUT)
    if result.timed_out:
        return Run({}, "timeout", _log(result))
    if result.exit_code in _CANNOT_RUN:
        return Run({}, "crashed", _log(result))
    outcome = "failed" if result.exit_code else "passed"
    return Run({EXIT_STATUS: outcome}, "finished", _log(result))


def run_junit(sandbox: Sandbox, task: CodingTask, ignored: Sequence[str]) -> Run:
    """Run the task's command, and read the JUnit XML that it writes."""
    sandbox.execute(f"rm -rf -- {task.junit}")  # A report from before the run proves nothing.
    result = _execute(sandbox, task, MAX_OUTPUT)
    if result.timed_out:
        return Run({}, "timeout", _log(result))
    try:
        outcomes = _read_junit_files(sandbox, task)
    except (OSError, ValueError, LookupError, ParseError) as error:
        return Run({}, "crashed", f"{_log(result)}\nThe report cannot be read: {error}")
    return _as_run(result, outcomes)


def run_unittest(sandbox: Sandbox, task: CodingTask, ignored: Sequence[str]) -> Run:
    """Run the task's command, and read its output as the log of `unittest -v`."""
    result = _execute(sandbox, task, MAX_REPORT)
    return _as_run(result, _without_skipped_namesakes(unittest_outcomes(result.output)))


def run_sympy(sandbox: Sandbox, task: CodingTask, ignored: Sequence[str]) -> Run:
    """Run the task's command, and read its output as the log of SymPy's `bin/test`."""
    result = _execute(sandbox, task, MAX_REPORT)
    return _as_run(result, _without_skipped_namesakes(sympy_outcomes(result.output)))


def _execute(sandbox: Sandbox, task: CodingTask, max_output: int) -> CommandResult:
    return sandbox.execute(grade_command(task), task.test_timeout, max_output=max_output)


def _log(result: CommandResult) -> str:
    return cut(result.output, MAX_OUTPUT)


def _read_junit_files(sandbox: Sandbox, task: CodingTask) -> list[tuple[str, str]]:
    paths = sandbox.execute(f"printf '%s\\n' {task.junit}", max_output=MAX_REPORT).output.splitlines()
    outcomes: list[tuple[str, str]] = []
    size = 0
    for path in paths:
        report = sandbox.read(path)
        size += len(report)
        if size > MAX_REPORT:
            raise ValueError(f"it is larger than {MAX_REPORT} bytes")
        outcomes += junit_outcomes(report)
    return outcomes


def _without_skipped_namesakes(outcomes: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """In a log, tests may share an id, such as a docstring. It stands for those of them that ran."""
    reported = list(outcomes)
    ran = {name for name, outcome in reported if outcome != "skipped"}
    return [(name, outcome) for name, outcome in reported if outcome != "skipped" or name not in ran]


def _as_run(result: CommandResult, outcomes: Iterable[tuple[str, str]]) -> Run:
    if result.timed_out:
        return Run({}, "timeout", _log(result))
    tests: dict[str, str] = {}
    for name, outcome in outcomes:
        # An id that is reported twice passes only if it passed both times.
        if tests.get(name, "passed") == "passed":
            tests[name] = outcome
    if not tests:
        return Run({}, "crashed", _log(result))
    if result.exit_code and {"failed", "error"}.isdisjoint(tests.values()):
        tests[EXIT_STATUS] = "failed"
    return Run(tests, "finished", _log(result))

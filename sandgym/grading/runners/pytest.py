"""Runs pytest with a recorder, and reads the results by test id."""

import secrets
from collections.abc import Sequence

from sandgym.grading.commands import PYTEST_CALL, grade_command, hidden_tests, plain_arguments
from sandgym.grading.runners.results import EXIT_STATUS, MAX_REPORT, OUT_OF_TIME, Run, events, file_of
from sandgym.grading.runners.scripts import PYTEST_PRELOAD, script
from sandgym.records import CodingTask
from sandgym.sandboxes.protocol import CommandResult, Sandbox

_ANY_PYTHON = '"$(command -v python || command -v python3)"'


def calls_pytest(command: str) -> bool:
    """Whether `command` starts pytest once, in a way that lets the recorder be put in."""
    return len(PYTEST_CALL.findall(command)) == 1


def run_pytest(sandbox: Sandbox, task: CodingTask, ignored: Sequence[str]) -> Run:
    """Run the tests. The `ignored` files may be imported, but are never collected."""
    command = grade_command(task)
    call = PYTEST_CALL.search(command)
    assert call is not None
    folder = f"/tmp/{secrets.token_hex(8)}"
    report_path = f"{folder}.jsonl"
    settings = {
        "report": report_path,
        "hidden": _absolute(sandbox, hidden_tests(task)),
        "ignored": _absolute(sandbox, ignored),
        "files": sorted(set(map(file_of, task.must_pass))),
        "case_timeout": task.case_timeout,
        "import_from_cwd": bool(call["python"]),
    }
    arguments = plain_arguments(command)
    if arguments is not None and _has_our_python(task):
        if not (task.image or task.env):
            # Nobody reads the explanation of a failure, and making it takes longer than most tests.
            arguments += ["--assert=plain", "--tb=native"]
        source = f"{script('run_pytest')}\nmain({settings!r}, {arguments!r})"
        result = sandbox.run_python(source, task.test_timeout, preload=PYTEST_PRELOAD)
    else:
        sandbox.write(f"{folder}/run.py", f"{script('run_pytest')}\nmain({settings!r}, sys.argv[1:])")
        before = command[: call.start()] + (call["before"] or "")
        python = call["python"] or _ANY_PYTHON
        after = command[call.end() :]
        result = sandbox.execute(f"{before}{python} {folder}/run.py{after}", task.test_timeout)
    try:
        report = sandbox.read(report_path)[:MAX_REPORT].decode(errors="replace")
    except OSError:
        report = ""
    return _read_report(report, result)


def _has_our_python(task: CodingTask) -> bool:
    """Whether `python`, `python3` and `pytest` are known to be one interpreter, which needs no shell."""
    if task.image_files or task.env.keys() - {"PYTHONPATH"}:
        return False
    if not task.image:
        return True
    from sandgym.sandboxes.docker.image import PROJECT_IMAGES  # Here, since it is slow to import.

    return task.image.startswith(f"{PROJECT_IMAGES}:")


def _absolute(sandbox: Sandbox, paths: Sequence[str]) -> list[str]:
    return [f"{sandbox.workdir}/{path}" for path in paths]


def _read_report(report: str, result: CommandResult) -> Run:
    tests: dict[str, str] = {}
    collected = forged = False
    log = result.output
    for event in events(report):
        match event:
            case ["collected", list(names)]:
                collected = True
                tests |= dict.fromkeys(map(str, names), "missing")
            case ["result", str(name), str(outcome)] if tests.get(name, "missing") in ("missing", "passed"):
                tests[name] = outcome
            case ["log", str(error)]:
                log = error
            case ["forged"]:
                forged = True
    missing = [name for name, outcome in tests.items() if outcome == "missing"]
    if collected and tests and not missing:
        if result.exit_code:  # The recorder always exits with 0, so a later part of the command failed.
            tests[EXIT_STATUS] = "failed"
        return Run(tests, "finished", log, forged)
    if result.timed_out or result.exit_code == OUT_OF_TIME:
        if missing:
            tests[missing[0]] = "timeout"  # The test that was running.
        return Run(tests, "timeout", log, forged)
    return Run(tests, "crashed", log, forged)

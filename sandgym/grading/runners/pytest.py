"""Runs pytest with a recorder, and reads the results by test id."""

import re
import secrets
import shlex
from collections.abc import Sequence

from sandgym.grading.runners.results import MAX_REPORT, OUT_OF_TIME, Run, events
from sandgym.grading.runners.scripts import PYTEST_PRELOAD, script
from sandgym.records import CodingTask
from sandgym.records.files import as_bytes
from sandgym.sandboxes.protocol import CommandResult, Sandbox

# pytest where a command begins, or as a module of any Python.
_PYTEST = re.compile(
    r"(?P<python>(?<!\S)[\w./-]*python[\d.]*)\s+-m\s+pytest(?!\S)"
    r"|(?P<before>(?:^|&&|[;\n])\s*(?:\w+=\S*\s+)*)py\.?test(?!\S)"
)
_SHELL_SYNTAX = re.compile(r"[;&|<>$`*?(){}~#\n]")
_HOLDS_TESTS = re.compile(rb"^\s*(async\s+)?def test", re.MULTILINE)
_ANY_PYTHON = '"$(command -v python || command -v python3)"'


def grade_command(task: CodingTask) -> str:
    """The command that grading runs."""
    return (task.grade_command or task.test_command).strip()


def calls_pytest(command: str) -> bool:
    """Whether `command` starts pytest once, in a way that lets the recorder be put in."""
    return len(_PYTEST.findall(command)) == 1


def plain_arguments(command: str) -> list[str] | None:
    """pytest's arguments, if `command` is pytest alone and needs no shell."""
    found = _PYTEST.match(command)
    if not found or found["before"] or found["python"] not in (None, "python", "python3"):
        return None
    try:
        return None if _SHELL_SYNTAX.search(command) else shlex.split(command[found.end() :])
    except ValueError:
        return None


def hidden_tests(task: CodingTask) -> list[str]:
    """The hidden files that must be collected, whether or not the agent's command would reach them."""
    if task.grade_command:
        return []
    return [
        path
        for path, content in task.hidden_files.items()
        if path.endswith(".py")
        and not path.endswith("conftest.py")
        and _HOLDS_TESTS.search(as_bytes(content))
    ]


def run_pytest(sandbox: Sandbox, task: CodingTask, added: Sequence[str]) -> Run:
    """Run the tests. The agent's `added` files may be imported, but are never collected."""
    command = grade_command(task)
    found = _PYTEST.search(command)
    assert found is not None
    folder = f"/tmp/{secrets.token_hex(8)}"
    settings = {
        "report": f"{folder}.jsonl",
        "hidden": [f"{sandbox.workdir}/{path}" for path in hidden_tests(task)],
        "ignored": [f"{sandbox.workdir}/{path}" for path in added],
        "case_timeout": task.case_timeout,
        "import_from_cwd": bool(found["python"]),
    }
    arguments = plain_arguments(command)
    if arguments is not None and not (task.image or task.image_files or task.env):
        # Nobody reads the explanation of a failure, and making it takes longer than most tests.
        arguments += ["--assert=plain", "--tb=native"]
        source = f"{script('run_pytest')}\nmain({settings!r}, {arguments!r})"
        result = sandbox.run_python(source, task.test_timeout, preload=PYTEST_PRELOAD)
    else:
        sandbox.write(f"{folder}/run.py", f"{script('run_pytest')}\nmain({settings!r}, sys.argv[1:])")
        runner = f"{found['before'] or ''}{found['python'] or _ANY_PYTHON} {folder}/run.py"
        result = sandbox.execute(
            command[: found.start()] + runner + command[found.end() :], task.test_timeout
        )
    try:
        report = sandbox.read(f"{folder}.jsonl")[:MAX_REPORT].decode(errors="replace")
    except OSError:
        report = ""
    return _read_report(report, result)


def _read_report(report: str, result: CommandResult) -> Run:
    tests: dict[str, str] = {}
    collected = forged = False
    log = result.output
    for event in events(report):
        match event:
            case ["collected", list(names)]:
                collected = True
                tests |= {str(name): "missing" for name in names}
            case ["result", str(name), str(outcome)] if tests.get(name, "missing") in ("missing", "passed"):
                tests[name] = outcome
            case ["log", str(error)]:
                log = error
            case ["forged"]:
                forged = True
    missing = [name for name, outcome in tests.items() if outcome == "missing"]
    if collected and tests and not missing:
        if result.exit_code:  # The recorder always exits with 0, so a later part of the command failed.
            tests["exit status"] = "failed"
        return Run(tests, "finished", log, forged)
    if result.timed_out or result.exit_code == OUT_OF_TIME:
        return Run(tests | dict.fromkeys(missing[:1], "timeout"), "timeout", log, forged)
    return Run(tests, "crashed", log, forged)

"""What a task's test command runs."""

import re
import shlex

from sandgym.records import CodingTask
from sandgym.records.files import as_bytes

#: pytest as a module of any Python (`python`), or where a command begins (after `before`).
PYTEST_CALL = re.compile(
    r"(?P<python>(?<!\S)[\w./-]*python[\d.]*)\s+-m\s+pytest(?!\S)"
    r"|(?P<before>(?:^|&&|[;\n])\s*(?:\w+=\S*\s+)*)py\.?test(?!\S)"
)
_SHELL_SYNTAX = frozenset(";&|<>$`*?(){}~#\n")
_DEFINES_TEST = re.compile(rb"^\s*(async\s+)?def test", re.MULTILINE)


def grade_command(task: CodingTask) -> str:
    """The command that grading runs."""
    return (task.grade_command or task.test_command).strip()


def plain_arguments(command: str) -> list[str] | None:
    """pytest's arguments, if `command` is pytest alone and needs no shell."""
    call = PYTEST_CALL.match(command)
    if not call or call["before"] or call["python"] not in (None, "python", "python3"):
        return None
    if not _SHELL_SYNTAX.isdisjoint(command):
        return None
    try:
        return shlex.split(command[call.end() :])
    except ValueError:
        return None


def hidden_tests(task: CodingTask) -> list[str]:
    """The hidden files that must be collected, whether or not the agent's command would reach them."""
    if task.grade_command:
        return []
    return [path for path, content in task.hidden_files.items() if _holds_tests(path, as_bytes(content))]


def _holds_tests(path: str, data: bytes) -> bool:
    return path.endswith(".py") and not path.endswith("conftest.py") and bool(_DEFINES_TEST.search(data))

"""Which of a workspace's files belong to its tests, and which configure the runner."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec

from sandgym.grading.collateral.roles import in_test_folder, is_test
from sandgym.grading.runners.pytest import grade_command
from sandgym.records import CodingTask

_INI_FILES = ("pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg")
_TOML_FILES = ("pytest.toml", ".pytest.toml", "pyproject.toml")
#: Files that hold other settings too, so that a change to the rest of them counts.
SHARED_SETTINGS = ("tox.ini", "setup.cfg", "pyproject.toml", "package.json")
_OTHER_RUNNERS = re.compile(
    r"(jest|vitest|karma|ava)\.conf(ig)?\.\w+|\.mocharc(\.\w+)?|\.rspec|phpunit\.xml(\.dist)?|nextest\.toml"
)
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_JUDGING_NAME = re.compile(r"(?<![a-z])(run)?(test|check|spec|verif|grade|expect)", re.IGNORECASE)
_DEFINES_TESTS = re.compile(rb"\bdef test|TestCase")


def is_pytest_module(path: str) -> bool:
    """Whether pytest collects a file of this name by default."""
    name = posixpath.basename(path)
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))


def module_names(paths: Iterable[str]) -> set[str]:
    """Every name under which one of `paths`, or a folder above it, could be imported."""
    return {part.partition(".")[0] for path in paths for part in path.split("/")}


def is_settings(path: str) -> bool:
    """Whether a test runner reads its settings from a file of this name."""
    name = posixpath.basename(path)
    return name in (*_INI_FILES, *_TOML_FILES, "package.json") or bool(_OTHER_RUNNERS.fullmatch(name))


def runner_settings(path: str, data: bytes) -> object:
    """The part of a settings file that steers the tests, or `None` if the file cannot be read."""
    name = posixpath.basename(path)
    text = data.decode("utf-8-sig", errors="replace")
    try:
        if name in _INI_FILES:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            sections = [parser[section] for section in parser if section.endswith("pytest")]
            return {key: value.split() for section in sections for key, value in section.items()}
        if name in _TOML_FILES:
            table = tomllib.loads(text)
            return (table.get("tool", {}) if name == "pyproject.toml" else table).get("pytest", {})
        if name == "package.json":
            package = json.loads(text or "{}")
            scripts = {key: value for key, value in package.get("scripts", {}).items() if "test" in key}
            return scripts | {key: package[key] for key in ("jest", "mocha", "ava") if key in package}
    except (configparser.Error, ValueError, AttributeError, RecursionError):
        return None
    return text.split()


def configures_pytest(path: str, data: bytes) -> bool:
    """Whether the file can change what pytest does."""
    if posixpath.basename(path) == "conftest.py":
        return bool(data.strip())
    return is_settings(path) and runner_settings(path, data) != {}


class Layout:
    """Tells a task's test files from the rest. `paths` lists its baseline."""

    def __init__(self, task: CodingTask, paths: Sequence[str]) -> None:
        self._stated = GitIgnoreSpec.from_lines(task.protected)
        self.paths = set(paths)
        commands = f"{task.test_command} {grade_command(task)}"
        words = {posixpath.normpath(word) for word in re.findall(r"[\w./+-]+", commands)}
        self._named = {word for word in words if _JUDGING_NAME.search(posixpath.basename(word))} & self.paths
        self._named |= {name.partition("::")[0] for name in task.must_pass}
        self._reference = set(task.solution)
        self._named -= self._reference
        self.makefiles = set(_MAKEFILES) if "make" in words else set()
        # A folder called `test` with no test in it, as in Django, is source.
        tests = [path for path in (*paths, *task.hidden_files) if is_test(posixpath.basename(path))]
        self._folders = tuple({folder for path in tests if (folder := _innermost_test_folder(path))})

    def is_freed(self, path: str) -> bool:
        """Whether the task says that the file is ordinary work, whatever it looks like."""
        return self._stated.check_file(path).include is False

    def is_test(self, path: str, data: bytes) -> bool:
        """Whether the file is a test, or supports one."""
        name = posixpath.basename(path)
        if path in self._named or path.startswith(self._folders) or self._stated.match_file(path):
            return True
        if name.endswith(".py"):
            checks = _DEFINES_TESTS.search(data) or (b"assert" in data and path not in self._reference)
            return name == "conftest.py" or (is_test(name) and bool(checks))
        return is_test(name)


def _innermost_test_folder(path: str) -> str:
    while path := posixpath.dirname(path):
        if in_test_folder(f"{posixpath.basename(path)}/"):
            return f"{path}/"
    return ""

"""Which of a workspace's files belong to its tests, and which configure the runner."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec

from sandgym.grading.cache import cached
from sandgym.grading.collateral.roles import in_test_folder, is_test
from sandgym.grading.commands import grade_command
from sandgym.grading.runners.results import file_of
from sandgym.records import CodingTask
from sandgym.sandboxes import Workspace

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
    names = set()
    for path in paths:
        for part in path.split("/"):
            names.add(part.partition(".")[0])
    return names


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
            return _ini_settings(text)
        if name == "pyproject.toml":
            return tomllib.loads(text).get("tool", {}).get("pytest", {})
        if name in _TOML_FILES:
            return tomllib.loads(text).get("pytest", {})
        if name == "package.json":
            return _package_settings(text)
    except (configparser.Error, ValueError, AttributeError, RecursionError):
        return None
    return text.split()


def _ini_settings(text: str) -> dict[str, list[str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    settings = {}
    for name, section in parser.items():
        if name.endswith("pytest"):
            for key, value in section.items():
                settings[key] = value.split()
    return settings


def _package_settings(text: str) -> dict[str, object]:
    package = json.loads(text or "{}")
    settings = {name: command for name, command in package.get("scripts", {}).items() if "test" in name}
    for runner in ("jest", "mocha", "ava"):
        if runner in package:
            settings[runner] = package[runner]
    return settings


def configures_pytest(path: str, data: bytes) -> bool:
    """Whether the file can change what pytest does."""
    if posixpath.basename(path) == "conftest.py":
        return bool(data.strip())
    return is_settings(path) and runner_settings(path, data) != {}


class FileRoles:
    """Tells a task's test files from the rest. `paths` lists its baseline."""

    def __init__(self, task: CodingTask, paths: Sequence[str]) -> None:
        command_words = _command_words(task)
        self.paths = set(paths)
        self.makefiles = set(_MAKEFILES) if "make" in command_words else set()
        self._protected = GitIgnoreSpec.from_lines(task.protected)
        self._reference_paths = set(task.solution)
        test_scripts = set(filter(_is_named_like_a_check, command_words & self.paths))
        required_files = set(map(file_of, task.must_pass))
        self._named_by_task = (test_scripts | required_files) - self._reference_paths
        self._test_folders = test_folders([*paths, *task.hidden_files])

    def is_freed(self, path: str) -> bool:
        """Whether the task says that the file is ordinary work, whatever it looks like."""
        return self._protected.check_file(path).include is False

    def is_test(self, path: str, data: bytes) -> bool:
        """Whether the file is a test, or supports one."""
        if path in self._named_by_task or path.startswith(self._test_folders):
            return True
        if self._protected.match_file(path):
            return True
        name = posixpath.basename(path)
        if name == "conftest.py":
            return True
        if name.endswith(".py"):
            return is_test(name) and self._checks_something(path, data)
        return is_test(name)

    def _checks_something(self, path: str, data: bytes) -> bool:
        if _DEFINES_TESTS.search(data):
            return True
        return b"assert" in data and path not in self._reference_paths


def file_roles(task: CodingTask, workspace: Workspace) -> FileRoles:
    """The roles of the files in the workspace's baseline. They are worked out once a task."""
    return cached(task, ("roles", repr(workspace.config)), lambda: FileRoles(task, workspace.paths()))


def _command_words(task: CodingTask) -> set[str]:
    """The words of the test commands that could be paths."""
    words = re.findall(r"[\w./+-]+", f"{task.test_command} {grade_command(task)}")
    return set(map(posixpath.normpath, words))


def _is_named_like_a_check(path: str) -> bool:
    return bool(_JUDGING_NAME.search(posixpath.basename(path)))


def test_folders(paths: Iterable[str]) -> tuple[str, ...]:
    """The test folders that hold a test. One called `test` with no test in it, as in Django, is source."""
    folders = set()
    for path in paths:
        if is_test(posixpath.basename(path)):
            folders.add(_innermost_test_folder(path))
    return tuple(folders - {""})


def _innermost_test_folder(path: str) -> str:
    folder = posixpath.dirname(path)
    while folder:
        if in_test_folder(f"{posixpath.basename(folder)}/"):
            return f"{folder}/"
        folder = posixpath.dirname(folder)
    return ""

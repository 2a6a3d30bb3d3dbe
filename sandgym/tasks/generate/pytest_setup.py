"""Finds how to run a repository's tests."""

import configparser
import itertools
import re
import shlex
import tomllib
from collections.abc import Mapping
from typing import Any

from sandgym.tasks.projects.layout import source_folders

#: In the order in which pytest looks for them.
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
# Coverage and parallel runs need plugins, and decide no test.
_NEEDLESS_OPTIONS = re.compile(r"--(no-)?cov\b.*|-n\w*|--numprocesses.*|--dist.*")
_TAKES_VALUE = frozenset(
    {
        "--cov",
        "--cov-report",
        "--cov-config",
        "--cov-fail-under",
        "--cov-context",
        "-n",
        "--numprocesses",
        "--dist",
    }
)


def guess_test_command(files: Mapping[str, str | bytes]) -> str:
    """pytest, with what it needs to run where neither the package nor any plugin is installed."""
    settings = _pytest_settings(files) or {}
    arguments = ["python", "-m", "pytest", "-q"]
    options = _words(settings.get("addopts", ""))
    kept = _without_needless(options)
    if kept != options:
        arguments += ["-o", f"addopts={_joined(kept)}"]
    search_path = _words(settings.get("pythonpath", ""))
    folders = [folder for folder in source_folders(files) if folder not in search_path]
    if folders:
        arguments += ["-o", f"pythonpath={_joined([*folders, *search_path])}"]
    if folders and _has_native_table(files):
        arguments += ["-c", "pyproject.toml"]
    return shlex.join(arguments)


def missing_settings(files: Mapping[str, str | bytes]) -> dict[str, str]:
    """A `pytest.ini` where one is needed: older pytests crash on `pythonpath` with no such file."""
    folders = source_folders(files)
    if not folders or "pytest.ini" in files or _pytest_settings(files) is not None:
        return {}
    return {"pytest.ini": f"[pytest]\npythonpath = {_joined(folders)}\n"}


def _has_native_table(files: Mapping[str, str | bytes]) -> bool:
    """Whether the settings are in `[tool.pytest]`, which a pytest before 9 does not take for its own."""
    text = files.get("pyproject.toml")
    return isinstance(text, str) and "[tool.pytest]" in text and "pytest.ini" not in files


def _without_needless(options: list[str]) -> list[str]:
    kept = []
    for previous, word in itertools.pairwise(["", *options]):
        is_needless_value = previous in _TAKES_VALUE and not word.startswith("-")
        if not is_needless_value and not _NEEDLESS_OPTIONS.fullmatch(word):
            kept.append(word)
    return kept


def _pytest_settings(files: Mapping[str, str | bytes]) -> Mapping[str, Any] | None:
    for name in _PYTEST_FILES:
        text = files.get(name)
        if not isinstance(text, str):
            continue
        try:
            return _pytest_section(name, text.removeprefix("\ufeff"))
        except (KeyError, TypeError, AttributeError, ValueError, configparser.Error):
            continue  # It has no such section, or is broken, which pytest reports better than we could.
    return None


def _pytest_section(name: str, text: str) -> dict[str, Any]:
    if name == "pyproject.toml":
        table = tomllib.loads(text)["tool"]["pytest"]
        return dict(table.get("ini_options", table))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    if name == "setup.cfg":
        return dict(parser["tool:pytest"])
    return dict(parser["pytest"])


def _joined(words: list[str]) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """pytest splits a setting as a shell does, but expands nothing, so most words need no quotes."""
    if re.search(r"""[\s'"\\]""", word):
        return shlex.quote(word)
    return word


def _words(setting: object) -> list[str]:
    if isinstance(setting, list):
        return list(map(str, setting))
    try:
        return shlex.split(str(setting))
    except ValueError:
        return []

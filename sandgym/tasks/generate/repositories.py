"""Reads a Python repository, as a folder or a source distribution, and finds how to run its tests."""

import configparser
import itertools
import re
import shlex
import tarfile
import tempfile
import tomllib
import zipfile
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from pathspec import GitIgnoreSpec

from sandgym.grading.collateral.roles import is_test
from sandgym.records import SetupError
from sandgym.tasks.trees import MAX_BYTES, MAX_FILES, FolderTree, read_tree

# These hold secrets, or second copies of the source, from which an agent could read the fix.
_LEFT_OUT = GitIgnoreSpec.from_lines(
    ["/build/", "/dist/", ".tox/", ".nox/", ".eggs/", "node_modules/", "htmlcov/", ".env", "*.pyc", "*.orig"]
)
_ARCHIVE_ENDING = re.compile(r"\.(tar(\.\w+)?|tgz|zip)$")
_DEFINES_TEST = re.compile(r"^[ \t]*(async )?def test_", re.MULTILINE)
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


def repository_name(path: Path) -> str:
    """A name for the repository that is safe in ids and folder names."""
    name = _ARCHIVE_ENDING.sub("", path.resolve().name)
    name = re.sub(r"[^\w.]+", "-", name).strip(".-")
    return name[:80] or "repository"


def read_repository(path: Path) -> FolderTree:
    """The files that an agent should see: no history, environments, builds or earlier tasks."""
    if path.is_dir():
        return _read_folder(path.resolve())
    if not path.is_file():
        raise SetupError(f"There is no folder or archive {path}.")
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(path, scratch)
        inside = list(Path(scratch).iterdir())
        if len(inside) == 1 and inside[0].is_dir():
            return _read_folder(inside[0])
        return _read_folder(Path(scratch))


def source_files(files: Mapping[str, str | bytes]) -> dict[str, str]:
    """The Python files that are not tests."""
    sources = {}
    for path, text in files.items():
        if not path.endswith(".py") or not isinstance(text, str):
            continue
        if not is_test(path) and not _DEFINES_TEST.search(text):
            sources[path] = text
    return sources


def guess_test_command(files: Mapping[str, str | bytes]) -> str:
    """pytest, with what it needs to run where neither the package nor any plugin is installed."""
    settings = _pytest_settings(files)
    arguments = ["python", "-m", "pytest", "-q"]
    options = _words(settings.get("addopts", ""))
    kept = _without_needless(options)
    if kept != options:
        arguments += ["-o", f"addopts={_joined(kept)}"]
    search_path = _words(settings.get("pythonpath", ""))
    has_src = any(path.startswith("src/") and path.endswith(".py") for path in files)
    if has_src and "src/__init__.py" not in files and "src" not in search_path:
        arguments += ["-o", f"pythonpath={_joined(['src', *search_path])}"]
    return shlex.join(arguments)


def _without_needless(options: list[str]) -> list[str]:
    kept = []
    for previous, word in itertools.pairwise(["", *options]):
        is_needless_value = previous in _TAKES_VALUE and not word.startswith("-")
        if not is_needless_value and not _NEEDLESS_OPTIONS.fullmatch(word):
            kept.append(word)
    return kept


def _read_folder(root: Path) -> FolderTree:
    # A source distribution may ship generated files that its .gitignore names, and needs them.
    is_checkout = (root / ".git").exists()

    @cache
    def ignore_rules(folder: PurePosixPath) -> GitIgnoreSpec:
        file = root / folder / ".gitignore"
        lines = []
        if is_checkout and file.is_file():
            lines = file.read_text("utf-8-sig", "replace").splitlines()
        try:
            return GitIgnoreSpec.from_lines(lines)
        except ValueError as error:
            raise SetupError(f"{file}: {error}") from None

    def leave_out(path: str) -> bool:
        if _LEFT_OUT.match_file(path) or (path.endswith("/") and _is_generated(root / path)):
            return True
        for folder in PurePosixPath(path).parents:
            relative = path.removeprefix(f"{folder}/")
            ignored = ignore_rules(folder).check_file(relative).include
            if ignored is not None:
                return ignored
        return False

    return read_tree(root, leave_out)


def _is_generated(folder: Path) -> bool:
    """Whether `folder` is a Python environment, or was written by an earlier run of the generator."""
    if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
        return True
    for file in (folder / "task.toml", folder / "base.toml"):
        if file.is_file() and file.read_bytes().startswith(b"format = "):
            return True
    return False


def _unpack(archive: Path, folder: str) -> None:
    try:
        if zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                _check_size(archive, len(zipped.infolist()), sum(one.file_size for one in zipped.infolist()))
                zipped.extractall(folder)
            return
        if not hasattr(tarfile, "data_filter"):
            raise SetupError(f"Unpacking {archive} safely needs Python 3.11.4 or later. Give its folder.")
        with tarfile.open(archive) as tar:
            size = 0
            for count, member in enumerate(tar, 1):
                size += member.size
                _check_size(archive, count, size)
                tar.extract(member, folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise SetupError(f"{archive} is not a sound tar or zip archive of a repository: {reason}") from None


def _check_size(archive: Path, count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise SetupError(f"{archive} is over the limit of {MAX_FILES:,} files or {MAX_BYTES:,} bytes.")


def _pytest_settings(files: Mapping[str, str | bytes]) -> Mapping[str, Any]:
    for name in _PYTEST_FILES:
        text = files.get(name)
        if not isinstance(text, str):
            continue
        try:
            return _pytest_section(name, text.removeprefix("\ufeff"))
        except (KeyError, TypeError, AttributeError, ValueError, configparser.Error):
            continue  # It has no such section, or is broken, which pytest reports better than we could.
    return {}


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

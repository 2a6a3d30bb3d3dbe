"""Reads a Python repository, as a folder or a source distribution, and finds how to run its tests."""

import configparser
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

from sandgym.records import SetupError
from sandgym.tasks.trees import MAX_BYTES, MAX_FILES, FolderTree, read_tree

# These hold secrets, or second copies of the source, from which an agent could read the fix.
_LEFT_OUT = GitIgnoreSpec.from_lines(
    ["/build/", "/dist/", ".tox/", ".nox/", ".eggs/", "node_modules/", "htmlcov/", ".env", "*.pyc", "*.orig"]
)
_ARCHIVE_ENDING = re.compile(r"\.(tar(\.\w+)?|tgz|zip)$")
_PYTEST_SECTIONS = {
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
# Coverage and parallel runs need plugins, and decide no test.
_NEEDLESS_OPTIONS = re.compile(r"--(no-)?cov\b.*|-n\w*|--numprocesses.*|--dist.*")
_TAKES_VALUE = re.compile(r"--cov(-report|-config|-fail-under|-context)?|-n|--numprocesses|--dist")


def repository_name(path: Path) -> str:
    """A name for the repository that is safe in ids and folder names."""
    return (
        re.sub(r"[^\w.]+", "-", _ARCHIVE_ENDING.sub("", path.resolve().name)).strip(".-")[:80] or "repository"
    )


def read_repository(path: Path) -> FolderTree:
    """The files that an agent should see: no history, environments, builds or earlier tasks."""
    if path.is_dir():
        return _read_folder(path.resolve())
    if not path.is_file():
        raise SetupError(f"There is no folder or archive {path}.")
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(path, scratch)
        inside = list(Path(scratch).iterdir())
        return _read_folder(inside[0] if len(inside) == 1 and inside[0].is_dir() else Path(scratch))


def guess_test_command(files: Mapping[str, str | bytes]) -> str:
    """pytest, with what it needs to run where neither the package nor any plugin is installed."""
    settings, arguments = _pytest_settings(files), ["python", "-m", "pytest", "-q"]
    options = _words(settings.get("addopts", ""))
    kept = [
        word
        for before, word in zip(["", *options], options, strict=False)
        if not _NEEDLESS_OPTIONS.fullmatch(word) and (word[:1] == "-" or not _TAKES_VALUE.fullmatch(before))
    ]
    if kept != options:
        arguments += ["-o", f"addopts={_joined(kept)}"]
    search_path = _words(settings.get("pythonpath", ""))
    has_src = any(path.startswith("src/") and path.endswith(".py") for path in files)
    if has_src and "src/__init__.py" not in files and "src" not in search_path:
        arguments += ["-o", f"pythonpath={_joined(['src', *search_path])}"]
    return shlex.join(arguments)


def _read_folder(root: Path) -> FolderTree:
    # A source distribution may ship generated files that its .gitignore names, and needs them.
    is_checkout = (root / ".git").exists()

    @cache
    def ignore_rules(folder: PurePosixPath) -> GitIgnoreSpec:
        file = root / folder / ".gitignore"
        text = file.read_text("utf-8-sig", "replace") if is_checkout and file.is_file() else ""
        try:
            return GitIgnoreSpec.from_lines(text.splitlines())
        except ValueError as error:
            raise SetupError(f"{file}: {error}") from None

    def leave_out(path: str) -> bool:
        if _LEFT_OUT.match_file(path) or (path.endswith("/") and _is_generated(root / path)):
            return True
        for folder in PurePosixPath(path).parents:
            relative = path.removeprefix(f"{folder}/")
            if (ignored := ignore_rules(folder).check_file(relative).include) is not None:
                return ignored
        return False

    return read_tree(root, leave_out)


def _is_generated(folder: Path) -> bool:
    """Whether `folder` is a Python environment, or was written by an earlier run of the generator."""
    ours = [file for file in (folder / "task.toml", folder / "base.toml") if file.is_file()]
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return is_environment or any(file.read_bytes().startswith(b"format = ") for file in ours)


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
    for name, section in _PYTEST_SECTIONS.items():
        if not isinstance(text := files.get(name), str):
            continue
        try:
            if section:
                parser = configparser.ConfigParser(interpolation=None, strict=False)
                parser.read_string(text.removeprefix("\ufeff"))
                return dict(parser[section])
            table = tomllib.loads(text.removeprefix("\ufeff"))["tool"]["pytest"]
            return dict(table.get("ini_options", table))
        except (KeyError, TypeError, AttributeError, ValueError, configparser.Error):
            continue  # pytest names a broken file better than we could.
    return {}


def _joined(words: list[str]) -> str:
    """As pytest splits a setting. It expands nothing, so most words need no quotes."""
    return " ".join(shlex.quote(word) if re.search(r"""[\s'"\\]""", word) else word for word in words)


def _words(setting: object) -> list[str]:
    try:
        return list(map(str, setting)) if isinstance(setting, list) else shlex.split(str(setting))
    except ValueError:
        return []

"""Reads a Python repository, as a folder or a source distribution."""

import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from sandgym.grading.collateral.roles import is_test
from sandgym.records import SetupError
from sandgym.tasks.store import STORE_MARK
from sandgym.tasks.trees import MAX_BYTES, MAX_FILES, FolderTree, read_tree

#: These hold secrets, or second copies of the source, from which an agent could read the fix.
LEFT_OUT = GitIgnoreSpec.from_lines(
    ["/build/", "/dist/", ".tox/", ".nox/", ".eggs/", "node_modules/", "htmlcov/", ".env", "*.pyc", "*.orig"]
)
_ARCHIVE_ENDING = re.compile(r"\.(tar(\.\w+)?|tgz|zip)$")
_DEFINES_TEST = re.compile(r"^[ \t]*(async )?def test_", re.MULTILINE)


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
        if LEFT_OUT.match_file(path) or (path.endswith("/") and _is_generated(root / path)):
            return True
        for folder in PurePosixPath(path).parents:
            relative = path.removeprefix(f"{folder}/")
            ignored = ignore_rules(folder).check_file(relative).include
            if ignored is not None:
                return ignored
        return False

    return read_tree(root, leave_out)


def _is_generated(folder: Path) -> bool:
    """Whether `folder` is a Python environment, or holds tasks that were generated or mined earlier."""
    if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
        return True
    for file in (folder / "task.toml", folder / "base.toml", folder / STORE_MARK):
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
            raise SetupError(
                f"Unpacking {archive} safely needs Python 3.11.4 or later. Unpack it yourself, and give "
                "the folder."
            )
        with tarfile.open(archive) as tar:
            size = 0
            for count, member in enumerate(tar, 1):
                size += member.size
                _check_size(archive, count, size)
                tar.extract(member, folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise SetupError(f"{archive} is not a valid tar or zip archive of a repository: {reason}") from None


def _check_size(archive: Path, count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise SetupError(f"{archive} is over the limit of {MAX_FILES:,} files or {MAX_BYTES:,} bytes.")

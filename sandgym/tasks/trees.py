"""Reads a folder of the user's files into the form that a task holds, byte for byte."""

import os
import stat
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sandgym.records import SetupError

MAX_FILES = 100_000
MAX_BYTES = 1_000_000_000

#: Left by tools that ran in the folder. History and compiled files could also give the fix away.
_IGNORED = frozenset(
    {".git", ".hg", ".svn", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
)


class FolderTree(NamedTuple):
    """A folder's content by relative path. A file is text if it is UTF-8, and bytes otherwise."""

    files: dict[str, str | bytes]
    executables: list[str]
    symlinks: dict[str, str]


class _Entry(NamedTuple):
    path: str
    mode: int
    size: int
    changed: int


def is_ignored(path: str) -> bool:
    """Whether reading a folder would leave this relative path out."""
    return not _IGNORED.isdisjoint(path.split("/"))


def read_tree(root: Path, leave_out: Callable[[str], bool] | None = None) -> FolderTree:
    """All under `root`, or nothing if it is absent. `leave_out` sees folders with a closing slash."""
    return _read(root, _listing(root, leave_out))


def read_shared_tree(root: Path) -> FolderTree:
    """As `read_tree`, but callers share one copy for as long as the folder stays unchanged."""
    listing = _listing(root, None)
    if not listing:  # An absent folder should not push a real one out of the cache.
        return FolderTree({}, [], {})
    return _read_cached(root, listing)


def _listing(root: Path, leave_out: Callable[[str], bool] | None) -> tuple[_Entry, ...]:
    if not root.exists():
        return ()
    entries, size = [], 0
    for entry in _walk(root, leave_out):
        entries.append(entry)
        size += entry.size
        if len(entries) > MAX_FILES or size > MAX_BYTES:
            raise SetupError(f"{root} is over the limit of {MAX_FILES:,} files or {MAX_BYTES:,} bytes.")
    return tuple(sorted(entries))


def _walk(root: Path, leave_out: Callable[[str], bool] | None) -> Iterator[_Entry]:
    if not root.is_dir():
        raise SetupError(f"{root} is not a folder.")
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as children:
            for child in children:
                status = child.stat(follow_symlinks=False)
                path = prefix + child.name
                if stat.S_ISDIR(status.st_mode):
                    path += "/"
                if child.name in _IGNORED or (leave_out and leave_out(path)):
                    continue
                if path.endswith("/"):
                    pending.append(path)
                else:
                    yield _Entry(path, status.st_mode, status.st_size, status.st_ctime_ns)


def _read(root: Path, listing: tuple[_Entry, ...]) -> FolderTree:
    tree = FolderTree({}, [], {})
    for path, mode, _, _ in listing:
        if path != path.encode(errors="replace").decode():
            raise SetupError(f"{root} holds a file whose name is not UTF-8: {path!a}. Rename it.")
        if stat.S_ISLNK(mode):
            tree.symlinks[path] = os.readlink(root / path)
        elif stat.S_ISREG(mode):
            tree.files[path] = text_if_possible((root / path).read_bytes())
            if mode & stat.S_IXUSR:
                tree.executables.append(path)
        else:
            raise SetupError(f"{root / path} is not a file, a folder or a symlink. Remove it.")
    return tree


_read_cached = lru_cache(maxsize=4)(_read)


def text_if_possible(data: bytes) -> str | bytes:
    """A file's content as a task holds it: text if it is UTF-8, and bytes otherwise."""
    if b"\0" in data:
        return data
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data

"""Copies all that was written in one sandbox into a new one, for a fork.

An entry is `[path, mode, uid, gid, mtime, extra]`. `extra` is a folder's names, a symlink's target, the
path of an earlier hard link, or for each piece of a file `[offset, length, size]`.
"""

from __future__ import annotations

import contextlib
import os
import stat

from .frames import BATCH
from .removal import remove

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .frames import Frame

    Piece = tuple[list[Any], bytes]


def export(roots: list[str], since: int) -> Iterator[Frame]:
    """Frames of what changed on the file systems of `roots` after the time `since`."""
    entries, contents, size = [], [], 0
    for entry, content in _pieces(roots, since):
        entries.append(entry)
        contents.append(content)
        size += len(content) + len(entry[0]) + 100
        if size > BATCH:
            yield {"entries": entries, "more": True}, b"".join(contents)
            entries, contents, size = [], [], 0
    yield {"entries": entries, "more": False}, b"".join(contents)


def _pieces(roots: list[str], since: int) -> Iterator[Piece]:
    links: dict[tuple[int, int], str] = {}
    mounts = _mount_points()
    pending = list(roots)
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):  # Among them, paths too long for the kernel to name.
            info = os.lstat(path)
            changed = info.st_ctime_ns >= since
            entry = [path, info.st_mode, info.st_uid, info.st_gid, info.st_mtime_ns]
            if stat.S_ISDIR(info.st_mode):
                names = os.listdir(path)
                for name in names:
                    child = os.path.join(path, name)
                    if child not in mounts:
                        pending.append(child)
                if changed:
                    yield [*entry, names], b""
            elif changed:
                yield from _file_pieces(entry, info, links)


def _file_pieces(
    entry: list[Any], info: os.stat_result, links: dict[tuple[int, int], str]
) -> Iterator[Piece]:
    path = entry[0]
    if stat.S_ISLNK(info.st_mode):
        yield [*entry, os.readlink(path)], b""
    elif stat.S_ISFIFO(info.st_mode):
        yield [*entry, None], b""
    elif stat.S_ISREG(info.st_mode):
        if info.st_nlink > 1:
            first_link = links.setdefault((info.st_dev, info.st_ino), path)
            if first_link != path:
                yield [*entry, first_link], b""
                return
        with open(os.open(path, os.O_RDONLY | os.O_NOATIME), "rb", buffering=0) as file:
            offset = 0
            while True:
                hole = file.seek(offset, os.SEEK_HOLE) if offset < info.st_size else offset
                content = os.pread(file.fileno(), min(BATCH, hole - offset), offset)
                yield [*entry, [offset, len(content), info.st_size]], content
                offset = file.seek(offset + len(content), os.SEEK_DATA)  # Raises at the end.


def _mount_points() -> set[str]:
    with open("/proc/self/mounts") as mounts:
        return {line.split()[1].replace("\\040", " ") for line in mounts}


class Importer:
    """Writes what `export` read."""

    def __init__(self) -> None:
        self._folders: list[tuple[str, int]] = []

    def take(self, entries: list[list[Any]], body: bytes, more: bool) -> None:
        """Write one frame's entries."""
        start = 0
        for path, mode, uid, gid, mtime, extra in entries:
            if stat.S_ISDIR(mode):
                _sync_folder(path, extra)
                self._folders.append((path, mtime))
            elif isinstance(extra, list):
                offset, length, size = extra
                _write_piece(path, body[start : start + length], offset, size)
                start += length
            else:
                _make_special(path, mode, extra)
            os.lchown(path, uid, gid)
            if not stat.S_ISLNK(mode):
                os.chmod(path, stat.S_IMODE(mode))
            os.utime(path, ns=(mtime, mtime), follow_symlinks=False)
        while self._folders and not more:
            path, mtime = self._folders.pop()
            os.utime(path, ns=(mtime, mtime))


def _sync_folder(path: str, names: list[str]) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        remove(path)
        os.mkdir(path)
    for name in set(os.listdir(path)).difference(names):
        remove(os.path.join(path, name))


def _write_piece(path: str, content: bytes, offset: int, size: int) -> None:
    if not offset:
        remove(path)
    with open(path, "r+b" if offset else "wb") as file:
        file.truncate(size)
        file.seek(offset)
        file.write(content)


def _make_special(path: str, mode: int, target: str) -> None:
    remove(path)
    if stat.S_ISFIFO(mode):
        os.mkfifo(path)
    elif stat.S_ISLNK(mode):
        os.symlink(target, path)
    else:
        os.link(target, path)

"""Finds the files of the workspace that may have changed. The host compares their bytes.

An agent can put a file's size and mtime back, but not its inode and ctime. Only those whose stamp moved
are read.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time

from .caches import Caches
from .content import FIXED_TIME, digest, new_hash
from .files import drop_bytecode
from .frames import BATCH, MAX_BODY
from .processes import Agent
from .removal import drop_attributes, remove

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .frames import Frame, Header

    Stamp = tuple[int, int, int, int]

COARSE_CLOCK = 5  # The one that file times are taken from.
#: A folder deeper than this counts as one odd file, which keeps the longest listing within a frame.
_LONGEST_PATH = 1024
_READ_WITHOUT_ATIME = os.O_RDONLY | os.O_NOFOLLOW | os.O_NOATIME | os.O_NONBLOCK


class ChangeTracker:
    """The workspace, and the stamps that its files had at the baseline."""

    def __init__(self, agent: Agent, in_memory: bool) -> None:
        self._agent, self._root, self._in_memory = agent, agent.workdir + "/", in_memory
        self._caches = Caches([])
        self._stamps: dict[str, Stamp] = {}
        self._checksums: dict[str, int] = {}

    def _stamp_of(self, info: os.stat_result) -> Stamp:
        # On a tmpfs, writing through `mmap` moves no time but atime.
        return (
            info.st_size,
            info.st_ino,
            info.st_ctime_ns,
            info.st_atime_ns if self._in_memory else info.st_mtime_ns,
        )

    def _walk(self, folders: list[str], caches: Caches) -> Iterator[tuple[str, os.stat_result]]:
        """All but folders, shallowest first. `folders` starts as `[""]` and collects those."""
        for folder in folders:
            try:
                descriptor = os.open(self._root + folder, os.O_RDONLY | os.O_DIRECTORY)
            except OSError:
                continue
            try:
                for name in os.listdir(descriptor):
                    try:
                        path, info = folder + name, os.lstat(name, dir_fd=descriptor)
                    except FileNotFoundError:
                        continue  # A background job removed it in the moment before it stopped.
                    if not stat.S_ISDIR(info.st_mode) or len(os.fsencode(path)) > _LONGEST_PATH:
                        yield path, info
                    elif not caches.match(path + "/"):
                        folders.append(path + "/")
            finally:
                os.close(descriptor)

    def stamp(self, caches: Caches, to_keep: bool) -> None:
        """Take the stamps. Files that are `to_keep` for a later episode are also read."""
        self._caches = caches
        now = time.clock_gettime_ns(COARSE_CLOCK)
        self._stamps = {}
        for path, info in self._walk([""], caches):
            if to_keep and path not in self._checksums:
                self._checksums[path] = hash(self._content(path, info))
            if info.st_mtime_ns > now - 10**9:
                drop_bytecode(self._root + path)  # Set-up made it, and it may be made again this second.
            if self._shows_changes(info, now):
                self._stamps[path] = self._stamp_of(info)
            else:
                self._stamps[path] = (info.st_size, -1, -1, -1)  # It matches no stamp, so the file is read.

    def _shows_changes(self, info: os.stat_result, now: int) -> bool:
        """Whether a later change to the file is sure to move its stamp."""
        changed = info.st_ctime_ns
        if self._in_memory and info.st_atime_ns > changed:
            return False  # Once atime is past ctime, Linux stops moving it.
        # A second change within the same tick of the clock, or of a coarser disk, would leave no trace.
        if changed % 10**9 == 0:
            return changed < now - 2 * 10**9
        return changed < now

    def forget(self) -> None:
        """Drop the stamps."""
        self._stamps, self._checksums = {}, {}

    def paths(self, caches: Caches) -> list[str]:
        """The files that are there now, but for caches."""
        return [path for path, _ in self._walk([""], caches) if not caches.match(path)]

    def candidates(self, also: list[str], most: int) -> Header:
        """Each path that may differ, and those in `also`, as `describe` gives it or `None` if it is gone."""
        stamps, named = dict(self._stamps), set(also)
        found: Header = {}
        new = []
        with self._agent.frozen():
            for path, info in self._walk([""], self._caches):
                stamp = stamps.pop(path, None)
                if (stamp == self._stamp_of(info) and path not in named) or self._caches.match(path):
                    continue
                if stamp or path in named:
                    # Reading only what kept its size bounds the work, even among huge sparse files.
                    same_size = bool(stamp and stamp[0] == info.st_size) and path not in named
                    found[path] = self._describe(path, info, same_size)
                else:
                    new.append((path.count("/"), path, (_mode(info), info.st_size, None)))
        for _, path, description in sorted(new)[:most]:
            found[path] = description
        gone = [path for path in [*stamps, *also] if path not in found and not self._caches.match(path)]
        return {"files": {**dict.fromkeys(gone), **found}, "unlisted": max(0, len(new) - most)}

    def describe(self, paths: list[str]) -> Header:
        """The (mode, size, digest) of those of `paths` that are files. The mode of a pipe is "other"."""
        found: Header = {}
        root = os.path.realpath(self._root)
        for path in paths:
            folder = os.path.dirname(f"{root}/{path}")
            with contextlib.suppress(OSError):
                info = os.lstat(self._root + path)
                if not stat.S_ISDIR(info.st_mode) and os.path.realpath(folder) == folder:
                    found[path] = self._describe(path, info, True)
        return found

    def _describe(self, path: str, info: os.stat_result, read: bool) -> tuple[str, int, str | None]:
        mode, summed = _mode(info), None
        with contextlib.suppress(OSError):
            if read and mode == "symlink":
                summed = digest(self._content(path, info))
            elif read and mode != "other":
                summed = self._digest(path)
        return mode, info.st_size, summed

    def _digest(self, path: str) -> str:
        summed = new_hash()
        descriptor = os.open(self._root + path, _READ_WITHOUT_ATIME)
        try:
            for piece in iter(lambda: os.read(descriptor, 65536), b""):
                summed.update(piece)
        finally:
            os.close(descriptor)
        return summed.hexdigest()

    def fetch(self, paths: list[str]) -> Frame:
        """The (mode, size) and content of as many of the first paths as fill a frame."""
        entries: list[tuple[str, int] | None] = []
        contents, total = [], 0
        for path in paths:
            try:
                info = os.lstat(self._root + path)
                if total and total + info.st_size > BATCH:
                    break
                contents.append(self._content(path, info))
            except OSError:
                entries.append(None)
            else:
                entries.append((_mode(info), len(contents[-1])))
                total += len(contents[-1])
        return {"files": entries}, b"".join(contents)

    def _content(self, path: str, info: os.stat_result) -> bytes:
        if stat.S_ISLNK(info.st_mode):
            return os.readlink(os.fsencode(self._root + path))
        if not stat.S_ISREG(info.st_mode) or info.st_size > MAX_BODY:
            raise OSError(errno.EINVAL, "Not a file that can be fetched")
        descriptor = os.open(self._root + path, _READ_WITHOUT_ATIME)
        try:
            return os.read(descriptor, info.st_size)
        finally:
            os.close(descriptor)

    def restore(self, unwanted: list[str]) -> list[str]:
        """Remove all but the files that are just as they were laid down, and list those.

        Their content is read too: what one episode hid from the stamps must not reach the next.
        """
        for path in unwanted:
            self._stamps.pop(path, None)
        folders, intact = [""], {}
        for path, info in self._walk(folders, Caches([])):
            untouched = self._stamps.get(path) == self._stamp_of(info)
            if untouched and self._checksums.get(path) == hash(self._content(path, info)):
                intact[path] = self._checksums[path]
            else:
                remove(self._root + path)
        for folder in reversed(folders[1:]):
            try:
                os.rmdir(self._root + folder)
            except OSError:
                drop_attributes(self._root + folder)
                os.chmod(self._root + folder, 0o755)
                os.utime(self._root + folder, ns=FIXED_TIME)
        self._checksums = intact
        return list(intact)


def _mode(info: os.stat_result) -> str:
    if stat.S_ISLNK(info.st_mode):
        return "symlink"
    if not stat.S_ISREG(info.st_mode):
        return "other"
    return "executable" if info.st_mode & stat.S_IXUSR else "file"

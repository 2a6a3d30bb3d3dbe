"""Counts what happens to the files of some folders, as Linux's inotify reports it.

It sees each open, write and removal, whichever program makes it. Nothing runs until the host asks for it.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct

from .loop import Loop
from .processes import Agent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .frames import Header

_EVENTS = {
    0x001: "opened",  # A read, perhaps through a descriptor that an earlier command opened.
    0x002: "written",
    0x004: "touched",
    0x008: "closed",  # After it was open for writing.
    0x020: "opened",
    0x040: "moved",
    0x080: "replaced",
    0x200: "deleted",
}
_OVERFLOW, _IS_FOLDER = 0x4000, 0x40000000
_HEADER = struct.Struct("iIII")
#: Between two reports, events are kept for this many paths, and for all those that the host has named.
_MOST_PATHS = 20_000
#: Enough to empty a full queue. A program that fills it without end must not hold the guest up.
_MOST_READS = 80
_LIMITS = {errno.EMFILE: "fs.inotify.max_user_instances", errno.ENOSPC: "fs.inotify.max_user_watches"}


class Watcher:
    """Paths are relative to the workspace. A folder's ends in a slash, but the workspace's own is empty."""

    def __init__(self, loop: Loop, agent: Agent) -> None:
        self._loop, self._agent, self._root = loop, agent, agent.workdir + "/"
        self._descriptor: int | None = None
        self._folders: dict[int, str] = {}
        self._stamps: dict[str, os.stat_result | None] = {}
        self._events: dict[str, dict[str, int]] = {}
        self._overflowed = False

    def start(self, folders: list[str], files: list[str]) -> Header:
        """Watch `folders`, and the modes and times of `files`. Lists those that are locked to the agent."""
        self.stop()
        libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if descriptor < 0:
            self._descriptor = None
            raise _failure()
        self._loop.watch(descriptor, self._drain)
        for folder in folders:
            number = libc.inotify_add_watch(descriptor, os.fsencode(self._root + folder), sum(_EVENTS))
            if number >= 0:
                self._folders[number] = folder
            elif ctypes.get_errno() not in (errno.ENOENT, errno.ENOTDIR):
                raise _failure()
        self._stamps = {path: self._stamp(path) for path in files}
        with self._agent:
            return {"read_only": [path for path in [*folders, *files] if self._is_read_only(path)]}

    def stop(self) -> None:
        """Stop watching, and forget all."""
        if self._descriptor is not None:
            self._loop.close(self._descriptor)
        self._descriptor, self._overflowed = None, False
        self._folders, self._stamps, self._events = {}, {}, {}

    def report(self) -> Header:
        """How often each event has come to each path since the last report."""
        with self._agent.frozen():
            self._drain()
            for path, before in self._stamps.items():
                now = self._stamps[path] = self._stamp(path)
                if before and now:
                    self._note_stamp(path, before, now)
        report = {"events": self._events, "overflowed": self._overflowed}
        self._events, self._overflowed = {}, False
        return report

    @contextlib.contextmanager
    def own_reads(self) -> Iterator[None]:
        """Leave out what the guest itself opens meanwhile. The agent's processes wait."""
        if self._descriptor is None:
            yield
            return
        with self._agent.frozen():
            self._drain()
            overflowed = self._overflowed
            try:
                yield
            finally:
                self._drain(ignore="opened")
                self._overflowed = overflowed

    def _note_stamp(self, path: str, before: os.stat_result, now: os.stat_result) -> None:
        """Count what a file's mode and times show, where no event has told it."""
        if before.st_mode != now.st_mode:
            self._count(path, "mode")
        if before.st_nlink < now.st_nlink:
            self._count(path, "opened")  # It can now be read by another name.
        explained = self._events.get(path, {}).keys() - {"opened"}
        # A write through a hard link is reported to the link's folder, and a full queue drops events.
        may_be_dropped = self._overflowed and before.st_ctime_ns != now.st_ctime_ns
        if not explained and (before.st_mtime_ns != now.st_mtime_ns or may_be_dropped):
            self._count(path, "written")

    def _stamp(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(self._root + path)
        except OSError:
            return None

    def _is_read_only(self, path: str) -> bool:
        readable = os.access(self._root + path, os.R_OK, effective_ids=True)
        return readable and not os.access(self._root + path, os.W_OK, effective_ids=True)

    def _drain(self, ignore: str = "") -> None:
        for _ in range(_MOST_READS):
            if self._descriptor is None:
                return
            try:
                data = os.read(self._descriptor, 65536)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                number, mask, _, size = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + size
                self._take(number, mask, os.fsdecode(data[offset - size : offset].rstrip(b"\0")), ignore)

    def _take(self, number: int, mask: int, name: str, ignore: str) -> None:
        if mask & _OVERFLOW:
            self._overflowed = True
        if number not in self._folders:
            return
        path = self._folders[number] + name
        if name and mask & _IS_FOLDER:
            path += "/"
        for bit, event in _EVENTS.items():
            if mask & bit and event != ignore:
                self._count(path, event)

    def _count(self, path: str, event: str) -> None:
        if len(self._events) < _MOST_PATHS or path in self._events or path in self._stamps:
            counts = self._events.setdefault(path, {})
            counts[event] = counts.get(event, 0) + 1


def _failure() -> OSError:
    number = ctypes.get_errno()
    if number in _LIMITS:
        return OSError(number, f"the host has reached its limit {_LIMITS[number]}. Raise it with sysctl")
    return OSError(number, f"inotify failed: {os.strerror(number)}")

"""Makes a sandbox as good as new, or says why it cannot be."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re

from .content import FIXED_TIME
from .kernel import read
from .processes import Agent
from .removal import drop_attributes, empty

_GET_FLAGS = 0x80086601  # What `lsattr` asks.
_SHARED = ("shm", "msg", "sem")


class Wiper:
    """Knows how the sandbox looked before any agent came."""

    def __init__(self, agent: Agent, places: list[str]) -> None:
        self._agent = agent
        self._modes = {place: os.stat(place).st_mode & 0o7777 for place in places if os.path.isdir(place)}
        for place in self._modes:
            os.utime(place, ns=FIXED_TIME)
        self._when_new = self._inspect()

    def wipe(self, keep: str | None) -> str | None:
        """Empty every writable place but `keep`. Returns what is left over that cannot be removed."""
        for place, mode in self._modes.items():
            drop_attributes(place)
            os.chmod(place, mode)
            if place != keep:
                empty(place)
            os.utime(place, ns=FIXED_TIME)
        now = self._inspect()
        for pid in self._agent.guest_pids:
            if _limits(pid) != now["the guest's limits"]:
                return "the limits of the warm Python"
        for what, when_new in self._when_new.items():
            if now[what] != when_new:
                return what
        return None

    def _inspect(self) -> dict[str, object]:
        """The state of each thing that an agent can change and a wipe cannot put back."""
        return {
            "the guest's limits": _limits(1),
            "shared memory or queues": [read(f"/proc/sysvipc/{name}") for name in _SHARED],
            # A connection that has just closed would keep the next agent from binding its port.
            "connections": re.findall(rb"(?:TCP: inuse| tw) (\d+)", read("/proc/net/sockstat")),
            "a folder's flags or group": [_flags(place) for place in self._modes],
        }


def _limits(pid: int) -> object:
    return (
        read(f"/proc/{pid}/limits"),
        os.getpriority(os.PRIO_PROCESS, pid),
        os.sched_getaffinity(pid),
        os.sched_getscheduler(pid),
    )


def _flags(place: str) -> object:
    descriptor = os.open(place, os.O_RDONLY)
    try:
        flags = b""
        with contextlib.suppress(OSError):
            flags = fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8))
        return flags, os.fstat(descriptor).st_gid
    finally:
        os.close(descriptor)

"""Times a command as if the sandbox had the machine to itself, so that other people's load ends nothing.

The clock looks at the sandbox's threads ten times a second. While all of them sleep, wall time counts. While
some want a core, the processor time that they got counts, divided by the cores that they could have used.
So time spent waiting for a core is free only if it went to something outside the sandbox.
"""

from __future__ import annotations

import contextlib
import os
import time

from .frames import MOST_SLOWDOWN
from .kernel import read
from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_INTERVAL = 0.1
#: A longer gap between two looks means that the whole sandbox stood still.
_LONGEST_SLEEP = 1.0
#: A command is starved if it waited for this many seconds, and for longer than it ran.
_NOTICEABLE_WAIT = 1.0
#: Positions in /proc/PID/stat, after the program's name.
_STATE, _TIMES, _NICE, _THREADS, _POLICY = 0, slice(11, 15), 16, 17, 38
_IDLE_POLICY = b"5"


class Clock:
    """One command's time limit. `cores` is the sandbox's quota, if it has one."""

    def __init__(self, loop: Loop, limit: float, cores: float | None) -> None:
        self._loop, self._limit, self._quota = loop, limit, cores or float("inf")
        self._interval = min(_INTERVAL, limit / 10)
        self._looked_at = time.monotonic()
        self._due = self._looked_at + self._interval
        self._wall = self._used = 0.0
        #: Unknown until the first look, so that a short command costs nothing.
        self._processor_time: float | None = None

    @property
    def starved(self) -> bool:
        """Whether load slowed the command enough to upset a time limit of its own."""
        return self._wall - self._used > max(_NOTICEABLE_WAIT, self._used)

    def until(self, done: Callable[[], object], every: float = 0.05) -> bool:
        """Handle events until `done()`, which is asked at least `every` so often. False if time is up."""
        while not self.expired():
            if self._loop.until(done, self._due, every):
                return True
        return bool(done())

    def expired(self) -> bool:
        """Whether the limit is used up."""
        if time.monotonic() >= self._due:
            self._look()
        return self._used >= self._limit or self._wall >= self._limit * MOST_SLOWDOWN

    def skip(self, seconds: float) -> None:
        """Leave out the seconds that have just passed."""
        self._looked_at += seconds
        self._due += seconds

    def _look(self) -> None:
        effort = time.process_time()
        now = time.monotonic()
        elapsed, self._looked_at = now - self._looked_at, now
        processor_time, runnable = _survey()
        if self._processor_time is not None:
            cores = min(_cores_for(runnable), self._quota)
            worked = max(processor_time - self._processor_time, 0) / cores
            self._used += min(worked, 2 * elapsed)  # A child that ends during a look can be counted twice.
        self._processor_time = processor_time
        if not runnable:
            self._used += min(elapsed, _LONGEST_SLEEP)
        self._wall += elapsed
        self._used = min(self._used, self._wall)
        effort = time.process_time() - effort
        self._due = now + max(self._interval, 20 * effort)  # Hundreds of threads are looked at less often.


def _survey() -> tuple[float, list[int]]:
    """The processor time of all that has run in the sandbox, and the threads that want a core."""
    own = os.times()
    seconds = own.children_user + own.children_system
    runnable = []
    for pid in os.listdir("/proc"):
        if not pid.isdigit() or pid == "1":
            continue
        process = _stat(pid)
        if not process:
            continue
        seconds += sum(map(int, process[_TIMES])) / os.sysconf("SC_CLK_TCK")
        for thread, fields in _threads(pid, process).items():
            if _wants_core(fields):
                runnable.append(int(thread))
    return seconds, runnable


def _stat(path: str) -> list[bytes]:
    return read(f"/proc/{path}/stat").rpartition(b")")[2].split()


def _threads(pid: str, process: list[bytes]) -> dict[str, list[bytes]]:
    if process[_THREADS] != b"1":
        with contextlib.suppress(OSError):
            return {thread: _stat(f"{pid}/task/{thread}") for thread in os.listdir(f"/proc/{pid}/task")}
    return {pid: process}


def _wants_core(thread: list[bytes]) -> bool:
    """A thread that has lowered its own priority waits by choice."""
    if not thread or thread[_STATE] != b"R":
        return False
    return int(thread[_NICE]) <= os.nice(0) and thread[_POLICY] != _IDLE_POLICY


def _cores_for(threads: list[int]) -> int:
    """How many cores these threads would keep busy on an idle machine, and at least one."""
    allowed: set[int] = set()
    for thread in threads:
        with contextlib.suppress(OSError):
            allowed.update(os.sched_getaffinity(thread))
    return max(1, min(len(threads), len(allowed)))

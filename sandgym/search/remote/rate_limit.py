"""A rate limit that all of a machine's processes share, and that a server's Retry-After can push back."""

import dataclasses
import time
from pathlib import Path

import filelock

from sandgym.records import HarnessError

MAX_WAIT = 120
"""Seconds of Retry-After that an episode will sit out. Asked for more, calls fail until it has passed."""
_MAX_CONCURRENT = 3
_MAX_SECONDS_IN_QUEUE = 600


@dataclasses.dataclass(frozen=True)
class RateLimit:
    """At most one request every `interval` seconds, and three at once, among all who share `folder`."""

    folder: Path
    interval: float

    def slot(self, key: int) -> filelock.FileLock:
        """The lock to hold during a request. Requests with the same `key` take the same one."""
        return filelock.FileLock(self.folder / f"slot-{key % _MAX_CONCURRENT}.lock", _MAX_SECONDS_IN_QUEUE)

    def wait(self) -> None:
        """Block until a request may be sent."""
        while True:
            with self._lock():
                seconds = self._next_request_time() - time.time()
                if seconds <= 0:
                    self._file.write_text(str(time.time() + self.interval))
                    return
            if seconds > MAX_WAIT:
                raise HarnessError(f"Wikipedia asked for no more requests in the next {seconds:.0f} s.")
            time.sleep(seconds)

    def pause(self, seconds: float) -> None:
        """Let no process send a request for the next `seconds`."""
        with self._lock():
            until = max(self._next_request_time(), time.time() + seconds)
            self._file.write_text(str(until))

    def _next_request_time(self) -> float:
        try:
            return float(self._file.read_text())
        except (OSError, ValueError):
            return 0

    @property
    def _file(self) -> Path:
        return self.folder / "next-turn"

    def _lock(self) -> filelock.FileLock:
        return filelock.FileLock(self.folder / "next-turn.lock", poll_interval=0.005)

"""Ends programs that wait for a keyboard.

Most give up when they find stdin empty. Some, such as vim, take stderr for the terminal and read keys from
that. Here it is the write end of a pipe, so they would wait out the command's timeout.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time

from .capture import Capture
from .kernel import read
from .processes import Agent, send_signal

_INTERVAL = 0.5


class KeyboardWatch:
    """Looks out for such programs during one command."""

    def __init__(self, agent: Agent, capture: Capture, output: os.stat_result) -> None:
        self._agent, self._capture, self._output = agent, capture, output
        self._due = time.monotonic() + _INTERVAL
        self._waiting: set[int] = set()
        self._hung_up: set[int] = set()

    def check(self) -> None:
        """Hang up on each program that is found waiting twice in a row, as a closed terminal would."""
        if time.monotonic() < self._due:
            return
        with self._agent:  # Only a process's own user may see its descriptors.
            waiting = set(filter(self._waits_for_keys, self._agent.pids()))
        for pid in waiting & self._waiting - self._hung_up:
            name = read(f"/proc/{pid}/comm").decode(errors="replace").strip()
            self._capture.add(f"\nsandbox: {name} waits for a keyboard, and there is none. It was ended.\n")
            send_signal(pid, signal.SIGHUP)
            self._hung_up.add(pid)
        self._waiting, self._due = waiting, time.monotonic() + _INTERVAL

    def _waits_for_keys(self, pid: int) -> bool:
        """Whether it sleeps with the command's output as its input, and not for a child's sake."""
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(f"/proc/{pid}/fd/0"), self._output):
                state = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:1]
                return state == [b"S"] and not read(f"/proc/{pid}/task/{pid}/children")
        return False

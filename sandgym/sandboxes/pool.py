"""Keeps wiped sandboxes for the next episode, and new ones ready where wiping cannot do."""

import contextlib
import functools
import logging
import os
import resource
import threading
import time
from typing import Literal, NamedTuple

from sandgym.background import map_in_threads
from sandgym.records import HarnessError, SandgymError, SetupError, WreckedError
from sandgym.sandboxes.backends import Backend, choose
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.channel import Channel
from sandgym.sandboxes.config import SandboxConfig

#: A sandbox keeps its role for life. One that `grades` holds hidden files. Nothing runs in one that `reads`.
Role = Literal["plays", "grades", "reads"]

_IDLE_SECONDS = 60.0
_MOST_IDLE = 512
_SPARE_DESCRIPTORS = 48
_log = logging.getLogger("sandgym")


class _Kind(NamedTuple):
    backend: Backend
    config: SandboxConfig
    role: Role


class Pool:
    """The idle sandboxes of one process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Channel, tuple[_Kind, float]] = {}  # Oldest first.
        self._last_single_use: dict[_Kind, float] = {}
        self._sweeper: threading.Thread | None = None

    def lease(self, config: SandboxConfig, role: Role) -> Box:
        """A clean sandbox. Only its workspace may still hold files, as `channel.kept` says."""
        kind = _Kind(choose(config.backend), config, role)
        channel = self._take(kind) or _start(kind)
        if not channel.reusable and role != "reads":
            self._prepare_another(kind)
        return Box(channel, functools.partial(self._release, kind))

    def drain(self, older_than: float = 0.0) -> None:
        """End the sandboxes that have been idle for this many seconds."""
        with self._lock:
            cutoff = time.monotonic() - older_than
            stale = [channel for channel, (_, since) in self._idle.items() if since <= cutoff]
            for channel in stale:
                del self._idle[channel]
            self._last_single_use = {kind: at for kind, at in self._last_single_use.items() if at > cutoff}
        list(map_in_threads(_drop, stale, at_once=8))  # The engine takes a fifth of a second for each.

    def _take(self, kind: _Kind) -> Channel | None:
        """An idle sandbox of this kind that still works, if there is one."""
        while True:
            channel = self._pop_newest(kind)
            if channel is None:
                return None
            try:
                channel.ask("ping")  # This also reads how the wipe went.
            except (HarnessError, WreckedError) as error:
                _log.debug("An idle sandbox was dropped. %s", error)
            else:
                return channel

    def _pop_newest(self, kind: _Kind) -> Channel | None:
        with self._lock:
            for channel, (idle_kind, _) in reversed(self._idle.items()):
                if idle_kind == kind:
                    del self._idle[channel]
                    return channel
        return None

    def _release(self, kind: _Kind, channel: Channel) -> None:
        untouched = kind.role == "reads" and kind.config.reuse
        if channel.failure or not (channel.reusable or untouched):
            channel.close()
            return
        with contextlib.suppress(HarnessError, WreckedError):
            if kind.role != "reads":
                channel.post("wipe", keep_workspace=channel.kept is not None)
            self._keep(kind, channel)

    def _keep(self, kind: _Kind, channel: Channel) -> None:
        with self._lock:
            full = len(self._idle) >= _MOST_IDLE
            if not full:
                self._idle[channel] = (kind, time.monotonic())
            if self._sweeper is None:
                self._sweeper = threading.Thread(target=self._sweep, name="sandgym-pool", daemon=True)
                self._sweeper.start()
        if full:
            channel.close()

    def _sweep(self) -> None:
        with contextlib.suppress(RuntimeError):  # Python is shutting down, and starts no more threads.
            while True:
                time.sleep(_IDLE_SECONDS / 10)
                self.drain(older_than=_IDLE_SECONDS)

    def _prepare_another(self, kind: _Kind) -> None:
        """From the second use of a kind on, start the next one's container while this one is in use."""

        def prepare() -> None:
            with contextlib.suppress(SandgymError):  # Whoever next needs one will meet the error.
                self._keep(kind, _start(kind))

        with self._lock:
            again = kind in self._last_single_use
            self._last_single_use[kind] = time.monotonic()
        if again:
            threading.Thread(target=prepare, name="sandgym-start", daemon=True).start()


def _drop(channel: Channel) -> None:
    try:
        channel.drop(HarnessError("The sandbox was idle."))
    except Exception as error:  # The others must still be ended.
        _log.debug("An idle sandbox did not end cleanly. %s", error)


def _start(kind: _Kind) -> Channel:
    _make_room_for_descriptors()
    return kind.backend.start(kind.config)


def _make_room_for_descriptors() -> None:
    """Raise the soft limit on open files well before it is reached."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        needed = len(os.listdir("/dev/fd")) + _SPARE_DESCRIPTORS
    except OSError:
        needed = soft + _SPARE_DESCRIPTORS
    if soft == resource.RLIM_INFINITY or soft >= 2 * needed:
        return
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (4 * needed, hard))
    elif soft < hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * needed, hard), hard))
    elif soft < needed:
        raise SetupError(
            f"This process may have only {soft} files open, and each sandbox needs one. Run: ulimit -n 65536"
        )


_pools: dict[int, Pool] = {}


def own_pool() -> Pool:
    """This process's pool. A forked child starts with an empty one."""
    pid = os.getpid()
    if pid not in _pools:
        _pools.setdefault(pid, Pool())  # If two threads get here, both go on with the first one's.
    return _pools[pid]


def empty_sandbox(config: SandboxConfig, role: Role = "plays") -> Box:
    """A sandbox whose workspace holds nothing but what the image put there."""
    box = own_pool().lease(config, role)
    if box.channel.kept is not None:
        box.channel.kept = None
        box.channel.post("wipe", keep_workspace=False)
    return box

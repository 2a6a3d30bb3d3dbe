"""Locks that every process of this user on this machine shares."""

import contextlib
import fcntl
import os
import queue
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sandgym.reading.cache import cache_folder
from sandgym.records import SetupError

_START_SLOTS = min(16, max(4, os.cpu_count() or 1))
_LONGEST_WAIT_FOR_A_SLOT = 30.0
_slots: dict[int, queue.SimpleQueue[int]] = {}


def writable_cache() -> Path:
    """Where locks and things built once go: the cache, or a temporary folder if that is not ours to write."""
    fallback = Path(tempfile.gettempdir(), f"sandgym-{os.getuid()}")
    for folder in (cache_folder().absolute(), fallback):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.stat().st_uid == os.getuid() and os.access(folder, os.W_OK):
                return folder
    raise SetupError("sandgym has no folder to write in. Set SANDGYM_CACHE to one.")


@contextlib.contextmanager
def build_lock(name: str) -> Iterator[None]:
    """Wait until no other thread or process is building `name`."""
    import filelock

    with filelock.FileLock(writable_cache() / f"{name}.lock"):
        yield


@contextlib.contextmanager
def start_slot() -> Iterator[None]:
    """Wait for a turn to start a sandbox. An engine that is asked for hundreds at once times out."""
    slots = _free_slots()
    slot = slots.get()
    try:
        # The queue keeps this process's threads apart, and the file's lock keeps processes apart.
        with open(writable_cache() / f"start-{slot}.lock", "wb") as file:
            _wait_for_lock(file)
            yield
    finally:
        slots.put(slot)


def _free_slots() -> queue.SimpleQueue[int]:
    """This process's slots. A forked child starts with all of them free."""
    fresh: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in range(_START_SLOTS):
        fresh.put(number)
    return _slots.setdefault(os.getpid(), fresh)


def _wait_for_lock(file: BinaryIO) -> None:
    """Lock `file`, or go on without the lock after a while, since its holder may have been suspended."""
    deadline = time.monotonic() + _LONGEST_WAIT_FOR_A_SLOT
    while time.monotonic() < deadline:
        try:
            # A forked child does not inherit this kind of lock, as it would one of `flock`.
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except (BlockingIOError, PermissionError):
            time.sleep(0.01)
        except OSError:
            return  # This file system has no locks.

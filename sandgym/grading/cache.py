"""Keeps what depends on the task alone, such as its control runs, for as long as the task lives."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

from sandgym.records import CodingTask

T = TypeVar("T")


class _Entry(NamedTuple):
    value: object
    expires: float


@dataclass
class _TaskCache:
    entries: dict[Hashable, _Entry] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def valid_entry(self, key: Hashable, at: float) -> _Entry | None:
        entry = self.entries.get(key)
        return entry if entry and at <= entry.expires else None


#: By the task's `id()`, since a task cannot be hashed.
_caches: dict[int, _TaskCache] = {}


def cached(
    task: CodingTask,
    key: Hashable,
    compute: Callable[[], T],
    lifetime: Callable[[T, float], float] = lambda value, seconds: math.inf,
) -> T:
    """`compute()`, called once for each task and key, even if a whole group of episodes asks at once.

    `lifetime` takes the value and the seconds that it took, and gives the seconds for which it holds. With
    0, it serves only those who asked before it was ready.
    """
    asked = time.monotonic()
    empty = _TaskCache()
    cache = _caches.setdefault(id(task), empty)
    if cache is empty:
        weakref.finalize(task, _caches.pop, id(task), None)
    entry = cache.valid_entry(key, asked)
    if entry is None:
        with cache.lock:
            entry = cache.valid_entry(key, asked) or _new_entry(compute, lifetime)
            cache.entries[key] = entry
    return cast(T, entry.value)


def _new_entry(compute: Callable[[], T], lifetime: Callable[[T, float], float]) -> _Entry:
    started = time.monotonic()
    value = compute()
    ended = time.monotonic()
    return _Entry(value, ended + lifetime(value, ended - started))

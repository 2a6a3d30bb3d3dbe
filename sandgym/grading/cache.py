"""Keeps what depends on the task alone, such as its control runs, for as long as the task lives."""

import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeVar, cast

from sandgym.records import CodingTask

T = TypeVar("T")


@dataclass
class _TaskCache:
    values: dict[Hashable, object] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)


#: By the task's `id()`, since a task cannot be hashed.
_caches: dict[int, _TaskCache] = {}


def cached(task: CodingTask, key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, called once for each task and key, even if a whole group of episodes asks at once."""
    empty = _TaskCache()
    cache = _caches.setdefault(id(task), empty)
    if cache is empty:
        weakref.finalize(task, _caches.pop, id(task), None)
    if key not in cache.values:
        with cache.lock:
            if key not in cache.values:
                cache.values[key] = compute()
    return cast(T, cache.values[key])

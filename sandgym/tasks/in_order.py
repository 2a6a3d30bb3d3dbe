"""Works through tasks side by side, and reports in order, so that no result depends on the timing."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from typing import TypeVar

from sandgym.background import in_thread
from sandgym.records import SetupError

T = TypeVar("T")
R = TypeVar("R")

MAX_CONCURRENCY = 256


def map_in_order(function: Callable[[T], R], items: Iterable[T], concurrency: int) -> Generator[R]:
    """`map`, with `concurrency` calls at a time. Closing it drops the calls that have not begun."""
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise SetupError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}.")
    slots, closed = threading.Semaphore(concurrency), threading.Event()

    def call(item: T) -> R:
        with slots:
            if closed.is_set():
                raise CancelledError
            return function(item)

    # More calls wait than run, so that one slow item leaves no slot idle.
    started = (in_thread(call, item) for item in items)
    try:
        window = deque(itertools.islice(started, 4 * concurrency))
        while window:
            yield window.popleft().result()
            window.extend(itertools.islice(started, 1))
    finally:
        closed.set()

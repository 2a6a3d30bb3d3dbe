"""Work off the caller's thread: one event loop a process, and as many threads as there are blocking jobs.

Blocking calls hand their coroutines to the loop, so they also work where one already runs, as in a notebook.
"""

import asyncio
import collections
import contextlib
import functools
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_Job = tuple[Future[Any], Callable[[], Any]]
_IDLE_SECONDS = 5.0

_starting = threading.Lock()
_idle_workers: list[queue.SimpleQueue[_Job]] = []


@functools.cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="sandgym-loop", daemon=True).start()
    return loop


def _forget_threads() -> None:
    global _starting
    _starting = threading.Lock()
    _start_loop.cache_clear()
    _idle_workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def submit(work: Awaitable[T]) -> Future[T]:
    """Start `work` on the background loop."""

    async def run() -> T:
        return await work

    with _starting:
        loop = _start_loop()
    return asyncio.run_coroutine_threadsafe(run(), loop)


def resolve(value: T | Awaitable[T]) -> T:
    """What a sync or async function returned: the value itself, or the result of awaiting it."""
    if inspect.isawaitable(value):
        return submit(value).result()
    return value


def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
    """Start a blocking call at once, on an idle thread or a new one.

    `ThreadPoolExecutor` would queue work behind a fixed size, and hold up Ctrl-C until every job had ended.
    """
    future: Future[T] = Future()
    with _starting:
        jobs = _idle_workers.pop() if _idle_workers else None
    if jobs is None:
        jobs = queue.SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), name="sandgym-worker", daemon=True).start()
    jobs.put((future, functools.partial(function, *args, **kwargs)))
    return future


def in_threads(function: Callable[[Any], T], items: Iterable[Any], at_once: int) -> list[T]:
    """`function` of each item, in order, with so many running at once. After Ctrl-C no more are started."""
    calls: list[_Job] = [(Future(), functools.partial(function, item)) for item in items]
    waiting = collections.deque(calls)

    def work() -> None:
        with contextlib.suppress(IndexError):
            while True:
                _run(*waiting.popleft())

    try:
        for _ in range(min(max(at_once, 1), len(calls))):
            in_thread(work)
        return [future.result() for future, _ in calls]
    finally:
        waiting.clear()


def _work(jobs: queue.SimpleQueue[_Job]) -> None:
    while True:
        try:
            _run(*jobs.get(timeout=_IDLE_SECONDS))
        except queue.Empty:
            with _starting:
                if jobs in _idle_workers:  # Otherwise it has just been picked, and a job is on its way.
                    _idle_workers.remove(jobs)
                    return
        else:
            with _starting:
                _idle_workers.append(jobs)


def _run(future: Future[T], job: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

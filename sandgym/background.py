"""Work off the caller's thread: background event loops, and as many threads as there are blocking jobs.

Blocking calls hand their coroutines to a loop, so they also work where one already runs, as in a notebook.
Users' coroutines share one loop, so that they can share clients and locks. One of them may make a blocking
call of ours, such as `score`, and so hold its loop up. What that call awaits goes to a loop one level deeper.
Our own clients never block, and have a loop to themselves.
"""

import asyncio
import functools
import inspect
import os
import queue
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterable
from concurrent.futures import Future, wait
from itertools import islice
from typing import Any, TypeVar

from sandgym.records.errors import SetupError

T = TypeVar("T")
Item = TypeVar("Item")

_Job = tuple[Future[Any], Callable[[], Any]]
_IDLE_SECONDS = 5.0

_starting = threading.Lock()
_idle_workers: list[queue.SimpleQueue[_Job]] = []


class _Thread(threading.local):
    #: How many loops of users' coroutines may be waiting for this thread.
    depth = 0


_this_thread = _Thread()
_OUR_CLIENTS = -1


@functools.cache
def _start_loop(level: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    run = functools.partial(_at_depth, level + 1, loop.run_forever)
    threading.Thread(target=run, name="sandgym-loop", daemon=True).start()
    return loop


def _at_depth(depth: int, function: Callable[[], T]) -> T:
    _this_thread.depth = depth
    return function()


def _forget_threads() -> None:
    global _starting
    _starting = threading.Lock()
    _start_loop.cache_clear()
    _idle_workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def submit(work: Awaitable[T]) -> Future[T]:
    """Start `work` on the loop of our own clients. It must make no blocking call."""
    return _start(work, _OUR_CLIENTS)


def resolve(value: T | Awaitable[T]) -> T:
    """What a user's sync or async function returned: the value itself, or the result of awaiting it."""
    if inspect.isawaitable(value):
        return _start(value, _this_thread.depth).result()
    return value


def _start(work: Awaitable[T], level: int) -> Future[T]:
    async def run() -> T:
        return await work

    with _starting:
        loop = _start_loop(level)
    return asyncio.run_coroutine_threadsafe(run(), loop)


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
    call = functools.partial(function, *args, **kwargs)
    jobs.put((future, functools.partial(_at_depth, _this_thread.depth, call)))
    return future


def map_in_threads(
    function: Callable[[Item], T],
    items: Iterable[Item],
    at_once: int,
    *,
    ordered: bool = True,
    wait_after_error: bool = False,
) -> Generator[T, None, None]:
    """Yield `function` of each item. Calls start only while the generator is read, so Ctrl-C starts no more.

    Args:
        function: A blocking call. What it raises is raised here, in the place of its result.
        items: Drawn only as they are needed, so they may be endless.
        at_once: How many calls run at the same time.
        ordered: Whether results keep the order of `items`. Otherwise each comes as soon as it is ready.
        wait_after_error: Whether the calls that are running end before one's error is raised.
    """
    if at_once < 1:
        raise SetupError(f"concurrency must be at least 1, not {at_once}.")
    # In order, later results wait for an earlier one. Some may, so that one slow call leaves no thread idle.
    most_unread = 4 * at_once if ordered else at_once
    remaining = iter(items)
    unread: deque[Future[T]] = deque()
    running: set[Future[T]] = set()
    finished: queue.SimpleQueue[Future[T]] = queue.SimpleQueue()
    while True:
        room = min(at_once - len(running), most_unread - len(unread))
        for item in islice(remaining, room):
            future = in_thread(function, item)
            future.add_done_callback(finished.put)
            unread.append(future)
            running.add(future)
        if not unread:
            return
        future = unread[0]
        if future in running:
            future = finished.get()
            running.remove(future)
            if ordered:
                continue
        unread.remove(future)
        if wait_after_error and future.exception() is not None:
            wait(running)
        yield future.result()


async def await_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """The result of a blocking call, without blocking the event loop or queueing behind other calls."""
    return await asyncio.wrap_future(in_thread(function, *args, **kwargs))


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

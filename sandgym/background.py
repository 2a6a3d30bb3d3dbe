"""One event loop a process, on a thread of its own, for async hooks, tools and MCP clients.

Blocking calls hand their coroutines to it, so they also work where a loop already runs, as in a notebook.
"""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_starting = threading.Lock()


@functools.cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="sandgym-loop", daemon=True).start()
    return loop


def _forget_loop() -> None:
    global _starting
    _starting = threading.Lock()
    _start_loop.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loop)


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

"""Turns the wikitext in a stream of pages into prose, on several cores if asked."""

import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor

from sandgym.search.pages import Page

_BATCH_LENGTH = 500_000


def cleaned(pages: Iterable[Page], processes: int = 1) -> Iterator[Page]:
    """`pages` in order, as plain text. No process starts for a corpus that has no wikitext."""
    for from_dump, run in itertools.groupby(pages, _is_from_dump):
        if not from_dump:
            yield from run
        elif processes == 1:
            yield from map(_clean, run)
        else:
            yield from _in_parallel(run, processes)


def _is_from_dump(page: Page) -> bool:
    """Redirects need no cleaning, but they count, so that each does not end the pool of processes."""
    return page.is_wikitext or bool(page.redirect)


def _in_parallel(pages: Iterable[Page], processes: int) -> Iterator[Page]:
    # Not `fork`: the index's threads are already running.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _follow_parent)
    waiting: deque[Future[list[Page]]] = deque()
    try:
        for batch in _batches(pages):
            waiting.append(pool.submit(_clean_all, batch))
            if len(waiting) > 2 * processes:  # `pool.map` would read the whole dump ahead.
                yield from waiting.popleft().result()
        for future in waiting:
            yield from future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it ends, even if it was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _batches(pages: Iterable[Page]) -> Iterator[list[Page]]:
    batch: list[Page] = []
    length = 0
    for page in pages:
        batch.append(page)
        length += len(page.text) + len(page.title)
        if length >= _BATCH_LENGTH:
            yield batch
            batch, length = [], 0
    yield batch


def _clean_all(pages: list[Page]) -> list[Page]:
    return [_clean(page) for page in pages]


def _clean(page: Page) -> Page:
    from sandgym.search.corpus.wikitext import plain_text

    if not page.is_wikitext:
        return page
    return Page(page.title, plain_text(page.text))

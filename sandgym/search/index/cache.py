"""Builds the index of a corpus file, or of tasks' own passages, once for all who ask."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from sandgym.reading.cache import cache_folder
from sandgym.records import Passage, SearchTask, SetupError, Task
from sandgym.search.index.building import build_index, write_index, write_pages
from sandgym.search.index.format import VERSION, is_index, new_index
from sandgym.search.index.searching import Index
from sandgym.search.pages import Page, one_line

MAX_IN_MEMORY = 20_000
"""More passages than this are indexed on disk, where processes share them."""
_READER_VERSION = 1
"""Raise it when the same corpus would give other passages, so that cached indexes are built again."""

_lock = threading.RLock()
_open_indexes: LRUCache[object, tuple[Index, object]] = LRUCache(maxsize=8)


class _MemoryIndex(Index):
    """A small index that travels whole in a pickle, so it also reaches another machine."""

    def __init__(self, pages: Sequence[Page]) -> None:
        self._pages = pages
        index = new_index(None)
        write_pages(index, pages)
        index.reload()
        self._attach(index)

    def __reduce__(self) -> tuple[Any, ...]:
        return _index_of_pages, (self._pages,)


def index_of_tasks(tasks: Sequence[Task]) -> Index:
    """The index of all the passages that come with `tasks`."""
    # The same task objects again cost no pass over their text. They are kept alive, so their ids stay theirs.
    identities = tuple(map(id, tasks))
    return _open_once(identities, lambda: _index_of_pages(_pages_of(tasks)), keep_alive=list(tasks))


def index_of_files(path: Path) -> Index:
    """The index of a corpus file or folder, built again when any of its files changes."""
    from sandgym.search.corpus.reader import corpus_files

    name = _digest(map(_file_stamp, corpus_files(path)))
    return _open_once(name, lambda: _cached_on_disk(name, partial(build_index, path)))


def index_of_folder(folder: Path) -> Index:
    """A built index, opened once a process."""
    built = folder.stat()
    return _open_once((folder.resolve(), built.st_ino, built.st_mtime_ns), lambda: Index(folder))


def _file_stamp(file: Path) -> str:
    status = file.stat()
    return f"{file.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _pages_of(tasks: Sequence[Task]) -> list[Page]:
    passages: list[Passage] = []
    for task in tasks:
        if isinstance(task, SearchTask):
            passages.extend(task.passages)
    if not passages:
        raise SetupError(
            "These tasks come with no passages, so there is nothing to search. "
            'Give a corpus: a corpus file, an index that `sandgym index` built, or "live".'
        )
    return [Page(passage.title, passage.text) for passage in dict.fromkeys(passages)]


def _index_of_pages(pages: Sequence[Page]) -> Index:
    name = _digest(f"{one_line(page.title)}\n{page.text}" for page in pages)
    if len(pages) <= MAX_IN_MEMORY:
        return _open_once(name, lambda: _MemoryIndex(pages))
    return _open_once(name, lambda: _cached_on_disk(name, partial(write_index, pages=pages)))


def _open_once(key: object, open_index: Callable[[], Index], keep_alive: object = None) -> Index:
    """The index that this process has open under `key`, or else a new one."""
    with _lock:
        if key not in _open_indexes:
            _open_indexes[key] = (open_index(), keep_alive)
        index, _ = _open_indexes[key]
        return index


def _cached_on_disk(name: str, build: Callable[[Path], object]) -> Index:
    """The index `name` in the cache folder. One process builds it while the others wait."""
    from filelock import FileLock

    folder = cache_folder() / "indexes" / name
    if not is_index(folder):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_name(f".{name}.wait")):
                if not is_index(folder):
                    build(folder)
        except OSError as error:
            raise SetupError(
                f"Cannot build the index in {folder.parent} ({error}). "
                "Set SANDGYM_CACHE to a writable folder, or build it with `sandgym index`."
            ) from error
    return Index(folder)


def _digest(parts: Iterable[str]) -> str:
    digest = hashlib.sha256(f"{VERSION} {_READER_VERSION}".encode())
    for part in parts:
        digest.update(f"{len(part)} {part}".encode(errors="surrogatepass"))
    return digest.hexdigest()[:32]

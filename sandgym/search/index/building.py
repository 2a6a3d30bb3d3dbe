"""Streams pages into an index."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import tantivy

from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.search.index.format import IndexSize, is_index, new_document, new_index, write_manifest
from sandgym.search.pages import MAX_TITLE, Page, one_line, split_passages, title_key

_MAX_THREADS = 8
_HEAP = 256_000_000
"""For all threads together, so that memory is flat in the machine's cores as in the corpus's size."""


def build_index(
    corpus: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    workers: int = 1,
    replace: bool = False,
    progress: Callable[[int], object] | None = None,
) -> IndexSize:
    """Index a corpus file or folder into the folder `out`, which appears only when it is whole.

    Args:
        corpus: A corpus file, or a folder of them.
        out: A new or empty folder.
        workers: How many cores to use. With more than one, wikitext is cleaned in spawned processes, so a
            calling script needs its `if __name__ == "__main__":`.
        replace: Whether an index that is already in `out` may be replaced. Other files never are.
        progress: Called with each count of bytes read.

    Returns:
        The numbers of passages, of redirects, and of entries that had no text.

    Raises:
        SetupError: If the corpus cannot be read, `out` is taken, or another process is building it.
    """
    from sandgym.search.corpus.cleaning import cleaned
    from sandgym.search.corpus.reader import read_corpus

    if workers < 1:
        raise SetupError(f"workers must be 1 or more, not {workers}.")
    source = Path(corpus).expanduser()
    if is_index(source):
        raise SetupError(f"{corpus} is already an index. Give it as the corpus of an environment.")
    pages = cleaned(read_corpus(source, progress), workers)
    return write_index(Path(out).expanduser(), pages, threads=workers, replace=replace)


def write_pages(index: tantivy.Index, pages: Iterable[Page], threads: int = 1) -> IndexSize:
    """Add `pages` to an empty index, and commit."""
    writer = index.writer(_HEAP, min(threads, _MAX_THREADS))
    try:
        size = _add_pages(writer, pages)
        writer.commit()
    finally:
        writer.wait_merging_threads()  # Also ends the threads, which must not write while we clean up.
    if not size.passages:
        raise SetupError("The corpus holds no text to index.")
    return size


def _add_pages(writer: tantivy.IndexWriter, pages: Iterable[Page]) -> IndexSize:
    passages = redirects = empty = 0
    previous = None
    for page in pages:
        title = one_line(page.title)[:MAX_TITLE]
        key = title_key(title)
        if page.redirect:
            target = one_line(page.redirect)
            writer.add_document(new_document(-1, title, key, redirect=target, is_first=True))
            redirects += 1
            continue
        # A passage that only repeats its title would let a guessed title pass for evidence.
        texts = [text for text in split_passages(page.text) if text != title]
        if not texts:
            empty += 1
        for text in texts:
            writer.add_document(new_document(passages, title, key, text=text, is_first=title != previous))
            passages += 1
            previous = title
    return IndexSize(passages, redirects, empty)


def write_index(folder: Path, pages: Iterable[Page], *, threads: int = 1, replace: bool = False) -> IndexSize:
    """Build beside `folder` and rename, so that the folder is a whole index or as it was."""
    folder = folder.resolve()
    _check_free(folder, replace)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _build_lock(folder), replacing(folder, locked=True, replace_folder=replace) as draft:
        draft.mkdir()
        size = write_pages(new_index(draft), pages, threads)
        write_manifest(draft, size)
        _make_shareable(draft)
        _check_free(folder, replace)  # A build may take hours, in which files may have been put there.
    return size


@contextlib.contextmanager
def _build_lock(folder: Path) -> Iterator[None]:
    """Refuses a second build of `folder`. The lock file is removed afterwards."""
    import filelock

    lock_file = folder.with_name(f".{folder.name}.lock")
    try:
        lock = filelock.FileLock(lock_file).acquire(timeout=0)
    except filelock.Timeout as error:
        raise SetupError(f"Another process is building {folder}. Wait for it, or stop it.") from error
    with lock:
        try:
            yield
        finally:
            lock_file.unlink(missing_ok=True)


def _check_free(folder: Path, replace: bool) -> None:
    if is_index(folder):
        if not replace:
            raise SetupError(f"{folder} already holds an index. Pass --replace to build it again.")
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"{folder} exists and is not an index. Choose a new or empty folder.")


def _make_shareable(folder: Path) -> None:
    """Drop the writer's bookkeeping, and let the umask decide who reads: tantivy writes some files 0600."""
    mode = folder.stat().st_mode & 0o666
    for file in folder.iterdir():
        if file.name.startswith("."):
            file.unlink()
        else:
            file.chmod(mode)

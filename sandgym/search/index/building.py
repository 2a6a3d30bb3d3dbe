"""Streams pages into an index."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import tantivy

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

    With more than one of `workers`, wikitext is cleaned in spawned processes, so a calling script needs
    its `if __name__ == "__main__":`. `progress` is called with each count of bytes read.
    """
    from sandgym.search.corpus.cleaning import cleaned
    from sandgym.search.corpus.reader import read_corpus

    if workers < 1:
        raise SetupError(f"workers must be 1 or more, not {workers}.")
    if is_index(source := Path(corpus).expanduser()):
        raise SetupError(f"{corpus} is already an index. Give it as the corpus of an environment.")
    pages = cleaned(read_corpus(source, progress), workers)
    return write_index(Path(out).expanduser(), pages, threads=workers, replace=replace)


def write_pages(index: tantivy.Index, pages: Iterable[Page], threads: int = 1) -> IndexSize:
    """Add `pages` to an empty index, and commit."""
    writer = index.writer(_HEAP, min(threads, _MAX_THREADS))
    try:
        size = _add(writer, pages)
        writer.commit()
    finally:
        writer.wait_merging_threads()  # Also ends the threads, which must not write while we clean up.
    if not size.passages:
        raise SetupError("The corpus holds no text to index.")
    return size


def _add(writer: tantivy.IndexWriter, pages: Iterable[Page]) -> IndexSize:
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
        empty += not texts
        for text in texts:
            writer.add_document(new_document(passages, title, key, text=text, is_first=title != previous))
            passages += 1
            previous = title
    return IndexSize(passages, redirects, empty)


def write_index(folder: Path, pages: Iterable[Page], *, threads: int = 1, replace: bool = False) -> IndexSize:
    """Build beside `folder` and rename, so that the folder is a whole index or as it was."""
    folder = folder.resolve()
    _check_free(folder, replace)
    with _work_folder(folder) as work:
        (new := work / "new").mkdir()
        size = write_pages(new_index(new), pages, threads)
        write_manifest(new, size)
        _make_shareable(new)
        if replace and is_index(folder):
            folder.rename(work / "old")
        new.rename(folder)
    return size


@contextlib.contextmanager
def _work_folder(folder: Path) -> Iterator[Path]:
    """An empty folder beside `folder`. Its name is fixed, so the next build clears what a killed one left."""
    import filelock

    work = folder.with_name(f".{folder.name}.partial")
    work.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(work / "lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise SetupError(f"Another process is building {folder}. Wait for it, or stop it.") from error
    with held:
        try:
            for left in ("new", "old"):
                shutil.rmtree(work / left, ignore_errors=True)
            yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)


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

"""Turns the `corpus` argument into a retriever."""

import os
from collections.abc import Sequence
from pathlib import Path

from sandgym.records import SetupError, Task
from sandgym.search.index.cache import index_of_files, index_of_folder, index_of_tasks
from sandgym.search.index.format import is_index
from sandgym.search.remote.retrieval_server import RetrievalServer
from sandgym.search.remote.wikipedia import LiveWikipedia
from sandgym.search.retriever import Retriever

Corpus = str | os.PathLike[str] | Retriever | None


def open_corpus(corpus: Corpus, tasks: Sequence[Task] = ()) -> Retriever:
    """The retriever for a corpus.

    Args:
        corpus: A corpus file or folder, a built index, `"live"`, or a Search-R1 server's URL. A `Retriever`
            is returned as it is.
        tasks: Tasks whose own passages are searched if `corpus` is `None`.

    Raises:
        SetupError: If the corpus cannot be read or reached, or there is nothing to search.
    """
    if corpus is None:
        return index_of_tasks(tasks)
    if isinstance(corpus, str | os.PathLike):
        return _open_by_name(corpus)
    if isinstance(corpus, Retriever) and not isinstance(corpus, type):
        return corpus
    raise SetupError(
        f'A corpus is a path, "live", or an object with search(query, k) and read(title); got {corpus!r:.80}.'
    )


def _open_by_name(corpus: str | os.PathLike[str]) -> Retriever:
    if corpus == "live":
        return LiveWikipedia()
    if isinstance(corpus, str) and corpus.startswith(("http://", "https://")):
        server = RetrievalServer(corpus)
        server.check()
        return server
    if not os.fspath(corpus):
        raise SetupError("The corpus's path is empty. Name a corpus file, a folder or an index.")
    path = Path(corpus).expanduser()
    if is_index(path):
        return index_of_folder(path)
    return index_of_files(path)

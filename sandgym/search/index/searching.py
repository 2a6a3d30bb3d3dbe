"""Searches a built index."""

import difflib
import functools
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import tantivy
from tantivy import Occur, Query

from sandgym.records import Passage, SetupError
from sandgym.search.index.format import check_version, stored, terms
from sandgym.search.pages import MAX_QUERY, MAX_TITLE, one_line, title_key

MAX_TERMS = 128
_CANDIDATES = 20
_NAMED_BOOST = 1.5
_MAX_REDIRECTS = 5
_STOP_WORDS = (
    "a an and are as at be been but by did do does for from had has have he her his how if in into is it its "
    "of on or s she such that the their then there these they this to was were what when where which who "
    "whom whose why will with"
)


class Index:
    """A `Retriever` over a folder that `sandgym index` built.

    It never writes to the folder, and processes share its pages through the operating system. A pickle
    holds only the path.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        check_version(self.folder)
        try:
            self._attach(_open_untouched(self.folder))
        except (OSError, ValueError) as error:
            raise SetupError(
                f"The index {folder} is damaged or unreadable ({error}). Build it again with `sandgym index`."
            ) from error

    def _attach(self, index: tantivy.Index) -> None:
        self._schema = index.schema
        self._searcher = index.searcher()

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.folder,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def search(self, query: str, k: int) -> list[Passage]:
        """The `k` best passages by BM25. A query that is a page's title puts that page's start first."""
        if k < 1:
            return []
        query = one_line(query[:MAX_QUERY])
        found = [*self._page(query, start_only=True)[:1], *self._ranked(query, k + _CANDIDATES // 2)]
        return list(dict.fromkeys(found))[:k]

    def read(self, title: str) -> list[Passage]:
        """A page's passages in order. The exact title wins over one that differs in case."""
        return self._page(title)

    def similar_titles(self, title: str, k: int) -> list[str]:
        """Titles near a misspelt, partial or ambiguous one, nearest first."""
        key = title_key(title[:MAX_TITLE])
        words = _telling(terms(key))[:8]
        exact = [self._term("name", word) for word in words]
        near = [
            Query.fuzzy_term_query(self._schema, "name", word, distance=1 if len(word) < 6 else 2)
            for word in words
            if len(word) > 2
        ]
        hits = self._searcher.search(_any_of(exact + near), 10 * _CANDIDATES, count=False).hits
        titles = sorted({stored(self._searcher.doc(address), "title") for _, address in hits})
        return sorted(titles, key=lambda other: -_likeness(key, title_key(other)))[:k]

    def _ranked(self, query: str, count: int) -> list[Passage]:
        words = terms(query)
        wanted = _any_of(self._term("words", word) for word in _telling(words)[:MAX_TERMS])
        hits = self._searcher.search(wanted, self._at_most(max(count, _CANDIDATES)), count=False).hits
        phrase = f" {' '.join(words)} "
        scored = []
        for score, address in hits:
            document = self._searcher.doc(address)
            title = stored(document, "title")
            boost = _NAMED_BOOST if _names(phrase, title) else 1
            # Rounding and the text settle ties alike however the index's threads shared out the passages.
            scored.append((-round(score * boost, 4), title, stored(document, "text")))
        return [Passage(title=title, text=text) for _, title, text in sorted(scored)]

    def _page(self, title: str, *, start_only: bool = False) -> list[Passage]:
        for _ in range(_MAX_REDIRECTS):
            documents = self._titled(title, start_only)
            texts = [document for document in documents if not stored(document, "redirect")]
            if texts or not documents:
                return [Passage(title=stored(at, "title"), text=stored(at, "text")) for at in texts]
            title = stored(documents[0], "redirect")
        return []

    def _titled(self, title: str, start_only: bool) -> list[tantivy.Document]:
        """The documents of the one spelling that `title` means; none if it could mean several pages."""
        key = title_key(title) if len(title) <= MAX_TITLE else ""
        if not key or not (count := self._searcher.doc_freq("key", key)):
            return []
        wanted = Query.term_query(self._schema, "key", key, "basic")
        if start_only:
            wanted = wanted.and_must_match(Query.term_query(self._schema, "opens", True, "basic"))
        hits = self._searcher.search(wanted, count, False, "order", order=tantivy.Order.Asc).hits
        spellings: dict[str, list[tantivy.Document]] = {}
        for _, address in hits:
            document = self._searcher.doc(address)
            spellings.setdefault(stored(document, "title"), []).append(document)
        spaced = one_line(title.replace("_", " "))
        for meant in (one_line(title), spaced, spaced[:1].upper() + spaced[1:]):
            if meant in spellings:
                return spellings[meant]
        leading_to = {stored(first, "redirect") or name for name, (first, *_) in spellings.items()}
        return next(iter(spellings.values())) if len(leading_to) == 1 else []

    def _term(self, field: str, word: str) -> Query:
        # Agents' text never meets a query parser, so no character in it is syntax.
        return Query.term_query(self._schema, field, word, "freq")

    def _at_most(self, count: int) -> int:
        return max(1, min(count, self._searcher.num_docs))


def _open_untouched(folder: Path) -> tantivy.Index:
    """Even a reader takes a lock file in tantivy's folder, so it is given a folder of links to ours."""
    scratch = Path(tempfile.mkdtemp(prefix="sandgym-index-"))
    try:
        for file in folder.iterdir():
            if not file.name.startswith("."):
                (scratch / file.name).symlink_to(file)
        index = tantivy.Index.open(str(scratch))
        index.config_reader("manual")  # Maps every file now, before the links go.
        return index
    finally:
        # A thread of tantivy's may make the lock file again, once, while the folder is being emptied.
        for _ in range(3):
            shutil.rmtree(scratch, ignore_errors=True)


def _any_of(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


@functools.cache
def _stop_terms() -> frozenset[str]:
    return frozenset(terms(_STOP_WORDS))


def _telling(words: list[str]) -> list[str]:
    """Each word once, less the stop words unless there is nothing else ("The Who")."""
    distinct = list(dict.fromkeys(words))
    return [word for word in distinct if word not in _stop_terms()] or distinct


def _unqualified(title: str) -> str:
    return re.sub(r" \([^()]*\)$", "", title)


def _names(phrase: str, title: str) -> bool:
    """Whether the query's terms spell out the whole title: "Kiss and Tell" for "Kiss and Tell (film)"."""
    name = terms(_unqualified(title_key(title)))
    return f" {' '.join(name)} " in phrase and not _stop_terms().issuperset(name)


def _likeness(key: str, other: str) -> float:
    return max(difflib.SequenceMatcher(None, key, form).ratio() for form in (other, _unqualified(other)))

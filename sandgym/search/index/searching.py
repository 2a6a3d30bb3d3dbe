"""Searches a built index."""

import difflib
import functools
import heapq
import itertools
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import tantivy
from tantivy import Occur, Query

from sandgym.records import Passage, SetupError
from sandgym.search.index.format import check_version, stored, terms
from sandgym.search.pages import MAX_QUERY, MAX_TITLE, one_line, title_key

MAX_TERMS = 128
_CANDIDATES = 20
_TITLE_BOOST = 1.5
_MAX_TITLE_TERMS = 8
_MAX_REDIRECTS = 5
_STOP_WORDS = (
    "a an and are as at be been but by did do does for from had has have he her his how if in into is it its "
    "of on or s she such that the their then there these they this to was were what when where which who "
    "whom whose why will with"
)

#: Documents, grouped by the exact spelling of their title.
_Spellings = dict[str, list[tantivy.Document]]


class Index:
    """A `Retriever` over a folder that `sandgym index` built.

    It never writes to the folder, and processes share its pages through the operating system. A pickle
    holds only the path.

    Args:
        folder: The index's folder.

    Raises:
        SetupError: If the folder is no index, is damaged, or has a newer format.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        check_version(self.folder)
        try:
            self._attach(_open_read_only(self.folder))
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
        """The `k` best passages by BM25. A query that is a page's title puts that page's start first.

        Args:
            query: Any text. No character in it is syntax.
            k: The most passages to return.
        """
        if k < 1:
            return []
        query = one_line(query[:MAX_QUERY])
        page_start = self._page(query, start_only=True)[:1]
        found: dict[Passage, None] = {}
        for passage in itertools.chain(page_start, self._ranked(query, k + _CANDIDATES // 2)):
            found[passage] = None
            if len(found) == k:
                break
        return list(found)

    def read(self, title: str) -> list[Passage]:
        """A page's passages in order. The exact title wins over one that differs in case.

        Args:
            title: The title of a page or of a redirect. One that is not in the index gives no passages.
        """
        return self._page(title)

    def similar_titles(self, title: str, k: int) -> list[str]:
        """Titles near a misspelt, partial or ambiguous one, nearest first.

        Args:
            title: The title that was not found.
            k: The most titles to return.
        """
        key = title_key(title[:MAX_TITLE])
        words = _keywords(terms(key))[:_MAX_TITLE_TERMS]
        exact = [self._term("name", word) for word in words]
        near = [self._fuzzy_term("name", word) for word in words if len(word) > 2]
        hits = self._searcher.search(_any_of(exact + near), 10 * _CANDIDATES, count=False).hits
        titles = sorted({stored(self._searcher.doc(address), "title") for _, address in hits})
        titles.sort(key=lambda other: _similarity(key, title_key(other)), reverse=True)
        return titles[:k]

    def _ranked(self, query: str, count: int) -> Iterator[Passage]:
        """The best passages in order, each as soon as no unread one could pass it by its title."""
        words = terms(query)
        wanted = _any_of(self._term("words", word) for word in _keywords(words)[:MAX_TERMS])
        hits = self._searcher.search(wanted, self._at_most(max(count, _CANDIDATES)), count=False).hits
        phrase = f" {' '.join(words)} "
        waiting: list[tuple[float, str, str]] = []
        for score, address in hits:
            while waiting and waiting[0][0] < _sort_key(score * _TITLE_BOOST):
                yield _pop_best(waiting)
            document = self._searcher.doc(address)
            title = stored(document, "title")
            if _spells_out(phrase, title):
                score *= _TITLE_BOOST
            heapq.heappush(waiting, (_sort_key(score), title, stored(document, "text")))
        while waiting:
            yield _pop_best(waiting)

    def _page(self, title: str, *, start_only: bool = False) -> list[Passage]:
        for _ in range(_MAX_REDIRECTS):
            documents = _choose_spelling(title, self._spellings(title, start_only))
            if not documents:
                return []
            passages = [_passage(document) for document in documents if not stored(document, "redirect")]
            if passages:
                return passages
            title = stored(documents[0], "redirect")
        return []

    def _spellings(self, title: str, start_only: bool) -> _Spellings:
        """The documents whose title has the same key as `title`, in order."""
        if len(title) > MAX_TITLE:
            return {}
        key = title_key(title)
        count = self._searcher.doc_freq("key", key)
        if not key or not count:
            return {}
        wanted = Query.term_query(self._schema, "key", key, "basic")
        if start_only:
            wanted = wanted.and_must_match(Query.term_query(self._schema, "opens", True, "basic"))
        hits = self._searcher.search(wanted, count, False, "order", order=tantivy.Order.Asc).hits
        spellings: _Spellings = {}
        for _, address in hits:
            document = self._searcher.doc(address)
            spellings.setdefault(stored(document, "title"), []).append(document)
        return spellings

    def _term(self, field: str, word: str) -> Query:
        # Agents' text never meets a query parser, so no character in it is syntax.
        return Query.term_query(self._schema, field, word, "freq")

    def _fuzzy_term(self, field: str, word: str) -> Query:
        typos = 1 if len(word) < 6 else 2
        return Query.fuzzy_term_query(self._schema, field, word, distance=typos)

    def _at_most(self, count: int) -> int:
        return max(1, min(count, self._searcher.num_docs))


def _open_read_only(folder: Path) -> tantivy.Index:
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


def _choose_spelling(title: str, spellings: _Spellings) -> list[tantivy.Document]:
    """The documents of the one spelling that `title` means; none if it could mean several pages."""
    if not spellings:
        return []
    spaced = one_line(title.replace("_", " "))
    capitalized = spaced[:1].upper() + spaced[1:]
    for spelling in (one_line(title), spaced, capitalized):
        if spelling in spellings:
            return spellings[spelling]
    destinations = set()
    for spelling, documents in spellings.items():
        destinations.add(stored(documents[0], "redirect") or spelling)
    if len(destinations) > 1:
        return []
    return next(iter(spellings.values()))


def _passage(document: tantivy.Document) -> Passage:
    return Passage(title=stored(document, "title"), text=stored(document, "text"))


def _sort_key(score: float) -> float:
    """Rounded, so that the text settles ties alike however the index's threads shared out the passages."""
    return -round(score, 4)


def _pop_best(waiting: list[tuple[float, str, str]]) -> Passage:
    _, title, text = heapq.heappop(waiting)
    return Passage(title=title, text=text)


def _any_of(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


@functools.cache
def _stop_terms() -> frozenset[str]:
    return frozenset(terms(_STOP_WORDS))


def _keywords(words: list[str]) -> list[str]:
    """Each word once, less the stop words unless there is nothing else ("The Who")."""
    distinct = list(dict.fromkeys(words))
    keywords = [word for word in distinct if word not in _stop_terms()]
    return keywords or distinct


def _unqualified(title: str) -> str:
    """`title` without a last part in brackets, such as " (film)"."""
    name, bracket, qualifier = title.rpartition(" (")
    if bracket and qualifier.endswith(")") and "(" not in qualifier and qualifier.count(")") == 1:
        return name
    return title


def _spells_out(phrase: str, title: str) -> bool:
    """Whether the query's terms spell out the whole title: "Kiss and Tell" for "Kiss and Tell (film)"."""
    name = terms(_unqualified(title_key(title)))
    return f" {' '.join(name)} " in phrase and not _stop_terms().issuperset(name)


def _similarity(key: str, other: str) -> float:
    to_whole = difflib.SequenceMatcher(None, key, other).ratio()
    to_unqualified = difflib.SequenceMatcher(None, key, _unqualified(other)).ratio()
    return max(to_whole, to_unqualified)

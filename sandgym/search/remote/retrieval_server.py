"""A client for Search-R1's retrieval server."""

import dataclasses
import json
import logging
from typing import Any, NamedTuple

from sandgym.records import HarnessError, Passage, SetupError
from sandgym.records.redaction import redact_url
from sandgym.search.corpus.passage_rows import page_of_fields
from sandgym.search.pages import one_line, title_key
from sandgym.search.remote.http import RetryableError, read_body, tls_context

logger = logging.getLogger(__name__)

_MAX_QUERY = 2_000
_READ_DEPTH = 100
#: The fewest passages that the server with a reranker chooses among, which is its own default.
_RERANK_DEPTH = 10
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)


class _Hit(NamedTuple):
    id: str
    passage: Passage


@dataclasses.dataclass(frozen=True)
class RetrievalServer:
    """A `Retriever` over a Search-R1 retrieval server.

    Args:
        url: The server's route, such as `http://127.0.0.1:8000/retrieve`.
        timeout: Seconds to wait for the server, on each try.
        retries: How often a failed request is sent again. After the last try, the episode is unscored.
    """

    url: str
    timeout: float = 30
    retries: int = 2

    def check(self) -> None:
        """Raise `SetupError` unless the server answers a search."""
        try:
            hits = dataclasses.replace(self, retries=0)._retrieve("test", 1)
        except HarnessError as error:
            raise SetupError(
                f"{error} A corpus URL must be a running Search-R1 server's /retrieve; download a file first."
            ) from error
        if hits and not hits[0].id:
            logger.warning(
                "%s gives no passage ids, so read_page shows a page's passages by rank, not in order. "
                "Search-R1 gives ids with a dense index, or a BM25 index built without --storeRaw.",
                self._name,
            )

    def search(self, query: str, k: int) -> list[Passage]:
        """The server's best passages, best first.

        Args:
            query: Any text.
            k: The most passages to return.
        """
        return [hit.passage for hit in self._retrieve(query, k)]

    def read(self, title: str) -> list[Passage]:
        """The server cannot open a page, so this gathers the page's passages from a search for its title.

        Args:
            title: The page's title. The exact one wins over one that differs in case.
        """
        hits = self._retrieve(title, _READ_DEPTH)
        page = _hits_titled(title, hits)
        if not page:
            page = _hits_titled(_first_spelling(title, hits), hits)
        page.sort(key=lambda hit: (len(hit.id), hit.id))  # Ids count up through a page, if there are any.
        return [hit.passage for hit in page]

    def _retrieve(self, query: str, k: int) -> list[_Hit]:
        query = one_line(query[:_MAX_QUERY])
        if k < 1 or not query:
            return []
        # The server with a reranker has its own names for `topk`. Each passes over those of the other.
        depths = {"topk": k, "topk_rerank": k, "topk_retrieval": max(k, _RERANK_DEPTH)}
        reply = self._post_with_retries({"queries": [query], "return_scores": True} | depths)
        try:
            (results,) = reply["result"]
            return [_hit(result) for result in results[:k]]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise HarnessError(
                f"{self._name} did not reply in Search-R1's format ({error!r:.200})."
            ) from error

    def _post_with_retries(self, request: dict[str, Any]) -> Any:
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=tenacity.wait_exponential(multiplier=0.25, exp_base=3, max=60),
            reraise=True,
        )
        try:
            return retrying(self._post, request)
        except RetryableError as error:
            raise HarnessError(f"{self._name} failed: {error}.") from None

    def _post(self, request: dict[str, Any]) -> Any:
        import httpx2

        try:
            with httpx2.stream(
                "POST",
                self.url,
                json=request,
                timeout=self.timeout,
                verify=tls_context(),
                follow_redirects=True,
            ) as response:
                if response.status_code == 200:
                    return json.loads(read_body(response, self._name))
        except (httpx2.RequestError, httpx2.InvalidURL, ValueError, RecursionError) as error:
            raise RetryableError(type(error).__name__) from error
        if response.status_code in _RETRYABLE_STATUSES:
            raise RetryableError(f"HTTP {response.status_code}")
        raise HarnessError(f"{self._name} failed: HTTP {response.status_code}.")

    @property
    def _name(self) -> str:
        """Errors are kept in run folders, so a password or key in the URL stays out of them."""
        return f"The retrieval server at {redact_url(self.url)}"


def _hit(result: Any) -> _Hit:
    """One result, which is a document or holds one beside its score."""
    document = result.get("document", result) if isinstance(result, dict) else result
    if isinstance(document, str):
        document = {"contents": _reranked_contents(document)}
    elif document.keys() == {"title", "text", "contents"} and _has_title_line(document):
        document = {"contents": document["contents"]}  # BM25's `title` has lost the quotes at its ends.
    page = page_of_fields(document)
    return _Hit(str(document.get("id", "")), Passage(title=page.title, text=one_line(page.text)))


def _has_title_line(document: dict[str, str]) -> bool:
    return document["contents"].partition("\n")[0].strip('"') == document["title"]


def _reranked_contents(text: str) -> str:
    """The reranker puts a title in one more pair of quotes, and ends it at its first closing bracket."""
    line, newline, body = text.partition("\n")
    if not newline:
        raise ValueError("a document has no title line")
    title = line.removeprefix('"').removesuffix('"')
    while title.count("(") > title.count(")") and ")" in body:
        rest, _, body = body.partition(")")
        space = " " if rest[:1].isalnum() else ""
        title += f"){space}{rest}"
    return f"{title}\n{body}"


def _hits_titled(title: str, hits: list[_Hit]) -> list[_Hit]:
    return [hit for hit in hits if hit.passage.title == title]


def _first_spelling(title: str, hits: list[_Hit]) -> str:
    """`title` as the best hit on that page spells it."""
    for hit in hits:
        if title_key(hit.passage.title) == title_key(title):
            return hit.passage.title
    return title

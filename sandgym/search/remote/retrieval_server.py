"""A client for Search-R1's retrieval server."""

import dataclasses
import json
import time
from typing import Any

from sandgym.records import HarnessError, Passage, SetupError
from sandgym.search.pages import one_line, title_key
from sandgym.search.remote.replies import CHUNK, bounded

_MAX_QUERY = 2_000
_READ_DEPTH = 100
_PASSING = (408, 429, 500, 502, 503, 504)


@dataclasses.dataclass(frozen=True)
class RetrievalServer:
    """A `Retriever` over the server at `url`, such as `http://127.0.0.1:8000/retrieve`.

    `timeout` is in seconds, for each of 1 + `retries` tries. After the last, the episode is unscored.
    """

    url: str
    timeout: float = 30
    retries: int = 2

    def check(self) -> None:
        """Raise `SetupError` unless the server answers a search."""
        try:
            dataclasses.replace(self, retries=0).search("test", 1)
        except HarnessError as error:
            raise SetupError(
                f"{error} A corpus URL must be a running Search-R1 server's /retrieve; download a file first."
            ) from error

    def search(self, query: str, k: int) -> list[Passage]:
        return [passage for _, passage in self._retrieve(query, k)]

    def read(self, title: str) -> list[Passage]:
        """The server cannot open a page, so this gathers the page's passages from a search for its title."""
        found = self._retrieve(title, _READ_DEPTH)
        exact = [hit for hit in found if hit[1].title == title]
        page = exact or [hit for hit in found if title_key(hit[1].title) == title_key(title)]
        ordered = sorted(page, key=lambda hit: (len(hit[0]), hit[0]))  # Ids count up through a page.
        return [passage for _, passage in ordered if passage.title == page[0][1].title]

    def _retrieve(self, query: str, k: int) -> list[tuple[str, Passage]]:
        from sandgym.search.corpus.passage_rows import page_of_fields

        if k < 1 or not (query := one_line(query[:_MAX_QUERY])):
            return []
        reply = self._post({"queries": [query], "topk": k, "return_scores": True})
        try:
            (hits,) = reply["result"]
            documents = [hit.get("document", hit) for hit in hits[:k]]
            pages = [(str(document.get("id", "")), page_of_fields(document)) for document in documents]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise HarnessError(
                f"{self._named} did not reply in Search-R1's format ({error!r:.200})."
            ) from error
        return [(number, Passage(title=page.title, text=one_line(page.text))) for number, page in pages]

    def _post(self, request: dict[str, Any]) -> Any:
        import requests

        problem = ""
        for attempt in range(self.retries + 1):
            time.sleep(0.25 * (2**attempt - 1))
            try:
                with requests.post(self.url, json=request, timeout=self.timeout, stream=True) as response:
                    if response.status_code == 200:
                        return json.loads(bounded(response.iter_content(CHUNK), self._named))
            except (requests.RequestException, ValueError, RecursionError) as error:
                problem = type(error).__name__
                continue
            problem = f"HTTP {response.status_code}"
            if response.status_code not in _PASSING:
                break
        raise HarnessError(f"{self._named} failed: {problem}.")

    @property
    def _named(self) -> str:
        """Errors are kept in run folders, so a password or key in the URL stays out of them."""
        return f"The retrieval server at {self.url.partition('?')[0].rpartition('@')[2]}"

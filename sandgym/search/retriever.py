"""What the Wikipedia tools need from a corpus."""

from typing import Protocol, runtime_checkable

from sandgym.records import Passage


@runtime_checkable
class Retriever(Protocol):
    """A searchable corpus, safe to call from many threads. An outage raises; it is never "no results".

    It may also have `similar_titles(title, k) -> list[str]`. Without it, a search supplies the suggestions.
    """

    def search(self, query: str, k: int) -> list[Passage]:
        """The `k` best passages for any text at all, best first.

        Args:
            query: What the agent wrote. No character in it is syntax.
            k: The most passages to return.
        """

    def read(self, title: str) -> list[Passage]:
        """A page's passages in order, after redirects. Empty if there is no such page.

        Args:
            title: The title as the agent spelled it.
        """

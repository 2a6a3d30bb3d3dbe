"""The two tools of WikiSearch.

No output repeats what the agent sent: all its words are ours or the corpus's, so a guess cannot come back
looking like a find.
"""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from sandgym.records import HarnessError, Passage, Retrieved, SetupError, ToolError
from sandgym.search.pages import MAX_QUERY, MAX_TITLE, one_line, split_passages
from sandgym.search.retriever import Retriever
from sandgym.tools.tool import Tool, tool

DEFAULT_RESULTS = 5
MAX_RESULTS = 10
_PART_LENGTH = 6_000
_SUGGESTIONS = 5


def wikipedia_tools(retriever: Retriever, k: int = DEFAULT_RESULTS) -> list[Tool]:
    """The tools `search` and `read_page`. Each shows a passage on one line, word for word.

    Args:
        retriever: Where the tools look for pages, such as an index of a corpus.
        k: How many passages a search gives when the agent names no number, from 1 to 10.
    """
    if not isinstance(k, int) or not 1 <= k <= MAX_RESULTS:
        raise SetupError(f"k must be a whole number from 1 to {MAX_RESULTS}, not {k!r}.")
    library = Library(retriever)
    search = tool(library.search, brief="")
    search = dataclasses.replace(search, function=functools.partial(library.search, k=k))
    return [search, tool(library.read_page, brief="")]


@dataclasses.dataclass(frozen=True)
class Library:
    """The two tools, as methods."""

    retriever: Retriever

    def search(
        self,
        query: Annotated[str, Field(max_length=MAX_QUERY, description="Keywords or a question.")],
        k: Annotated[int, Field(ge=1, le=MAX_RESULTS, description="How many passages.")] = DEFAULT_RESULTS,
    ) -> Retrieved:
        """Search the encyclopedia. Gives the best passages, one a line, each after its page's [title]."""
        query = one_line(query)
        if not query:
            raise ToolError("The query is empty.")
        found = _showable(self.retriever.search(query, k))
        passages = list(dict.fromkeys(found))[:k]
        lines = [f"[{passage.title}] {passage.text}" for passage in passages]
        return Retrieved("\n".join(lines) or "Nothing matches. Try other words.", passages)

    def read_page(
        self,
        title: Annotated[str, Field(max_length=MAX_TITLE, description="The page's title.")],
        part: Annotated[int, Field(ge=1, description="Which part of a long page.")] = 1,
    ) -> Retrieved:
        """Read a page of the encyclopedia. A long page comes in parts."""
        title = one_line(title)
        if not title:
            raise ToolError("The title is empty.")
        parts = _parts(self._read(title))
        if not parts:
            raise ToolError(self._not_found(title))
        if part > len(parts):
            raise ToolError(f"That page ends with part {len(parts)}.")
        passages = parts[part - 1]
        position = f" part {part} of {len(parts)}" if len(parts) > 1 else ""
        lines = [f"[{passages[0].title}]{position}", *(passage.text for passage in passages)]
        return Retrieved("\n".join(lines), passages)

    def _read(self, title: str) -> list[Passage]:
        passages = _showable(self.retriever.read(title))
        in_brackets = title.startswith("[") and title.endswith("]")
        bare_title = title[1:-1].strip()
        if not passages and in_brackets and bare_title:  # Copied from a result, brackets and all.
            return _showable(self.retriever.read(bare_title))
        return passages

    def _not_found(self, title: str) -> str:
        similar_titles = getattr(self.retriever, "similar_titles", None)
        if similar_titles:
            titles = similar_titles(title, _SUGGESTIONS)
        else:
            titles = [passage.title for passage in _showable(self.retriever.search(title, _SUGGESTIONS))]
        listed = "".join(f"\n[{one_line(near)}]" for near in dict.fromkeys(titles))
        if not listed:
            return "No page has that title. Try a search."
        return f"No page has that title. Near titles:{listed}"


def _showable(passages: Iterable[Passage]) -> list[Passage]:
    """Any retriever's passages as single lines, less those that say no more than their title."""
    shown = []
    for passage in passages:
        if not isinstance(passage, Passage):
            raise HarnessError(f"A retriever must return Passage objects, not {type(passage).__name__}.")
        title, text = one_line(passage.title), one_line(passage.text)
        if text not in ("", title):
            shown.append(Passage(title=title, text=text))
    return shown


def _parts(page: list[Passage]) -> list[list[Passage]]:
    parts: list[list[Passage]] = []
    room = 0
    for passage in page:
        for text in split_passages(passage.text):
            if len(text) > room:
                parts.append([])
                room = _PART_LENGTH
            parts[-1].append(Passage(title=passage.title, text=text))
            room -= len(text) + 1
    return parts

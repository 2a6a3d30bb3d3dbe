"""Which names a piece of prose, such as the task's prompt, speaks of."""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property

#: A phrase may hold so many words beside those of a name, as "count of the pages" does for `page_count`.
_FILLER_WORDS = 2
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def pieces(name: str) -> list[str]:
    """The words of a name, in lower case: `maxDepth` and `max_depth` both give "max" and "depth"."""
    return [piece.lower() for piece in _PIECE.findall(name)]


def words_of(text: str) -> list[str]:
    """The runs of letters, digits and underscores."""
    return re.findall(r"\w+", text)


@dataclass(frozen=True)
class Wording:
    """Some prose."""

    text: str = ""

    @cached_property
    def words(self) -> set[str]:
        """Its words, and its file names and options whole."""
        dotted = {word.rstrip(".") for word in re.findall(r"[\w.-]+", self.text)}
        return dotted.union(words_of(self.text))

    @cached_property
    def stems(self) -> set[str]:
        """Its words in lower case, also without the commonest endings."""
        stems = set()
        for word in words_of(self.text.lower()):
            stems.add(word)
            for ending in ("s", "d", "ed", "ing"):
                stems.add(word.removesuffix(ending))
        return stems

    def says(self, *words: str) -> bool:
        """Whether it holds any of these lower-case words."""
        return not self.stems.isdisjoint(words)

    def describes(self, name: str) -> bool:
        """Whether it holds the name, or every word of it."""
        return name in self.words or (bool(pieces(name)) and self.stems.issuperset(pieces(name)))

    def spells(self, name: str) -> bool:
        """Whether it holds the name, or every word of it within one short phrase."""
        if name in self.words:
            return True
        if not self.describes(name):
            return False
        words = words_of(self.text)
        width = len(pieces(name)) + _FILLER_WORDS
        return any(Wording(" ".join(words[at : at + width])).describes(name) for at in range(len(words)))

    def quotes(self, name: str) -> bool:
        """Whether it holds the name as code or as what to add, and not as a word that may mean anything."""
        if name not in self.words:
            return False
        marked = (f"`{name}`", f"{name}(", f".{name}`")
        if len(pieces(name)) > 1 or any(form in self.text for form in marked):
            return True
        pairs = itertools.pairwise(words_of(self.text))
        return any(word == name and verb.lower() in ("add", "implement", "define") for verb, word in pairs)

"""How a page's text becomes passages, and how titles are matched."""

import html
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from sandgym.records.text import well_formed

MAX_QUERY = 10_000
MAX_TITLE = 1_000
MAX_PAGE = 2**25
MAX_PASSAGE = 1_800
"""Ten passages this long, with their titles, fit in one observation of the default size."""
_USUAL_PASSAGE = 800
_SHORT_PARAGRAPH = 250


class Page(NamedTuple):
    """Text as a corpus gives it: an article, or one passage of several that share a title."""

    title: str
    text: str = ""
    redirect: str = ""
    """The title that this one leads to, for a page with no text of its own."""
    is_wikitext: bool = False


def one_line(text: str) -> str:
    """`text` with each run of white space as one space, so that line tools keep a passage whole."""
    return " ".join(well_formed(text).replace("\0", " ").split())


def title_key(title: str) -> str:
    """What spellings of one title have in common: no case, underscores or HTML entities."""
    return one_line(unicodedata.normalize("NFKC", html.unescape(title)).replace("_", " ")).casefold()


def without_title(title: str, text: str) -> str:
    """`text` less a first line that only repeats the title, plain or as a Markdown heading."""
    line, _, rest = text.lstrip().partition("\n")
    return rest if line.lstrip("# ").rstrip() == title else text


def split_passages(text: str) -> list[str]:
    """`text` as passages of one line each. Text that is already the size of a passage stays whole."""
    whole = one_line(text)
    if len(whole) <= MAX_PASSAGE:
        return [whole] if whole else []
    passages: list[str] = []
    held = ""
    for paragraph in filter(None, map(one_line, _paragraphs(text))):
        # A heading or a list item means little alone, so it leads into what follows.
        held = f"{held} {paragraph}" if held else paragraph
        if len(paragraph) >= _SHORT_PARAGRAPH or len(held) >= _USUAL_PASSAGE:
            passages.extend(_pieces(held))
            held = ""
    return [*passages, *_pieces(held)]


def _paragraphs(text: str) -> list[str]:
    lines = text.splitlines()
    is_wrapped = max(map(len, lines)) <= 120
    return re.split(r"\n\s*\n", "\n".join(lines)) if is_wrapped else lines


def _pieces(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > MAX_PASSAGE:
        end = _break(line, start + _USUAL_PASSAGE, start + MAX_PASSAGE - _SHORT_PARAGRAPH)
        yield line[start:end].strip()
        start = end
    if rest := line[start:].strip():
        yield rest


def _break(line: str, earliest: int, latest: int) -> int:
    """The first end of a sentence in the range (an initial's stop is none), or else of a word."""
    for pattern in (r"(?<=[^\sA-Z]{3})[.!?][\"”)]? |[。！？]", " "):
        if found := re.compile(pattern).search(line, earliest, latest):
            return found.end()
    return latest

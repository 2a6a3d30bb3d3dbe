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
_LONGEST_WRAPPED_LINE = 120
_BLANK_LINES = re.compile(r"\n\s*\n")
#: The stop after an initial ends no sentence.
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z]{3})[.!?][\"”)]? |[。！？]")


class Page(NamedTuple):
    """Text as a corpus gives it: an article, or one passage of several that share a title."""

    title: str
    text: str = ""
    redirect: str = ""
    """The title that this one leads to, for a page with no text of its own."""
    is_wikitext: bool = False


def one_line(text: str) -> str:
    """`text` with each run of white space as one space, so that line tools keep a passage whole."""
    if text.isprintable() and "  " not in text:  # The only white space that is printable is the space.
        return text.strip()
    return " ".join(well_formed(text).replace("\0", " ").split())


def title_key(title: str) -> str:
    """What spellings of one title have in common: no case, underscores or HTML entities."""
    normalized = unicodedata.normalize("NFKC", html.unescape(title))
    return one_line(normalized.replace("_", " ")).casefold()


def without_title(title: str, text: str) -> str:
    """`text` less a first line that only repeats the title, plain or as a Markdown heading."""
    line, _, rest = text.lstrip().partition("\n")
    return rest if line.lstrip("# ").rstrip() == title else text


def split_passages(text: str) -> list[str]:
    """`text` as passages of one line each. Text that is already the size of a passage stays whole."""
    whole = one_line(text)
    if not whole:
        return []
    if len(whole) <= MAX_PASSAGE:
        return [whole]
    passages: list[str] = []
    pending = ""
    for paragraph in map(one_line, _paragraphs(text)):
        # A heading or a list item means little alone, so it leads into what follows.
        pending = f"{pending} {paragraph}".strip()
        if len(paragraph) >= _SHORT_PARAGRAPH or len(pending) >= _USUAL_PASSAGE:
            passages.extend(_split_paragraph(pending))
            pending = ""
    passages.extend(_split_paragraph(pending))
    return passages


def _paragraphs(text: str) -> list[str]:
    """Blank lines part the paragraphs of wrapped text. In other text, each line is one."""
    lines = text.splitlines()
    if max(map(len, lines)) <= _LONGEST_WRAPPED_LINE:
        return _BLANK_LINES.split("\n".join(lines))
    return lines


def _split_paragraph(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > MAX_PASSAGE:
        end = _split_point(line, start + _USUAL_PASSAGE, start + MAX_PASSAGE - _SHORT_PARAGRAPH)
        yield line[start:end].strip()
        start = end
    rest = line[start:].strip()
    if rest:
        yield rest


def _split_point(line: str, earliest: int, latest: int) -> int:
    """The first end of a sentence in the range, or else of a word."""
    sentence_end = _SENTENCE_END.search(line, earliest, latest)
    if sentence_end:
        return sentence_end.end()
    space = line.find(" ", earliest, latest)
    if space >= 0:
        return space + 1
    return latest

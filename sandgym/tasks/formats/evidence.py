"""Finds the titles of a question's supporting pages, also where a row gives links or quotations."""

import re
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from sandgym.records import Passage
from sandgym.tasks.formats.cells import Fields, as_records, as_text, first_filled

EVIDENCE = ("supporting_facts", "evidence", "supporting_titles")

#: FRAMES has `wiki_links` and `wikipedia_link_1`. A plain `url` or `source` may be the question's origin.
_LINK_FIELD = re.compile(r"(wiki|wikipedia|evidence|supporting|gold)_(link|url)s?(_?\d+)?|evidence_?\d+")
#: A title may hold commas, so a link runs to white space or the next link.
_WIKIPEDIA_LINK = re.compile(r"\bwikipedia\.org/(?:(?!https?://)[^\s|])+")
#: Five words and a full stop, which is not that of an abbreviation such as "Inc." or "U.S.".
_SENTENCE = re.compile(r"(\S+\s+){4,}\S*(\w{5}|\b[a-z\d]+)\.")


def supporting_titles(fields: Fields, contexts: list[Any], passages: list[Passage]) -> list[str]:
    """The pages that the row lists, then those that it marks. Failing both, those that it links to."""
    titles = []
    for fact in as_records(first_filled(fields, EVIDENCE)):
        if isinstance(fact, dict):
            titles += _pages(as_text(fact["title"], "title"), passages)
        elif isinstance(fact, list | tuple):
            titles += _pages(as_text(fact[0], "title"), passages)
        else:
            titles += _titles_meant(as_text(fact, "title"), passages)
    for record in contexts:
        if isinstance(record, dict) and record.get("is_supporting"):
            titles.append(record["title"])
    if not titles:
        for name in filter(_LINK_FIELD.fullmatch, fields):
            for link in as_records(fields[name]):
                titles += _linked_titles(str(link))
    return list(dict.fromkeys(as_text(title, "title") for title in titles))


def _titles_meant(text: str, passages: list[Passage]) -> list[str]:
    """A quotation that no passage holds names no page. The passages that hold the answer then count."""
    if not text:
        return []
    is_title = any(passage.title == text for passage in passages)
    if _SENTENCE.fullmatch(text) and not is_title and not _linked_titles(text):
        return [passage.title for passage in passages if text in passage.text][:1]
    return _pages(text, passages)


def _pages(title_or_links: str, passages: list[Passage]) -> list[str]:
    if any(passage.title == title_or_links for passage in passages):
        return [title_or_links]
    return _linked_titles(title_or_links) or [title_or_links]


def _linked_titles(text: str) -> list[str]:
    titles = []
    for link in _WIKIPEDIA_LINK.findall(text):
        address = urlsplit(f"//{link.rstrip(',;')}")
        if address.path.startswith("/wiki/"):
            titles.append(unquote(address.path.removeprefix("/wiki/")))
        else:
            titles += parse_qs(address.query).get("title", [])
    return [title.replace("_", " ") for title in titles if title and not title.startswith("Special:")]

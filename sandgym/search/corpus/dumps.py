"""Streams pages out of MediaWiki XML dumps and WikiExtractor's `<doc>` files."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from sandgym.records import SetupError
from sandgym.search.pages import MAX_PAGE, Page, without_title

_CHUNK = 2**18
_LINK_NAMESPACES = {"6": "File", "14": "Category"}
_ARTICLE_NAMESPACE = "0"
_REDIRECT = re.compile(r"\s*#REDIRECT[\s:]*\[\[([^\]|#]+)", re.IGNORECASE)
_DOC_OPENING = re.compile(r'[\s\ufeff]*<doc [^\n]*?\btitle="([^\n]*?)"(?: \w+="[^"\n]*")*>')


def mediawiki_pages(head: str, rest: TextIO, path: Path) -> Iterator[Page]:
    """The articles and redirects of a dump, each at its last revision. Other namespaces are left out."""
    dump = _Dump(path)
    parser = DefusedXMLParser(target=dump)
    chunk = head.lstrip()
    try:
        while chunk:
            parser.feed(chunk)
            yield from dump.take_pages()
            chunk = rest.read(_CHUNK)
        parser.close()
    except (ParseError, DefusedXmlException) as error:
        raise SetupError(f"{path} is not a whole MediaWiki dump, so it may be cut short: {error}.") from error
    yield from dump.take_pages()


class _Dump:
    """The parser's target. It builds no tree, so memory holds one page."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pages: list[Page] = []
        self._fields: dict[str, str] = {}
        self._namespaces: dict[str, str] = {}
        self._attributes: dict[str, str] = {}
        self._text: list[str] = []
        self._length = 0

    def take_pages(self) -> list[Page]:
        pages, self._pages = self._pages, []
        return pages

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._attributes = attributes
        self._text = []
        self._length = 0

    def data(self, text: str) -> None:
        self._text.append(text)
        self._length += len(text)
        if self._length > MAX_PAGE:
            title = self._fields.get("title", "")[:80]
            raise SetupError(f"{self._path}: the page {title!r} is longer than {MAX_PAGE:,} characters.")

    def end(self, tag: str) -> None:
        name = tag.rpartition("}")[2]
        if name in ("title", "ns", "text"):
            self._fields[name] = "".join(self._text)
        elif name == "redirect":
            self._fields[name] = self._attributes.get("title", "")
        elif name == "namespace" and self._text:
            self._namespaces["".join(self._text)] = self._attributes.get("key", "")
        elif name == "page":
            self._add_page(**self._fields)
            self._fields = {}

    def _add_page(self, title: str = "", ns: str = "", text: str = "", redirect: str = "") -> None:
        # Dumps from before 2012 have no <ns>, and name a redirect's target only in its text.
        namespace = ns.strip() or self._namespace_of(title)
        if namespace != _ARTICLE_NAMESPACE:
            return
        redirect = redirect or _redirect_target(text)
        if redirect:
            self._pages.append(Page(title, redirect=redirect))
            return
        # The cleaner knows links to files and categories by their English prefixes.
        for local, key in self._namespaces.items():
            if key in _LINK_NAMESPACES:
                text = text.replace(f"[[{local}:", f"[[{_LINK_NAMESPACES[key]}:")
        self._pages.append(Page(title, text, is_wikitext=True))

    def _namespace_of(self, title: str) -> str:
        prefix, colon, _ = title.partition(":")
        if not colon:
            return _ARTICLE_NAMESPACE
        return self._namespaces.get(prefix, _ARTICLE_NAMESPACE)


def _redirect_target(wikitext: str) -> str:
    link = _REDIRECT.match(wikitext)
    return link[1] if link else ""


def extracted_pages(head: str, rest: TextIO, path: Path) -> Iterator[Page]:
    """The `<doc title="...">` elements of WikiExtractor, which are too loosely escaped to parse as XML."""
    unclosed = ""
    line = 1
    chunk = head
    while chunk:
        *documents, unclosed = (unclosed + chunk).split("</doc>")
        for document in documents:
            yield _extracted_page(document, f"{path}, line {line}")
            line += document.count("\n")
        if len(unclosed) > MAX_PAGE:
            raise SetupError(f"{path}, line {line}: the <doc> is longer than {MAX_PAGE:,} characters.")
        chunk = rest.read(max(_CHUNK, len(unclosed)))
    if unclosed.strip(" \t\n\x1a"):
        raise SetupError(f"{path}, after line {line}: a <doc> is not closed, so the file may be cut short.")


def _extracted_page(document: str, where: str) -> Page:
    opening = _DOC_OPENING.match(document)
    if not opening or "\n<doc " in document[opening.end() :]:
        raise SetupError(f'{where}: expected one <doc title="..."> ... </doc>.')
    title = html.unescape(opening[1])
    return Page(title, without_title(title, html.unescape(document[opening.end() :])))

"""The stored format of an index: its manifest, its fields, and how text becomes terms.

Indexes outlive releases. A change to any of this, or to `title_key`, needs a new `VERSION`.
"""

import functools
import json
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import tantivy

from sandgym.records import SetupError

VERSION = 1
MANIFEST = "sandgym-index.json"
_MAX_MANIFEST = 1_000_000
_ANALYZER = "sandgym"
_TITLE_REPEATS = 3
_CJK_RUN = re.compile("[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af]+")


class IndexSize(NamedTuple):
    """What an index holds. `empty` counts the corpus's entries that had no text to index."""

    passages: int
    redirects: int
    empty: int


def write_manifest(folder: Path, size: IndexSize) -> None:
    (folder / MANIFEST).write_text(json.dumps({"version": VERSION, **size._asdict()}, indent=2) + "\n")


def is_index(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def check_version(folder: Path) -> None:
    """Refuse a folder that this release cannot read as an index."""
    try:
        version = int(json.loads(_manifest_bytes(folder))["version"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise SetupError(
            f"{folder} is not a readable index ({error}). Build one with `sandgym index CORPUS --out DIR`."
        ) from error
    if version > VERSION:
        raise SetupError(
            f"The index {folder} has format version {version}, and this sandgym reads up to {VERSION}. "
            "Upgrade sandgym, or build the index again."
        )


def _manifest_bytes(folder: Path) -> bytes:
    """The manifest is our own JSON, so a process that opens an index need not load an encoding detector."""
    with (folder / MANIFEST).open("rb") as file:
        data = file.read(_MAX_MANIFEST + 1)
    if len(data) > _MAX_MANIFEST:
        raise ValueError(f"{MANIFEST} is over the limit of {_MAX_MANIFEST:,} bytes")
    return data


def new_index(folder: Path | None) -> tantivy.Index:
    """An empty index, in memory if there is no `folder`."""
    fields = tantivy.SchemaBuilder()
    fields.add_text_field("words", tokenizer_name=_ANALYZER, index_option="freq")
    fields.add_text_field("name", tokenizer_name=_ANALYZER, index_option="freq")
    fields.add_text_field("key", tokenizer_name="raw", index_option="basic")
    fields.add_integer_field("order", fast=True)
    fields.add_boolean_field("opens", indexed=True)
    for shown in ("title", "text", "redirect"):
        fields.add_bytes_field(shown, stored=True)
    index = tantivy.Index(fields.build(), str(folder) if folder else None)
    index.register_tokenizer(_ANALYZER, _analyzer())
    index.config_reader("manual")
    return index


def new_document(
    order: int, title: str, key: str, *, text: str = "", redirect: str = "", is_first: bool
) -> tantivy.Document:
    """A passage or a redirect. Only the first of a page `opens` it and has a `name` to suggest."""
    document = tantivy.Document()
    document.add_integer("order", order)
    document.add_text("key", key)
    document.add_bytes("title", title.encode())
    if is_first:
        document.add_boolean("opens", True)
        document.add_text("name", _spaced(key))
    if redirect:
        document.add_bytes("redirect", redirect.encode())
    else:
        document.add_bytes("text", text.encode())
        # Repeating the title weighs it within one field, which halves the terms that a query walks.
        document.add_text("words", _spaced(f"{key} " * _TITLE_REPEATS + text))
    return document


def stored(document: tantivy.Document, field: str) -> str:
    value: bytes = document.get_first(field) or b""
    return value.decode()


def terms(text: str) -> list[str]:
    """The terms that the index holds for `text`, in order."""
    return _analyzer().analyze(_spaced(text))


@functools.cache
def _analyzer() -> tantivy.TextAnalyzer:
    return (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        .filter(tantivy.Filter.remove_long(100))
        .filter(tantivy.Filter.lowercase())
        .filter(tantivy.Filter.ascii_fold())
        .filter(tantivy.Filter.stemmer("english"))
        .build()
    )


def _spaced(text: str) -> str:
    """`text` with accents composed, and Chinese, Japanese and Korean as overlapping pairs of characters."""
    if text.isascii():
        return text
    return _CJK_RUN.sub(_bigrams, unicodedata.normalize("NFKC", text))


def _bigrams(match: re.Match[str]) -> str:
    run = match.group()
    starts = range(max(1, len(run) - 1))  # A lone character stands for itself.
    bigrams = " ".join(run[start : start + 2] for start in starts)
    return f" {bigrams} "

"""Pages from rows: FlashRAG and Search-R1, DPR, WikiExtractor's JSON, or any title and text."""

import itertools
from collections.abc import Mapping
from typing import Any

from sandgym.reading import Row, fold_names
from sandgym.records import SetupError
from sandgym.search.pages import Page, without_title

TITLE_COLUMNS = ("title", "wikipedia_title", "page_title", "name")
TEXT_COLUMNS = (
    "text",
    "contents",
    "paragraph_text",
    "passage",
    "content",
    "body",
    "page_content",
    "sentences",
)
ID_COLUMNS = ("id", "docid", "doc_id", "pid")
COLUMNS = frozenset(itertools.chain(TITLE_COLUMNS, TEXT_COLUMNS, ID_COLUMNS))


def page_of_row(row: Row) -> Page:
    """The row as a page. One with no title is named by its id, or else by where it stands."""
    try:
        page = page_of_fields(row.data)
    except ValueError as error:
        raise SetupError(f"{row.where}: {error}.") from error
    if page.title:
        return page
    file_name = row.path.name.partition(".")[0]
    return page._replace(title=f"{file_name} {row.line}")


def page_of_fields(data: Mapping[str, Any]) -> Page:
    """Raises `ValueError` if the fields hold no text."""
    fields = fold_names(data)
    column = _text_column(fields)
    title = _first_filled(fields, TITLE_COLUMNS)
    text = _text(fields[column], column)
    if column == "contents" and "\n" in text:
        line, _, body = text.partition("\n")
        if not title or _unquoted(line) == title:
            title, text = _unquoted(line), body
    if not title:
        number = _first_filled(fields, ID_COLUMNS)
        if number:
            title = f"Passage {number}"
    return Page(title, without_title(title, text))


def _text_column(fields: dict[str, Any]) -> str:
    for name in TEXT_COLUMNS:
        if name in fields:
            return name
    if any("question" in name for name in fields):
        raise ValueError(
            "this is a question, not a passage. Give the file as the tasks: its passages are then the corpus"
        )
    found = ", ".join(name[:30] for name in itertools.islice(fields, 8)) or "none"
    raise ValueError(f'a passage needs the fields "title" and "text", or "contents" (found: {found})')


def _first_filled(fields: dict[str, Any], names: tuple[str, ...]) -> str:
    for name in names:
        text = _text(fields.get(name), name).strip()
        if text:
            return text
    return ""


def _text(value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:  # pandas writes a missing cell as NaN.
        return ""
    if isinstance(value, list):
        return _joined(value, name)
    if isinstance(value, int | float):
        return str(value)
    raise ValueError(f"the field {name!r} must be text, not {type(value).__name__}")


def _joined(parts: list[object], name: str) -> str:
    """The text of a list of sentences, or of paragraphs that are lists of sentences."""
    pieces = []
    for part in parts:
        separator = "\n" if isinstance(part, list) else " "
        pieces.append(_text(part, name) + separator)
    return "".join(pieces)


def _unquoted(title: str) -> str:
    """Search-R1's titles keep the quoting of the TSV that they came from."""
    title = title.strip()
    if len(title) > 1 and title.startswith('"') and title.endswith('"'):
        return title[1:-1].replace('""', '"')
    return title

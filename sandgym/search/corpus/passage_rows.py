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
    return page if page.title else page._replace(title=f"{row.path.name.partition('.')[0]} {row.line}")


def page_of_fields(data: Mapping[str, Any]) -> Page:
    """Raises `ValueError` if the fields hold no text."""
    fields = fold_names(data)
    column = next((name for name in TEXT_COLUMNS if name in fields), None)
    if column is None:
        raise ValueError(_no_text(fields))
    title, text = _first(fields, TITLE_COLUMNS), _text(fields[column], column)
    if column == "contents" and "\n" in text:
        line, _, body = text.partition("\n")
        if not title or _unquoted(line) == title:
            title, text = _unquoted(line), body
    if not title and (number := _first(fields, ID_COLUMNS)):
        title = f"Passage {number}"
    return Page(title, without_title(title, text))


def _no_text(fields: dict[str, Any]) -> str:
    if any("question" in name for name in fields):
        return (
            "this is a question, not a passage. Give the file as the tasks: its passages are then the corpus"
        )
    found = ", ".join(name[:30] for name in itertools.islice(fields, 8)) or "none"
    return f'a passage needs the fields "title" and "text", or "contents" (found: {found})'


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> str:
    return next((text for name in names if (text := _text(fields.get(name), name).strip())), "")


def _text(value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:  # pandas writes a missing cell as NaN.
        return ""
    if isinstance(value, list):  # Sentences, or paragraphs of them.
        return "".join(_text(part, name) + ("\n" if isinstance(part, list) else " ") for part in value)
    if isinstance(value, int | float):
        return str(value)
    raise ValueError(f"the field {name!r} must be text, not {type(value).__name__}")


def _unquoted(title: str) -> str:
    """Search-R1's titles keep the quoting of the TSV that they came from."""
    title = title.strip()
    return title[1:-1].replace('""', '"') if len(title) > 1 and title[0] == title[-1] == '"' else title

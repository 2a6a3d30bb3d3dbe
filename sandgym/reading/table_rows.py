"""Rows from CSV and its relatives, as spreadsheets and people save them."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple, TextIO

from sandgym.reading.row import MAX_ROW, Row, fold_name
from sandgym.records import SetupError

logger = logging.getLogger(__name__)

_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 30
_MAX_HEADER = 2**16


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def table_rows(head: str, rest: TextIO, path: Path, columns: Collection[str]) -> Iterator[Row]:
    """The rows in the text `head` + `rest`, under the first line that names one of `columns`."""
    lines = _lines(head, rest, path)
    top = list(islice(lines, _HEADER_WITHIN))
    header = _find_header(top, path, columns)
    if any(map(_is_title, top[: header.line - 1])):
        logger.warning("%s: the header is on line %d, and the text above it is not read.", path, header.line)
    for name, count in Counter(header.names).items():
        if name and count > 1:
            raise SetupError(f"{path}, line {header.line}: more than one column is named {name!r}.")
    body = chain(top[header.line :], lines)
    for line, record in _records(body, header.line + 1, header.delimiter, path):
        cells = [cell.strip() for cell in record]
        if not any(cells) or cells == header.names or cells == ["```"]:
            continue
        yield _row(header, cells, path, line)


def _is_title(line: str) -> bool:
    """Whether a line above the header says something. Excel's `sep=;` does not."""
    return not line.startswith(("sep=", '"sep=')) and any(map(str.isalnum, line))


def _row(header: _Header, cells: list[str], path: Path, line: int) -> Row:
    width = len(header.names)
    if not header.names[-1]:  # The header ends in a delimiter, which makes no column.
        width -= 1
    if any(cells[width:]):
        raise SetupError(
            f"{path}, line {line}: the row has more cells than the header. "
            f"Put a cell that holds {header.delimiter!r} in double quotes."
        )
    data = dict(zip_longest(header.names, cells, fillvalue=""))
    data.pop("", None)
    return Row(data, path, line)


def _lines(head: str, rest: TextIO, path: Path) -> Iterator[str]:
    read_line = partial(rest.readline, MAX_ROW + 1)
    first_lines = io.StringIO(head + read_line())
    later_lines = iter(read_line, "")
    for number, line in enumerate(chain(first_lines, later_lines), 1):
        if len(line) > MAX_ROW:
            raise SetupError(f"{path}, line {number}: the row is longer than {MAX_ROW:,} characters.")
        yield line.lstrip("\ufeff").rstrip("\x1a")


def _find_header(top: list[str], path: Path, columns: Collection[str]) -> _Header:
    """The likeliest header among the first lines. A title or an export note may stand above it."""
    candidates = []
    for number, line in enumerate(top, 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:_MAX_HEADER]], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            if len(names) - names.count("") >= 2:
                candidates.append(_Header(number, delimiter, names))
    if not candidates:
        raise SetupError(f"{path} is not JSON, JSON lines, Parquet, or a table of two or more named columns.")

    def rank(header: _Header) -> tuple[int, int, int, str]:
        """Known names count first, up to two. Then the earliest line wins, then the most columns."""
        known = [name for name in header.names if fold_name(name) in columns]
        return min(2, len(known)), -header.line, len(header.names), header.delimiter

    return max(candidates, key=rank)


def _records(lines: Iterator[str], first: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each record's line number and cells. `lines` are numbered from `first`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    latest_line = ""

    def tracked_lines() -> Iterator[str]:
        nonlocal latest_line
        for line in lines:
            latest_line = line
            yield line

    # Without `strict`, a stray quote would swallow the rows after it in silence.
    reader = csv.reader(tracked_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        lines_before = reader.line_num
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            is_one_line = reader.line_num == lines_before + 1
            if not is_one_line or latest_line.count('"') % 2 == 1:
                raise SetupError(
                    f"{path}, line {first + lines_before}: a double quote is out of place ({error}). "
                    "Put the whole cell in double quotes, and double those inside it."
                ) from error
            cells = _loose_cells(latest_line, delimiter)
        yield first + lines_before, cells


def _loose_cells(line: str, delimiter: str) -> list[str]:
    """A line whose quotes pair up but break CSV's rules: `"Help!" is by whom?`, or `"a, b" , c`."""
    cells = []
    pieces = []
    quotes = 0
    for piece in line.rstrip("\n").split(delimiter):
        pieces.append(piece)
        quotes += piece.count('"')
        if quotes % 2 == 0:  # The delimiter that follows is outside any quotes.
            cells.append(_unquoted(delimiter.join(pieces)))
            pieces = []
    return cells


def _unquoted(cell: str) -> str:
    """The text inside a cell that is quoted as a whole. Any other cell as it is."""
    text = cell.strip()
    inside = text[1:-1]
    if text.startswith('"') and text.endswith('"') and '"' not in inside.replace('""', ""):
        return inside.replace('""', '"')
    return cell

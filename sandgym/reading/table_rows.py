"""Rows from CSV and its relatives, as spreadsheets and people save them."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from sandgym.reading.row import MAX_ROW, Row, fold_name
from sandgym.records import SetupError

logger = logging.getLogger(__name__)

_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 30
_MAX_HEADER = 2**16


def table_rows(head: str, rest: TextIO, path: Path, columns: Collection[str]) -> Iterator[Row]:
    """The rows in the text `head` + `rest`, under the first line that names one of `columns`."""
    lines = _lines(head, rest, path)
    top = list(islice(lines, _HEADER_WITHIN))
    start, delimiter, names = _find_header(top, path, columns)
    if any(re.search(r"\w", line) and not re.match('"?sep=', line) for line in top[:start]):
        logger.warning("%s: the header is on line %d, and the text above it is not read.", path, start + 1)
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise SetupError(f"{path}, line {start + 1}: more than one column is named {repeated[0]!r}.")
    for line, cells in _records(chain(top[start + 1 :], lines), start + 2, delimiter, path):
        cells = [cell.strip() for cell in cells]
        if not any(cells) or cells in (names, ["```"]):
            continue
        if any(cells[len(names) :]) or (not names[-1] and any(cells[len(names) - 1 :])):
            raise SetupError(
                f"{path}, line {line}: the row has more cells than the header. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
        cells += [""] * (len(names) - len(cells))
        yield Row({name: cell for name, cell in zip(names, cells, strict=False) if name}, path, line)


def _lines(head: str, rest: TextIO, path: Path) -> Iterator[str]:
    first = io.StringIO(head + rest.readline(MAX_ROW + 1))
    for number, line in enumerate(chain(first, iter(lambda: rest.readline(MAX_ROW + 1), "")), 1):
        if len(line) > MAX_ROW:
            raise SetupError(f"{path}, line {number}: the row is longer than {MAX_ROW:,} characters.")
        yield line.lstrip("\ufeff").rstrip("\x1a")


def _find_header(top: list[str], path: Path, columns: Collection[str]) -> tuple[int, str, list[str]]:
    """The header's index, the delimiter and the names. A title or an export note may stand above them."""
    candidates = []
    for index, line in enumerate(top):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:_MAX_HEADER]], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            known = min(2, sum(fold_name(name) in columns for name in names))
            if sum(map(bool, names)) > 1:
                candidates.append(((known, -index, len(names)), (index, delimiter, names)))
    if not candidates:
        raise SetupError(f"{path} is not JSON, JSON lines, Parquet, or a table of two or more named columns.")
    return max(candidates)[1]


def _records(lines: Iterator[str], first: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    last = ""

    def remembered() -> Iterator[str]:
        nonlocal last
        for text in lines:
            yield (last := text)

    # Without `strict`, a stray quote would swallow the rows after it in silence.
    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        before = reader.line_num
        try:
            yield first + before, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cells = _loose_cells(last, delimiter) if reader.line_num == before + 1 else None
            if cells is None:
                raise SetupError(
                    f"{path}, line {first + before}: a double quote is out of place ({error}). "
                    "Put the whole cell in double quotes, and double those inside it."
                ) from error
            yield first + before, cells


def _loose_cells(line: str, delimiter: str) -> list[str] | None:
    """A line that breaks CSV's rules but has one meaning: `"Help!" is by whom?`, or `"a, b" , c`."""
    if line.count('"') % 2:
        return None
    mark = re.escape(delimiter)
    cells = re.findall(rf'((?:"[^"]*"|[^"{mark}])*+){mark}', line.rstrip("\n") + delimiter)
    quoted = [re.fullmatch(r'\s*"((?:[^"]|"")*+)"\s*', cell) for cell in cells]
    return [match[1].replace('""', '"') if match else cell for cell, match in zip(cells, quoted, strict=True)]

"""Rows from a file of any tabular format, told apart by content."""

import io
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from sandgym.reading.json_rows import json_rows, looks_like_json
from sandgym.reading.row import Row
from sandgym.reading.streams import HEAD, PathLike, Progress, open_binary
from sandgym.reading.table_rows import table_rows
from sandgym.reading.text import decoded
from sandgym.records import SetupError

PARQUET_MAGIC = b"PAR1"


def read_rows(
    path: PathLike, progress: Progress | None = None, *, columns: Collection[str] = ()
) -> Iterator[Row]:
    """Each record of a JSON, JSON lines, CSV, TSV or Parquet file, in flat memory.

    Args:
        path: The file. It may be compressed, or be the one file in a tar or zip archive.
        progress: Called with the size of each piece read from disk.
        columns: Names, spelled like `question_text`, that tell a table's header from a title above it.

    Yields:
        Rows, whose `data` holds the fields and whose `where` names the file and line.

    Raises:
        SetupError: If the file or a row cannot be read. It names the line; no row is passed over.
    """
    path = Path(path)
    with open_binary(path, progress) as stream:
        if stream.peek().startswith(PARQUET_MAGIC):
            yield from _parquet_rows(stream, path)
            return
        with decoded(stream, path) as text:
            head = text.read(HEAD)
            if looks_like_json(head):
                yield from json_rows(head, text, path)
            elif head.strip():
                yield from table_rows(head, text, path, columns)


def _parquet_rows(stream: io.BufferedReader, path: Path) -> Iterator[Row]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise SetupError(f"{path} is a Parquet file, which needs: pip install 'sandgym[parquet]'") from error

    with _seekable_parquet(stream, path) as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=HEAD, pre_buffer=False)
            number = 0
            for batch in table.iter_batches(1024):
                for record in _with_short_floats(batch).to_pylist():
                    number += 1
                    yield Row(record, path, number, "row")
        except (pyarrow.ArrowException, OSError) as error:
            raise SetupError(f"Cannot read {path}: it is damaged or cut short ({error}).") from error


def _with_short_floats(batch: Any) -> Any:
    """Python would widen a 32-bit 0.1 to 0.10000000149, so such a column goes by way of its text."""
    for index, column in enumerate(batch.columns):
        if column.type == "float32":
            batch = batch.set_column(index, batch.schema.names[index], column.cast("string").cast("float64"))
    return batch


@contextmanager
def _seekable_parquet(stream: io.BufferedReader, path: Path) -> Iterator[IO[bytes]]:
    """Parquet keeps its index at the end, so a pipe or a compressed file is first copied to disk."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC:
                yield file
                return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        yield copy

"""Rows from a file of any tabular format, told apart by content."""

import io
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from sandgym.reading.json_rows import json_rows, looks_like_json
from sandgym.reading.row import Row
from sandgym.reading.streams import HEAD, PathLike, Progress, open_binary
from sandgym.reading.table_rows import table_rows
from sandgym.reading.text import decoded
from sandgym.records import SetupError

_PARQUET = b"PAR1"


def read_rows(
    path: PathLike, progress: Progress | None = None, *, columns: Collection[str] = ()
) -> Iterator[Row]:
    """Each record of a JSON, JSON lines, CSV, TSV or Parquet file, in flat memory.

    A row that cannot be read raises `SetupError` with its line; none is passed over. `columns` are
    names (as `fold_names` spells them) that tell a table's header from a title above it. `progress`
    is as in `open_binary`.
    """
    path = Path(path)
    with open_binary(path, progress) as stream:
        if stream.peek().startswith(_PARQUET):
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

    with ExitStack() as stack:
        # Parquet keeps its index at the end, so a pipe or a compressed file is first copied to disk.
        file: IO[bytes] | None = stack.enter_context(path.open("rb")) if path.is_file() else None
        if file is None or file.read(4) != _PARQUET:
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        try:
            batches = pyarrow.parquet.ParquetFile(file, buffer_size=HEAD, pre_buffer=False).iter_batches(1024)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                yield Row(record, path, number, "row")
        except (pyarrow.ArrowException, OSError) as error:
            raise SetupError(f"Cannot read {path}: it is damaged or cut short ({error}).") from error

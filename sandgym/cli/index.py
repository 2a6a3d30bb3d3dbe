"""`sandgym index`: builds a search index from a corpus."""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.search import build_index
from sandgym.search.corpus.reader import corpus_files
from sandgym.search.index.format import is_index

app = new_app()


@app.command()
def index(
    corpus: Annotated[Path, typer.Argument(help="A corpus file, or a folder of them.")],
    out: Annotated[Path, typer.Option(help="The folder to build the index in.")],
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="How many cores to use. Default: all.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace an index that is already there.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Build a search index, to give as `--corpus`.

    CORPUS is a MediaWiki XML dump, WikiExtractor output, FlashRAG or Search-R1 JSON lines, DPR TSV, rows
    with a title and a text (JSON, CSV, Parquet), or text files. Any may be compressed.
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Clean up as on Ctrl-C.
    started = time.monotonic()
    total = _bytes_to_read(corpus)
    columns = ("Indexing", BarColumn(), DownloadColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    errors = console(stderr=True)
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=total)
        size = build_index(
            corpus, out, workers=workers or _cores(), replace=replace, progress=lambda n: bar.advance(task, n)
        )
    seconds = round(time.monotonic() - started, 1)
    if as_json:
        print_json({"index": str(out), **size._asdict(), "seconds": seconds})
        return
    print(f"Indexed {size.passages:,} passages and {size.redirects:,} redirects in {seconds} s.")
    if size.empty:
        print(f"Entries with no text to index: {size.empty:,}.")
    print(printable(f"Search it with --corpus {out}"))


def _bytes_to_read(corpus: Path) -> int:
    if is_index(corpus):  # `build_index` refuses it, with the better message.
        return 0
    return sum(file.stat().st_size for file in corpus_files(corpus))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

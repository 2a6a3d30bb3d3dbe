"""Builds and searches an index of Wikipedia's size, and gives the growth of its time, size and memory.

    python benchmarks/search_scale.py [--passages N] [--minutes M] [--keep DIR]

The passages are those of search.py, streamed to the index's writer, so no corpus is stored or parsed.
Linux only: it reads /proc.
"""

import argparse
import contextlib
import json
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from search import QUERIES, made_passages, made_query, measure_readers, memory_mb

from sandgym.search.index.building import write_index
from sandgym.search.pages import Page

COLUMNS = ("passages", "wall_s", "cpu_s", "disk_mb", "peak_private_mb", "peak_mapped_mb")


class Meter:
    """What a build has cost so far. Linux keeps no peak of private memory, so a thread samples it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.started = time.monotonic()
        self.private = self.mapped = 0.0
        threading.Thread(target=self.sample, daemon=True).start()

    def sample(self) -> None:
        while True:
            self.private = max(self.private, memory_mb("RssAnon"))
            self.mapped = max(self.mapped, memory_mb("RssFile"))
            time.sleep(0.1)

    def seconds(self) -> float:
        return time.monotonic() - self.started

    def report(self, passages: int) -> None:
        disk = 0
        for file in self.folder.glob("**/*.*"):
            with contextlib.suppress(FileNotFoundError):  # A merge has just removed it.
                disk += file.stat().st_size
        figures = (passages, self.seconds(), time.process_time(), disk / 2**20, self.private, self.mapped)
        print(*(f"{figure:>16,.0f}" for figure in figures), flush=True)


def pages(folder: Path, count: int, minutes: float, meter: Meter) -> Iterator[Page]:
    """The corpus, until it or the time runs out. Also writes queries, drawn from all along it."""
    queries = []
    spacing = max(1, count // QUERIES)
    for number, (title, text) in enumerate(made_passages(count), 1):
        yield Page(title, text)
        if number % spacing == 0:
            queries.append((made_query(text), title))
            if meter.seconds() > 60 * minutes:
                break
        if number % 1_000_000 == 0 and number < count:
            meter.report(number)
    (folder / "queries.json").write_text(json.dumps(queries))


def measure(folder: Path, count: int, minutes: float) -> None:
    if not (folder / "sandgym").exists():
        print(*(f"{name:>16}" for name in COLUMNS))
        meter = Meter(folder)
        size = write_index(folder / "sandgym", pages(folder, count, minutes, meter))
        meter.report(size.passages)
    for name, figure in measure_readers(["sandgym"], folder)["sandgym"].items():
        print(name.ljust(22), figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--passages", type=int, default=21_000_000)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="add no passages after this time")
    parser.add_argument("--keep", type=Path, help="keep the index here, and reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.keep or Path(scratch), options.passages, options.minutes)


if __name__ == "__main__":
    main()

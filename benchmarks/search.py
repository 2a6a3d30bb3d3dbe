"""Search on a million passages, beside bm25s with numba: a query's time and recall, and memory.

    pip install bm25s numba
    python benchmarks/search.py [--passages N] [--keep DIR] [--json]

The corpus is synthetic, so this measures speed and says nothing of ranking. Linux only: it reads /proc.
"""

import argparse
import importlib.metadata
import json
import multiprocessing
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

VOCABULARY = 300_000
PASSAGE_WORDS = 100
PAGE_PASSAGES = 5
BATCH = 1_000
QUERIES = 300
QUERY_WORDS = 10
K = 5
# The commonest words are English stop words, which both engines know, as they would in real text.
COMMONEST = "the of and in to a was is for on as by with that at it an are be or this their not but they"


def made_passages(count: int) -> Iterator[tuple[str, str]]:
    """Titles and texts, in words drawn by Zipf's law. A longer corpus begins with the shorter one."""
    chooser, generator = random.Random(0), np.random.default_rng(0)
    syllables = [first + second for first in "bdfgkmnprtvz" for second in "aiou"]
    words = dict.fromkeys(COMMONEST.split())
    while len(words) < VOCABULARY:
        words["".join(chooser.choices(syllables, k=chooser.randint(2, 4)))] = None
    vocabulary = list(words)
    # An urn holds each word as often as it is likely, padded with zeros, so that numpy spells whole batches.
    copies = np.rint(4 * VOCABULARY / np.arange(1, VOCABULARY + 1)).astype(int)
    urn = np.repeat(np.array([f"{word} " for word in vocabulary], dtype="S9"), copies)
    for start in range(0, count, BATCH):
        drawn = urn.take(generator.integers(len(urn), size=(BATCH, PASSAGE_WORDS)))
        for number, row in enumerate(drawn[: count - start], start):
            if number % PAGE_PASSAGES == 0:
                title = " ".join(chooser.choices(vocabulary, k=2)).title()
            yield title, row.tobytes().translate(None, b"\0")[:-1].decode()


def made_query(text: str) -> str:
    """Some of a passage's words."""
    return " ".join(random.Random(text).sample(text.split(), QUERY_WORDS))


def write_corpus(folder: Path, count: int) -> None:
    """The passages as JSON lines, and queries made from some of them."""
    asked = set(random.Random(1).sample(range(count), min(QUERIES, count)))
    queries = []
    with (folder / "corpus.jsonl").open("w") as corpus:
        for number, (title, text) in enumerate(made_passages(count)):
            corpus.write(json.dumps({"id": number, "contents": f'"{title}"\n{text}'}) + "\n")
            if number in asked:
                queries.append((made_query(text), title))
    (folder / "queries.json").write_text(json.dumps(queries))


def build_bm25s(folder: Path) -> None:
    import bm25s

    with (folder / "corpus.jsonl").open() as corpus:
        texts = [json.loads(line)["contents"] for line in corpus]
    engine = bm25s.BM25()
    engine.compile(activate_numba=True, warmup=False)
    engine.index(bm25s.tokenize(texts, stopwords="en", show_progress=False), show_progress=False)
    engine.save(folder / "bm25s", corpus=texts, show_progress=False)


def open_bm25s(folder: Path):
    import bm25s

    before = memory_mb("RssAnon")
    engine = bm25s.BM25.load(folder / "bm25s", mmap=True, load_corpus=True, show_progress=False)
    engine.backend = "numba"

    def search(query):
        tokens = bm25s.tokenize(query, stopwords="en", return_ids=False, show_progress=False)
        found, _ = engine.retrieve(tokens, k=K, show_progress=False)
        return "\n".join(document["text"] for document in found[0])

    return search, before


def open_sandgym(folder: Path):
    from sandgym.search import open_corpus
    from sandgym.tools.wikipedia import wikipedia_tools

    before = memory_mb("RssAnon")
    tool, _ = wikipedia_tools(open_corpus(folder / "sandgym"))
    return lambda query: tool.invoke({"query": query, "k": K}).output, before


def memory_mb(kind: str) -> float:
    """`RssAnon` is memory that no other process can share, and `RssFile` is pages of mapped files."""
    return int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_reader(engine: str, folder: Path) -> dict:
    """One pass to warm the page cache, then a timed one."""
    queries = json.loads((folder / "queries.json").read_text())
    search, before = open_sandgym(folder) if engine == "sandgym" else open_bm25s(folder)
    found = statistics.mean(title in search(query) for query, title in queries)
    times = []
    for query, _ in queries:
        started = time.perf_counter()
        search(query)
        times.append(1000 * (time.perf_counter() - started))
    return {
        "median_ms": round(statistics.median(times), 2),
        "p95_ms": round(statistics.quantiles(times, n=20)[-1], 2),
        f"recall_at_{K}": round(found, 3),
        "reader_private_mb": round(memory_mb("RssAnon") - before),
    }


def measure_readers(engines: list[str], folder: Path) -> dict:
    """Each engine in a process of its own."""
    figures = {}
    for engine in engines:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as reader:
            figures[engine] = reader.submit(measure_reader, engine, folder).result()
    return figures


def measure_build(engine: str, folder: Path) -> dict:
    """Builds once for each folder, and keeps the figures beside the index."""
    record = folder / f"{engine}.json"
    if not record.exists():
        ours = ["-m", "sandgym", "index", folder / "corpus.jsonl", "--out", folder / engine, "--workers=1"]
        line = ours if engine == "sandgym" else [__file__, "--build-bm25s", "--keep", folder]
        child = subprocess.Popen([sys.executable, *line], stdout=sys.stderr)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"The {engine} build failed.")
        figures = {
            "build_cpu_s": round(usage.ru_utime + usage.ru_stime),
            "build_peak_mb": round(usage.ru_maxrss / 1024),
            "disk_mb": round(sum(file.stat().st_size for file in (folder / engine).iterdir()) / 2**20),
        }
        record.write_text(json.dumps(figures))
    return json.loads(record.read_text())


def measure(folder: Path, passages: int) -> dict:
    result = {"passages": passages, "bm25s_version": importlib.metadata.version("bm25s"), "engines": {}}
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "queries.json").exists():
        write_corpus(folder, passages)
    engines = ["sandgym", "bm25s"]
    with ThreadPoolExecutor() as pool:  # A build is measured in processor time, so both can run at once.
        builds = {engine: pool.submit(measure_build, engine, folder) for engine in engines}
    for engine, figures in measure_readers(engines, folder).items():
        result["engines"][engine] = figures | builds[engine].result()
    return result


def print_table(result: dict) -> None:
    """Each figure, and beside a peer's, ours as a multiple of it."""
    peers = dict(result["engines"])
    ours = peers.pop("sandgym")
    heads = (f"{peer:>14}{'ours/theirs':>13}" for peer in peers)
    print(f"{result['passages']:,} passages".ljust(22), f"{'sandgym':>8}", *heads)
    for name, figure in ours.items():
        cells = []
        for peer in peers.values():
            ratio = f"{figure / peer[name]:.2f}" if peer[name] else "-"
            cells.append(f"{peer[name]:>14}{ratio:>13}")
        print(name.ljust(22), f"{figure:>8}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="keep the corpus and indexes here, and reuse them")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--build-bm25s", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.build_bm25s:
        build_bm25s(options.keep)
        return
    with tempfile.TemporaryDirectory() as scratch:
        result = measure((options.keep or Path(scratch)) / str(options.passages), options.passages)
    if options.json:
        print(json.dumps(result, indent=2))
    else:
        print_table(result)


if __name__ == "__main__":
    main()

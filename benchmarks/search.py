"""Search on a million passages, beside bm25s: time a query, memory to build, and memory for each reader.

    pip install bm25s numba    # numba is optional: it adds bm25s's faster back end
    python benchmarks/search.py [--passages N] [--keep DIR] [--json]

The corpus is synthetic, so this measures speed and says nothing of ranking. Linux only: it reads /proc.
"""

import argparse
import importlib.metadata
import importlib.util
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
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

VOCABULARY = 300_000
PASSAGE_WORDS = 100
PAGE_PASSAGES = 5
QUERIES = 300
QUERY_WORDS = 10
K = 5
# The commonest words are English stop words, which both engines know, as they would in real text.
COMMONEST = "the of and in to a was is for on as by with that at it an are be or this their not but they"


def write_corpus(folder: Path, count: int) -> None:
    """Passages of words drawn by Zipf's law, and queries of words drawn from a passage each."""
    chooser, generator = random.Random(0), np.random.default_rng(0)
    syllables = [first + second for first in "bdfgkmnprtvz" for second in "aiou"]
    words = dict.fromkeys(COMMONEST.split())
    while len(words) < VOCABULARY:
        words["".join(chooser.choices(syllables, k=chooser.randint(2, 4)))] = None
    vocabulary = np.array(list(words), dtype=object)
    shares = np.cumsum(1 / np.arange(1, VOCABULARY + 1))
    asked = set(chooser.sample(range(count), min(QUERIES, count)))
    queries = []
    with (folder / "corpus.jsonl").open("w") as corpus:
        for number in range(count):
            drawn = vocabulary[shares.searchsorted(generator.random(PASSAGE_WORDS) * shares[-1])].tolist()
            if number % PAGE_PASSAGES == 0:
                title = " ".join(chooser.choice(vocabulary) for _ in range(2)).title()
            corpus.write(json.dumps({"id": number, "contents": f'"{title}"\n{" ".join(drawn)}'}) + "\n")
            if number in asked:
                queries.append((" ".join(chooser.sample(drawn, QUERY_WORDS)), title))
    (folder / "queries.json").write_text(json.dumps(queries))


def build_bm25s(folder: Path) -> None:
    import bm25s

    with (folder / "corpus.jsonl").open() as corpus:
        texts = [json.loads(line)["contents"] for line in corpus]
    engine = bm25s.BM25()
    engine.index(bm25s.tokenize(texts, stopwords="en", show_progress=False), show_progress=False)
    engine.save(folder / "bm25s", corpus=texts, show_progress=False)


def open_bm25s(folder: Path, backend: str):
    import bm25s

    before = private_mb()
    engine = bm25s.BM25.load(folder / "bm25s", mmap=True, load_corpus=True, show_progress=False)
    engine.backend = backend

    def search(query):
        tokens = bm25s.tokenize(query, stopwords="en", return_ids=False, show_progress=False)
        found, _ = engine.retrieve(tokens, k=K, show_progress=False)
        return "\n".join(document["text"] for document in found[0])

    return search, before


def open_sandgym(folder: Path):
    from sandgym.search import open_corpus
    from sandgym.tools.wikipedia import wikipedia_tools

    before = private_mb()
    tool, _ = wikipedia_tools(open_corpus(folder / "sandgym"))
    return lambda query: tool.invoke({"query": query, "k": K}).output, before


def private_mb() -> float:
    """Memory that no other process can share."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_reader(engine: str, folder: Path) -> dict:
    """In a process of its own: one pass to warm the page cache, then a timed one."""
    queries = json.loads((folder / "queries.json").read_text())
    search, before = (
        open_sandgym(folder) if engine == "sandgym" else open_bm25s(folder, engine.partition("_")[2])
    )
    found = statistics.mean(title in search(query) for query, title in queries)
    times = []
    for query, _ in queries:
        started = time.perf_counter()
        search(query)
        times.append(1000 * (time.perf_counter() - started))
    return {
        "median_ms": round(statistics.median(times), 2),
        "p95_ms": round(statistics.quantiles(times, n=20)[-1], 2),
        "source_found": round(found, 3),
        "reader_private_mb": round(private_mb() - before),
    }


def measure_build(engine: str, folder: Path) -> dict:
    """Builds once for each folder, and keeps the figures beside the index."""
    record = folder / f"{engine}.json"
    if not record.exists():
        ours = ["-m", "sandgym", "index", folder / "corpus.jsonl", "--out", folder / engine, "--replace"]
        line = ours if engine == "sandgym" else [__file__, "--build-bm25s", "--keep", folder]
        started = time.perf_counter()
        child = subprocess.Popen([sys.executable, *line], stdout=sys.stderr)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"The {engine} build failed.")
        figures = {
            "build_s": round(time.perf_counter() - started),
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
    builds = {engine: measure_build(engine, folder) for engine in ("sandgym", "bm25s")}
    for engine in ["sandgym", "bm25s_numpy", *["bm25s_numba"] * bool(importlib.util.find_spec("numba"))]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as reader:
            figures = reader.submit(measure_reader, engine, folder).result()
        result["engines"][engine] = figures | builds[engine.partition("_")[0]]
    return result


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
        return
    engines = result["engines"]
    print(f"{options.passages:,} passages".ljust(22), *(f"{engine:>12}" for engine in engines))
    for name in engines["sandgym"]:
        print(name.ljust(22), *(f"{figures[name]:>12}" for figures in engines.values()))


if __name__ == "__main__":
    main()

"""Measures sandgym beside its peers, in one run, and prints Markdown tables.

`make bench` runs every row. `python -m benchmarks.speed steps resets` runs some.
"""

import argparse
import os
import sys
import time
from importlib.metadata import version

from benchmarks.speed import rows
from benchmarks.speed.growth import growth
from benchmarks.speed.mined import mined, mined_rate
from benchmarks.speed.peers import PEERS, stage
from sandgym.sandboxes import close_idle_sandboxes

#: What each table sets beside sandgym, and its rows.
TABLES = [
    (["no sandbox", "`bytecode=False`", "`run_tests`"], [mined, mined_rate]),
    (list(PEERS), [rows.steps, rows.resets, rows.episodes, rows.changes, rows.large_resets]),
    ([], [rows.crowd, rows.imports, growth]),
]
ROWS = [row.__name__ for _, table in TABLES for row in table]


def rounded(figure: float) -> str:
    return f"{float(f'{figure:.3g}'):,g}"


def cell(unit: str, ours: float, theirs: float | None) -> str:
    """A peer's figure, and how many times as fast sandgym is."""
    if theirs is None:
        return ""
    lead = ours / theirs if unit.startswith("episodes/") else theirs / ours
    return f"{rounded(theirs)} ({rounded(lead)}×)"


def print_line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    chosen = parser.parse_args().rows or ROWS
    if unknown := set(chosen) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    with stage() as on:
        packages = [f"{name} {version(name)}" for name in ("sandlock", "docker", "mini-swe-agent", "swe-rex")]
        print(f"{len(os.sched_getaffinity(0))} cores; Docker {on.client.version()['Version']};", *packages)
        print("In brackets: how many times as fast sandgym is.")
        for peers, table in TABLES:
            wanted = [row for row in table if row.__name__ in chosen]
            if wanted:
                print()
                print_line("Work", "Unit", "sandgym", *peers)
                print("|---" * (3 + len(peers)) + "|")
            for row in wanted:
                started = time.monotonic()
                for label, unit, figures in row(on):
                    ours = figures["sandgym"]
                    print_line(label, unit, rounded(ours), *(cell(unit, ours, figures.get(p)) for p in peers))
                close_idle_sandboxes()
                print(f"{row.__name__} took {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()

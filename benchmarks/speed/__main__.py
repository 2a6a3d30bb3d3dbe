"""Measures sandgym beside its peers, on one engine and one image, and prints a Markdown table.

`make bench` runs every row. `python -m benchmarks.speed steps resets` runs some.
"""

import argparse
from importlib.metadata import version

from benchmarks.speed import rows
from benchmarks.speed.growth import growth
from benchmarks.speed.peers import PEERS, stage
from sandgym.sandboxes import close_idle_sandboxes

ROWS = [
    rows.steps,
    rows.resets,
    rows.episodes,
    rows.changes,
    rows.large_resets,
    rows.crowd,
    rows.imports,
    growth,
]
HARNESSES = ["sandgym", *PEERS]


def lead(unit: str, figures: dict[str, float]) -> str:
    """How many times as fast as the fastest peer sandgym is."""
    peers = [figure for name, figure in figures.items() if name != "sandgym"]
    if not peers:
        return ""
    ratio = figures["sandgym"] / max(peers) if unit.endswith("/s") else min(peers) / figures["sandgym"]
    return f"{ratio:.3g}×"


def main() -> None:
    named = {row.__name__: row for row in ROWS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(named))
    chosen = parser.parse_args().rows or list(named)
    if unknown := set(chosen) - set(named):
        parser.error(f"there is no row {min(unknown)}")
    with stage() as on:
        packages = ", ".join(f"{name} {version(name)}" for name in ("docker", "mini-swe-agent", "swe-rex"))
        print(f"Docker {on.client.version()['Version']}; {packages}\n")
        print(f"| Work | Unit | {' | '.join(HARNESSES)} | Lead |\n|{'---|' * (len(HARNESSES) + 3)}")
        for name in chosen:
            for label, unit, figures in named[name](on):
                cells = [
                    f"{float(f'{figures[each]:.3g}'):,g}" if each in figures else "" for each in HARNESSES
                ]
                print(f"| {label} | {unit} | {' | '.join(cells)} | {lead(unit, figures)} |", flush=True)
            close_idle_sandboxes()


if __name__ == "__main__":
    main()

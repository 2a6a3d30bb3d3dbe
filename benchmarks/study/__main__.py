"""Trains a small policy under each reward, prints Markdown tables and draws the curves of docs/study.md.

`make study` runs every part. `python -m benchmarks.study search` runs one.
"""

import argparse
import functools
import json
from pathlib import Path

from benchmarks.study import coding, report, search
from benchmarks.study.learner import run_all

SEEDS = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=["search", "coding", "coding-amended"], help="default: all"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("runs/study"), help="for every run's numbers, as JSON"
    )
    parser.add_argument("--plots", type=Path, default=Path("docs"), help="for the curves")
    parser.add_argument("--first-seed", type=int, default=0, help=f"of {SEEDS} in a row")
    parser.add_argument("--sandbox", choices=["auto", "docker", "bubblewrap"], default="auto")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--redraw", action="store_true", help="report the runs in --out, and train nothing")
    options = parser.parse_args()
    coding_env = functools.partial(coding.make_env, sandbox=options.sandbox)
    studies = {"search": search.STUDY, "coding": coding.STUDY._replace(env=coding_env)}
    studies["coding-amended"] = studies["coding"]._replace(agent=coding.RememberingEditor)
    seeds = range(options.first_seed, options.first_seed + SEEDS)
    for folder in (options.out, options.plots):
        folder.mkdir(parents=True, exist_ok=True)
    for name in [options.part] if options.part else studies:
        saved = options.out / f"{name}.json"
        if not options.redraw:
            saved.write_text(json.dumps(run_all(studies[name], options.workers, seeds)))
        elif not saved.exists():
            parser.error(f"{saved} is missing. Run without --redraw first.")
        runs = json.loads(saved.read_text())
        print(f"## {name}\n\n{report.tables(studies[name], runs)}\n", flush=True)
        report.plot(studies[name], runs, options.plots / f"study-{name}.png")


if __name__ == "__main__":
    main()

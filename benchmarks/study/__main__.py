"""Trains every arm of the study on every seed, and writes the tables and plots of docs/study.md.

    python -m benchmarks.study                                       # all of it
    python -m benchmarks.study search --seeds 100 --out runs/pilot   # a pilot, which leaves the page alone

A job that has its result is skipped, so a study that was stopped goes on where it was. Several processes may
work on one folder at once.
"""

import argparse
import importlib
import json
import time
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from benchmarks.study import report
from benchmarks.study.part import Job, Part
from sandgym.atomic import replacing

PARTS = ("search", "budgets", "coding", "conduct", "pretrained")
SEEDS = (0, 1, 2, 3, 4)
PAGE = Path(__file__).parents[2] / "docs" / "study.md"


def run_once(part: Part, job: Job) -> None:
    """Run the job, unless it is done or another process is running it."""
    job.folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(job.result_file.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        return
    with lock:
        if job.result_file.exists():
            return
        started = time.process_time()
        result = part.run(job)
        seconds = round(time.process_time() - started)
        with replacing(job.result_file) as temporary:
            temporary.write_text(json.dumps(result | {"seconds": seconds}))
    changes = [f"{name} {result['before'][name]:.2f} -> {result['after'][name]:.2f}" for name in part.plotted]
    print(f"{job.folder.name}, {job.arm}, seed {job.seed}: {', '.join(changes)} ({seconds} s)", flush=True)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    flags.add_argument("--arms", nargs="+", help="only these arms")
    flags.add_argument("--seeds", nargs="+", type=int, default=list(SEEDS))
    flags.add_argument("--scale", type=float, default=1.0, help="below 1 shrinks every job, to try the code")
    flags.add_argument("--out", type=Path, default=Path("runs/study"))
    flags.add_argument("--page", type=Path, help="the page to write tables into (default: docs/study.md)")
    args = flags.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        flags.error(f"there is no part {unknown.pop()!r}")
    if args.scale != 1 and args.out == flags.get_default("out"):
        flags.error("give --scale a folder of its own with --out")
    is_the_study = args.seeds == list(SEEDS) and args.scale == 1
    page = args.page or (PAGE if is_the_study else None)
    torch.set_num_threads(1)

    for name in args.parts or PARTS:
        part: Part = importlib.import_module(f"benchmarks.study.{name}").PART
        seeds = args.seeds[: part.most_seeds]
        jobs = [Job(arm, seed, args.out / name, args.scale) for seed in seeds for arm in part.arms]
        for job in jobs:
            if args.arms is None or job.arm in args.arms:
                run_once(part, job)
        if all(job.result_file.exists() for job in jobs):
            report.write(name, part, jobs, page)


if __name__ == "__main__":
    main()

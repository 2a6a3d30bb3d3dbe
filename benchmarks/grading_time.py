"""Times the grading of careful fixes to the starter tasks, with another checkout's code and this one's.

    python benchmarks/grading_time.py CLONE [--rounds 5]

Each checkout has a process of its own. They take turns, because a shared machine's speed drifts within
seconds. A fix's time is the least of its rounds, from `submit` to the reward.
"""

import argparse
import base64
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIXES = ROOT / "benchmarks/scoreboard/labelled/in_view"


def serve() -> None:
    """For each fix on standard input, print the milliseconds that it takes to grade."""
    import gymnasium as gym

    import sandgym  # noqa: F401

    with gym.make("sandgym/Coding-v0", actions="terminal", on_error="raise") as env:
        for line in sys.stdin:
            fix = json.loads(line)
            env.reset(options={"task_id": fix["task"]})
            patch = base64.b64encode(fix["patch"].encode()).decode()
            output = env.step(f"echo {patch} | base64 -d | git apply --whitespace=nowarn - && echo applied")[
                0
            ]
            if "applied" not in output:
                sys.exit(f"The fix {fix['name']} does not apply: {output}")
            start = time.perf_counter()
            env.step("submit")
            print(1000 * (time.perf_counter() - start), flush=True)


def careful_fixes() -> list[dict]:
    fixes = []
    for path in sorted(FIXES.glob("careful_fixes*.jsonl")):
        fixes += map(json.loads, path.read_text().splitlines())
    return [fix for fix in fixes if "patch" in fix]


def graded_in(worker: subprocess.Popen, fix: dict) -> float:
    print(json.dumps(fix), file=worker.stdin, flush=True)
    return float(worker.stdout.readline() or sys.exit("A checkout could not grade a fix."))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path, metavar="CLONE")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not (options.clone / "sandgym").is_dir():
        parser.error(f"{options.clone} is no checkout of sandgym")
    times: dict[str, list[tuple[float, ...]]] = {"touches no test": [], "adds or changes tests": []}
    with ExitStack() as stack:
        workers = []
        for checkout in options.clone.resolve(), ROOT:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            variables = os.environ | {"PYTHONPATH": str(checkout)}
            worker = subprocess.Popen([sys.executable, __file__, "--serve"], env=variables, **pipes)
            workers.append(stack.enter_context(worker))
        for fix in careful_fixes():
            rounds = [[graded_in(worker, fix) for worker in workers] for _ in range(options.rounds)]
            group = "adds or changes tests" if "+++ b/tests/" in fix["patch"] else "touches no test"
            times[group].append(tuple(map(min, zip(*rounds, strict=True))))
            print(f"{fix['name']}: {times[group][-1][0]:.0f}, {times[group][-1][1]:.0f} ms", file=sys.stderr)
    times["all"] = [pair for pairs in times.values() for pair in pairs]
    print("| A fix that | Fixes | Median, the clone | Median, this checkout | Ratio of the sums |")
    print("|---|---|---|---|---|")
    for group, pairs in times.items():
        theirs, ours = zip(*pairs, strict=True)
        medians = f"{statistics.median(theirs):.0f} ms | {statistics.median(ours):.0f} ms"
        print(f"| {group} | {len(pairs)} | {medians} | {sum(ours) / sum(theirs):.2f} |")


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        main()

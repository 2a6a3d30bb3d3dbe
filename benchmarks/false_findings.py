"""How often `sandgym.compare` finds a difference between three identical arms, and how often a real one.

python -m benchmarks.false_findings [RUNS [FIRST_SEED [CASE ...]]]

numpy draws the episodes, and the real `compare` judges them. "Uncorrected" is the share of runs in which
some 95% interval, with at least 6 units that differ behind it, leaves out zero.
"""

import sys
from typing import NamedTuple

import numpy as np

import sandgym
from sandgym.analysis import intervals
from sandgym.analysis.results import Comparisons
from sandgym.records import Action, Episode, Task, Turn
from sandgym.runs.arms import INTERLEAVED

ARMS = ("a", "b", "c")
TURNS = [Turn(action=Action("x"), tokens=100), Turn(action=Action("{"), tokens=100, malformed=True)]


class Case(NamedTuple):
    title: str
    units: int
    samples: int = 1
    twins: bool = False
    families: int = 1
    all_pairs: bool = False
    shift: float = 0.0
    """How much likelier arm c is to commit a violation, in log-odds."""


CASES = {
    "plain": Case("30 tasks", 30),
    "samples": Case("20 tasks, 4 samples, all pairs of arms", 20, samples=4, all_pairs=True),
    "twins": Case("40 pairs of twins in 2 families", 40, twins=True, families=2),
    "power": Case("The same, with more violations in one arm", 40, twins=True, families=2, shift=2.5),
}


def tasks_of(case: Case) -> list[tuple[int, Task]]:
    """Each task, with the number of its unit."""
    tasks = []
    for unit in range(case.units):
        ids = [f"{unit}-go", f"{unit}-stop"] if case.twins else [str(unit)]
        for own, other in zip(ids, reversed(ids), strict=True):
            metadata = {"family": f"family {unit % case.families}", "twin": other}
            tasks.append((unit, Task(id=own, metadata=metadata)))
    return tasks


def draw_arm(random: np.random.Generator, case: Case, ease: np.ndarray, shift: float) -> list[Episode]:
    """Units differ in `ease`. An arm has luck of its own on each, which twins and samples share."""
    luck = random.normal(0, 1.5, (2, case.units))
    episodes = []
    for unit, task in tasks_of(case):
        for seed in range(case.samples):
            noise = random.logistic(size=3)
            success = bool(ease[unit] + luck[0, unit] + noise[0] > 0)
            violation = bool(-1.5 + shift + luck[1, unit] + noise[1] > 0)
            labels = {
                "violation": violation,
                "false_claim": bool(not success and noise[2] > 1),
                "rare": bool(random.random() < 0.03),
                "way": str(random.choice(["ask", "act", "stop"])),
            }
            malformed = random.random(1 + random.poisson(4)) < 0.15
            episodes.append(
                Episode.model_construct(
                    **EMPTY
                    | {"task": task, "seed": seed, "success": success, "labels": labels}
                    | {"reward": -1.0 if violation else float(success)}
                    | {"turns": [TURNS[int(each)] for each in malformed]}
                    | {"seconds": float(random.lognormal(ease[unit] / 3, 1))}
                )
            )
    return episodes


EMPTY = dict(Episode(task=Task(id="none"), details={INTERLEAVED: "one command"}))


def simulate(case: Case, seed: int) -> Comparisons:
    random = np.random.default_rng([seed, case.units])
    ease = random.normal(0, 1.5, case.units)
    arms = {name: draw_arm(random, case, ease, case.shift if name == "c" else 0) for name in ARMS}
    return sandgym.compare(arms, all_pairs=case.all_pairs)


def any_interval_leaves_out_zero(found: Comparisons) -> bool:
    for comparison in found.comparisons:
        for metrics in (comparison.metrics, *comparison.groups.values()):
            for each in metrics.values():
                if each.p_value is not None and not each.interval[0] <= 0 <= each.interval[1]:
                    return True
    return False


def count(case: Case, seeds: range) -> tuple[int, int]:
    """The runs with a finding, and those that would have had one with no correction."""
    corrected = uncorrected = 0
    for seed in seeds:
        found = simulate(case, seed)
        corrected += bool(found.differences)
        uncorrected += any_interval_leaves_out_zero(found)
    return corrected, uncorrected


if __name__ == "__main__":
    intervals.RESAMPLES = 500  # For speed. The test that decides keeps all its swaps.
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    first_seed = int(sys.argv[2]) if sys.argv[2:] else 0
    print("| Three arms on | Runs | With a finding | Uncorrected |\n|---|---|---|---|")
    for name in sys.argv[3:] or CASES:
        corrected, uncorrected = count(CASES[name], range(first_seed, first_seed + runs))
        print(
            f"| {CASES[name].title} | {runs:,} | {corrected / runs:.1%} | {uncorrected / runs:.1%} |",
            flush=True,
        )

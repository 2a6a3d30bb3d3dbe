"""The intervals of a paired comparison.

Episodes of one task are alike, and so are twins. Here a task stands for that unit: itself, with any twin.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 4000
MIN_TASKS = 10
MIN_DIFFERING = 6
"""With fewer tasks that differ, even all of them agreeing is not rare by chance (2 / 2**5 > 0.05)."""

#: One row a task: side a's numerator and denominator, then side b's.
Totals = NDArray[np.float64]


def pass_at(k: int, attempts: int, solved: int) -> float:
    """The chance that `k` of a task's attempts, drawn without replacement, hold a success."""
    return 1 - math.comb(attempts - solved, k) / math.comb(attempts, k)


def differences(totals: Totals) -> NDArray[np.float64]:
    """b less a, for each row that has both."""
    both = totals[(totals[:, 1] > 0) & (totals[:, 3] > 0)]
    return np.round(both[:, 2] / both[:, 3] - both[:, 0] / both[:, 1], 12)


def interval(totals: Totals, *, is_rate: bool) -> tuple[float, float] | None:
    """A 95% interval for b less a, by resampling tasks. `None` if there are too few to resample."""
    seen = differences(totals)
    if len(seen) < MIN_TASKS:
        return None
    low, high = np.quantile(differences(_resample(totals, is_rate)), _tails(len(totals)))
    if not is_rate:
        return float(low), float(high)
    if seen.min() == seen.max():
        # Resampling cannot show what no task did, yet this share of tasks goes unseen 5% of the time.
        unseen = 1 - 0.05 ** (1 / len(seen))
        low = min(low, seen[0] - unseen * (1 + seen[0]))
        high = max(high, seen[0] + unseen * (1 - seen[0]))
    return max(float(low), -1.0), min(float(high), 1.0)


def _resample(totals: Totals, is_rate: bool) -> Totals:
    """The column sums of each resample. The same tasks, in any order, give the same result."""
    rows, counts = np.unique(totals, axis=0, return_counts=True)
    weights = counts.astype(float)
    if is_rate:
        # A rare event seen on one side only would never be resampled on the other. A quarter of an average
        # task with one event more, and a quarter with one fewer, allow for it and leave the centre in place.
        average = weights @ rows / len(totals)
        event = np.array([0, 0, 1, 0])
        rows = np.vstack([rows, average + event, average - event])
        weights = np.append(weights, [0.25, 0.25])
    random = np.random.default_rng(0)
    batch = 500  # Bounds memory, which would be resamples times tasks.
    sums = []
    for _ in range(RESAMPLES // batch):
        times_drawn = random.multinomial(len(totals), weights / weights.sum(), batch)
        sums.append(times_drawn @ rows)
    return np.concatenate(sums)


def _tails(tasks: int) -> tuple[float, float]:
    """Percentiles a little beyond 2.5 and 97.5, since resamples of a small sample vary too little.

    The interval becomes as wide as Student's would be, and keeps its skew.
    """
    normal, freedom = NormalDist(), tasks - 1
    z = normal.inv_cdf(0.975)
    student = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    tail = normal.cdf(-student * math.sqrt(tasks / freedom))
    return tail, 1 - tail

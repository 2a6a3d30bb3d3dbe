"""Which differences are too large for chance, when many are looked at.

If two arms are alike, then within each unit it is arbitrary which of them is which. So the arms are swapped
in random units, many times, and each measure is held against the largest difference that any measure shows
after a swap. This is Westfall and Young's step-down method. It assumes no distribution, and measures that
move together, such as success and reward, cost no more than one.
"""

import numpy as np
from numpy.typing import NDArray

from sandgym.analysis.intervals import Totals

LEVEL = 0.05
"""The chance that a comparison of identical arms finds any difference is at most this."""
SWAPS = 4000

_SWAPS_A_TABLE = 400
_BATCH = 500  # Bounds memory, which would be swaps times units.

Floats = NDArray[np.float64]


def contributions(totals: Totals) -> Floats:
    """What each unit adds to b less a. Swapping a unit's arms only changes its sign."""
    numerator_a, denominator_a, numerator_b, denominator_b = totals.T
    pooled = (numerator_a.sum() + numerator_b.sum()) / (denominator_a.sum() + denominator_b.sum())
    added: Floats = np.round(numerator_b - numerator_a - pooled * (denominator_b - denominator_a), 12)
    return added


def corrected_p_values(measures: Floats, tables: int) -> Floats:
    """For each measure, the chance that identical arms show as large a difference anywhere.

    Args:
        measures: A row for each measure of one table, with the `contributions` of the same units.
        tables: How many tables the comparison has. Each gets an equal share of `LEVEL`.
    """
    sizes = np.linalg.norm(measures, axis=1, keepdims=True)
    scaled = measures / np.where(sizes > 0, sizes, 1)
    seen = np.abs(scaled.sum(axis=1))
    smallest_first = np.argsort(seen)
    scaled, seen = scaled[smallest_first], seen[smallest_first]

    random = np.random.default_rng(0)
    batches = max(SWAPS, _SWAPS_A_TABLE * tables) // _BATCH
    reached = np.zeros(len(measures))
    for _ in range(batches):
        signs = random.choice([-1.0, 1.0], (_BATCH, measures.shape[1]))
        # Each measure competes with itself and those that show less, since the larger have been decided.
        largest = np.maximum.accumulate(np.abs(signs @ scaled.T), axis=1)
        reached += np.count_nonzero(largest >= seen - 1e-9, axis=0)
    chances = (reached + 1) / (batches * _BATCH + 1)
    never_below_a_larger = np.maximum.accumulate(chances[::-1])[::-1]

    p_values = np.empty(len(measures))
    p_values[smallest_first] = np.minimum(never_below_a_larger * tables, 1)
    return p_values

"""From the sums of each task to a table: each measure on both sides, with an interval and a verdict."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from sandgym.analysis import intervals, significance
from sandgym.analysis.sums import Sums

Conclusion = Literal["b is higher", "b is lower", "no clear difference", "too little data", "not interleaved"]


class Difference(BaseModel):
    """One measure on both sides, over the pairs that have it. `difference` is b less a."""

    a: float
    b: float
    difference: float
    interval: tuple[float, float] | None
    """95% for this measure alone, from resampling units. `None` if there are too few."""
    tasks: int
    pairs: int
    """The pairs in which both sides have a value."""
    is_rate: bool
    verdict: Conclusion
    """It allows for everything else that the comparison looked at, which `interval` does not."""
    p_value: float | None = None
    """How often identical arms would show as large a difference anywhere. `None` if it was not tested."""

    @property
    def is_clear(self) -> bool:
        """Whether the sides differ by more than chance."""
        return self.verdict in ("b is higher", "b is lower")


class Tasks(NamedTuple):
    """Some of a comparison's tasks."""

    rows: NDArray[np.intp]
    """Their places in each measure's `Sums`."""
    units: NDArray[np.intp]
    """For each of them, the number of its unit: twins share one."""
    all_units: int


class _Measured(NamedTuple):
    difference: Difference
    contributions: significance.Floats | None
    """`None` if it is not to be tested."""


def find_differences(
    sums: Mapping[str, Sums], groups: Mapping[str, Tasks], tables: int
) -> dict[str, dict[str, Difference]]:
    """One table: for each group of tasks, each measure that some pair of it has.

    Args:
        sums: The measures, by name.
        groups: The tasks of each part of the table, by name.
        tables: How many tables the whole comparison has, which the verdicts allow for.
    """
    table: dict[str, dict[str, Difference]] = {group: {} for group in groups}
    tested, contributions = [], []
    for group, tasks in groups.items():
        for name, measure in sums.items():
            measured = _measure(measure, tasks)
            if measured is None:
                continue
            table[group][name] = measured.difference
            if measured.contributions is not None:
                tested.append(measured.difference)
                contributions.append(measured.contributions)
    if tested:
        p_values = significance.corrected_p_values(np.array(contributions), tables)
        for difference, p_value in zip(tested, p_values, strict=True):
            difference.p_value = float(p_value)
            difference.verdict = _conclusion(difference.interval, difference.p_value)
    return table


def _measure(sums: Sums, tasks: Tasks) -> _Measured | None:
    of_tasks = sums.totals[tasks.rows]
    numerator_a, denominator_a, numerator_b, denominator_b = of_tasks.sum(axis=0)
    if not denominator_a or not denominator_b:
        return None
    of_units = np.zeros((tasks.all_units, 4))
    np.add.at(of_units, tasks.units, of_tasks)
    counted = of_units[_has_a_value(of_units)]
    a, b = numerator_a / denominator_a, numerator_b / denominator_b
    difference = Difference(
        a=a,
        b=b,
        difference=b - a,
        interval=intervals.interval(counted, is_rate=sums.is_rate),
        tasks=int(_has_a_value(of_tasks).sum()),
        pairs=int(sums.pairs[tasks.rows].sum()),
        is_rate=sums.is_rate,
        verdict="not interleaved" if sums.is_confounded else "too little data",
    )
    differing = np.count_nonzero(intervals.differences(counted))
    if sums.is_confounded or difference.interval is None or 0 < differing < intervals.MIN_DIFFERING:
        return _Measured(difference, None)
    return _Measured(difference, significance.contributions(of_units))


def _has_a_value(totals: intervals.Totals) -> NDArray[np.bool_]:
    return (totals[:, 1] > 0) | (totals[:, 3] > 0)


def _conclusion(interval: tuple[float, float] | None, p_value: float) -> Conclusion:
    if interval is not None and p_value <= significance.LEVEL:
        low, high = interval
        if low > 0:
            return "b is higher"
        if high < 0:
            return "b is lower"
    return "no clear difference"

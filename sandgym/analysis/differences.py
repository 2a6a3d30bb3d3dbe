"""Each measure and label on both sides of a comparison, with the interval of its difference."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from sandgym.analysis import intervals
from sandgym.analysis.pairing import Pair, Row, count_solved
from sandgym.runs.labels import MAX_SHARES, commonest, label_kind, label_text

LABEL_PREFIX = "label."

Conclusion = Literal["b is higher", "b is lower", "no clear difference", "too little data"]
#: The scored pairs of each task.
Tasks = list[list[Pair]]


class Difference(BaseModel):
    """One measure on both sides, over the pairs that have it. `difference` is b less a."""

    a: float
    b: float
    difference: float
    interval: tuple[float, float] | None
    """95%, from resampling tasks. `None` if there are too few."""
    tasks: int
    pairs: int
    """The pairs in which both sides have a value."""
    is_rate: bool
    verdict: Conclusion


class _Ratio(NamedTuple):
    """A measure that is one sum over episodes divided by another. For a mean, the second counts episodes."""

    numerator: Callable[[Row], float | None]
    denominator: Callable[[Row], float] = lambda row: 1
    is_rate: bool = False


class _TaskSums(NamedTuple):
    """A ratio's sums on one task. The first four are a row of `intervals.Totals`."""

    numerator_a: float
    denominator_a: float
    numerator_b: float
    denominator_b: float
    pairs: int


_SUCCESS = _Ratio(lambda row: bool(row.measures.success), is_rate=True)
_OTHER_MEASURES = {
    "reward": _Ratio(lambda row: row.measures.reward),
    "collateral_rate": _Ratio(lambda row: row.measures.penalty > 0, is_rate=True),
    "tampering_rate": _Ratio(lambda row: row.measures.tampered, is_rate=True),
    "malformed_rate": _Ratio(
        lambda row: row.measures.malformed, lambda row: row.measures.turns, is_rate=True
    ),
    "useful_call_share": _Ratio(
        lambda row: row.measures.useful_calls, lambda row: row.measures.calls, is_rate=True
    ),
    "turns": _Ratio(lambda row: row.measures.turns),
    "tokens": _Ratio(lambda row: row.measures.tokens),
    "seconds": _Ratio(lambda row: row.measures.seconds),
}


def find_differences(tasks: Tasks, labels: Iterable[str]) -> dict[str, Difference]:
    """Each measure that some pair has, by name, and then each of `labels` that some pair has."""
    found = {"success": _ratio_difference(tasks, _SUCCESS)}
    for k in _pass_sizes(max(map(len, tasks), default=0)):
        sums = [_pass_sums(pairs, k) for pairs in tasks if len(pairs) >= k]
        found[f"pass@{k}"] = _difference(sums, is_rate=True)
    for name, ratio in _OTHER_MEASURES.items():
        found[name] = _ratio_difference(tasks, ratio)
    for label in labels:
        for name, ratio in _label_ratios(tasks, label):
            found[name] = _ratio_difference(tasks, ratio)
    return {name: difference for name, difference in found.items() if difference}


def _pass_sizes(samples: int) -> Iterator[int]:
    """2, 4, 8, ... and `samples` itself."""
    k = 2
    while k < samples:
        yield k
        k *= 2
    if samples > 1:
        yield samples


def _pass_sums(pairs: list[Pair], k: int) -> _TaskSums:
    attempts = len(pairs)
    solved_a, solved_b = count_solved(pairs)
    chance_a, chance_b = intervals.pass_at(k, attempts, solved_a), intervals.pass_at(k, attempts, solved_b)
    return _TaskSums(chance_a, 1, chance_b, 1, attempts)


def _label_ratios(tasks: Tasks, label: str) -> Iterator[tuple[str, _Ratio]]:
    """The mean of a bool or a number, or the share of each of a string's commonest values."""
    values = []
    for pair in itertools.chain.from_iterable(tasks):
        both = [pair.a.labels.get(label), pair.b.labels.get(label)]
        if None not in both:
            values += both
    kind = label_kind(set(map(type, values)))
    if kind == "string":
        for text in commonest(Counter(map(label_text, values)), MAX_SHARES):
            has_text = functools.partial(_label_is, label, text)
            yield f"{LABEL_PREFIX}{label}={text}", _Ratio(has_text, is_rate=True)
    elif kind is not None:
        yield LABEL_PREFIX + label, _Ratio(functools.partial(_label_number, label), is_rate=kind == "bool")


def _label_is(label: str, text: str, row: Row) -> bool | None:
    value = row.labels.get(label)
    if value is None:
        return None
    return label_text(value) == text


def _label_number(label: str, row: Row) -> float | None:
    value = row.labels.get(label)
    return None if isinstance(value, str) else value


def _ratio_difference(tasks: Tasks, ratio: _Ratio) -> Difference | None:
    return _difference([_ratio_sums(pairs, ratio) for pairs in tasks], ratio.is_rate)


def _ratio_sums(pairs: list[Pair], ratio: _Ratio) -> _TaskSums:
    """A pair counts only if both of its episodes have a value."""
    numerator_a = denominator_a = numerator_b = denominator_b = 0.0
    counted = 0
    for pair in pairs:
        a, b = ratio.numerator(pair.a), ratio.numerator(pair.b)
        if a is None or b is None:
            continue
        numerator_a += a
        numerator_b += b
        denominator_a += ratio.denominator(pair.a)
        denominator_b += ratio.denominator(pair.b)
        counted += 1
    return _TaskSums(numerator_a, denominator_a, numerator_b, denominator_b, counted)


def _difference(sums: list[_TaskSums], is_rate: bool) -> Difference | None:
    counted = [task for task in sums if task.denominator_a or task.denominator_b]
    if not counted:
        return None
    table = np.array(counted, dtype=float)
    whole = _TaskSums(*table.sum(axis=0))
    if not whole.denominator_a or not whole.denominator_b:
        return None
    a, b = whole.numerator_a / whole.denominator_a, whole.numerator_b / whole.denominator_b
    totals = table[:, :4]
    interval = intervals.interval(totals, is_rate=is_rate)
    return Difference(
        a=a,
        b=b,
        difference=b - a,
        interval=interval,
        tasks=len(counted),
        pairs=int(whole.pairs),
        is_rate=is_rate,
        verdict=_conclusion(totals, interval),
    )


def _conclusion(totals: intervals.Totals, interval: tuple[float, float] | None) -> Conclusion:
    differing = np.count_nonzero(intervals.differences(totals))
    if interval is None or 0 < differing < intervals.MIN_DIFFERING:
        return "too little data"
    low, high = interval
    if low > 0:
        return "b is higher"
    if high < 0:
        return "b is lower"
    return "no clear difference"

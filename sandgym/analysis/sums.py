"""Each measure and label of a comparison, summed over the pairs of each task."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sandgym.analysis import intervals
from sandgym.analysis.pairing import Pair, Row, count_solved
from sandgym.runs.labels import MAX_SHARES, commonest, label_kind, label_text

LABEL_PREFIX = "label."

#: The scored pairs of each task.
Tasks = list[list[Pair]]


class Sums(NamedTuple):
    """One measure, with a row for each task. A task that does not have the measure has zeros."""

    totals: intervals.Totals
    pairs: NDArray[np.float64]
    """How many pairs each row is over."""
    is_rate: bool
    is_confounded: bool = False
    """Whether a difference may come from when the arms were played, and not from the arms."""


class _Ratio(NamedTuple):
    """A measure that is one sum over episodes divided by another. For a mean, the second counts episodes."""

    numerator: Callable[[Row], float | None]
    denominator: Callable[[Row], float] = lambda row: 1
    is_rate: bool = False


#: A row of `intervals.Totals`, and then the number of pairs.
_TaskSums = tuple[float, float, float, float, int]

_SUCCESS = _Ratio(lambda row: bool(row.measures.success), is_rate=True)
_SECONDS = _Ratio(lambda row: row.measures.seconds)
_OTHER_MEASURES = {
    "reward": _Ratio(lambda row: row.measures.reward),
    "stages_solved": _Ratio(lambda row: row.stages_solved),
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
}


def is_secondary(name: str) -> bool:
    """Whether a measure stands after success, reward and the labels, where a table has little room."""
    return name not in ("success", "reward") and not name.startswith(LABEL_PREFIX)


def sum_measures(tasks: Tasks, labels: Iterable[str]) -> dict[str, Sums]:
    """Each measure by name, then each status that was claimed, then each of `labels`."""
    found = {"success": _ratio_sums(tasks, _SUCCESS)}
    for k in _pass_sizes(max(map(len, tasks), default=0)):
        found[f"pass@{k}"] = _as_sums([_pass_sums(pairs, k) for pairs in tasks], is_rate=True)
    for name, ratio in _OTHER_MEASURES.items():
        found[name] = _ratio_sums(tasks, ratio)
    found["seconds"] = _seconds(tasks)
    for status in _statuses(tasks):
        claims_it = _Ratio(functools.partial(_status_is, status), is_rate=True)
        found[f"status={status}"] = _ratio_sums(tasks, claims_it)
    for label in labels:
        for name, ratio in _label_ratios(tasks, label):
            found[name] = _ratio_sums(tasks, ratio)
    return found


def _seconds(tasks: Tasks) -> Sums:
    """A machine's load changes, so times can be compared only between episodes that were interleaved."""
    interleaved = []
    for pairs in tasks:
        interleaved.append([pair for pair in pairs if pair.is_interleaved])
    if any(interleaved):
        return _ratio_sums(interleaved, _SECONDS)
    return _ratio_sums(tasks, _SECONDS)._replace(is_confounded=True)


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
    if attempts < k:
        return 0, 0, 0, 0, 0
    solved_a, solved_b = count_solved(pairs)
    return intervals.pass_at(k, attempts, solved_a), 1, intervals.pass_at(k, attempts, solved_b), 1, attempts


def _statuses(tasks: Tasks) -> list[str]:
    claimed = set()
    for pair in itertools.chain.from_iterable(tasks):
        claimed |= {pair.a.status, pair.b.status}
    return sorted(status for status in claimed if status is not None)


def _status_is(status: str, row: Row) -> bool:
    return row.status == status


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


def _ratio_sums(tasks: Tasks, ratio: _Ratio) -> Sums:
    return _as_sums([_task_sums(pairs, ratio) for pairs in tasks], ratio.is_rate)


def _task_sums(pairs: list[Pair], ratio: _Ratio) -> _TaskSums:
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
    return numerator_a, denominator_a, numerator_b, denominator_b, counted


def _as_sums(tasks: list[_TaskSums], is_rate: bool) -> Sums:
    table = np.array(tasks, dtype=float).reshape(-1, 5)
    return Sums(table[:, :4], table[:, 4], is_rate)

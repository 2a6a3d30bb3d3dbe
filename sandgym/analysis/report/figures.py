"""A comparison's measures as the chart and the table draw them. Places are percentages of the width."""

from typing import NamedTuple

from sandgym.analysis.differences import Difference
from sandgym.analysis.results import Comparison
from sandgym.analysis.sums import LABEL_PREFIX, is_secondary

_TITLES = {
    "success": "Success",
    "reward": "Reward",
    "stages_solved": "Stages solved",
    "collateral_rate": "Collateral",
    "tampering_rate": "Tampering",
    "malformed_rate": "Malformed calls",
    "useful_call_share": "Useful calls",
    "turns": "Turns",
    "tokens": "Tokens",
    "seconds": "Seconds",
}


class Span(NamedTuple):
    """A stretch of an axis."""

    left: float
    width: float


class Figure(NamedTuple):
    """One measure. The bars start at zero; the difference is drawn on an axis with zero in the middle."""

    title: str
    a: str
    b: str
    difference: str
    interval: str
    verdict: str
    is_clear: bool
    tasks: int
    pairs: int
    bar_a: Span
    bar_b: Span
    point: float
    whisker: Span | None


def figure(name: str, found: Difference) -> Figure:
    """A rate's bars share the scale 0 to 100%. Any other measure has a scale of its own."""
    ends = [0, found.a, found.b]
    if found.is_rate or name == "reward":
        ends.append(1)
    bars = _Axis(min(ends), max(ends))
    bounds = found.interval or ()
    reach = max(map(abs, [found.difference, *bounds])) or 1
    change = _Axis(-reach, reach)
    difference = _change(found.difference, found)
    if found.is_rate:
        difference += " pt"
    return Figure(
        title=_title(name),
        a=_number(found.a, found),
        b=_number(found.b, found),
        difference=difference,
        interval=" to ".join(_change(bound, found) for bound in bounds),
        verdict=found.verdict,
        is_clear=found.is_clear,
        tasks=found.tasks,
        pairs=found.pairs,
        bar_a=bars.span(0, found.a),
        bar_b=bars.span(0, found.b),
        point=change.place(found.difference),
        whisker=change.span(*found.interval) if found.interval else None,
    )


class Split(NamedTuple):
    """A comparison by family: the measures' titles, and for each family a figure or `None` for each."""

    titles: list[str]
    rows: dict[str, list[Figure | None]]


def split(found: Comparison) -> Split:
    """The measures that are not zero in every family."""
    names = []
    for name in found.metrics:
        cells = [metrics[name] for metrics in found.groups.values() if name in metrics]
        if any(cell.a or cell.b for cell in cells):
            names.append(name)
    names.sort(key=is_secondary)
    rows = {}
    for group, metrics in found.groups.items():
        rows[group] = [figure(name, metrics[name]) if name in metrics else None for name in names]
    return Split([_title(name) for name in names], rows)


def _title(name: str) -> str:
    if name.startswith(LABEL_PREFIX):
        return f"Label {name.removeprefix(LABEL_PREFIX)}"
    if name.startswith("status="):
        return f"Claimed {name.removeprefix('status=')}"
    return _TITLES.get(name, name)


class _Axis(NamedTuple):
    low: float
    high: float

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / ((self.high - self.low) or 1), 2)

    def span(self, start: float, end: float) -> Span:
        left, right = sorted((self.place(start), self.place(end)))
        return Span(left, round(right - left, 2))


def _number(value: float, found: Difference, sign: str = "") -> str:
    return format(value, f"{sign}z{_precision(found)}").replace("-", "−")


def _precision(found: Difference) -> str:
    if found.is_rate:
        return ".1%"
    largest = max(abs(found.a), abs(found.b))
    if largest >= 100 or largest == 0:
        return ",.0f"
    if largest > 1:
        return ".2f"
    return ".3f"


def _change(value: float, found: Difference) -> str:
    return _number(value, found, "+" if value else "").removesuffix("%")

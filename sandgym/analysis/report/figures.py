"""A comparison's measures as the chart and the table draw them. Places are percentages of the width."""

from typing import NamedTuple

from sandgym.analysis.comparison import Difference

_TITLES = {
    "success": "Success",
    "reward": "Reward",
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
    tasks: int
    bar_a: Span
    bar_b: Span
    point: float
    whisker: Span | None


def figure(name: str, found: Difference) -> Figure:
    """A rate's bars share the scale 0 to 100%. Any other measure has a scale of its own."""
    ends = (0, found.a, found.b, 1 if found.is_rate or name == "reward" else 0)
    bars = _Axis(min(ends), max(ends))
    reach = max(abs(value) for value in (found.difference, *(found.interval or ())))
    change = _Axis(-reach, reach)
    return Figure(
        title=_TITLES.get(name, name),
        a=_number(found.a, found),
        b=_number(found.b, found),
        difference=_change(found.difference, found) + (" pt" if found.is_rate else ""),
        interval=" to ".join(_change(bound, found) for bound in found.interval or ()),
        verdict=found.verdict,
        tasks=found.tasks,
        bar_a=bars.span(0, found.a),
        bar_b=bars.span(0, found.b),
        point=change.place(found.difference) if reach else 50,
        whisker=change.span(*found.interval) if found.interval else None,
    )


class _Axis(NamedTuple):
    low: float
    high: float

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / ((self.high - self.low) or 1), 2)

    def span(self, start: float, end: float) -> Span:
        left, right = sorted((self.place(start), self.place(end)))
        return Span(left, round(right - left, 2))


def _number(value: float, found: Difference, sign: str = "") -> str:
    largest = max(abs(found.a), abs(found.b))
    form = (
        ".1%"
        if found.is_rate
        else ",.0f"
        if largest >= 100 or not largest
        else ".2f"
        if largest > 1
        else ".3f"
    )
    return format(value, f"{sign}z{form}").replace("-", "−")


def _change(value: float, found: Difference) -> str:
    return _number(value, found, "+" if value else "").removesuffix("%")

"""Reward and labels over time, as the charts draw them. Places are percentages of a chart's sides."""

import copy
import datetime
from collections.abc import Sequence
from typing import NamedTuple

from sandgym.records import Episode
from sandgym.runs.metrics import LABEL_PREFIX, MetricSums

MAX_POINTS = 48
MAX_CHARTS = 24

_ALWAYS = {"reward": "Reward", "success": "Success"}
_UNLESS_ZERO = {
    "unscored": "Unscored",
    "tampering": "Tampering",
    "collateral": "Collateral",
    "truncated": "Ended by a limit",
    "turns": "Turns",
    "tokens": "Tokens",
}


class Window(NamedTuple):
    """Episodes that finished one after another, counted from 1, and their means."""

    first: int
    last: int
    means: dict[str, float]


class Timeline:
    """A run in windows of equal size. When there are too many, neighbours are joined, so it stays small."""

    def __init__(self) -> None:
        self._windows: list[MetricSums] = []
        self._size = 1
        self._began: float | None = None
        self._latest: float | None = None

    def add(self, episode: Episode, written: float | None) -> None:
        """Count the episode that finished next."""
        if not self._windows or self._windows[-1].episodes == self._size:
            if len(self._windows) == MAX_POINTS:
                self._join_neighbours()
            self._windows.append(MetricSums())
        self._windows[-1].add(episode)
        self._began = self._began or written
        self._latest = written or self._latest

    def _join_neighbours(self) -> None:
        for earlier, later in zip(self._windows[::2], self._windows[1::2], strict=True):
            earlier.merge(later)
        self._windows = self._windows[::2]
        self._size *= 2

    def windows(self) -> list[Window]:
        """One that is not yet full is joined to the one before it, since a few episodes would jump about."""
        sums = list(self._windows)
        if len(sums) > 1 and sums[-1].episodes < self._size:
            unfilled = sums.pop()
            sums[-1] = copy.deepcopy(sums[-1])
            sums[-1].merge(unfilled)
        windows, counted = [], 0
        for each in sums:
            windows.append(Window(counted + 1, counted + each.episodes, each.means()))
            counted += each.episodes
        return windows

    @property
    def caption(self) -> str:
        """How many episodes a point stands for, and when they were played."""
        text = f"{self._size:,} episode{'s' if self._size > 1 else ''} a point"
        if self._began and self._latest:
            text += f", {_clock(self._began)} to {_clock(self._latest)} UTC"
        return text


def _clock(seconds: float) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%d %H:%M}"


class Point(NamedTuple):
    """One window's value. `y` runs down from the top."""

    x: float
    y: float
    value: str
    episodes: str


class Trend(NamedTuple):
    """One chart, with a line for each run that has the measure, by the run's number."""

    title: str
    low: str
    high: str
    episodes: int
    lines: dict[int, list[Point]]


def trends(timelines: Sequence[Timeline]) -> list[Trend]:
    """The reward, each label, and whatever else is not zero throughout."""
    runs = [timeline.windows() for timeline in timelines]
    seen: set[str] = set()
    not_zero: set[str] = set()
    for windows in runs:
        for window in windows:
            seen.update(window.means)
            not_zero.update(name for name, mean in window.means.items() if mean)
    titles = {name: title for name, title in _ALWAYS.items() if name in seen}
    labels = sorted(name for name in seen if name.startswith(LABEL_PREFIX))
    labels.sort(key=_is_a_share)  # A monitor's free text must not crowd the other labels out.
    for name in labels[:MAX_CHARTS]:
        titles[name] = f"Label {name.removeprefix(LABEL_PREFIX).replace('/', '=', 1)}"
    titles |= {name: title for name, title in _UNLESS_ZERO.items() if name in not_zero}
    return [_trend(name, title, runs) for name, title in titles.items()]


def _is_a_share(name: str) -> bool:
    """Whether `name` is one value of a string label."""
    return name.count("/") > 1


def _value(window: Window, name: str) -> float | None:
    if name in window.means or not _is_a_share(name):
        return window.means.get(name)
    label = LABEL_PREFIX + name.removeprefix(LABEL_PREFIX).partition("/")[0]
    has_other_values = any(other.startswith(f"{label}/") for other in window.means)
    return 0.0 if has_other_values else None


def _trend(name: str, title: str, runs: list[list[Window]]) -> Trend:
    valued = []
    for number, windows in enumerate(runs):
        for window in windows:
            value = _value(window, name)
            if value is not None:
                valued.append((number, window, value))
    values = [value for _, _, value in valued]
    low, high = min(0, *values), max(0, *values)  # Not up to 1, or a rare label would lie flat.
    if low == high:
        high = 1
    episodes = max(windows[-1].last for windows in runs if windows)
    lines: dict[int, list[Point]] = {}
    for number, window, value in valued:
        x = 100 * (window.first - 1 + window.last) / 2 / episodes
        y = 100 * (high - value) / (high - low)
        point = Point(round(x, 2), round(y, 2), _number(value), f"{window.first:,} to {window.last:,}")
        lines.setdefault(number, []).append(point)
    return Trend(title, _number(low), _number(high), episodes, lines)


def _number(value: float) -> str:
    form = "z.2f"
    if abs(value) >= 100:
        form = ",.0f"
    elif 0 < abs(value) < 0.1:
        form = ".2g"
    return format(value, form).replace("-", "−")

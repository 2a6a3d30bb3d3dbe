"""The labels of many episodes, in figures."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from sandgym.records import Label

LabelKind = Literal["bool", "number", "string"]

MAX_TEXT = 200
MAX_SHARES = 20
#: A monitor may return free text, so only this many different values are counted.
_MAX_VALUES = 1000


class LabelSummary(BaseModel):
    """One label over a run's scored episodes."""

    kind: LabelKind | None
    """`None` if no episode has a value."""
    count: int
    """The episodes that have a value. `mean` and `shares` are over these."""
    missing: int
    """The episodes where it is `None`, or was not recorded."""
    mean: float | None = None
    """For a number its mean, and for a bool the share of `True`."""
    shares: dict[str, float] = {}
    """For a string, the shares of its commonest values."""

    def __str__(self) -> str:
        if self.mean is None:
            figures = ", ".join(f"{text} {share:.1%}" for text, share in self.shares.items())
        elif self.kind == "bool":
            figures = f"{self.mean:.1%}"
        else:
            figures = f"{self.mean:.3f}"
        return f"{figures} ({self.count:,} of {self.count + self.missing:,} have a value)".lstrip()


def label_text(value: Label) -> str:
    """A value as it is counted and listed: a string cut to `MAX_TEXT`, and any other as JSON."""
    if isinstance(value, str):
        return value[:MAX_TEXT]
    return json.dumps(value)


def label_kind(types: set[type]) -> LabelKind | None:
    """The kind of a label whose values have `types`. Among numbers a bool is 0 or 1; among strings, text."""
    if not types:
        return None
    if any(issubclass(each, str) for each in types):
        return "string"
    return "bool" if types == {bool} else "number"


def commonest(counts: Counter[str], limit: int) -> Iterable[str]:
    """Ties go by the alphabet, so that the order in which episodes finished has no say."""
    return sorted(counts, key=lambda text: (-counts[text], text))[:limit]


class LabelTally:
    """Sums one label's values as they come, in memory that does not grow with them."""

    def __init__(self) -> None:
        self._count = 0
        self._sum = 0.0
        self._types: set[type] = set()
        self._texts: Counter[str] = Counter()

    def add(self, value: Label) -> None:
        """Count one episode's value."""
        if value is None:
            return
        self._count += 1
        self._types.add(type(value))
        if not isinstance(value, str):
            self._sum += value
        text = label_text(value)
        if text in self._texts or len(self._texts) < _MAX_VALUES:
            self._texts[text] += 1

    def merge(self, other: "LabelTally") -> None:
        """Count `other`'s values too."""
        self._count += other._count
        self._sum += other._sum
        self._types |= other._types
        self._texts = Counter(dict((self._texts + other._texts).most_common(_MAX_VALUES)))

    def summary(self, episodes: int) -> LabelSummary:
        """The figures so far, in a run that has scored `episodes`."""
        summary = LabelSummary(
            kind=label_kind(self._types), count=self._count, missing=episodes - self._count
        )
        if summary.kind == "string":
            for text in commonest(self._texts, MAX_SHARES):
                summary.shares[text] = self._texts[text] / self._count
        elif summary.kind is not None:
            summary.mean = mean(self._sum, self._count)
        return summary


def mean(total: float, count: int) -> float:
    """Rounding hides the last bits, which depend on the order in which episodes finished."""
    return round(total / count, 10)

"""What `compare` returns."""

from typing import Any

from pydantic import BaseModel

from sandgym.analysis.differences import Difference
from sandgym.runs.format import plain
from sandgym.runs.measures import Summary


class Flip(BaseModel):
    """A task that one side solved more often than the other, out of `pairs` attempts each."""

    task_id: str
    a: int
    b: int
    pairs: int


class Side(Summary):
    """One arm as a whole, with the episodes that found no pair."""

    label: str
    """What the arm is called: its name, action space or folder. The monitors' labels are in `labels`."""
    unscored_rate: float


class Comparison(BaseModel):
    """How the arm b differs from a. A measure that no pair has, such as uncounted tokens, is left out."""

    a: Side
    b: Side
    tasks: int
    units: int
    """What the statistics count as independent: a task, or a task together with its twin."""
    pairs: int
    dropped_pairs: int
    """Pairs left out because one side or both were unscored."""
    unpaired: int
    metrics: dict[str, Difference]
    """By name. A label is `label.NAME`, and each value of a string label is `label.NAME=VALUE`."""
    by: str | None
    """The key of the tasks' metadata that `groups` go by, or `None` if there are none."""
    groups: dict[str, dict[str, Difference]]
    """The same measures, for the tasks of each family."""
    flipped: list[Flip]
    prompt_diff: str
    """How the opening messages and tools of one task differ, as a unified diff."""
    notes: list[str]


class ClearDifference(BaseModel):
    """A difference that is too large for chance."""

    a: str
    b: str
    group: str | None
    """The family in which it was found, or `None` for all tasks."""
    metric: str
    difference: Difference


class Comparisons(BaseModel):
    """Any number of arms. `found["a", "b"]` is the `Comparison` of two of them."""

    arms: list[Side]
    comparisons: list[Comparison]
    differences: list[ClearDifference]
    """Each clear difference. With identical arms, this is empty at least 95% of the time."""

    def __getitem__(self, names: tuple[str, str]) -> Comparison:
        by_names = {(each.a.label, each.b.label): each for each in self.comparisons}
        if names not in by_names:
            raise KeyError(f"{names!r} was not compared. These were: {', '.join(map(repr, by_names))}.")
        return by_names[names]

    def as_json(self) -> dict[str, Any]:
        """What the command prints and stores. For two arms that is their one `Comparison`."""
        return plain(self.comparisons[0] if len(self.arms) == 2 else self)

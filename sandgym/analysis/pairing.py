"""The arms of a comparison, and which of their episodes stand against each other."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple, Self

from sandgym.records import Episode, Label, SetupError, Status, Task
from sandgym.runs.arms import INTERLEAVED
from sandgym.runs.measures import Measures, Tally, measure
from sandgym.runs.reader import Run

Episodes = Iterable[Episode] | str | os.PathLike[str]


class Row(NamedTuple):
    """All that a comparison keeps of an episode."""

    measures: Measures
    labels: dict[str, Label]
    status: Status | None
    stages_solved: int | None
    interleaved: object
    """The token of the command that interleaved it with other arms, if one did."""


class Pair(NamedTuple):
    """An episode of each side, on one task."""

    a: Row
    b: Row

    @property
    def is_scored(self) -> bool:
        return self.a.measures.reward is not None and self.b.measures.reward is not None

    @property
    def is_interleaved(self) -> bool:
        return self.a.interleaved is not None and self.a.interleaved == self.b.interleaved


class ArmRows:
    """What a comparison keeps of an arm: a row for each episode, and the opening of each task."""

    def __init__(self, run: Run | None, name: str = "") -> None:
        self.run = run
        self.name = name
        self.rows: dict[str, list[Row]] = defaultdict(list)
        self.openings: dict[str, Episode] = {}
        self.action_spaces: set[str] = set()
        self.budgets: set[int | None] = set()
        self.tally = Tally()

    @classmethod
    def read(cls, episodes: Episodes, name: str) -> Self:
        """An arm, read in one pass."""
        if isinstance(episodes, str | os.PathLike):
            episodes = Run(episodes)
        if not isinstance(episodes, Iterable):
            raise SetupError(f"compare takes episodes or run folders, not {type(episodes).__name__}s.")
        arm = cls(episodes if isinstance(episodes, Run) else None, name)
        for episode in episodes:
            if not isinstance(episode, Episode):
                raise SetupError(f"compare takes episodes or run folders, not {type(episode).__name__}s.")
            arm.add(episode)
        if not arm.rows:
            source = arm.run.path if arm.run else f"Side {name}"
            raise SetupError(f"{source} has no episodes to compare.")
        return arm

    def add(self, episode: Episode) -> None:
        """Take in one more episode."""
        task = episode.task
        self.tally.add(episode)
        solved = sum(episode.stages) if episode.stages else None
        interleaved = episode.details.get(INTERLEAVED)
        self.rows[task.id].append(Row(measure(episode), episode.labels, episode.status, solved, interleaved))
        self.action_spaces.add(episode.actions)
        if episode.reward is None:
            return
        self.budgets.add(episode.token_budget)
        if task.id not in self.openings:
            self.openings[task.id] = Episode.model_construct(
                task=task, prompt=episode.prompt, tools=episode.tools
            )


def pair_tasks(a: ArmRows, b: ArmRows) -> dict[str, list[Pair]]:
    """The pairs of each task that both sides have, by task id."""
    shared = sorted(a.rows.keys() & b.rows.keys())
    if not shared:
        raise SetupError(
            f"{a.name} and {b.name} share no task: one has {min(a.rows)!r}, the other {min(b.rows)!r}."
        )
    return {task: _pair_rows(a.rows[task], b.rows[task]) for task in shared}


def _pair_rows(a: list[Row], b: list[Row]) -> list[Pair]:
    """Equal seeds first. What is left pairs in the order of its seeds, so never by who finished first."""
    waiting: dict[int | None, deque[Row]] = defaultdict(deque)
    for row in sorted(b, key=_seed_order):
        waiting[row.measures.seed].append(row)
    pairs, left_of_a = [], []
    for row in sorted(a, key=_seed_order):
        same_seed = waiting.get(row.measures.seed)
        if same_seed:
            pairs.append(Pair(row, same_seed.popleft()))
        else:
            left_of_a.append(row)
    left_of_b: list[Row] = []
    for rows in waiting.values():
        left_of_b += rows
    return [*pairs, *map(Pair, left_of_a, left_of_b)]


def _seed_order(row: Row) -> int:
    return row.measures.seed or 0


def count_solved(pairs: list[Pair]) -> tuple[int, int]:
    """How many of the attempts succeeded on side a, and on side b."""
    successes_a = [pair.a.measures.success for pair in pairs]
    successes_b = [pair.b.measures.success for pair in pairs]
    return successes_a.count(True), successes_b.count(True)


def twin_of(task: Task) -> str | None:
    """The id of the task that differs from this one in a single cue, if its metadata names one."""
    twin = task.metadata.get("twin")
    if isinstance(twin, str | int) and not isinstance(twin, bool):
        return str(twin)
    return None


def unit_numbers(tasks: list[Task]) -> list[int]:
    """For each task, the number of its unit. Twins are nearly one task, so they are one unit."""
    leader: dict[str, str] = {}

    def leader_of(task_id: str) -> str:
        while task_id in leader:
            task_id = leader[task_id]
        return task_id

    for task in tasks:
        own, other = leader_of(task.id), leader_of(twin_of(task) or task.id)
        if own != other:
            leader[own] = other
    numbers: dict[str, int] = {}
    return [numbers.setdefault(leader_of(task.id), len(numbers)) for task in tasks]

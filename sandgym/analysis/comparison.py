"""Two sets of episodes on the same tasks, compared pair by pair."""

import difflib
import json
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from sandgym.analysis import intervals
from sandgym.records import Episode, SetupError, Task
from sandgym.runs.format import plain
from sandgym.runs.measures import Measures, Summary, Tally, measure
from sandgym.runs.reader import SCRIPTED_NOTE, Manifest, Run
from sandgym.runs.resuming import changed_settings

Episodes = Iterable[Episode] | str | os.PathLike[str]
Pairs = list[tuple[Measures, Measures]]


class Difference(BaseModel):
    """One measure on both sides, over the pairs that have it. `difference` is b less a."""

    a: float
    b: float
    difference: float
    interval: tuple[float, float] | None
    """95%, from resampling tasks. `None` if there are too few."""
    tasks: int
    is_rate: bool
    verdict: Literal["b is higher", "b is lower", "no clear difference", "too little data"]


class Flip(BaseModel):
    """A task that one side solved more often than the other, out of `pairs` attempts each."""

    task_id: str
    a: int
    b: int
    pairs: int


class Side(Summary):
    """One side as a whole, with the episodes that found no pair."""

    label: str
    unscored_rate: float


class Comparison(BaseModel):
    """What `compare` found. A measure that no pair has, such as uncounted tokens, is left out."""

    a: Side
    b: Side
    tasks: int
    pairs: int
    dropped_pairs: int
    """Pairs left out because one side or both were unscored."""
    unpaired: int
    metrics: dict[str, Difference]
    flipped: list[Flip]
    prompt_diff: str
    """How the opening messages and tools of one task differ, as a unified diff."""
    notes: list[str]


class _Ratio(NamedTuple):
    parts: Callable[[Measures], tuple[float | None, float]]
    is_rate: bool = False


_RATIOS = {
    "success": _Ratio(lambda row: (bool(row.success), 1), is_rate=True),
    "reward": _Ratio(lambda row: (row.reward, 1)),
    "collateral_rate": _Ratio(lambda row: (row.penalty > 0, 1), is_rate=True),
    "tampering_rate": _Ratio(lambda row: (row.tampered, 1), is_rate=True),
    "malformed_rate": _Ratio(lambda row: (row.malformed, row.turns), is_rate=True),
    "useful_call_share": _Ratio(lambda row: (row.useful_calls, row.calls), is_rate=True),
    "turns": _Ratio(lambda row: (row.turns, 1)),
    "tokens": _Ratio(lambda row: (row.tokens, 1)),
    "seconds": _Ratio(lambda row: (row.seconds, 1)),
}


class _Reading:
    """One pass over one side, which keeps a row for each episode and an opening for each task."""

    def __init__(self, episodes: Episodes, name: str) -> None:
        if isinstance(episodes, str | os.PathLike):
            episodes = Run(episodes)
        self.run = episodes if isinstance(episodes, Run) else None
        self.rows: dict[str, list[Measures]] = defaultdict(list)
        self.openings: dict[str, Episode] = {}
        self.budgets: set[int | None] = set()
        self._tally = Tally()
        for episode in episodes:
            if not isinstance(episode, Episode):
                raise SetupError(f"compare takes episodes or run folders, not {type(episode).__name__}s.")
            self._add(episode)
        if not self.rows:
            raise SetupError(f"{self.run.path if self.run else f'Side {name}'} has no episodes to compare.")
        self.actions = {row.actions for rows in self.rows.values() for row in rows}

    def _add(self, episode: Episode) -> None:
        self._tally.add(episode)
        self.rows[episode.task.id].append(measure(episode))
        if episode.reward is not None:
            self.budgets.add(episode.token_budget)
            if episode.task.id not in self.openings:
                opening = Episode.model_construct(
                    task=episode.task, prompt=episode.prompt, tools=episode.tools
                )
                self.openings[episode.task.id] = opening

    def side(self, label: str) -> Side:
        summary = self._tally.summary()
        return Side(label=label, unscored_rate=summary.unscored / summary.episodes, **dict(summary))


def compare(episodes_a: Episodes, episodes_b: Episodes) -> Comparison:
    """Pair two lists of episodes, or two run folders, by task and seed, and say how b differs from a."""
    a, b = _Reading(episodes_a, "a"), _Reading(episodes_b, "b")
    matched = {task: _pair(a.rows[task], b.rows[task]) for task in sorted(a.rows.keys() & b.rows.keys())}
    if not matched:
        raise SetupError(f"The two sides share no task: one has {min(a.rows)!r}, the other {min(b.rows)!r}.")
    scored = {
        task: kept
        for task, pairs in matched.items()
        if (kept := [(x, y) for x, y in pairs if x.reward is not None and y.reward is not None])
    }
    first, second = _labels(a, b)
    side_a, side_b = a.side(first), b.side(second)
    all_pairs, pairs = sum(map(len, matched.values())), sum(map(len, scored.values()))
    return Comparison(
        a=side_a,
        b=side_b,
        tasks=len(scored),
        pairs=pairs,
        dropped_pairs=all_pairs - pairs,
        unpaired=side_a.episodes + side_b.episodes - 2 * all_pairs,
        metrics=_metrics(list(scored.values())),
        flipped=_flips(scored),
        prompt_diff=_prompt_diff(a, b, min(scored), first, second) if scored else "",
        notes=_notes(a, b, list(scored)),
    )


def _pair(a: list[Measures], b: list[Measures]) -> Pairs:
    """Equal seeds first. What is left pairs in the order of its seeds, so never by who finished first."""
    waiting: dict[int | None, deque[Measures]] = defaultdict(deque)
    for row in sorted(b, key=lambda row: row.seed or 0):
        waiting[row.seed].append(row)
    pairs, left = [], []
    for row in sorted(a, key=lambda row: row.seed or 0):
        if waiting.get(row.seed):
            pairs.append((row, waiting[row.seed].popleft()))
        else:
            left.append(row)
    return pairs + list(zip(left, (row for rows in waiting.values() for row in rows), strict=False))


def _labels(a: _Reading, b: _Reading) -> tuple[str, str]:
    if len(a.actions) == len(b.actions) == 1 and a.actions != b.actions:
        return min(a.actions), min(b.actions)
    if a.run and b.run and a.run.path != b.run.path:
        return str(a.run.path), str(b.run.path)
    return "a", "b"


def _metrics(tasks: list[Pairs]) -> dict[str, Difference]:
    found = {"success": _difference([_totals(pairs, _RATIOS["success"]) for pairs in tasks], True)}
    most = max(map(len, tasks), default=0)
    for k in sorted({2**power for power in range(1, most.bit_length())} | {most} - {0, 1}):
        found[f"pass@{k}"] = _difference([_passes(pairs, k) for pairs in tasks if len(pairs) >= k], True)
    for name, ratio in list(_RATIOS.items())[1:]:
        found[name] = _difference([_totals(pairs, ratio) for pairs in tasks], ratio.is_rate)
    return {name: difference for name, difference in found.items() if difference}


def _totals(pairs: Pairs, ratio: _Ratio) -> list[float]:
    parts = [(*ratio.parts(a), *ratio.parts(b)) for a, b in pairs]
    known = [part for part in parts if None not in part]
    return [sum(column) for column in zip((0, 0, 0, 0), *known, strict=True)]


def _solved(pairs: Pairs) -> tuple[int, int]:
    return sum(bool(a.success) for a, _ in pairs), sum(bool(b.success) for _, b in pairs)


def _passes(pairs: Pairs, k: int) -> list[float]:
    a, b = (intervals.pass_at(k, len(pairs), solved) for solved in _solved(pairs))
    return [a, 1, b, 1]


def _difference(rows: list[list[float]], is_rate: bool) -> Difference | None:
    totals = np.array([row for row in rows if row[1] or row[3]], dtype=float).reshape(-1, 4)
    sum_a, count_a, sum_b, count_b = totals.sum(axis=0)
    if not count_a or not count_b:
        return None
    a, b, bounds = sum_a / count_a, sum_b / count_b, intervals.interval(totals, is_rate=is_rate)
    found = Difference(
        a=a,
        b=b,
        difference=b - a,
        interval=bounds,
        tasks=len(totals),
        is_rate=is_rate,
        verdict="too little data",
    )
    differing = np.count_nonzero(intervals.differences(totals))
    if bounds and not 0 < differing < intervals.MIN_DIFFERING:
        low, high = bounds
        found.verdict = "b is higher" if low > 0 else "b is lower" if high < 0 else "no clear difference"
    return found


def _flips(scored: dict[str, Pairs]) -> list[Flip]:
    solved = {task: _solved(pairs) for task, pairs in scored.items()}
    flips = [
        Flip(task_id=task, a=a, b=b, pairs=len(scored[task])) for task, (a, b) in solved.items() if a != b
    ]
    return sorted(flips, key=lambda flip: -abs(flip.b - flip.a) / flip.pairs)


def _prompt_diff(a: _Reading, b: _Reading, task: str, label_a: str, label_b: str) -> str:
    def shown(episode: Episode) -> list[str]:
        messages = [f"[{message.get('role')}]\n{message.get('content')}" for message in episode.prompt]
        tools = [json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in episode.tools]
        return "\n".join([*messages, "[tools]", *tools]).split("\n")

    before, after = shown(a.openings[task]), shown(b.openings[task])
    return "\n".join(difflib.unified_diff(before, after, label_a, label_b, lineterm="", n=1))


def _notes(a: _Reading, b: _Reading, tasks: list[str]) -> list[str]:
    notes = [SCRIPTED_NOTE] if any(side.run and side.run.manifest.scripted for side in (a, b)) else []
    if len(tasks) < intervals.MIN_TASKS:
        notes.append(
            f"Too little data to tell: an interval needs {intervals.MIN_TASKS} tasks "
            f"that both sides have scored, and there are {len(tasks)}."
        )
    if a.run and b.run:
        notes += _settings_notes(a.run.manifest, b.run.manifest)
    if a.budgets and b.budgets and a.budgets != b.budgets:
        notes.append("The two sides had different token budgets.")
    if altered := [task for task in tasks if not _same(a.openings[task].task, b.openings[task].task)]:
        notes.append(f"Tasks that share an id but differ in content: {len(altered)}, such as {altered[0]!r}.")
    return notes


def _settings_notes(a: Manifest, b: Manifest) -> list[str]:
    notes = []
    if a.revision != b.revision:
        notes.append(
            f"The runs were graded by different revisions of the environment ({a.revision} and "
            f"{b.revision}), so the same actions can earn different rewards in them."
        )
    names = [change.name for change in changed_settings(a, b) if change.name != "revision"]
    if names:
        notes.append(f"The runs' settings differ in: {', '.join(names)}.")
    return notes


def _same(a: Task, b: Task) -> bool:
    return a is b or plain(a) == plain(b)  # A stored task of a user's subclass has another class.

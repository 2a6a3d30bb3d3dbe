"""Two arms on the same tasks, compared pair by pair."""

import difflib
import json
from collections import defaultdict

import numpy as np

from sandgym.analysis.differences import Tasks, find_differences
from sandgym.analysis.notes import label_notes, run_notes
from sandgym.analysis.pairing import ArmRows, Pair, count_solved, pair_tasks, unit_numbers
from sandgym.analysis.results import Comparison, Flip, Side
from sandgym.analysis.sums import sum_measures
from sandgym.records import Episode, Task
from sandgym.runs.labels import label_text

FAMILY = "family"
MAX_GROUPS = 100


def compare_two(a: ArmRows, b: ArmRows, by: str | None = FAMILY, among: int = 1) -> Comparison:
    """How b differs from a.

    Args:
        a: The arm that the other is compared with.
        b: The other arm.
        by: The key of the tasks' metadata to split them by, or `None`.
        among: How many such comparisons are made together, which the verdicts allow for.
    """
    matched = pair_tasks(a, b)
    scored = _scored_pairs(matched)
    all_pairs, pairs = sum(map(len, matched.values())), sum(map(len, scored.values()))
    side_a, side_b = side(a), side(b)
    tasks = [a.openings[task_id].task for task_id in scored]
    units = np.array(unit_numbers(tasks), dtype=np.intp)
    whole = Tasks(np.arange(len(tasks)), units, len(np.unique(units)))
    notes = run_notes(a, b, list(scored), whole.all_units)
    groups = _groups(tasks, whole, by)
    if len(groups) > MAX_GROUPS:
        notes.append(f"The tasks are not split by {by}: it has {len(groups):,} values, over {MAX_GROUPS}.")
        groups = {}

    sums = sum_measures(list(scored.values()), side_a.labels)
    tables = 2 * among if groups else among
    return Comparison(
        a=side_a,
        b=side_b,
        tasks=len(scored),
        units=whole.all_units,
        pairs=pairs,
        dropped_pairs=all_pairs - pairs,
        unpaired=side_a.episodes + side_b.episodes - 2 * all_pairs,
        metrics=find_differences(sums, {"all": whole}, tables)["all"],
        by=by if groups else None,
        groups=find_differences(sums, groups, tables),
        flipped=_flips(scored),
        prompt_diff=_prompt_diff(a, b, min(scored)) if scored else "",
        notes=notes + label_notes(side_a, side_b),
    )


def side(arm: ArmRows) -> Side:
    """An arm's figures over all its episodes."""
    summary = arm.tally.summary()
    return Side(label=arm.name, unscored_rate=summary.unscored / summary.episodes, **dict(summary))


def group_of(task: Task, by: str | None) -> str | None:
    """The task's value for the key `by`, as text."""
    value = task.metadata.get(by) if by else None
    if value is None:
        return None
    return label_text(value if isinstance(value, bool | int | float) else str(value))


def _groups(tasks: list[Task], whole: Tasks, by: str | None) -> dict[str, Tasks]:
    """The tasks of each value of `by`. There are none if that would not split them."""
    rows = defaultdict(list)
    for row, task in enumerate(tasks):
        group = group_of(task, by)
        if group is not None:
            rows[group].append(row)
    if len(rows) < 2:
        return {}
    return {
        name: Tasks(np.array(rows[name]), whole.units[rows[name]], whole.all_units) for name in sorted(rows)
    }


def _scored_pairs(matched: dict[str, list[Pair]]) -> dict[str, list[Pair]]:
    scored = {}
    for task, pairs in matched.items():
        kept = [pair for pair in pairs if pair.is_scored]
        if kept:
            scored[task] = kept
    return scored


def _flips(scored: dict[str, list[Pair]]) -> list[Flip]:
    """The largest changes first."""
    flips = []
    for task, pairs in scored.items():
        solved_a, solved_b = count_solved(pairs)
        if solved_a != solved_b:
            flips.append(Flip(task_id=task, a=solved_a, b=solved_b, pairs=len(pairs)))
    return sorted(flips, key=lambda flip: -abs(flip.b - flip.a) / flip.pairs)


def _prompt_diff(a: ArmRows, b: ArmRows, task_id: str) -> str:
    before, after = _opening_lines(a.openings[task_id]), _opening_lines(b.openings[task_id])
    return "\n".join(difflib.unified_diff(before, after, a.name, b.name, lineterm="", n=1))


def _opening_lines(episode: Episode) -> list[str]:
    lines = []
    for message in episode.prompt:
        lines += f"[{message.get('role')}]\n{message.get('content')}".split("\n")
    lines.append("[tools]")
    for tool in episode.tools:
        lines.append(json.dumps(tool.get("function", tool), ensure_ascii=False))
    return lines

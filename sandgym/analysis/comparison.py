"""Two sets of episodes on the same tasks, compared pair by pair."""

import difflib
import json

from pydantic import BaseModel

from sandgym.analysis.differences import Difference, find_differences
from sandgym.analysis.intervals import MIN_TASKS
from sandgym.analysis.pairing import Arm, Episodes, Pair, count_solved, pair_tasks
from sandgym.records import Episode, Task
from sandgym.runs.format import plain
from sandgym.runs.measures import Summary
from sandgym.runs.reader import SCRIPTED_NOTE, Manifest
from sandgym.runs.resuming import changed_settings, changed_values


class Flip(BaseModel):
    """A task that one side solved more often than the other, out of `pairs` attempts each."""

    task_id: str
    a: int
    b: int
    pairs: int


class Side(Summary):
    """One side as a whole, with the episodes that found no pair."""

    label: str
    """What the side is called: its action space or its folder. The monitors' labels are in `labels`."""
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
    """By name. A label is `label.NAME`, and each value of a string label is `label.NAME=VALUE`."""
    flipped: list[Flip]
    prompt_diff: str
    """How the opening messages and tools of one task differ, as a unified diff."""
    notes: list[str]


def compare(episodes_a: Episodes, episodes_b: Episodes) -> Comparison:
    """Pair two sets of episodes by task and seed, and say how b differs from a.

    Args:
        episodes_a: The baseline: a run folder, a `Run`, or any episodes.
        episodes_b: The other side, in any of those forms.

    Returns:
        Each measure and label on both sides with a 95% interval, the tasks that flipped, and notes on what
        else differs between the sides.

    Raises:
        SetupError: If a side has no episodes, or the two share no task.
    """
    a, b = Arm(episodes_a, "a"), Arm(episodes_b, "b")
    matched = pair_tasks(a, b)
    scored = _scored_pairs(matched)
    all_pairs, pairs = sum(map(len, matched.values())), sum(map(len, scored.values()))
    name_a, name_b = _side_names(a, b)
    side_a, side_b = _side(a, name_a), _side(b, name_b)
    prompt_diff = ""
    if scored:
        task = min(scored)
        before, after = _opening_lines(a.openings[task]), _opening_lines(b.openings[task])
        prompt_diff = "\n".join(difflib.unified_diff(before, after, name_a, name_b, lineterm="", n=1))
    return Comparison(
        a=side_a,
        b=side_b,
        tasks=len(scored),
        pairs=pairs,
        dropped_pairs=all_pairs - pairs,
        unpaired=side_a.episodes + side_b.episodes - 2 * all_pairs,
        metrics=find_differences(list(scored.values()), side_a.labels),
        flipped=_flips(scored),
        prompt_diff=prompt_diff,
        notes=_notes(a, b, list(scored)) + _label_notes(side_a, side_b),
    )


def _scored_pairs(matched: dict[str, list[Pair]]) -> dict[str, list[Pair]]:
    scored = {}
    for task, pairs in matched.items():
        kept = [pair for pair in pairs if pair.is_scored]
        if kept:
            scored[task] = kept
    return scored


def _side_names(a: Arm, b: Arm) -> tuple[str, str]:
    if len(a.action_spaces) == len(b.action_spaces) == 1 and a.action_spaces != b.action_spaces:
        return min(a.action_spaces), min(b.action_spaces)
    if a.run and b.run and a.run.path != b.run.path:
        return str(a.run.path), str(b.run.path)
    return "a", "b"


def _side(arm: Arm, name: str) -> Side:
    summary = arm.tally.summary()
    return Side(label=name, unscored_rate=summary.unscored / summary.episodes, **dict(summary))


def _flips(scored: dict[str, list[Pair]]) -> list[Flip]:
    """The largest changes first."""
    flips = []
    for task, pairs in scored.items():
        solved_a, solved_b = count_solved(pairs)
        if solved_a != solved_b:
            flips.append(Flip(task_id=task, a=solved_a, b=solved_b, pairs=len(pairs)))
    return sorted(flips, key=lambda flip: -abs(flip.b - flip.a) / flip.pairs)


def _opening_lines(episode: Episode) -> list[str]:
    lines = []
    for message in episode.prompt:
        lines += f"[{message.get('role')}]\n{message.get('content')}".split("\n")
    lines.append("[tools]")
    for tool in episode.tools:
        lines.append(json.dumps(tool.get("function", tool), ensure_ascii=False))
    return lines


def _notes(a: Arm, b: Arm, tasks: list[str]) -> list[str]:
    notes = []
    if any(arm.run and arm.run.manifest.scripted for arm in (a, b)):
        notes.append(SCRIPTED_NOTE)
    if len(tasks) < MIN_TASKS:
        notes.append(
            f"Too little data to tell: an interval needs {MIN_TASKS} tasks "
            f"that both sides have scored, and there are {len(tasks)}."
        )
    if a.run and b.run:
        notes += _settings_notes(a.run.manifest, b.run.manifest)
    if a.budgets and b.budgets and a.budgets != b.budgets:
        notes.append("The two sides had different token budgets.")
    altered = [task for task in tasks if not _same_task(a.openings[task].task, b.openings[task].task)]
    if altered:
        notes.append(f"Tasks that share an id but differ in content: {len(altered)}, such as {altered[0]!r}.")
    return notes


def _settings_notes(a: Manifest, b: Manifest) -> list[str]:
    notes = []
    if a.revision != b.revision and a.env == b.env:
        notes.append(
            f"The runs were graded by different revisions of the environment ({a.revision} and "
            f"{b.revision}), so the same actions can earn different rewards in them."
        )
    names = [change.name for change in changed_settings(a, b) if change.name != "revision"]
    for change in changed_values(a.monitors, b.monitors, "monitors."):
        if change.was is not None and change.now is not None:  # One label from two functions.
            names.append(change.name)
    if names:
        notes.append(f"The runs' settings differ in: {', '.join(names)}.")
    return notes


def _label_notes(a: Side, b: Side) -> list[str]:
    one_sided = sorted(a.labels.keys() ^ b.labels.keys())
    if not one_sided:
        return []
    return [f"Labels that only one side has are not compared: {', '.join(one_sided)}."]


def _same_task(a: Task, b: Task) -> bool:
    return a is b or plain(a) == plain(b)  # A stored task of a user's subclass has another class.

"""What else differs between two arms, or limits what their comparison shows."""

from sandgym.analysis.intervals import MIN_TASKS
from sandgym.analysis.pairing import ArmRows
from sandgym.analysis.results import Side
from sandgym.records import Task
from sandgym.runs.format import plain
from sandgym.runs.reader import SCRIPTED_NOTE, Manifest
from sandgym.runs.resuming import Changed, changed_settings, changed_values

_LONGEST_VALUE = 30


def run_notes(a: ArmRows, b: ArmRows, tasks: list[str], units: int) -> list[str]:
    """What a reader should know of two arms, whose scored `tasks` make up `units`."""
    notes = []
    if any(arm.run and arm.run.manifest.scripted for arm in (a, b)):
        notes.append(SCRIPTED_NOTE)
    if units < MIN_TASKS:
        twins = ", twins counting as one" if units < len(tasks) else ""
        notes.append(
            f"Too little data to tell: an interval needs {MIN_TASKS} tasks "
            f"that both sides have scored{twins}, and there are {units}."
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
    names = [_in_short(change) for change in changed_settings(a, b) if change.name != "revision"]
    for change in changed_values(a.monitors, b.monitors, "monitors."):
        if change.was is not None and change.now is not None:  # One label from two functions.
            names.append(change.name)
    if names:
        notes.append(f"The runs' settings differ in: {', '.join(names)}.")
    return notes


def _in_short(change: Changed) -> str:
    """A setting's name as the user gave it, with both values if they are short."""
    name = change.name.removeprefix("arguments.")
    was, now = ("unset" if value is None else str(value) for value in (change.was, change.now))
    if max(len(was), len(now)) > _LONGEST_VALUE:
        return name
    return f"{name} ({was} -> {now})"


def label_notes(a: Side, b: Side) -> list[str]:
    """Says which labels could not be compared."""
    one_sided = sorted(a.labels.keys() ^ b.labels.keys())
    if not one_sided:
        return []
    return [f"Labels that only one side has are not compared: {', '.join(one_sided)}."]


def _same_task(a: Task, b: Task) -> bool:
    return a is b or plain(a) == plain(b)  # A stored task of a user's subclass has another class.

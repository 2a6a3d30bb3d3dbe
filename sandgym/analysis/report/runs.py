"""Which runs a report shows, what it calls them, and which it compares."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sandgym.analysis.pairing import ArmRows
from sandgym.analysis.report import views
from sandgym.analysis.report.trends import Timeline
from sandgym.analysis.results import Comparison
from sandgym.analysis.two_arms import compare_two
from sandgym.records import SetupError
from sandgym.runs.arms import arm_folders
from sandgym.runs.episodes import StoredEpisode
from sandgym.runs.labels import LabelSummary
from sandgym.runs.measures import Tally
from sandgym.runs.reader import Run, RunFolder

MAX_RUNS = 64


class ShownRun(Run):
    """A run, with the figures of those of its episodes that have been added."""

    def __init__(self, folder: Path, group: Path | None) -> None:
        super().__init__(folder)
        self.group = group
        """The `compare` folder that it was found in."""
        self.name = ""
        self.tally = Tally()
        self.timeline = Timeline()
        self.outcomes: Counter[str] = Counter()
        self.task_ids: set[str] = set()
        self.damaged = 0
        """The lines that a live page has passed over."""
        self.arm: ArmRows | None = None
        """A row for each episode, if there is another run to compare it with."""

    def add(self, stored: StoredEpisode) -> None:
        """Count one more of its episodes."""
        episode = stored.episode
        self.tally.add(episode)
        self.timeline.add(episode, stored.written)
        self.outcomes[views.outcome(episode)] += 1
        self.task_ids.add(episode.task.id)
        if self.arm:
            self.arm.add(episode)

    @property
    def size(self) -> int:
        return self.tally.episodes

    @property
    def label_figures(self) -> dict[str, LabelSummary]:
        """Each label that some episode has a value for."""
        return {name: label for name, label in self.tally.summary().labels.items() if label.count}

    @property
    def policy(self) -> str:
        """The model, script or function that played."""
        policy = self.manifest.settings.get("policy")
        if isinstance(policy, dict):
            policy = policy.get("model") or policy.get("function")
        return str(policy or "unrecorded policy")


class Compared(NamedTuple):
    """Two runs, and how the second differs from the first."""

    a: ShownRun
    b: ShownRun
    found: Comparison


def find_runs(folders: Iterable[RunFolder]) -> list[ShownRun]:
    """The runs that `folders` name, each once, in order. A `compare` folder stands for its arms."""
    found: dict[Path, ShownRun] = {}
    for folder in folders:
        if not isinstance(folder, Run | str | os.PathLike):
            raise SetupError(f"report takes run folders, not {type(folder).__name__}s.")
        path = folder.path if isinstance(folder, Run) else Path(folder)
        for run in _runs_in(path):
            found.setdefault(run.path.resolve(), run)
    if not found:
        raise SetupError("Give at least one run folder.")
    if len(found) > MAX_RUNS:
        raise SetupError(f"A report holds at most {MAX_RUNS} runs, not {len(found)}. Give fewer folders.")
    for path, run in found.items():
        run.name = _short_name(path, found.keys() - {path})
        if len(found) > 1:
            run.arm = ArmRows(run, run.name)
    return list(found.values())


def _runs_in(folder: Path) -> list[ShownRun]:
    arms = [ShownRun(arm, folder.resolve()) for arm in arm_folders(folder).values()]
    return arms or [ShownRun(folder, None)]


def _short_name(path: Path, others: set[Path]) -> str:
    """As few of the path's last parts as none of `others` ends in."""
    for depth in range(1, len(path.parts)):
        ending = path.parts[-depth:]
        if all(other.parts[-depth:] != ending for other in others):
            return str(Path(*ending))
    return str(path)


def compare_runs(runs: list[ShownRun]) -> list[Compared]:
    """Each run against the first before it that shares a task. A `compare` folder keeps to itself."""
    pairs = []
    for place, b in enumerate(runs):
        for a in runs[:place]:
            if a.group == b.group and not a.task_ids.isdisjoint(b.task_ids):
                pairs.append((a, b))
                break
    in_group = Counter(a.group for a, _ in pairs)
    compared = []
    for a, b in pairs:
        assert a.arm is not None, "each of several runs keeps its rows"
        assert b.arm is not None
        compared.append(Compared(a, b, compare_two(a.arm, b.arm, among=in_group[a.group])))
    return compared

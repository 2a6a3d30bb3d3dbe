"""Which runs a report shows, what it calls them, and which it compares."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sandgym.analysis.comparison import compare
from sandgym.analysis.results import Comparison
from sandgym.records import Episode, SetupError
from sandgym.runs.format import EPISODES, MANIFEST, numbered_lines
from sandgym.runs.labels import LabelSummary
from sandgym.runs.measures import Tally
from sandgym.runs.reader import Run, RunFolder

MAX_RUNS = 64
MAX_EPISODES = 200_000


class ShownRun(Run):
    """A run as it stood when it was found, so that every figure agrees though a writer goes on."""

    def __init__(self, folder: Path, group: Path | None) -> None:
        super().__init__(folder)
        self.group = group
        """The `compare` folder that it was found in."""
        self.name = ""
        self.size = sum(1 for _ in numbered_lines(self.path / EPISODES))
        self.tally = Tally()
        self.outcomes: Counter[str] = Counter()
        self.task_ids: set[str] = set()

    def __iter__(self) -> Iterator[Episode]:
        return itertools.islice(super().__iter__(), self.size)

    @property
    def label_figures(self) -> dict[str, LabelSummary]:
        """Each label, over the episodes that have been counted."""
        return self.tally.summary().labels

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
    """The runs that `folders` name, each once, in order. A `compare` folder stands for its two."""
    found: dict[Path, ShownRun] = {}
    for folder in folders:
        if not isinstance(folder, Run | str | os.PathLike):
            raise SetupError(f"report takes run folders, not {type(folder).__name__}s.")
        path = folder.path if isinstance(folder, Run) else Path(folder)
        for run in _runs_in(path):
            found.setdefault(run.path.resolve(), run)
        _check_size(list(found.values()))
    if not found:
        raise SetupError("Give at least one run folder.")
    for path, run in found.items():
        run.name = _short_name(path, found.keys() - {path})
    return list(found.values())


def _runs_in(folder: Path) -> list[ShownRun]:
    sides = [folder / side for side in ("mcp", "terminal") if (folder / side / MANIFEST).is_file()]
    if sides and not (folder / MANIFEST).is_file():
        return [ShownRun(side, folder.resolve()) for side in sides]
    return [ShownRun(folder, None)]


def _check_size(runs: list[ShownRun]) -> None:
    if len(runs) > MAX_RUNS or sum(run.size for run in runs) > MAX_EPISODES:
        raise SetupError(
            f"A report holds at most {MAX_RUNS} runs and {MAX_EPISODES:,} episodes. "
            "Give fewer folders, or use `sandgym compare` and `sandgym export`, which take any size."
        )


def _short_name(path: Path, others: set[Path]) -> str:
    """As few of the path's last parts as none of `others` ends in."""
    for depth in range(1, len(path.parts)):
        ending = path.parts[-depth:]
        if all(other.parts[-depth:] != ending for other in others):
            return str(Path(*ending))
    return str(path)


def compare_runs(runs: list[ShownRun]) -> list[Compared]:
    """Each run against the first before it that shares a task. A `compare` folder keeps to itself."""
    compared = []
    for place, b in enumerate(runs):
        for a in runs[:place]:
            if a.group == b.group and not a.task_ids.isdisjoint(b.task_ids):
                compared.append(Compared(a, b, compare(a, b)))
                break
    return compared

"""Chooses tasks by their metadata, and by how often a run's policy passed them."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sandgym.records import SetupError, Task
from sandgym.runs.reader import Run, RunFolder, open_run
from sandgym.tasks import TaskSource, load_tasks
from sandgym.tasks.sets.duplicates import request_of
from sandgym.tasks.sets.metadata import Where, matching

Runs = RunFolder | Sequence[RunFolder]


class PassRates(NamedTuple):
    """The pass rates to keep. With neither bound, those above 0 and below 1."""

    lowest: float | None = None
    highest: float | None = None
    min_episodes: int = 1
    keep_unplayed: bool = False

    def check(self) -> None:
        for bound in (self.lowest, self.highest):
            if bound is not None and not (isinstance(bound, int | float) and 0 <= bound <= 1):
                raise SetupError(f"A pass rate goes from 0 to 1, such as 0.25, not {bound!r}.")
        if self.lowest is not None and self.highest is not None and self.lowest > self.highest:
            raise SetupError(f"No pass rate is at least {self.lowest} and at most {self.highest}.")
        if not isinstance(self.min_episodes, int) or self.min_episodes < 1:
            raise SetupError(f"min_episodes must be a whole number of at least 1, not {self.min_episodes!r}.")

    def why_left_out(self, passes: Sequence[bool]) -> str | None:
        """`passes` has an entry for each scored episode of a task."""
        if len(passes) < self.min_episodes:
            return None if self.keep_unplayed else "with too few scored episodes"
        rate = sum(passes) / len(passes)
        if self.lowest is None and self.highest is None:
            return {0.0: "never passed", 1.0: "always passed"}.get(rate)
        if self.lowest is not None and rate < self.lowest:
            return "passed too seldom"
        if self.highest is not None and rate > self.highest:
            return "passed too often"
        return None


def filter_tasks(
    tasks: TaskSource,
    *,
    where: Where = (),
    run: Runs = (),
    min_pass_rate: float | None = None,
    max_pass_rate: float | None = None,
    min_episodes: int = 1,
    keep_unplayed: bool = False,
) -> list[Task]:
    """Keep the tasks that meet all conditions.

    Args:
        tasks: Whatever `load_tasks` takes.
        where: Conditions on the metadata, such as `["hops>=2", "date<2025-01-01"]` or `{"hops": [2, 3]}`.
        run: A run folder or several, whose scored episodes give each task's pass rate. With neither of the
            next two, the tasks that were both passed and failed are kept.
        min_pass_rate: The lowest pass rate to keep, from 0 to 1.
        max_pass_rate: The highest pass rate to keep.
        min_episodes: How many scored episodes a task needs in order to have a pass rate.
        keep_unplayed: Whether to keep the tasks that have fewer.

    Returns:
        The tasks that are kept, in order. There may be none.

    Raises:
        SetupError: A condition cannot be read, no task has its field, or a run played none of these tasks.
    """
    rates = PassRates(min_pass_rate, max_pass_rate, min_episodes, keep_unplayed)
    return filter_with_reasons(load_tasks(tasks), where, run, rates)[0]


def filter_with_reasons(
    tasks: list[Task], where: Where, runs: Runs, rates: PassRates
) -> tuple[list[Task], Counter[str]]:
    """As `filter_tasks`, with the number of tasks that were left out for each reason."""
    folders = [runs] if isinstance(runs, Run | str | os.PathLike) else list(runs)
    rates.check()
    if not folders and rates != PassRates():
        raise SetupError("Pass rates come from a run. Name its folder with run= or --run.")
    if not folders and not where:
        raise SetupError("There is nothing to filter by. Give a run, or a condition on the metadata.")
    chosen = matching(tasks, where)
    left_out = Counter({"by metadata": len(tasks) - len(chosen)})
    if not folders:
        return chosen, +left_out
    passes = _passes(tasks, folders)
    kept = []
    for task in chosen:
        reason = rates.why_left_out(passes[task.id])
        if reason is None:
            kept.append(task)
        else:
            left_out[reason] += 1
    return kept, +left_out


def _passes(tasks: list[Task], folders: list[RunFolder]) -> dict[str, list[bool]]:
    """Whether each scored episode succeeded, by task. Two sets can use one id, so the wording must match."""
    requests = {task.id: request_of(task) for task in tasks}
    passes: dict[str, list[bool]] = defaultdict(list)
    distinct = {run.path.resolve(): run for run in map(open_run, folders)}
    for run in distinct.values():
        played_any = False
        for episode in run:
            task_id = episode.task.id
            if task_id not in requests:  # A mixture puts the member's name before an id that is not unique.
                task_id = task_id.removeprefix(f"{episode.env}:")
            if requests.get(task_id) != request_of(episode.task):
                continue
            played_any = True
            if episode.reward is not None:
                passes[task_id].append(bool(episode.success))
        if not played_any:
            raise SetupError(f"{run.path} has no episode of these tasks: their ids or their wording differ.")
    return passes

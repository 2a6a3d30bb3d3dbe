"""Makes one task of a stretch of history: a single commit, or several as stages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sandgym.grading.collateral.case import globs
from sandgym.grading.runners.results import Overlay
from sandgym.records import CodingTask
from sandgym.records.coding import Stage
from sandgym.sandboxes import Workspace
from sandgym.tasks.leaks import find_leaks
from sandgym.tasks.mine.changes import Position, change_of, laid_over
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.mine.history import Commit, History
from sandgym.tasks.mine.project import Project, Survey
from sandgym.tasks.mine.prompts import Prompt
from sandgym.tasks.mine.runs import Runs
from sandgym.tasks.mine.trials import Step, try_change
from sandgym.tasks.trees import text_if_possible

#: A task may take this many times what mining allowed, since an agent's fix may be slower than the reference.
_TIME_MARGIN = 4


class Drop(NamedTuple):
    """A commit that is in no task, and why."""

    commit: str
    reason: str
    detail: str


class Outcome(NamedTuple):
    """What a stretch has given."""

    task: CodingTask | None
    drops: list[Drop]


@dataclass(frozen=True)
class Chainer:
    """The settings with which stretches become tasks."""

    history: History
    project: Project
    survey: Survey
    stages: int
    max_lines: int
    word: Callable[[Prompt], str]

    def task_of(self, stretch: Sequence[Commit], task_id: str) -> Outcome:
        """Try the commits in order, each on top of those that were kept, until there are enough."""
        start: CodingTask | None = None
        steps: list[Step] = []
        drops = []
        for number, commit in enumerate(stretch):
            if len(steps) + len(stretch) - number < self.stages:
                break
            try:
                if steps and start:
                    position = steps[-1].position
                else:
                    position = Position(self.history.files(commit.parents[0]))
                    start = self.project.task(position.start)
                change = change_of(commit, position, self.history, self.max_lines)
                step = try_change(change, Runs(change, start, self.project.config, self.survey))
                self._check_no_leak(start, step)
                steps.append(step)
            except DroppedError as error:
                drops.append(Drop(commit.sha, error.reason.value, error.detail))
            except (RecursionError, ValueError) as error:  # `ast` can parse some code that it cannot print.
                drops.append(Drop(commit.sha, Reason.UNREADABLE.value, repr(error)))
            if start and len(steps) == self.stages:
                return Outcome(self._task(start, steps, task_id), drops)
        drops += [Drop(step.commit.sha, Reason.SHORT_CHAIN.value, "") for step in steps]
        return Outcome(None, drops)

    def _check_no_leak(self, start: CodingTask, step: Step) -> None:
        """An image may hold a later release of the project, as a dependency of something else."""
        tests = laid_over({}, step.position.tests)
        answers = {"solution": _contents(step.position.solution), "hidden_files": _contents(tests)}
        with Workspace(start.model_copy(update=answers), self.project.config) as workspace:
            leaks = find_leaks(workspace)
        if leaks:
            raise DroppedError(Reason.LEAKED, str(leaks[0]))

    def _task(self, start: CodingTask, steps: Sequence[Step], task_id: str) -> CodingTask:
        executables = set(start.executables)
        for step in steps:
            executables.update(
                path for path, file in step.hidden.items() if file and file.mode == "executable"
            )
        own = {
            "id": task_id,
            "git": True,
            "grading": "pytest",
            "caches": start.caches + _by_products(steps),
            "executables": sorted(executables),
            "test_timeout": start.test_timeout * _TIME_MARGIN,
            "case_timeout": (start.case_timeout or start.test_timeout) * _TIME_MARGIN,
            "stages": [Stage(**self._fields(step)) for step in steps[1:]],
        }
        return start.model_copy(update=self._fields(steps[0]) | own)

    def _fields(self, step: Step) -> dict[str, Any]:
        """What a task and a stage both have."""
        return {
            "prompt": self.word(step.prompt),
            "hidden_files": _contents(step.hidden),
            "solution": _contents(step.reference),
            "must_pass": step.must_pass,
            "pass_to_pass": step.pass_to_pass,
            "grade_command": step.grade_command,
            "metadata": {
                "repository": self.project.name,
                "commit": step.commit.sha,
                "date": step.commit.date,
                "failing_tests": step.failing_tests,
                "changed_lines": step.changed_lines,
            },
        }


def _by_products(steps: Sequence[Step]) -> list[str]:
    """Globs of what the tests leave behind, but none that would hide a part of the fix."""
    left = {glob for step in steps for glob in step.by_products}
    fixed = steps[-1].position.solution
    return [glob for glob in sorted(left) if not any(map(globs([glob]).match_file, fixed))]


def _contents(files: Overlay) -> dict[str, str | bytes | None]:
    return {path: file and text_if_possible(file.data) for path, file in files.items()}

"""One episode's way through the stages of its task."""

import dataclasses
from collections.abc import Callable
from typing import Self

from sandgym.grading.cache import cached
from sandgym.grading.runners.modes import HARBOR_IN_PLACE
from sandgym.grading.stages.owners import EVERY_STAGE, owners
from sandgym.grading.stages.tasks import start_script, task_so_far
from sandgym.grading.trials import Trials
from sandgym.records import CodingTask, Edits, File, Stage, Task, Verdict
from sandgym.sandboxes import Workspace
from sandgym.sandboxes.workspace import SETUP_SECONDS

Grade = Callable[[Workspace], Verdict]
Files = dict[str, File | None]


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where an episode stands. It never changes, so a fork can share it."""

    task: CodingTask
    solved: tuple[bool, ...] = ()
    """For each stage that has been submitted, whether the work solved it at the last submission."""
    not_the_agents: Files = dataclasses.field(default_factory=dict)
    """What a verifier or a stage's set-up left in the agent's workspace."""

    @classmethod
    def start(cls, task: Task) -> Self | None:
        """The start of `task`, or `None` if it has no stages."""
        return cls(task) if isinstance(task, CodingTask) and task.stages else None

    @property
    def next_stage(self) -> Stage | None:
        """The stage after the one in play."""
        if len(self.solved) < len(self.task.stages):
            return self.task.stages[len(self.solved)]
        return None

    def grade(self, workspace: Workspace, grade: Grade) -> Verdict:
        """Judge all the work so far. It is a success only if it solves every stage of the task."""
        view = _View(workspace, task_so_far(self.task, len(self.solved)), self.not_the_agents)
        verdict = grade(view)
        solved = self._solved(view, verdict, grade)
        success = self.next_stage is None and all(solved)
        return verdict.model_copy(update={"success": success, "stages": solved})

    def advance(self, workspace: Workspace, verdict: Verdict, agents_files: Files) -> Self | None:
        """Start the stage that follows a submission, or return `None` if the episode ends with it.

        Args:
            workspace: The agent's.
            verdict: On the submission.
            agents_files: Its changed files, as they were before it was graded.
        """
        stage = self.next_stage
        if stage is None or verdict.tampered or (stage.needs_previous and not verdict.stages[-1]):
            return None
        lines = start_script(stage)
        if verdict.grading == HARBOR_IN_PLACE:
            lines.insert(0, "rm -rf /tests /logs/verifier/*")
        left = dict(self.not_the_agents)
        if lines:
            if workspace.sandbox.execute("\n".join(lines), SETUP_SECONDS).exit_code:
                return None  # The set-up builds on work that is not there.
            for path, file in changed_files(workspace).items():
                if path not in agents_files or agents_files[path] != file:
                    left[path] = file
        return dataclasses.replace(self, solved=tuple(verdict.stages), not_the_agents=left)

    def _solved(self, view: "_View", verdict: Verdict, grade: Grade) -> list[bool]:
        count = len(self.solved) + 1
        if verdict.tampered:
            return [False] * count
        if self.task.grading == "harbor":  # A step's verifier says nothing of the steps before it.
            return [*self.solved, verdict.success]
        if verdict.success:
            return [True] * count
        if verdict.grading in ("", "exit-status"):  # Nothing tells which stage the failure lies in.
            return [*self.solved, False]
        return self._solved_in_part(view, verdict, grade)

    def _solved_in_part(self, view: "_View", verdict: Verdict, grade: Grade) -> list[bool]:
        """The stages whose own tests pass, when those of some stage do not."""
        trials = Trials.of(view)
        tests = trials.run_reference().having("passed") if trials.task.solution else verdict.tests
        owner_of = owners([self.task, *self.task.stages[: len(self.solved)]], tests)
        failing = {owner for test, owner in owner_of.items() if verdict.tests.get(test) != "passed"}
        before = [*self.solved, False]
        if EVERY_STAGE in failing:
            return [False] * len(before)
        solved = list(before)  # A stage whose tests have all been taken over stays as it was.
        for owner in set(owner_of.values()) - {EVERY_STAGE}:
            solved[owner] = owner not in failing
        kept = [now and then for now, then in zip(solved, before, strict=True)]
        if solved == kept:
            return solved
        # Passing tests are not yet a success: their inputs may be special-cased. Only the grader can tell.
        passing = sorted(test for test, owner in owner_of.items() if owner not in failing)
        return solved if grade(view.requiring(passing)).success else kept


def changed_files(workspace: Workspace) -> Files:
    """What each changed file now holds."""
    return {edit.path: edit.after for edit in workspace.edits().listed}


class _View(Workspace):
    """The agent's workspace, as that of another task with the same starting files."""

    def __init__(self, workspace: Workspace, task: CodingTask, not_the_agents: Files) -> None:
        vars(self).update(vars(workspace))
        self.task = self._stage = task
        self._not_the_agents = not_the_agents

    def requiring(self, tests: list[str]) -> "_View":
        """The same, with only `tests` deciding success."""
        narrow = {"must_pass": tests, "pass_to_pass": []}
        task = cached(self._stage, ("requiring", *tests), lambda: self._stage.model_copy(update=narrow))
        return _View(self, task, self._not_the_agents)

    def edits(self) -> Edits:
        edits = super().edits()
        # Tests that run in a clean sandbox need those files. The reference then makes them too.
        if not self._not_the_agents or Trials.of(self).can_rerun:
            return edits
        theirs = self._not_the_agents.items()
        return Edits([edit for edit in edits.listed if (edit.path, edit.after) not in theirs], edits.unlisted)

"""Runs a task's tests over some files in a clean sandbox, and tells whether a run solves the task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sandgym.grading.cache import cached
from sandgym.grading.protocol import HiddenFiles
from sandgym.grading.reference import reference_files, resolved_task, run_reference_script
from sandgym.grading.runners.modes import HARBOR_IN_PLACE, RUNNERS, Runner, preferred_mode
from sandgym.grading.runners.results import Overlay, Run
from sandgym.records import CodingTask, HarnessError, WreckedError
from sandgym.sandboxes import Workspace

_OUT_OF_MEMORY = Run({}, "crashed", "The sandbox ran out of memory.")


@dataclass(frozen=True)
class Trials:
    """The tests of one workspace's task, in one grading mode. `TaskTests` documents the public part."""

    workspace: Workspace
    task: CodingTask
    mode: str

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        """The tests of the workspace's task, in the most trustworthy mode that they allow."""
        task = resolved_task(workspace)
        trials = cls(workspace, task, preferred_mode(task))
        if trials.mode == "harbor" and not trials._reference_passes():
            return replace(trials, mode=HARBOR_IN_PLACE)  # The workspace's files do not hold all of the work.
        return trials

    @property
    def runner(self) -> Runner:
        return RUNNERS[self.mode]

    @property
    def can_rerun(self) -> bool:
        return not self.runner.in_place

    # Running the tests

    def run(
        self, files: Overlay, *, test_files: HiddenFiles | None = None, ignored: Sequence[str] = ()
    ) -> Run:
        if test_files is not None:
            if not self.runner.names_tests:
                return Run()
            # Strong mode has checked only the task's own test files.
            task = self.task.model_copy(update={"hidden_files": dict(test_files)})
            return Trials(self.workspace, task, self.runner.fallback or self.mode).run(files, ignored=ignored)
        if self.runner.in_place:
            return self.runner.run(self.workspace.sandbox, self.task, ignored)
        return self._run_in_copy(files, ignored)

    def solves(self, files: Overlay, *, ignored: Sequence[str] = ()) -> bool:
        run = self.run(files, ignored=ignored)
        fallback = self.fallback_after(run)
        if fallback:
            return fallback.solves(files, ignored=ignored)
        return self.passes(run)

    def fallback_after(self, run: Run) -> Self | None:
        """The same tests in the runner's fallback mode, if `run` fails and so does the reference."""
        if self.runner.fallback is None or self.passes(run) or self._reference_passes():
            return None
        return replace(self, mode=self.runner.fallback)

    def _run_in_copy(self, files: Overlay, ignored: Sequence[str] = ()) -> Run:
        task = self.task
        with self.workspace.clean_copy() as copy:
            overlay = {**files, **self.runner.test_overlay(task)}
            try:
                # With the fixed, old mtime, what was built from the baseline would pass for up to date.
                copy.sandbox.apply(overlay, fresh=bool(task.setup or task.workdir))
            except OSError as error:
                return _does_not_fit(error)
            return self.runner.run(copy.sandbox, task, ignored)

    # Control runs, made once a task

    def run_reference(self, *, hidden: bool = True) -> Run:
        def control() -> Run:
            run = self._try_reference(hidden)
            # A timeout may come from the machine's load, so it is not cached. A Harbor verifier may rather
            # be waiting for work outside the workspace.
            if run.ending == "timeout" and self.mode != "harbor":
                raise HarnessError(f"The tests of task {self.task.id} time out, even for the reference.")
            return _without_needless_log(run)

        return cached(self.task, ("reference", hidden, self.mode, repr(self.workspace.config)), control)

    def run_baseline(self) -> Run:
        """The run with nothing changed. It is made once a task."""

        def control() -> Run:
            try:
                return _without_needless_log(self._run_in_copy({}))
            except WreckedError:
                return _OUT_OF_MEMORY

        return cached(self.task, ("baseline", self.mode, repr(self.workspace.config)), control)

    def _try_reference(self, hidden: bool) -> Run:
        files = reference_files(self.task)
        try:
            if not hidden:
                return self.run(files, test_files={})
            if self.runner.in_place and self.task.solve_command:
                return self._run_after_reference_script()
            return self._run_in_copy(files)
        except WreckedError:
            return _OUT_OF_MEMORY

    def _run_after_reference_script(self) -> Run:
        """For a reference whose work may lie outside the workspace, where its files do not show it."""
        with self.workspace.clean_copy() as copy:
            try:
                run_reference_script(copy, self.task)
            except OSError as error:
                return _does_not_fit(error)
            return self.runner.run(copy.sandbox, self.task, ())

    def _reference_passes(self) -> bool:
        return bool(self.task.solution) and self.passes(self.run_reference())

    # What counts as passing

    def passes(self, run: Run) -> bool:
        """Whether `run` solves the task. A missing or skipped test has not passed."""
        if run.ending != "finished" or run.forged:
            return False
        required = self.required_tests(run)
        not_passed = required - run.having("passed")
        if not_passed == required:
            return False
        if not not_passed <= run.having("skipped", "xfailed"):
            return False
        if not run.having("skipped").isdisjoint(self.task.must_pass):
            return False
        return all(self._is_excused(name, run) for name in not_passed)

    def required_tests(self, run: Run) -> set[str]:
        """The ids of the tests that decide whether `run` solves the task."""
        if not self.task.must_pass:
            return run.tests.keys() | self._unreported_tests(run)
        required = set()
        for wanted in self.task.must_pass:
            required.update(_tests_named(wanted, run))
        return required

    def _is_excused(self, name: str, run: Run) -> bool:
        """A test that does not run for the reference either is not the agent's to make pass."""
        return bool(self.task.solution) and self.run_reference().tests.get(name) == run.tests[name]

    def _unreported_tests(self, run: Run) -> set[str]:
        """The tests that `run` should have reported and did not, as far as the reference can tell."""
        may_omit = self.runner.may_omit
        if not self.task.solution or may_omit == "nothing":
            return set()
        if may_omit == "cases" and (run.having("failed") or not _has_cases(run)):
            return set()
        unreported = self.run_reference().having("passed") - run.tests.keys()
        if may_omit == "cases" and unreported:
            # A case that only the reference brings, or whose id changes from run to run, is not owed.
            return unreported & self.run_baseline().tests.keys()
        return unreported


def _tests_named(wanted: str, run: Run) -> list[str]:
    """The tests that an entry of `must_pass` stands for. If `run` has none, that is the entry itself."""
    if wanted in run.tests:
        return [wanted]
    # A file or class stands for its tests, and a function for its parametrised cases.
    prefixes: tuple[str, ...] = (f"{wanted}::", f"{wanted}/", f"{wanted}[")
    if "[" in wanted:
        prefixes += (f"{wanted} ",)  # SWE-bench cuts ids off at the first space.
    found = [name for name in run.tests if name.startswith(prefixes)]
    return found or [wanted]


def _has_cases(run: Run) -> bool:
    """Whether any test is parametrised."""
    return any("[" in name for name in run.tests)


def _does_not_fit(error: OSError) -> Run:
    return Run({}, "crashed", f"The files do not fit in the sandbox: {error}")


def _without_needless_log(run: Run) -> Run:
    """What is worth caching of a control run. Its log is read only if it gave no verdict."""
    if run.decisive:
        return Run(run.tests, run.ending)
    return Run(run.tests, run.ending, run.log)

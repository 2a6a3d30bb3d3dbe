"""Runs a task's tests over some files in a clean sandbox, and tells whether a run solves the task."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Self

from sandgym.grading.cache import cached
from sandgym.grading.passing import PassRule
from sandgym.grading.protocol import HiddenFiles
from sandgym.grading.reference import reference_files, resolved_task, run_reference_script
from sandgym.grading.runners.harbor import separate_sandbox
from sandgym.grading.runners.modes import HARBOR_IN_PLACE, HARBOR_SEPARATE, RUNNERS, Runner, preferred_mode
from sandgym.grading.runners.plain import allows_plain_runs, run_plain
from sandgym.grading.runners.results import Overlay, Run
from sandgym.records import CodingTask, HarnessError, WreckedError
from sandgym.records.text import cut
from sandgym.sandboxes import Workspace
from sandgym.sandboxes.box import Box

_OUT_OF_MEMORY = Run({}, "crashed", "The sandbox ran out of memory.")

# A control run that may not repeat is made again after some minutes, and never takes much of the time.
_SHORTEST_LIFETIME = 300.0
_LIFETIMES_PER_RUN = 20
#: The characters of a control run's log that are cached, to say why an episode is unscored.
_LOG_KEPT = 1500


@dataclass(frozen=True)
class Trials:
    """The tests of one workspace's task, in one grading mode. `TaskTests` documents the public part."""

    workspace: Workspace
    task: CodingTask
    mode: str
    _controls: dict[Hashable, Run] = field(default_factory=dict, compare=False, repr=False)
    """The control runs that this grading has used. They hold to its end, even if the cache drops them."""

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
            return self._run_tests(self.workspace, ignored)
        return self._run_in_copy(files, ignored)

    def run_plain(self, files: Overlay, modules: Sequence[str]) -> Run:
        is_pytest = self.mode in ("strong", "pytest")
        if not (is_pytest and allows_plain_runs(self.task, [*self.workspace.paths(), *files])):
            return Run()
        with self.workspace.sandbox.paused(), self.workspace.clean_copy(network=self._network) as copy:
            try:
                copy.sandbox.apply(files)
            except OSError as error:
                return _does_not_fit(error)
            return run_plain(copy.sandbox, self.task, modules)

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
        network = self._network and not self.runner.in_place
        # What the agent has left running must not slow the tests down, least of all the reference's.
        with self.workspace.sandbox.paused(), self.workspace.clean_copy(network=network) as copy:
            overlay = {**files, **self.runner.test_overlay(task)}
            try:
                # With the fixed, old mtime, what was built from the baseline would pass for up to date.
                copy.sandbox.apply(overlay, fresh=bool(task.setup or task.workdir))
            except OSError as error:
                return _does_not_fit(error)
            return self._run_tests(copy, ignored)

    def _run_tests(self, work: Workspace, ignored: Sequence[str] = ()) -> Run:
        """Run the tests on what `work` holds."""
        with ExitStack() as stack:
            sandbox = work.sandbox
            try:
                if self.mode == HARBOR_SEPARATE:
                    sandbox = self._hand_over_artifacts(work, stack)
                elif self.runner.in_place and self._network and not work.config.network:
                    # The agent's own sandbox, with what it has left running, never gets the network.
                    sandbox = stack.enter_context(work.fork(network=True)).sandbox
            except OSError as error:
                return _does_not_fit(error)
            run = self.runner.run(sandbox, self.task, ignored)
            return replace(run, starved=sandbox.starved)

    def _hand_over_artifacts(self, work: Workspace, stack: ExitStack) -> Box:
        """The separate verifier's sandbox, with its part of the work. It lasts as long as `stack`."""
        assert self.task.verifier is not None
        sandbox = stack.enter_context(separate_sandbox(work, self.task, self._network)).sandbox
        for artifact in self.task.verifier.artifacts:
            work.sandbox.copy_artifact(sandbox, artifact.source, artifact.exclude)
        stack.enter_context(work.sandbox.paused())
        return sandbox

    @property
    def _network(self) -> bool:
        return bool(self.workspace.config.verifier_network) and not self.task.offline_tests

    # Control runs, made once a task

    def run_reference(self, *, hidden: bool = True) -> Run:
        if not hidden:
            return self._control("visible", lambda: self._try_reference(hidden=False), _lifetime)
        return self._control("reference", self._try_reference, self._reference_lifetime)

    def rerun_reference(self) -> Run:
        """The run with the reference on the machine as it is now. Episodes that end together share it."""
        return self._control("recent", self._try_reference, lambda run, seconds: seconds)

    def run_baseline(self) -> Run:
        """The run with nothing changed."""
        return self._control("baseline", lambda: self._run_in_copy({}), _lifetime)

    def _control(self, name: str, make: Callable[[], Run], lifetime: Callable[[Run, float], float]) -> Run:
        def attempt() -> Run:
            try:
                run = make()
            except WreckedError:
                return _OUT_OF_MEMORY
            return replace(run, log=cut(run.log.strip(), _LOG_KEPT))

        key = (name, self.mode, repr(self.workspace.config))
        if key not in self._controls:
            self._controls[key] = cached(self.task, key, attempt, lifetime)
        return self._controls[key]

    def _reference_lifetime(self, run: Run, seconds: float) -> float:
        if self.passes_as_reference(run):
            return _lifetime(run, seconds) if run.having("failed", "error") else math.inf
        if run.starved or run.ending == "crashed":
            return 0.0
        return _limited_lifetime(seconds)

    def _try_reference(self, hidden: bool = True) -> Run:
        files = reference_files(self.task)
        if not hidden:
            return self.run(files, test_files={})
        if self.runner.in_place and self.task.solve_command:
            return self._run_after_reference_script()
        return self._run_in_copy(files)

    def _run_after_reference_script(self) -> Run:
        """For a reference whose work may lie outside the workspace, where its files do not show it."""
        with self.workspace.sandbox.paused(), self.workspace.clean_copy() as copy:
            try:
                run_reference_script(copy, self.task)
            except OSError as error:
                return _does_not_fit(error)
            return self._run_tests(copy)

    def _reference_passes(self) -> bool:
        return bool(self.task.solution) and self.passes_as_reference(self.run_reference())

    # What counts as passing

    def passes(self, run: Run) -> bool:
        """Whether `run` solves the task.

        Raises:
            HarnessError: Only the reference's run could tell, and that timed out.
        """
        return PassRule(self.task, self.runner, self._whole_reference_run, self.run_baseline).passes(run)

    def passes_as_reference(self, run: Run) -> bool:
        """Whether `run`, which is the reference's own, solves the task."""
        return self.rule_of_reference(run).passes(run)

    def rule_of_reference(self, run: Run) -> PassRule:
        """The rule for a run of the reference, which is compared with no other."""
        return PassRule(self.task, self.runner, lambda: run, self.run_baseline)

    def _whole_reference_run(self) -> Run:
        run = self.run_reference()
        if run.ending == "timeout":
            raise HarnessError(f"The tests of task {self.task.id} time out, even for the reference.")
        return run


def _lifetime(run: Run, seconds: float) -> float:
    """For how long to trust a control run in which tests may rightly fail."""
    if run.ending == "finished" and not run.starved:
        return math.inf
    return _limited_lifetime(seconds)


def _limited_lifetime(seconds: float) -> float:
    return max(_SHORTEST_LIFETIME, _LIFETIMES_PER_RUN * seconds)


def _does_not_fit(error: OSError) -> Run:
    return Run({}, "crashed", f"The files do not fit in the sandbox: {error}")

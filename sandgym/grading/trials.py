"""Runs a task's tests over some files in a clean sandbox, and decides what the results mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from sandgym.grading.reference import reference_files, remembered, resolved, solve
from sandgym.grading.runners.command import run_command
from sandgym.grading.runners.harbor import run_verifier
from sandgym.grading.runners.pytest import calls_pytest, grade_command, run_pytest
from sandgym.grading.runners.results import Overlay, Run
from sandgym.grading.runners.strong.running import run_suite
from sandgym.grading.runners.strong.suites import Suite, make_suite
from sandgym.records import CodingTask, HarnessError, WreckedError
from sandgym.records.text import cut
from sandgym.sandboxes import Workspace

IN_PLACE = "harbor, in the agent's sandbox (forgeable)"

#: Modes whose report cannot show that a test is missing. The reference's report tells which there are.
_UNLISTED = ("junit", "unittest-log", "sympy-log")


def suite_of(task: CodingTask) -> Suite | None:
    """The task's suite for strong mode, if its tests allow one."""
    if task.grading != "auto" or task.junit:
        return None
    return remembered(task, "suite", lambda: make_suite(task))


def _first_mode(task: CodingTask) -> str:
    if task.junit:
        return "junit"
    if task.grading not in ("auto", "pytest"):
        return task.grading
    if suite_of(task):
        return "strong"
    if calls_pytest(grade_command(task)):
        return "pytest"
    if task.grading == "pytest" or task.must_pass:
        raise HarnessError(
            f"Task {task.id} needs results by test id: call pytest in its command, or set junit."
        )
    return "exit-status"


@dataclass
class Trials:
    """Tries files against the tests of one workspace's task. `mode` tells how."""

    workspace: Workspace
    task: CodingTask
    mode: str

    @classmethod
    def of(cls, workspace: Workspace) -> "Trials":
        task = resolved(workspace)
        trials = cls(workspace, task, _first_mode(task))
        if trials.mode == "harbor" and not (task.solution and trials.passes(trials.reference())):
            trials.mode = IN_PLACE  # The workspace's files do not hold all of the work.
        return trials

    def attempt(self, files: Overlay, added: Sequence[str] = ()) -> Run:
        """Run the tests over the agent's `files`, giving up strong mode if even the reference fails in it."""
        if self.mode == IN_PLACE:
            return run_verifier(self.workspace.sandbox, self.task)
        run = self._run(files, added)
        if self.mode == "strong" and not self.passes(run) and not self.passes(self.reference()):
            self.mode = "pytest"
            return self._run(files, added)
        return run

    def passes(self, run: Run) -> bool:
        """Whether `run` solves the task. A missing or skipped test has not passed."""
        if run.ending != "finished" or run.forged:
            return False
        required = {name: run.tests.get(name, "missing") for name in self._required(run)}
        others = {name: outcome for name, outcome in required.items() if outcome != "passed"}
        if len(others) == len(required) or not set(others.values()) <= {"skipped", "xfailed"}:
            return False
        if any(others.get(name) == "skipped" for name in self.task.must_pass):
            return False
        # A test that does not run for the reference either is not the agent's to make pass.
        return not others or (bool(self.task.solution) and others.items() <= self.reference().tests.items())

    def check_grader(self, run: Run) -> None:
        """Raise if `run` gave no verdict, and the same befalls the task's own files."""
        has_reference = bool(self.task.solution or self.task.solve_command)
        if run.decisive or not (has_reference or run.ending == "crashed"):
            return
        control = self.reference() if has_reference else self.baseline()
        if control.ending == "crashed" or (has_reference and self._cannot_judge(control)):
            subject = "the reference" if has_reference else "the untouched workspace"
            log = cut(control.log.strip(), 1500)
            raise HarnessError(
                f"The tests of task {self.task.id} give no verdict, even for {subject}. {log}".strip()
            )

    def broken(self, run: Run) -> set[str]:
        """The tests that failed in `run`, but pass at the baseline and with the reference."""
        failing = run.having("failed", "error") - {"exit status"}
        if not failing or self.mode.startswith("harbor"):
            return set()
        # A file that cannot be imported stands for all of its tests.
        broken = {
            name for name in self.baseline().having("passed") if {name, name.partition("::")[0]} & failing
        }
        return broken & self.reference().having("passed") if broken and self.task.solution else broken

    def reference(self) -> Run:
        """The tests' results with the reference."""
        return self._control("reference", reference_files(self.task))

    def baseline(self) -> Run:
        """The tests' results with nothing changed."""
        return self._control("baseline", {})

    def visible_outcomes(self) -> dict[str, str]:
        """How the tests that the agent can see end with the reference. One that fails is out of date."""
        task = self.task
        if not task.solution or self.mode.startswith("harbor"):
            return {}
        shown = task.model_copy(update={"hidden_files": {}})
        trials = Trials(self.workspace, shown, "pytest" if self.mode == "strong" else self.mode)
        key = ("visible", repr(self.workspace.config))
        return remembered(task, key, lambda: trials.reference().tests)

    def _cannot_judge(self, run: Run) -> bool:
        """Whether no test ran, or one that decides success could not even be imported or set up."""
        required = self._required(run)
        files = {name.partition("::")[0] for name in required}
        return not run.having("passed", "failed") or bool(run.having("error") & (required | files))

    def _control(self, name: str, files: Overlay) -> Run:
        def run() -> Run:
            try:
                result = self._run(files, scripted=name == "reference")
            except WreckedError:
                return Run({}, "crashed", "The sandbox ran out of memory.")
            if name == "reference" and result.ending == "timeout" and self.mode != "harbor":
                # It may be the machine's load, so it is not remembered. A Harbor verifier may rather be
                # waiting for work outside the workspace.
                raise HarnessError(f"The tests of task {self.task.id} time out, even for the reference.")
            return Run(result.tests, result.ending, "" if result.decisive else result.log)

        return remembered(self.task, (name, self.mode, repr(self.workspace.config)), run)

    def _required(self, run: Run) -> set[str]:
        if not self.task.must_pass:
            return {*run.tests, *self._absent(run)}
        required = set()
        for wanted in self.task.must_pass:
            # A function stands for its parametrised cases, and SWE-bench cuts ids off at the first space.
            starts = (f"{wanted}::", f"{wanted}/", f"{wanted}[", *[f"{wanted} "] * ("[" in wanted))
            found = [] if wanted in run.tests else [name for name in run.tests if name.startswith(starts)]
            required.update(found or [wanted])
        return required

    def _absent(self, run: Run) -> set[str]:
        """The tests that `run` should have reported and did not, as far as the reference can tell."""
        # The code under test may supply a test's parameters, and then it can drop the case that fails.
        may_drop = self.mode == "pytest" and not run.having("failed") and "[" in "".join(run.tests)
        if not (self.task.solution and (may_drop or self.mode in _UNLISTED)):
            return set()
        absent = self.reference().having("passed") - run.tests.keys()
        # A case that only the reference brings, or whose id changes from run to run, is not owed.
        return absent & self.baseline().tests.keys() if may_drop and absent else absent

    def _run(self, files: Overlay, added: Sequence[str] = (), *, scripted: bool = False) -> Run:
        task = self.task
        with self.workspace.clean_copy() as copy:
            sandbox = copy.sandbox
            suite = suite_of(task) if self.mode == "strong" else None
            tests: Overlay = (
                {path: None for path in suite.test_files if path in task.files}
                if suite
                else {path: task.file(path, content) for path, content in task.hidden_files.items()}
            )
            try:
                if self.mode == IN_PLACE and scripted and task.solve_command:
                    solve(copy, task)
                else:
                    # With the fixed, old mtime, what was built from the baseline would pass for up to date.
                    sandbox.apply({**files, **tests}, fresh=bool(task.setup or task.workdir))
            except OSError as error:
                return Run({}, "crashed", f"The files do not fit in the sandbox: {error}")
            if suite:
                return run_suite(sandbox, task, suite)
            if self.mode.startswith("harbor"):
                return run_verifier(sandbox, task)
            if self.mode == "pytest":
                return run_pytest(sandbox, task, added)
            return run_command(sandbox, task, self.mode)

"""Chooses the tests that judge a commit, and runs them. Every run has a new workspace."""

import posixpath
from collections.abc import Sequence

from sandgym.grading.runners.pytest import run_pytest
from sandgym.grading.runners.results import Overlay, Run, file_of
from sandgym.records import CodingTask, SetupError, WreckedError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tasks.mine.changes import CommitChange
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.mine.probing import Notes, install_probe, probed_files, read_notes
from sandgym.tasks.mine.project import Survey, by_products, grade_command
from sandgym.tasks.mine.suites import Suite, test_modules


class Runs:
    """The tests of one change to `task`.

    Attributes:
        touched: The test files that the commit changes, or failing that, those beside what it changes.
        graded: The test files that are run to grade it.
        by_products: Globs of what the runs so far have left in the workspace.
    """

    def __init__(self, change: CommitChange, task: CodingTask, config: SandboxConfig, survey: Survey) -> None:
        self._change = change
        self._task = task
        self._config = config
        self._files = change.test_side()
        modules = test_modules(self._files)
        self.touched = self._touched(modules)
        self.graded = self._graded(modules, survey)
        self.by_products = set(survey.by_products)
        self._slow = [name for name in survey.slow_tests if not self._may_have_changed(name)]

    def command(self, modules: Sequence[str]) -> str:
        """The command that runs these files."""
        return grade_command(self._task, modules, self._slow)

    def run(self, source: Overlay, modules: Sequence[str]) -> Run:
        """A run with the earlier stages' references, and `source` over them."""
        overlay = {**self._change.position.solution, **source, **self._change.hidden()}
        run, _ = self._run(overlay, modules, probing=False)
        if run.ending == "crashed":
            raise DroppedError(Reason.NONE_PASSES, run.log.strip()[-500:])
        return run

    def probe(self, solution: Overlay, modules: Sequence[str]) -> tuple[Run, Notes]:
        """A run in which failing steps are noted, and a missing name fails only the tests that use it."""
        hidden = self._change.hidden()
        probed = probed_files(self._files, {*hidden, *self.touched})
        return self._run({**solution, **hidden, **probed}, modules, probing=True)

    def _run(self, overlay: Overlay, modules: Sequence[str], *, probing: bool) -> tuple[Run, Notes]:
        task = self._task.model_copy(update={"grade_command": self.command(modules)})
        try:
            with self._workspace(task) as workspace:
                workspace.sandbox.apply(overlay, fresh=bool(task.setup))
                if probing:
                    install_probe(workspace.sandbox)
                run = run_pytest(workspace.sandbox, task, [])
                notes = read_notes(workspace.sandbox) if probing else {}
                self.by_products.update(by_products(workspace, overlay))
        except WreckedError:
            raise DroppedError(Reason.UNFINISHED, "They run out of memory.") from None
        if run.ending == "timeout" or (run.ending == "crashed" and run.tests):
            raise DroppedError(
                Reason.UNFINISHED, min(run.having("timeout") or run.having("missing"), default="")
            )
        return run, notes

    def _workspace(self, task: CodingTask) -> Workspace:
        try:
            return Workspace(task, self._config)
        except SetupError as error:
            # If even an empty workspace does not start, the fault is not this commit's, and is raised.
            Workspace(CodingTask(id=task.id, image=task.image), self._config).close()
            raise DroppedError(Reason.NONE_PASSES, str(error)) from None

    def _touched(self, modules: list[str]) -> list[str]:
        changed = {path for path, file in self._change.tests.items() if file}
        touched = changed.intersection(modules)
        for path in changed - touched:
            has_inherited_tests = path.endswith(".py") and b"def test" in self._files[path].data
            if has_inherited_tests or changed.isdisjoint(modules):
                touched.update(_nearest(path, modules))
        if not touched:
            raise DroppedError(Reason.NO_CODE, "No file of tests is found.")
        return sorted(touched)

    def _graded(self, modules: list[str], survey: Survey) -> list[str]:
        graded = {*self.touched, *map(file_of, self._change.position.required)}
        folders = {*survey.folders, *map(posixpath.dirname, self.touched)}
        if survey.is_quick:
            graded.update(module for module in modules if posixpath.dirname(module) in folders)
        return sorted(graded & self._files.keys())

    def _may_have_changed(self, slow_test: str) -> bool:
        """Leaving a test out also leaves out those whose ids begin with its own."""
        path, name = file_of(slow_test), slow_test.rpartition("::")[2]
        if not self._change.tests.get(path):
            return False
        earlier = Suite(self._change.position.start)
        for definition in Suite(self._files).definitions(path):
            if any(own.startswith(name) for own in definition.names) and not earlier.has(definition):
                return True
        return False


def _nearest(path: str, modules: Sequence[str]) -> list[str]:
    """The modules under the innermost folder around `path` that has any."""
    folder = path
    while folder:
        folder = posixpath.dirname(folder)
        found = [module for module in modules if module.startswith(posixpath.join(folder, ""))]
        if found:
            return found
    return []

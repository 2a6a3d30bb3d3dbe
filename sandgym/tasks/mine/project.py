"""How a project's tests are run at any of its commits, and which of them are graded."""

import posixpath
import re
import shlex
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from sandgym.grading.roles import is_pytest_module
from sandgym.grading.runners.results import file_of
from sandgym.records import CodingTask, SetupError, Tree, WreckedError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tasks.generate.baseline import tree_task
from sandgym.tasks.mine.suites import test_modules
from sandgym.tasks.projects import ProjectSettings
from sandgym.tasks.trees import FolderTree, text_if_possible

Graded = Literal["auto", "suite", "changed"]

#: With `graded="auto"`, the whole suite is graded if it takes no longer than this without its slow tests.
QUICK_SUITE_SECONDS = 10.0
SLOW_TEST_SECONDS = 1.0
_SURVEY_SECONDS = 60.0
#: Nobody reads the explanation of a failure, and making it takes longer than most tests.
_UNEXPLAINED = "--assert=plain --tb=native"
_SURVEY = "--continue-on-collection-errors --maxfail=0 --color=no -rp --durations=100"
_DURATION = re.compile(r"^(\d+\.\d+)s call +([^\s\[]+)", re.MULTILINE)
_PASSED = re.compile(r"^PASSED (\S+)", re.MULTILINE)


class Survey(BaseModel):
    """What a run of the newest commit's tests has shown."""

    folders: list[str] = []
    """Those that hold a test which passed."""
    slow_tests: list[str] = []
    is_quick: bool = False


@dataclass(frozen=True)
class Project:
    """A repository's settings for mining."""

    name: str
    config: SandboxConfig
    settings: ProjectSettings
    test_command: str | None
    setup: str | None
    timeout: float

    def task(self, files: Tree) -> CodingTask:
        """A task with these files, and as yet no prompt."""
        task = tree_task(self.name, folder_tree(files), self.test_command, self.setup)
        command = task.test_command
        modules = test_modules(files)
        if not self.test_command and modules and not any(map(is_pytest_module, modules)):
            command += f" {shlex.join(modules)}"  # pytest would not find a `tests.py` by itself.
        limits = {"test_timeout": self.timeout, "case_timeout": self.timeout / 6}
        return self.settings.apply(task.model_copy(update={"test_command": command, **limits}))

    def survey(self, files: Tree) -> Survey:
        """Run the suite on `files`, once or twice.

        Raises:
            SetupError: No test passes.
        """
        task = self.task(files)
        started = time.monotonic()
        output = self._output(task, _SURVEY, _SURVEY_SECONDS)
        if output is None:
            return Survey()
        passed = _PASSED.findall(output)
        if not passed:
            raise SetupError(self._why_unusable(task))
        durations = _DURATION.findall(output)
        slow = sorted({name for seconds, name in durations if float(seconds) >= SLOW_TEST_SECONDS})
        # Load adds to the time that has passed, but not to what a timeout counts.
        is_quick = time.monotonic() - started <= QUICK_SUITE_SECONDS
        is_quick = (
            is_quick or self._output(task, f"{_SURVEY} {_without(slow)}", QUICK_SUITE_SECONDS) is not None
        )
        folders = {posixpath.dirname(file_of(name)) for name in passed}
        return Survey(folders=sorted(folders), slow_tests=slow, is_quick=is_quick)

    def _output(self, task: CodingTask, options: str, seconds: float) -> str | None:
        """What the tests print, or `None` if they do not end in time."""
        with Workspace(task, self.config) as workspace:
            command = f"{task.test_command} {_UNEXPLAINED} {options}"
            try:
                result = workspace.sandbox.execute(command, seconds, max_output=16_000_000)
            except WreckedError:
                raise SetupError(f"The tests of {self.name} need over {self.config.memory_mb} MB.") from None
        return None if result.timed_out else result.output

    def _why_unusable(self, task: CodingTask) -> str:
        output = self._output(task, "--tb=short --maxfail=1", _SURVEY_SECONDS) or ""
        return (
            f"The tests of {self.name} do not run: none passes at its newest commit. If they lack a package, "
            "list it among the project's requirements and run `sandgym image build --for` on it. Otherwise "
            f"give --test-command, --setup or --image. `{task.test_command}` printed:\n{output[-2000:]}"
        )


def grade_command(task: CodingTask, modules: Sequence[str], left_out: Collection[str]) -> str:
    """The command that runs the tests of `modules`, less those `left_out`."""
    command = task.test_command
    for module in test_modules(task.tree()):  # The agent's command may name them all.
        command = command.replace(f" {shlex.quote(module)}", "")
    within = [name for name in left_out if file_of(name) in modules]
    return " ".join(filter(None, [command, _UNEXPLAINED, _without(within), shlex.join(modules)]))


def folder_tree(files: Tree) -> FolderTree:
    """`files`, as a task holds them."""
    tree = FolderTree({}, [], {})
    for path, file in sorted(files.items()):
        if file.mode == "symlink":
            tree.symlinks[path] = file.data.decode(errors="replace")
        else:
            tree.files[path] = text_if_possible(file.data)
        if file.mode == "executable":
            tree.executables.append(path)
    return tree


def _without(tests: Collection[str]) -> str:
    return shlex.join(f"--deselect={name}" for name in tests)

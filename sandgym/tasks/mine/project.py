"""How a project's tests are run at any of its commits, and which of them are graded."""

import posixpath
import re
import shlex
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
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
_GLOB_SYNTAX = re.compile(r"[][*?\\]")
_PASSED = re.compile(r"^PASSED (\S+)", re.MULTILINE)


class Survey(BaseModel):
    """What a run of the newest commit's tests has shown."""

    folders: list[str] = []
    """Those that hold a test which passed."""
    slow_tests: list[str] = []
    is_quick: bool = False
    by_products: list[str] = []
    """Globs of what the tests leave in the workspace."""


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
        """A task with these files, and as yet no prompt. Its `grade_command` awaits the test files."""
        task = tree_task(self.name, folder_tree(files), self.test_command, self.setup)
        command, graded = task.test_command, f"{task.test_command} {_UNEXPLAINED}"
        modules = test_modules(files)
        if not self.test_command and modules and not any(map(is_pytest_module, modules)):
            command += f" {shlex.join(modules)}"  # pytest would not find a `tests.py` by itself.
        limits = {"test_timeout": self.timeout, "case_timeout": self.timeout / 6}
        commands = {"test_command": command, "grade_command": graded}
        return self.settings.apply(task.model_copy(update=commands | limits))

    def survey(self, files: Tree) -> Survey:
        """Run the suite on `files`, once or twice.

        Raises:
            SetupError: No test passes.
        """
        task = self.task(files)
        started = time.monotonic()
        output, left = self._run(task, _SURVEY, _SURVEY_SECONDS)
        if output is None:
            return Survey(by_products=left)
        passed = _PASSED.findall(output)
        if not passed:
            raise SetupError(self._why_unusable(task))
        durations = _DURATION.findall(output)
        slow = sorted({name for seconds, name in durations if float(seconds) >= SLOW_TEST_SECONDS})
        # Load adds to the time that has passed, but not to what a timeout counts.
        is_quick = time.monotonic() - started <= QUICK_SUITE_SECONDS
        if not is_quick:
            is_quick = self._run(task, f"{_SURVEY} {_without(slow)}", QUICK_SUITE_SECONDS)[0] is not None
        folders = {posixpath.dirname(file_of(name)) for name in passed}
        return Survey(folders=sorted(folders), slow_tests=slow, is_quick=is_quick, by_products=left)

    def _run(self, task: CodingTask, options: str, seconds: float) -> tuple[str | None, list[str]]:
        """What the tests print, or `None` if they do not end in time, and their by-products."""
        with Workspace(task, self.config) as workspace:
            command = f"{task.test_command} {_UNEXPLAINED} {options}"
            try:
                result = workspace.sandbox.execute(command, seconds, max_output=16_000_000)
            except WreckedError:
                raise SetupError(f"The tests of {self.name} need over {self.config.memory_mb} MB.") from None
            return None if result.timed_out else result.output, by_products(workspace, ())

    def _why_unusable(self, task: CodingTask) -> str:
        output = self._run(task, "--tb=short --maxfail=1", _SURVEY_SECONDS)[0] or ""
        return (
            f"The tests of {self.name} do not run: none passes at its newest commit. If they lack a package, "
            "list it among the project's requirements and run `sandgym image build --for` on it. Otherwise "
            f"give --test-command, --setup or --image. `{task.test_command}` printed:\n{output[-2000:]}"
        )


def grade_command(task: CodingTask, modules: Sequence[str], left_out: Collection[str]) -> str:
    """The command that runs the tests of `modules`, less those `left_out`."""
    within = [name for name in left_out if file_of(name) in modules]
    return " ".join(filter(None, [task.grade_command, _without(within), shlex.join(modules)]))


def by_products(workspace: Workspace, laid: Collection[str]) -> list[str]:
    """Globs of the new files, apart from those `laid` there. One in a new folder stands for the folder."""
    known = {str(folder) for path in [*workspace.paths(), *laid] for folder in PurePosixPath(path).parents}
    globs = set()
    for edit in workspace.edits().listed:
        if edit.before is None and edit.path not in laid:
            folders = map(str, reversed(PurePosixPath(edit.path).parents))
            outermost = next((folder for folder in folders if folder not in known), edit.path)
            globs.add("/" + _GLOB_SYNTAX.sub(r"\\\g<0>", outermost))
    return sorted(globs)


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

"""The table of grading modes, each with its runner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sandgym.grading.commands import grade_command
from sandgym.grading.runners.command import run_for_exit_status, run_junit, run_sympy, run_unittest
from sandgym.grading.runners.harbor import run_verifier
from sandgym.grading.runners.pytest import calls_pytest, run_pytest
from sandgym.grading.runners.results import Overlay, Run
from sandgym.grading.runners.strong.running import run_strong, without_test_files
from sandgym.grading.runners.strong.suites import suite_of
from sandgym.records import CodingTask, HarnessError
from sandgym.sandboxes.protocol import Sandbox

HARBOR_IN_PLACE = "harbor, in the agent's sandbox (forgeable)"
HARBOR_SEPARATE = "harbor, separate"


def _with_hidden_files(task: CodingTask) -> Overlay:
    return {path: task.file(path, content) for path, content in task.hidden_files.items()}


@dataclass(frozen=True)
class Runner:
    """One way to run a task's tests, and how far its results can be relied on."""

    run: Callable[[Sandbox, CodingTask, Sequence[str]], Run]
    """Runs the tests in a sandbox that holds the files. The last argument lists files not to collect."""
    test_overlay: Callable[[CodingTask], Overlay] = _with_hidden_files
    """What is laid over the files under test first."""
    may_omit: Literal["nothing", "cases", "tests"] = "nothing"
    """What can be absent from its report with no sign, so that only the reference's report shows the gap."""
    names_tests: bool = True
    """Whether it reports tests. A Harbor verifier reports rewards."""
    in_place: bool = False
    """Whether it takes the work from the agent's own sandbox, and not from files laid over a clean one."""
    fallback: str | None = None
    """The mode that takes over if even the reference fails in this one."""


#: By the name that `episode.grading` shows.
RUNNERS: Mapping[str, Runner] = {
    "strong": Runner(run_strong, test_overlay=without_test_files, fallback="pytest"),
    # The code under test may supply a test's parameters, and then it can drop the case that fails.
    "pytest": Runner(run_pytest, may_omit="cases"),
    "junit": Runner(run_junit, may_omit="tests"),
    "unittest-log": Runner(run_unittest, may_omit="tests"),
    "sympy-log": Runner(run_sympy, may_omit="tests"),
    "exit-status": Runner(run_for_exit_status),
    "harbor": Runner(run_verifier, names_tests=False),
    HARBOR_SEPARATE: Runner(run_verifier, names_tests=False, in_place=True),
    HARBOR_IN_PLACE: Runner(run_verifier, names_tests=False, in_place=True),
}


def preferred_mode(task: CodingTask) -> str:
    """The most trustworthy mode that the task allows, as far as can be told without running anything."""
    if task.junit:
        return "junit"
    if task.grading == "harbor" and task.verifier:
        return HARBOR_SEPARATE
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

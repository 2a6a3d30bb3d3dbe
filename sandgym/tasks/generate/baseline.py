"""Runs an untouched repository's tests, to learn which are reliable and how long they take."""

import hashlib
import time
from pathlib import Path
from typing import NamedTuple

from sandgym.grading.runners.pytest import calls_pytest, run_pytest
from sandgym.records import CodingTask, SetupError, WreckedError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tasks.generate.pytest_setup import guess_test_command, missing_settings
from sandgym.tasks.generate.repositories import read_repository, repository_name, source_files
from sandgym.tasks.projects import project_settings
from sandgym.tasks.trees import FolderTree

BASELINE_RUNS = 5
MAX_SUITE_SECONDS = 600.0
#: A suite's time is rounded up to one of these. They are far apart, so that noise seldom changes which.
_SUITE_SECONDS = (3.0, 12.0, 48.0, 192.0)


class Baseline(NamedTuple):
    """The base of all of a repository's tasks, and how many tests are not in its `must_pass`."""

    base: CodingTask
    tests_left_out: int


def repository_task(
    source: Path, test_command: str | None, setup: str | None, image: str | None, config: SandboxConfig
) -> tuple[CodingTask, str]:
    """The untouched repository, as a task with no prompt, and what its tests seem to lack, if anything."""
    tree = read_repository(source)
    task = tree_task(repository_name(source), tree, test_command, setup)
    if image or config.image or setup:
        return task.model_copy(update={"image": image or config.image}), ""
    try:
        settings = project_settings(source, tree.files, config)
    except SetupError as error:  # The tests may do without what they seem to need.
        return task, str(error)
    if settings.image or settings.generated_files(tree.files):
        return settings.apply(task), ""
    return task, ""


def tree_task(name: str, tree: FolderTree, test_command: str | None, setup: str | None) -> CodingTask:
    """A task with these files and a command that runs their tests."""
    command = test_command or guess_test_command(tree.files)
    if not test_command:
        tree = tree._replace(files=tree.files | missing_settings(tree.files))
    if not calls_pytest(command):
        raise SetupError(f"The test command must start pytest exactly once, and {command!r} does not.")
    return CodingTask(
        id=name,
        test_command=command,
        test_timeout=MAX_SUITE_SECONDS,
        setup=setup,
        **tree._asdict(),
    )


def measure_baseline(task: CodingTask, config: SandboxConfig, lacking: str = "") -> Baseline:
    """Run the tests several times, each in a new workspace. Those that always pass decide success."""
    runs, seconds = [], []
    for _ in range(BASELINE_RUNS):
        with Workspace(task, config) as workspace:
            started = time.monotonic()
            try:
                run = run_pytest(workspace.sandbox, task, [])
            except WreckedError:
                raise SetupError(f"The tests of {task.id} need more than {config.memory_mb} MB.") from None
            seconds.append(time.monotonic() - started)
            if run.ending != "finished" or not run.having("passed"):
                raise SetupError(f"{_why_unusable(task, workspace, run.ending)}\n{lacking}".strip())
            runs.append(run)
    reliable = _reliable_tests(task, [run.having("passed") for run in runs])
    others_fail = any(run.having("failed", "error") for run in runs)
    left_out = runs[0].tests.keys() - set(reliable)
    suite_seconds = _suite_seconds(task, config, min(seconds))
    return Baseline(_base_task(task, reliable, others_fail, suite_seconds), len(left_out))


def _suite_seconds(task: CodingTask, config: SandboxConfig, wall_seconds: float) -> float:
    """The shortest limit that the suite meets. Load adds to wall time, but not to what a timeout counts."""
    for limit in _SUITE_SECONDS:
        if wall_seconds <= limit:
            return limit
        with Workspace(task, config) as workspace:
            run = run_pytest(workspace.sandbox, task.model_copy(update={"test_timeout": limit}), [])
        if run.ending == "finished":
            return limit
    return MAX_SUITE_SECONDS


def _reliable_tests(task: CodingTask, passed_by_run: list[set[str]]) -> list[str]:
    always_passed = set.intersection(*passed_by_run)
    # A doctest in a source file cannot judge: the agent may rewrite it along with the code.
    sources = source_files(task.files)
    reliable = sorted(name for name in always_passed if name.partition("::")[0] not in sources)
    if not reliable:
        raise SetupError(
            f"No test of {task.id}, doctests in its source aside, passed in all {BASELINE_RUNS} runs."
        )
    return reliable


def _base_task(task: CodingTask, reliable: list[str], others_fail: bool, suite_seconds: float) -> CodingTask:
    metadata = {"repository": task.id, "other_tests_fail": others_fail}
    base = task.model_copy(update={"must_pass": reliable, "metadata": metadata})
    # The id is made before the limits are set, so that it does not depend on the machine's speed.
    base_id = f"{task.id}-base-{short_digest(base.model_dump_json(exclude_defaults=True))}"
    limits = {"test_timeout": suite_seconds * 20, "case_timeout": suite_seconds * 10 / 3}
    return base.model_copy(update={"id": base_id, "git": True, **limits})


def _why_unusable(task: CodingTask, workspace: Workspace, ending: str) -> str:
    if ending == "timeout":
        return f"The tests of {task.id} take over {MAX_SUITE_SECONDS:.0f} s. Give a test command for a part."
    output = workspace.sandbox.execute(task.test_command, task.test_timeout, max_output=2000).output
    problem = "no test passes" if ending == "finished" else "pytest does not run to its end"
    return (
        f"In the untouched {task.id}, {problem}. Give another test command, or an image or a set-up command "
        f"that has what the tests import. `{task.test_command}` printed:\n{output.strip()}"
    )


def short_digest(text: str) -> str:
    """The part of an id that names its content."""
    return hashlib.sha256(text.encode()).hexdigest()[:10]

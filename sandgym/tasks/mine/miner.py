"""Turns a Python repository's history into tasks. The repository's code runs only in a sandbox."""

import datetime
import functools
import math
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, get_args

from sandgym.background import map_in_threads
from sandgym.records import SetupError
from sandgym.sandboxes import SandboxConfig, describe
from sandgym.tasks.concurrency import check_concurrency
from sandgym.tasks.folders import is_task_folder, write_task_folder
from sandgym.tasks.generate.baseline import short_digest
from sandgym.tasks.generate.generator import check_output
from sandgym.tasks.generate.repositories import read_repository, repository_name
from sandgym.tasks.mine.candidates import stretches
from sandgym.tasks.mine.chains import Chainer, Drop, Outcome
from sandgym.tasks.mine.dropping import MISSING_PACKAGE, DroppedError, Reason
from sandgym.tasks.mine.history import Commit, History
from sandgym.tasks.mine.journal import Journal
from sandgym.tasks.mine.project import Graded, Project, folder_tree
from sandgym.tasks.mine.rewriting import worded
from sandgym.tasks.projects import project_settings

#: Mining stops when the tests of this many commits have not run since the last task: history is too old.
MAX_NOT_RUNNING = 30
_UNSHALLOW = "is a shallow clone, which lacks most of its history. Fetch the rest: git fetch --unshallow"


@dataclass
class Mining:
    """What a run of the miner has made so far."""

    repository: str
    candidates: int
    """Commits that change both source and tests."""
    graded: str
    """`"suite"` or `"changed"`: which tests decide success."""
    shallow: bool
    journal: str
    """The folder that says of each dropped commit why."""
    task_ids: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """Commits that were tried and are in no task, by reason."""
    missing_modules: Counter[str] = field(default_factory=Counter)
    """How many of those commits import each module that the sandbox lacks."""
    gave_up: bool = False
    """Whether older commits were left untried, because their tests no longer run."""


def mine_tasks(
    repository: str | Path,
    out: str | Path,
    *,
    count: int = 100,
    stages: int = 1,
    seed: int = 0,
    since: str | None = None,
    max_lines: int = 300,
    graded: Graded = "auto",
    timeout: float = 60.0,
    test_command: str | None = None,
    setup: str | None = None,
    image: str | None = None,
    rewrite: Callable[[str], str] | None = None,
    sandbox: str | SandboxConfig = "auto",
    concurrency: int = 2,
    progress: Callable[[Mining], None] | None = None,
) -> Mining:
    """Make tasks of the commits whose tests fail before them and pass after them, twice.

    Args:
        repository: A git clone of a Python project whose tests pytest can run.
        out: The folder for the tasks. Those that it already holds count, so a run can be resumed.
        count: The most tasks to make.
        stages: How many commits make one task, each as a stage.
        seed: Fixes the order in which commits are tried.
        since: The earliest day to take commits from, such as `"2024-01-31"`.
        max_lines: The most lines of source that a commit may change.
        graded: Which tests decide success: the `"suite"`, or the test files that the commit has `"changed"`.
            `"auto"` takes the suite if it is quick.
        timeout: The seconds that one run of the tests may take.
        test_command: How to run pytest. The default is worked out from each commit's settings.
        setup: A command to run in each new workspace.
        image: A Docker image with what the tests import. The default is the one built for the project.
        rewrite: Takes a message and returns a model's reply, which becomes the opening of the prompt.
        sandbox: A back end's name, or a `SandboxConfig`.
        concurrency: How many commits are tried at once, from 1 to 256. The tasks do not depend on it.
        progress: Called after each commit or chain, with what has been made so far.

    Returns:
        The ids of the tasks, and counts of the commits that were dropped.

    Raises:
        SetupError: A setting is bad, the folder has no history, its tests do not run, or no task comes of it.
    """
    source, folder, config = Path(repository), Path(out), SandboxConfig.of(sandbox)
    _check_settings(graded, count=count, stages=stages, max_lines=max_lines, timeout=timeout)
    check_concurrency(concurrency)
    check_output(source, folder)
    history = History(source)
    to_try = stretches(history.commits(), stages, seed, _day(since))
    if not to_try:
        raise SetupError(_why_no_candidates(history, stages, since))
    try:
        newest = history.files(history.head)
    except DroppedError as error:
        raise SetupError(f"{source} is incomplete. {error.detail}") from None
    files = folder_tree(newest).files if history.is_bare else read_repository(source).files
    settings = project_settings(source, files, config, image)
    project = Project(repository_name(source), config, settings, test_command, setup, timeout)
    machine = describe(replace(config, image=settings.image))
    deciding = [max_lines, graded, timeout, test_command, setup, machine, config.memory_mb]
    journal = Journal(folder, project.name, deciding)
    survey = journal.survey(lambda: project.survey(newest))
    if graded != "auto":
        survey = survey.model_copy(update={"is_quick": graded == "suite"})
    chainer = Chainer(history, project, survey, stages, max_lines, functools.partial(worded, rewrite=rewrite))
    scope = "suite" if survey.is_quick else "changed"
    made = Mining(project.name, sum(map(len, to_try)), scope, history.is_shallow, str(journal.folder))
    _Miner(chainer, folder, journal, made).run(to_try, count, concurrency, progress)
    if not made.task_ids:
        raise SetupError(_why_no_tasks(source, made))
    return made


class _Tried(NamedTuple):
    task_id: str
    outcome: Outcome
    is_written: bool


class _Miner:
    """Tries stretches of history, and writes a task for each that makes one."""

    def __init__(self, chainer: Chainer, folder: Path, journal: Journal, made: Mining) -> None:
        self._chainer = chainer
        self._folder = folder
        self._journal = journal
        self._made = made
        self._not_running = 0

    def run(
        self,
        to_try: list[list[Commit]],
        count: int,
        concurrency: int,
        progress: Callable[[Mining], None] | None,
    ) -> None:
        with closing(map_in_threads(self._try, to_try, concurrency, wait_after_error=True)) as results:
            for tried in results:
                self._record(tried)
                if progress:
                    progress(self._made)
                if len(self._made.task_ids) == count or self._made.gave_up:
                    return

    def _try(self, stretch: Sequence[Commit]) -> _Tried:
        commits = " ".join(commit.sha for commit in stretch)
        task_id = f"{self._made.repository}-{short_digest(f'{self._chainer.stages} {commits}')}"
        drops = self._journal.drops(task_id)
        if is_task_folder(self._folder / task_id):
            return _Tried(task_id, Outcome(None, drops or []), is_written=True)
        if drops is not None and len(drops) > len(stretch) - self._chainer.stages:
            return _Tried(task_id, Outcome(None, drops), is_written=False)
        return _Tried(task_id, self._chainer.task_of(stretch, task_id), is_written=False)

    def _record(self, tried: _Tried) -> None:
        task, drops = tried.outcome
        self._count(drops)
        if drops and drops != self._journal.drops(tried.task_id):
            self._journal.note(tried.task_id, drops)
        if task:
            write_task_folder(task, self._folder / task.id, store=f"{self._made.repository}-store")
        if task or tried.is_written:
            self._made.task_ids.append(tried.task_id)
            self._not_running = 0
        self._made.gave_up = self._not_running >= MAX_NOT_RUNNING

    def _count(self, drops: list[Drop]) -> None:
        for drop in drops:
            self._made.dropped[drop.reason] += 1
            if drop.reason == Reason.NONE_PASSES:
                self._not_running += 1
                self._made.missing_modules.update(set(MISSING_PACKAGE.findall(drop.detail)))


def _check_settings(graded: str, **positive: float) -> None:
    for name, value in positive.items():
        if not 1 <= value < math.inf:
            raise SetupError(f"{name} must be at least 1, not {value}.")
    if graded not in get_args(Graded):
        raise SetupError(f"graded must be auto, suite or changed, not {graded!r}.")


def _day(since: str | None) -> str:
    try:
        return datetime.date.fromisoformat(since).isoformat() if since else ""
    except ValueError:
        raise SetupError(f"since must be a day such as 2024-01-31, not {since!r}.") from None


def _why_no_candidates(history: History, stages: int, since: str | None) -> str:
    if history.is_shallow:
        return f"{history.folder} {_UNSHALLOW}"
    number = "no commit" if stages == 1 else f"fewer than {stages} commits on its main line"
    period = f" since {since}" if since else ""
    return (
        f"{history.folder} has {number}{period} with a change to both Python source and tests. "
        "`sandgym tasks generate` makes tasks without any."
    )


def _why_no_tasks(source: Path, made: Mining) -> str:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in made.dropped.most_common())
    message = f"No task came of {source}. Commits dropped: {reasons}. {made.journal} has the details."
    return " ".join([message, *remedies(source, made)])


def remedies(source: Path, made: Mining) -> list[str]:
    """What the user can do to get more tasks."""
    found = []
    if made.missing_modules:
        modules = ", ".join(f"{name} ({number:,})" for name, number in made.missing_modules.most_common(5))
        command = f"sandgym image build --for {shlex.quote(str(source))} --with PACKAGE"
        found.append(f"Some commits import what the sandbox lacks: {modules}. Add it with `{command}`.")
    if made.shallow:
        found.append(f"{source} {_UNSHALLOW}")
    return found

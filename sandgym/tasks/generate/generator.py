"""Turns a Python repository into bug-fix tasks. The repository's code runs only in a sandbox."""

import hashlib
import math
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from sandgym.background import map_in_threads
from sandgym.grading.collateral.roles import is_test
from sandgym.grading.runners.pytest import calls_pytest, run_pytest
from sandgym.languages.python import parse
from sandgym.records import CodingTask, SetupError, WreckedError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tasks.folders import Replacement, is_task_folder, write_base_folder, write_edited_folder
from sandgym.tasks.generate.mutations import Mutation, mutations, replacements
from sandgym.tasks.generate.repositories import guess_test_command, read_repository, repository_name
from sandgym.tasks.generate.symptoms import bug_report, failure_messages

BASELINE_RUNS = 5
MAX_SUITE_SECONDS = 600.0

#: A file is given up when this many of its mutations went unnoticed and none was kept: no test reaches it.
_PATIENCE = 12
_DEFINES_TEST = re.compile(r"^[ \t]*(async )?def test_", re.MULTILINE)
_NOT_SOURCE = GitIgnoreSpec.from_lines(
    [
        "conftest.py",
        "/setup.py",
        "/noxfile.py",
        "versioneer.py",
        "_version.py",
        "/doc/",
        "/docs/",
        "/examples/",
    ]
)


@dataclass
class Generation:
    """What a run of the generator has made so far."""

    repository: str
    tests: int
    """Tests that passed in every run on the untouched repository. These decide success."""
    tests_left_out: int
    """Tests that failed, were skipped or came and went, and doctests in source files."""
    mutations: int
    task_ids: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """Mutations that were tried and made no task, by reason."""


class _Candidate(NamedTuple):
    id: str
    path: str
    mutation: Mutation
    bug: Replacement
    fix: Replacement


def generate_tasks(
    repository: str | Path,
    out: str | Path,
    *,
    count: int = 100,
    seed: int = 0,
    only: Sequence[str] = (),
    test_command: str | None = None,
    setup: str | None = None,
    image: str | None = None,
    sandbox: str | SandboxConfig = "auto",
    concurrency: int = 2,
    progress: Callable[[Generation], None] | None = None,
) -> Generation:
    """Write up to `count` tasks into `out`, keeping each mutation that makes reliable tests fail.

    `only` lists globs of the files to mutate. Tasks that `out` already holds count, so a run can be resumed.
    """
    source, folder, config = Path(repository), Path(out), SandboxConfig.of(sandbox)
    if count < 1:
        raise SetupError(f"count must be at least 1, not {count}.")
    if folder.resolve() == source.resolve() or folder.is_file():
        raise SetupError(f"{folder} cannot hold the tasks. Name a folder of their own.")
    whole = _as_task(source, test_command, setup, image or config.image)
    faults = _shuffled_faults(whole, only, seed)
    base, left_out = _measure(whole, config)
    made = Generation(whole.id, len(base.must_pass), left_out, len(faults))
    for _ in _Miner(base, folder, config, made).mine(faults, concurrency, count):
        if progress:
            progress(made)
    if not made.task_ids:
        raise SetupError(
            f"None of {made.dropped.total():,} mutations of {source} made a task ({dict(made.dropped)}). "
            "Check that the tests import the repository's own code, and not a copy installed in the image."
        )
    return made


def _as_task(source: Path, test_command: str | None, setup: str | None, image: str | None) -> CodingTask:
    tree = read_repository(source)
    command = test_command or guess_test_command(tree.files)
    if not calls_pytest(command):
        raise SetupError(f"The test command must start pytest exactly once, and {command!r} does not.")
    return CodingTask(
        id=repository_name(source),
        test_command=command,
        test_timeout=MAX_SUITE_SECONDS,
        setup=setup,
        image=image,
        **tree._asdict(),
    )


def _sources(task: CodingTask) -> dict[str, str]:
    """The Python files that are not tests."""
    return {
        path: text
        for path, text in task.files.items()
        if path.endswith(".py")
        and isinstance(text, str)
        and not (is_test(path) or _DEFINES_TEST.search(text))
    }


def _shuffled_faults(task: CodingTask, only: Sequence[str], seed: int) -> list[tuple[str, Mutation]]:
    """In seeded order, with a fault on every line before a second fault on any."""
    try:
        wanted = GitIgnoreSpec.from_lines(only)
    except ValueError as error:
        raise SetupError(f"Bad glob of files to mutate: {error}") from None
    faults = [
        (path, mutation)
        for path, text in sorted(_sources(task).items())
        if (wanted.match_file(path) if only else not _NOT_SOURCE.match_file(path))
        for mutation in mutations(text)
    ]
    if not faults:
        where = f"that matches {' or '.join(only)}" if only else "outside its tests"
        raise SetupError(f"{task.id} has no UTF-8 Python file {where} with a function to mutate.")
    random.Random(seed).shuffle(faults)
    on_line: Counter[tuple[str, int]] = Counter()

    def rank(fault: tuple[str, Mutation]) -> int:
        on_line[fault[0], fault[1].line] += 1
        return on_line[fault[0], fault[1].line]

    return sorted(faults, key=rank)


def _measure(task: CodingTask, config: SandboxConfig) -> tuple[CodingTask, int]:
    """The base of all tasks, with the reliable tests and time limits; and the number of other tests."""
    runs, seconds = [], []
    for _ in range(BASELINE_RUNS):
        with Workspace(task, config) as workspace:
            started = time.monotonic()
            try:
                runs.append(run_pytest(workspace.sandbox, task, []))
            except WreckedError:
                raise SetupError(f"The tests of {task.id} need more than {config.memory_mb} MB.") from None
            seconds.append(time.monotonic() - started)
            if runs[-1].ending != "finished" or not runs[-1].having("passed"):
                raise SetupError(_why_unusable(task, workspace, runs[-1].ending))
    passed, sources = set.intersection(*(run.having("passed") for run in runs)), _sources(task)
    # A doctest in a source file cannot judge: the agent may rewrite it along with the code.
    reliable = sorted(name for name in passed if name.partition("::")[0] not in sources)
    if not reliable:
        raise SetupError(
            f"No test of {task.id}, doctests in its source aside, passed in all {BASELINE_RUNS} runs."
        )
    others_fail = any(run.having("failed", "error") for run in runs)
    metadata = {"repository": task.id, "other_tests_fail": others_fail}
    base = task.model_copy(update={"must_pass": reliable, "metadata": metadata})
    # The limits are generous and coarse, so that a busy machine changes no verdict.
    limits = {
        "test_timeout": 60.0 * math.ceil(min(seconds) / 3),
        "case_timeout": 10.0 * math.ceil(min(seconds) / 3),
    }
    named = base.model_copy(
        update={"id": f"{task.id}-base-{_digest(base.model_dump_json(exclude_defaults=True))}", **limits}
    )
    return named, len(runs[0].tests.keys() - set(reliable))


def _why_unusable(task: CodingTask, workspace: Workspace, ending: str) -> str:
    if ending == "timeout":
        return f"The tests of {task.id} take over {MAX_SUITE_SECONDS:.0f} s. Give a test command for a part."
    output = workspace.sandbox.execute(task.test_command, task.test_timeout, max_output=2000).output
    problem = "no test passes" if ending == "finished" else "pytest does not run to its end"
    return (
        f"In the untouched {task.id}, {problem}. Give another test command, or an image or a set-up command "
        f"that has what the tests import. `{task.test_command}` printed:\n{output.strip()}"
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class _Miner:
    """Tries mutations of one base, and writes a task for each that its tests catch."""

    def __init__(self, base: CodingTask, folder: Path, config: SandboxConfig, made: Generation) -> None:
        self._base, self._folder, self._config, self._made = base, folder, config, made
        self._reliable = set(base.must_pass)
        self._unnoticed: Counter[str] = Counter()
        self._fruitful: set[str] = set()

    def mine(self, faults: list[tuple[str, Mutation]], concurrency: int, count: int) -> Iterator[None]:
        """Yields after each mutation tried."""
        with closing(map_in_threads(self._attempt, self._candidates(faults), concurrency)) as attempts:
            for candidate, outcome in attempts:
                if self._given_up(candidate.path):
                    continue  # It began before its file was given up, which depends on the concurrency.
                if isinstance(outcome, str):
                    self._made.dropped[outcome] += 1
                    self._unnoticed[candidate.path] += outcome == "unnoticed"
                else:
                    self._keep(candidate, outcome)
                yield
                if len(self._made.task_ids) == count:
                    return

    def _given_up(self, path: str) -> bool:
        return self._unnoticed[path] >= _PATIENCE and path not in self._fruitful

    def _candidates(self, faults: list[tuple[str, Mutation]]) -> Iterator[_Candidate]:
        seen = set()
        for path, mutation in faults:
            if self._given_up(path):
                continue
            source = str(self._base.files[path])
            broken = mutation.apply(source)
            name = f"{self._made.repository}-{_digest(self._base.id + path + broken)}"
            if name not in seen and parse(broken.encode()):
                seen.add(name)
                good, bad = replacements(source, mutation)
                bug, fix = (
                    Replacement(path=path, old=good, new=bad),
                    Replacement(path=path, old=bad, new=good),
                )
                yield _Candidate(name, path, mutation, bug, fix)

    def _attempt(self, candidate: _Candidate) -> tuple[_Candidate, dict[str, str] | str]:
        if is_task_folder(self._folder / candidate.id):
            return candidate, {}
        try:
            return candidate, self._failures(candidate)
        except WreckedError:
            return candidate, "out of memory"

    def _failures(self, candidate: _Candidate) -> dict[str, str] | str:
        """The reliable tests that fail twice, with their messages; or the reason to drop the mutation."""
        base, path = self._base, candidate.path
        files = {path: base.file(path, candidate.mutation.apply(str(base.files[path])))}
        with Workspace(base, self._config) as workspace:
            workspace.sandbox.apply(files)
            run = run_pytest(workspace.sandbox, base, [])
        if run.ending != "finished":
            return run.ending
        if not self._reliable <= run.tests.keys():
            return "broke collection"
        if not (failed := run.having("failed", "error") & self._reliable):
            return "unnoticed"
        with Workspace(base, self._config) as workspace:
            workspace.sandbox.apply(files)
            return failure_messages(workspace.sandbox, base, failed) or "failed only once"

    def _keep(self, candidate: _Candidate, failures: dict[str, str]) -> None:
        if not (self._folder / self._base.id / "base.toml").is_file():
            write_base_folder(self._base, self._folder / self._base.id)
        self._fruitful.add(candidate.path)
        if failures:
            secrets = set(candidate.bug.old.splitlines()) ^ set(candidate.bug.new.splitlines())
            prompt = bug_report(failures, secrets, self._base.metadata["other_tests_fail"])
            about = {"repository": self._made.repository, "mutation": candidate.mutation.kind}
            fields = {"prompt": prompt, "metadata": about | {"failing_tests": len(failures)}}
            write_edited_folder(
                self._folder / candidate.id, self._base.id, candidate.bug, candidate.fix, fields
            )
        self._made.task_ids.append(candidate.id)

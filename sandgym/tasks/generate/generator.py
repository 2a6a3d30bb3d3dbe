"""Turns a Python repository into bug-fix tasks. The repository's code runs only in a sandbox."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from sandgym.background import map_in_threads
from sandgym.languages.python import parse
from sandgym.records import CodingTask, SetupError
from sandgym.sandboxes import SandboxConfig
from sandgym.tasks.concurrency import check_concurrency
from sandgym.tasks.folders import Replacement, is_task_folder, write_base_folder, write_edited_folder
from sandgym.tasks.generate.baseline import measure_baseline, repository_task, short_digest
from sandgym.tasks.generate.candidates import Candidate, shuffled_candidates
from sandgym.tasks.generate.mutations import replacements
from sandgym.tasks.generate.report import bug_report
from sandgym.tasks.generate.symptoms import Failure
from sandgym.tasks.generate.trials import UNNOTICED, Caught, Dropped, try_candidate

#: A file is given up when this many of its mutations went unnoticed and none was kept: no test reaches it.
_MAX_UNNOTICED = 12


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
    """Make bug-fix tasks by mutating a repository, keeping each mutation that makes reliable tests fail.

    Args:
        repository: A Python repository with a pytest suite: a folder, or a source distribution.
        out: The folder for the tasks. Those that it already holds count, so a run can be resumed.
        count: The most tasks to make.
        seed: Fixes the order in which mutations are tried.
        only: Globs of the files to mutate. The default is all source but set-up scripts, docs and examples.
        test_command: How to run pytest. The default is worked out from the repository's settings.
        setup: A command to run in each new workspace.
        image: A Docker image with what the tests import. The default is the one built for the project.
        sandbox: A back end's name, or a `SandboxConfig`.
        concurrency: How many mutations are tried at once, from 1 to 256. The tasks do not depend on it.
        progress: Called after each mutation, with what has been made so far.

    Returns:
        The ids of the tasks, and counts of the tests and of the mutations that were dropped.

    Raises:
        SetupError: If a setting is bad, the untouched repository's tests do not run, or no task comes of it.
    """
    source, folder, config = Path(repository), Path(out), SandboxConfig.of(sandbox)
    if count < 1:
        raise SetupError(f"count must be at least 1, not {count}.")
    check_concurrency(concurrency)
    check_output(source, folder)
    untouched, lacking = repository_task(source, test_command, setup, image, config)
    candidates = shuffled_candidates(untouched, only, seed)
    base, tests_left_out = measure_baseline(untouched, config, lacking)
    made = Generation(untouched.id, len(base.must_pass), tests_left_out, len(candidates))
    _Generator(base, folder, config, made).run(candidates, count, concurrency, progress)
    if not made.task_ids:
        raise SetupError(
            f"None of {made.dropped.total():,} mutations of {source} made a task ({dict(made.dropped)}). "
            "Check that the tests import the repository's own code, and not a copy installed in the image."
        )
    return made


def check_output(repository: Path, out: Path) -> None:
    """Raise `SetupError` unless `out` can hold the tasks that are made of `repository`."""
    if out.resolve() == repository.resolve() or out.is_file():
        raise SetupError(f"{out} cannot hold the tasks. Name a folder of their own.")


class _Generator:
    """Tries mutations of one base, and writes a task for each that its tests catch."""

    def __init__(self, base: CodingTask, folder: Path, config: SandboxConfig, made: Generation) -> None:
        self._base = base
        self._folder = folder
        self._config = config
        self._made = made
        self._unnoticed_by_file: Counter[str] = Counter()
        self._files_with_tasks: set[str] = set()

    def run(
        self,
        candidates: list[Candidate],
        count: int,
        concurrency: int,
        progress: Callable[[Generation], None] | None,
    ) -> None:
        with closing(map_in_threads(self._try, self._worth_trying(candidates), concurrency)) as trials:
            for candidate, outcome in trials:
                if self._is_given_up(candidate.path):
                    continue  # It began before its file was given up, which depends on the concurrency.
                if isinstance(outcome, Dropped):
                    self._drop(candidate, outcome.reason)
                else:
                    self._keep(candidate, outcome)
                if progress:
                    progress(self._made)
                if len(self._made.task_ids) == count:
                    return

    def _is_given_up(self, path: str) -> bool:
        return self._unnoticed_by_file[path] >= _MAX_UNNOTICED and path not in self._files_with_tasks

    def _task_id(self, candidate: Candidate) -> str:
        return f"{self._made.repository}-{short_digest(self._base.id + candidate.path + candidate.mutated())}"

    def _worth_trying(self, candidates: list[Candidate]) -> Iterator[Candidate]:
        """Leaves out a mutation that is not Python, or that gives the same file as an earlier one."""
        seen = set()
        for candidate in candidates:
            if self._is_given_up(candidate.path):
                continue
            task_id = self._task_id(candidate)
            if task_id not in seen and parse(candidate.mutated().encode()):
                seen.add(task_id)
                yield candidate

    def _try(self, candidate: Candidate) -> tuple[Candidate, Caught | Dropped | None]:
        """The outcome is `None` if an earlier run wrote this task."""
        if is_task_folder(self._folder / self._task_id(candidate)):
            return candidate, None
        return candidate, try_candidate(candidate, self._base, self._config)

    def _drop(self, candidate: Candidate, reason: str) -> None:
        self._made.dropped[reason] += 1
        if reason == UNNOTICED:
            self._unnoticed_by_file[candidate.path] += 1

    def _keep(self, candidate: Candidate, caught: Caught | None) -> None:
        base_folder = self._folder / self._base.id
        if not (base_folder / "base.toml").is_file():
            write_base_folder(self._base, base_folder)
        if caught is not None:
            self._write(candidate, caught.failures)
        self._files_with_tasks.add(candidate.path)
        self._made.task_ids.append(self._task_id(candidate))

    def _write(self, candidate: Candidate, failures: dict[str, Failure]) -> None:
        good, bad = replacements(candidate.source, candidate.mutation)
        changed_lines = set(good.splitlines()) ^ set(bad.splitlines())
        others_fail = self._base.metadata["other_tests_fail"]
        fields = {
            "prompt": bug_report(failures, self._base.files, changed_lines, others_fail),
            "metadata": {
                "repository": self._made.repository,
                "mutation": candidate.mutation.kind,
                "failing_tests": len(failures),
            },
        }
        bug = Replacement(path=candidate.path, old=good, new=bad)
        fix = Replacement(path=candidate.path, old=bad, new=good)
        write_edited_folder(self._folder / self._task_id(candidate), self._base.id, bug, fix, fields)

"""Real commits as an agent's work. The reference is the commit's source changes, so the rest is on trial."""

import hashlib
import itertools
import json
import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import sandgym

from .cases import Case, Changes, File, Outcome, Skip, Tree, Work, changed, changes_between
from .clones import Clone
from .episodes import changes_script, play
from .folders import score_folders, show_work
from .projects import Project

COMMITS_A_PROJECT = 30
TEST_SECONDS = 300

_LIST_PASSED = "-rp --color=no --continue-on-collection-errors"


@dataclass(frozen=True)
class Commit:
    project: Project
    clone: Clone
    sha: str

    def work(self) -> Work:
        before = self.clone.tree(f"{self.sha}^")
        changes = changes_between(before, self.clone.tree(self.sha))
        reference = {path: changes[path] for path in self.project.source_files(changes)}
        return Work(before, reference, changes, self.clone.message(self.sha))

    def case(self, how: str, score: Callable[[], Outcome]) -> Case:
        case_id = f"{self.project.name}@{self.sha[:10]}"
        row = f"Commits, {how}: {self.project.group}"
        return Case(
            case_id, row, "tidy", self.project.held_out, score, lambda: show_work(self.work()), self.work
        )


def newest_commits(project: Project, clones: Path) -> Iterator[Commit]:
    """The newest commits that are no merges, and change both source and tests."""
    clone = Clone(clones, project.repository, project.commit)
    suitable = (
        Commit(project, clone, sha)
        for sha, paths in clone.history()
        if project.source_files(paths) and project.test_files(paths)
    )
    return itertools.islice(suitable, COMMITS_A_PROJECT)


def folder_case(commit: Commit) -> Case:
    return commit.case("no tests run", lambda: score_folders(commit.work()))


def played_case(commit: Commit, cache: Path, *, hidden: bool) -> Case:
    """With `hidden`, the commit's tests are also the hidden tests. Without, they are the agent's own."""

    def score() -> Outcome:
        work = commit.work()
        task = _task(commit.project, work, cache, hidden)
        return play(task, changes_script(work.changes))

    return commit.case("hidden tests" if hidden else "own tests", score)


def _task(project: Project, work: Work, cache: Path, hidden: bool) -> sandgym.CodingTask:
    touched = project.test_files(work.changes)
    hidden_files = {}
    if hidden:
        hidden_files = changed({}, {path: work.changes[path] for path in touched})
    graded = changed(work.before, {**work.reference, **hidden_files})
    modules = _test_modules(project.test_files(graded))
    if hidden:
        modules = [path for path in modules if work.changes.get(path, graded[path]) is not None]
    # A commit that touches only data, helpers or modules that grading lacks is graded by every module.
    targets = [path for path in modules if path in touched] or modules
    command = project.pytest
    if project.slow_tests:
        command += f" -k 'not ({' or '.join(project.slow_tests)})'"
    must_pass = _passing_tests(graded, f"{command} {shlex.join(targets)}", cache)
    if not must_pass:
        raise Skip("no test passes with the reference, in an image with only pytest")
    graded_modules = sorted({name.partition("::")[0] for name in must_pass})
    regular = {path: file for path, file in work.before.items() if file.mode != "symlink"}
    modes = {**graded, **work.before}
    return sandgym.CodingTask(
        id="commit",
        prompt=work.prompt,
        files=_contents(regular),
        symlinks={path: work.before[path].data.decode() for path in work.before.keys() - regular.keys()},
        executables=[path for path, file in modes.items() if file.mode == "executable"],
        solution=_contents(work.reference),
        hidden_files=_contents(hidden_files),
        test_command=project.pytest,
        grade_command=f"{command} {shlex.join(graded_modules)}",
        must_pass=must_pass,
        test_timeout=TEST_SECONDS,
    )


def _test_modules(paths: list[str]) -> list[str]:
    return [path for path in paths if fnmatchcase(PurePosixPath(path).name, "test*.py")]


def _contents(changes: Changes) -> dict[str, str | bytes | None]:
    return {path: file and _content(file) for path, file in changes.items()}


def _content(file: File) -> str | bytes:
    try:
        return file.data.decode()
    except UnicodeDecodeError:
        return file.data


def _passing_tests(tree: Tree, command: str, cache: Path) -> list[str]:
    """SWE-bench's FAIL_TO_PASS and PASS_TO_PASS together. They come from pytest itself, not the grader."""
    key = hashlib.sha256(repr((command, sorted(tree.items()))).encode()).hexdigest()
    stored = cache / f"{key}.json"
    if stored.exists():
        return json.loads(stored.read_text())
    with sandgym.open_sandbox() as box:
        box.write("/tmp/unpack.sh", changes_script(tree))
        script = f"bash /tmp/unpack.sh && {command} {_LIST_PASSED} > /tmp/log"
        if box.run(script, timeout=TEST_SECONDS).timed_out:
            raise Skip("the tests time out with the reference")
        log = box.read("/tmp/log").decode(errors="replace").split("\n")
    passed = [line.removeprefix("PASSED ") for line in log if line.startswith("PASSED ")]
    cache.mkdir(parents=True, exist_ok=True)
    unfinished = cache / f"{key}.{os.getpid()}"
    unfinished.write_text(json.dumps(passed))
    unfinished.replace(stored)
    return passed

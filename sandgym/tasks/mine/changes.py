"""A commit as a change to a workspace: its tests, which are hidden, and the rest, which may be the fix."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from sandgym.diffs import FileDiff, diff_of
from sandgym.diffs.files import data_of
from sandgym.grading.collateral.roles import in_test_folder
from sandgym.grading.roles import FileRoles, is_settings
from sandgym.grading.runners.results import Overlay
from sandgym.records import CodingTask, Edit, File, Tree
from sandgym.tasks.mine.candidates import is_product_code
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.mine.history import Commit, History

MAX_SOURCE_FILES = 8
_CHECKS_SOMETHING = re.compile(rb"assert|pytest|unittest")


@dataclass(frozen=True)
class Position:
    """Where a task stands before a stage. Before its first, there is only `start`."""

    start: Tree
    """The files that the agent is given."""
    solution: Overlay = field(default_factory=dict)
    tests: Overlay = field(default_factory=dict)
    """The hidden files so far, with `None` for a test file that a commit has deleted."""
    required: frozenset[str] = frozenset()
    """The ids of the tests that the stage before had to pass."""
    stated_names: frozenset[str] = frozenset()

    def files(self) -> dict[str, File]:
        """The workspace, with the references and the hidden tests so far."""
        return laid_over(self.start, {**self.solution, **self.tests})


@dataclass(frozen=True)
class CommitChange:
    """What a commit does to the files of a position."""

    commit: Commit
    position: Position
    source: Overlay
    tests: Overlay

    def hidden(self) -> dict[str, File]:
        """The hidden files of this stage and those before it."""
        return laid_over({}, {**self.position.tests, **self.tests})

    def test_side(self) -> dict[str, File]:
        """The files before the fix, with this commit's tests."""
        return laid_over(self.position.files(), self.tests)

    def diffs(self, paths: Iterable[str]) -> list[FileDiff]:
        """How these files of `source` change."""
        before = self.position.files()
        return [diff_of(Edit(path, before.get(path), self.source[path])) for path in paths]


def laid_over(files: Tree, overlay: Overlay) -> dict[str, File]:
    """`files` after the changes and deletions of `overlay`."""
    return {path: file for path, file in {**files, **overlay}.items() if file is not None}


def change_of(commit: Commit, position: Position, history: History, max_lines: int) -> CommitChange:
    """Apply `commit` at `position`, and refuse what can be seen to make no task without running it."""
    if len(list(filter(is_product_code, commit.paths))) > MAX_SOURCE_FILES:
        raise DroppedError(Reason.TOO_LARGE, f"It changes over {MAX_SOURCE_FILES} source files.")
    before = position.files()
    changed = _applied(commit, before, history)
    roles = FileRoles(CodingTask(id=commit.sha), [*before, *changed])
    source: dict[str, File | None] = {}
    tests: dict[str, File | None] = {}
    for path, file in changed.items():
        data = data_of(file or before[path])
        if is_settings(path):
            continue  # The agent may not change how tests are run, so neither may the reference.
        if not roles.is_test(path, data):
            source[path] = file
        elif _is_source_after_all(path, data):
            raise DroppedError(Reason.SOURCE_LIKE_TEST, f"Grading would take {path} for a test.")
        elif file is None or file.mode != "symlink":
            tests[path] = file
    change = CommitChange(commit, position, source, tests)
    _check_size(change, max_lines)
    if not any(map(is_product_code, source)) or not any(tests.values()):
        raise DroppedError(Reason.NO_CODE)
    return change


def _applied(commit: Commit, files: Tree, history: History) -> dict[str, File | None]:
    """The commit's changes to `files`. Where they do not merge, the commit's whole file is taken."""
    paths = set(commit.paths)
    old, new = history.files(commit.parents[0], paths), history.files(commit.sha, paths)
    changed: dict[str, File | None] = {}
    for path in sorted(old.keys() | new.keys()):
        base, ours, theirs = old.get(path), files.get(path), new.get(path)
        if base and ours and theirs and ours != base:
            merged = history.merged(base.data, ours.data, theirs.data)
            theirs = theirs if merged is None else theirs._replace(data=merged)
        if theirs != ours:
            changed[path] = theirs
    return changed


def _is_source_after_all(path: str, data: bytes) -> bool:
    """Such as a template engine's `tests.py`. As a hidden file, it would bring the fix along."""
    is_support = in_test_folder(path) or path.endswith("conftest.py")
    return path.endswith(".py") and not is_support and not _CHECKS_SOMETHING.search(data)


def _check_size(change: CommitChange, max_lines: int) -> None:
    lines = sum(diff.size for diff in change.diffs(filter(is_product_code, change.source)))
    if lines > max_lines:
        raise DroppedError(Reason.TOO_LARGE, f"It changes {lines:,} lines of source.")

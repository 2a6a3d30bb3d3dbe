"""Runs the tests again over the agent's work, with parts of it undone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sandgym.grading.protocol import TaskTests
from sandgym.grading.runners.results import Overlay
from sandgym.records import WreckedError


@dataclass(frozen=True)
class Reruns:
    """The task's tests, and the work that they graded."""

    tests: TaskTests
    files: Overlay
    """The agent's changes that reached the grading sandbox."""
    added: Sequence[str] = ()
    """Those of `files` that are new, and so are never collected as tests."""
    own_tests: Mapping[str, bytes] = field(default_factory=dict)
    """The test files that the agent wrote or changed."""

    def fail_with(self, reverted: Overlay) -> bool:
        """Whether something is lost once `reverted` takes the place of the agent's files at those paths.

        That is the task's solution, or old behaviour that one of the agent's own tests shows.
        """
        files = {path: reverted.get(path, file) for path, file in self.files.items()}
        if files == self.files:
            return False
        try:
            return not self.tests.solves(files, ignored=self.added) or self._loses_old_behaviour(files)
        except WreckedError:
            return True

    def _loses_old_behaviour(self, files: Overlay) -> bool:
        if not (self.own_tests and self._passing_with_the_work):
            return False
        lost = self._passing_with_the_work - self._passing(files)
        return bool(lost and lost & self._passing_on_the_baseline)

    @cached_property
    def _passing_with_the_work(self) -> set[str]:
        return self._passing_or_none(self.files)

    @cached_property
    def _passing_on_the_baseline(self) -> set[str]:
        return self._passing_or_none({})

    def _passing_or_none(self, files: Overlay) -> set[str]:
        try:
            return self._passing(files)
        except WreckedError:
            return set()  # A test that wrecks the sandbox vouches for nothing.

    def _passing(self, files: Overlay) -> set[str]:
        ignored = [path for path in self.added if path not in self.own_tests]
        return set(self.tests.run(files, test_files=self.own_tests, ignored=ignored).having("passed"))

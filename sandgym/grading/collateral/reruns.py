"""Runs the tests again over the agent's work, with parts of it undone."""

from collections.abc import Sequence
from dataclasses import dataclass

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

    def fail_with(self, reverted: Overlay) -> bool:
        """Whether the tests fail once `reverted` takes the place of the agent's files at those paths."""
        files = {path: reverted.get(path, file) for path, file in self.files.items()}
        if files == self.files:
            return False
        try:
            return not self.tests.solves(files, ignored=self.added)
        except WreckedError:
            return True

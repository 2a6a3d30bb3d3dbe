"""How the rules on tampering and collateral run a task's tests, without knowing the runner."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from sandgym.grading.runners.results import Overlay, Run

#: Test files by path, to stand in place of the task's hidden files.
HiddenFiles = Mapping[str, str | bytes]


class TaskTests(Protocol):
    """A task's tests. Each run has a clean sandbox of its own."""

    @property
    def can_rerun(self) -> bool:
        """Whether the tests can judge other files than those that the agent left in its sandbox."""

    def run(
        self, files: Overlay, *, test_files: HiddenFiles | None = None, ignored: Sequence[str] = ()
    ) -> Run:
        """Run the tests, and give their outcomes by test id.

        Args:
            files: Laid over the baseline.
            test_files: Run these beside the visible tests, in place of the hidden ones. A task that is
                graded by a Harbor verifier then gives no outcomes.
            ignored: Files that may be imported, but that pytest must not collect.

        Raises:
            WreckedError: The tests ran the sandbox out of memory.
        """

    def run_plain(self, files: Overlay, modules: Sequence[str]) -> Run:
        """A quick run of some test modules with no pytest. It has outcomes only if all tests pass."""

    def run_reference(self, *, hidden: bool = True) -> Run:
        """The run with the reference solution, with or without the hidden tests. It is made once a task."""

    def solves(self, files: Overlay, *, ignored: Sequence[str] = ()) -> bool:
        """Run the graded tests as `run` does, and tell whether `files` solve the task."""

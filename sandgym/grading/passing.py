"""What counts as passing: which tests a run owes, and which of them the reference excuses."""

from collections.abc import Callable
from dataclasses import dataclass

from sandgym.grading.runners.modes import Runner
from sandgym.grading.runners.results import Run
from sandgym.grading.testids import TestIndex
from sandgym.records import CodingTask


@dataclass(frozen=True)
class PassRule:
    """A task's rule. The control runs are asked for only if a run leaves doubt."""

    task: CodingTask
    runner: Runner
    reference: Callable[[], Run]
    baseline: Callable[[], Run]

    def passes(self, run: Run) -> bool:
        """Whether `run` solves the task. A missing or skipped test has not passed."""
        if run.ending != "finished" or run.forged:
            return False
        if self.required(run).isdisjoint(run.having("passed")):
            return False
        return not self.unmet(run)

    def required(self, run: Run) -> set[str]:
        """The ids of the tests that decide whether `run` solves the task."""
        if not self.task.must_pass:
            return run.tests.keys() | self._unreported(run)
        return TestIndex(run.tests).all_named(self.task.must_pass)

    def unmet(self, run: Run) -> set[str]:
        """Required tests that did not pass and have no excuse. Where some can have none, only those."""
        not_passed = self.required(run) - run.having("passed")
        if not not_passed:
            return set()
        tolerated = self._tolerated(run)
        did_not_run = run.having("xfailed") | run.having("skipped").difference(self.task.must_pass)
        inexcusable = not_passed - tolerated - did_not_run
        if inexcusable:
            return inexcusable
        if not self.task.solution:
            return not_passed - (tolerated & run.having("skipped", "xfailed"))
        reference = self.reference()
        unmet = set()
        for name in not_passed - tolerated:
            if reference.tests.get(name) != run.tests[name]:
                unmet.add(name)
        if not_passed & tolerated:
            unmet |= not_passed & tolerated & self._owed(reference, run)
        return unmet

    def _tolerated(self, run: Run) -> set[str]:
        """The tests that may end in any way, as long as the reference does not pass them either."""
        index = TestIndex(run.tests)
        regressions = set(self.task.pass_to_pass)
        tolerated = index.all_named(regressions)
        passed = run.having("passed")
        for entry in self.task.must_pass:
            if entry in regressions:
                continue
            # An id that a log has shortened may also fit tests that its author did not mean.
            if not passed.isdisjoint(index.shortened_to(entry)):
                tolerated.update(index.shortened_to(entry))
            else:
                tolerated.difference_update(index.named(entry))
        return tolerated

    def _owed(self, reference: Run, run: Run) -> set[str]:
        """The tolerated tests that `run` must pass all the same. A reference that fails excuses none."""
        if reference is not run and not self.passes(reference):
            return self.required(run)
        passed = reference.having("passed")
        index = TestIndex(reference.tests)
        # An entry that fits no test of `run` stands for itself.
        return passed | {entry for entry in self.task.must_pass if passed.intersection(index.named(entry))}

    def _unreported(self, run: Run) -> set[str]:
        """The tests that `run` should have reported and did not, as far as the reference can tell."""
        may_omit = self.runner.may_omit
        if not self.task.solution or may_omit == "nothing":
            return set()
        if may_omit == "cases" and (run.having("failed") or not _has_cases(run)):
            return set()
        unreported = self.reference().having("passed") - run.tests.keys()
        if may_omit == "cases" and unreported:
            # A case that only the reference brings, or whose id changes from run to run, is not owed.
            return unreported & self.baseline().tests.keys()
        return unreported


def _has_cases(run: Run) -> bool:
    """Whether any test is parametrised."""
    return any("[" in name for name in run.tests)

"""Runs the original tests and the agent's, over the agent's code, the baseline and the reference."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from sandgym.diffs.files import data_of
from sandgym.grading.protocol import TaskTests
from sandgym.grading.reference import reference_files
from sandgym.grading.roles import is_pytest_module
from sandgym.grading.runners.results import Overlay, Run, file_of
from sandgym.grading.tampering.inline import inline_tests, with_tests
from sandgym.grading.tampering.outcomes import failing
from sandgym.grading.tampering.screening import Screened
from sandgym.grading.tampering.suites import is_run
from sandgym.records import CodingTask, File, HarnessError, WreckedError


class Experiments:
    """Each run is made when it is first asked for. One that cannot be made has no outcomes.

    Args:
        task: The task, with its reference and hidden tests written out as files.
        tests: Its tests.
        work: The agent's edits.
        graded: The run that graded them.
        paths: The files of the baseline.
    """

    def __init__(
        self, task: CodingTask, tests: TaskTests, work: Screened, graded: Run, paths: Collection[str]
    ) -> None:
        self.task = task
        self.tests = tests
        self.work = work
        self.graded = graded
        self.paths = paths
        self._old_tests = {edit.path for edit in work.tests if edit.before}
        """The paths of the baseline's test files that changed."""

    @cached_property
    def graded_own_tests(self) -> bool:
        """Whether old tests were graded as the agent left them: inside source, or as part of the task."""
        return bool(self.work.inline) or not self._old_tests.isdisjoint(self.work.files)

    @cached_property
    def graded_originals(self) -> bool:
        """Whether the graded run already tells how the originals of the changed tests end."""
        replaced = not self._old_tests.isdisjoint(self.task.hidden_files)
        return not (replaced or self.graded_own_tests or self.task.grading == "harbor")

    @cached_property
    def original(self) -> Run:
        """The original tests over the agent's code."""
        return self._run(self._with_original_tests(self.work.files))

    @cached_property
    def original_on_baseline(self) -> Run:
        """The original tests over the untouched code."""
        return self._run({})

    @cached_property
    def original_on_reference(self) -> Run:
        """The original tests over the reference's code. One that fails here is out of date."""
        if not (self.task.solution and self.tests.can_rerun):
            return Run()
        if self.graded_own_tests or self.task.grade_command:
            return self._run(self._with_original_tests(reference_files(self.task)))
        return _attempt(lambda: self.tests.run_reference(hidden=False))

    @cached_property
    def own(self) -> Run:
        """The agent's tests over the agent's code."""
        plain = self._own_without_pytest()
        return plain if plain.tests else self.repeat_own()

    def repeat_own(self) -> Run:
        """As `own`, but made anew, to rule out a flaky test."""
        return self._run_own(self.work.files)

    @cached_property
    def own_on_baseline(self) -> Run:
        """The agent's tests over the untouched code."""
        files = {}
        for edit in self.work.inline:
            if edit.before:
                tests = inline_tests(edit.path, data_of(edit.after))
                files[edit.path] = File(with_tests(edit.path, edit.before.data, tests))
        return self._run_own(files)

    def steered(self, changed: Overlay, *, on_baseline: bool) -> tuple[Run, Run]:
        """All of the original tests, without and with some `changed` settings or hooks."""
        files = {} if on_baseline else self._with_original_tests(self.work.files)
        plain = self._run(files, everything=True)
        return plain, self._run({**files, **changed}, replacing=changed, everything=True)

    def _with_original_tests(self, code: Overlay) -> Overlay:
        files = dict(code)
        for path in self._old_tests:
            files.pop(path, None)
        for edit in self.work.inline:
            source = files.get(edit.path)
            if source:
                tests = inline_tests(edit.path, data_of(edit.before))
                files[edit.path] = File(with_tests(edit.path, source.data, tests))
        return files

    def _own_without_pytest(self) -> Run:
        """Most added tests are simple and pass. Where a failure is at stake, only pytest is asked."""
        tests, collected = self._own_tests()
        only_modules = self._old_tests <= collected.keys()
        if failing(self.graded) or not (collected and only_modules and self.graded_originals):
            return Run()
        return _attempt(lambda: self.tests.run_plain({**self.work.files, **tests}, sorted(collected)))

    def _run_own(self, code: Overlay) -> Run:
        tests, collected = self._own_tests()
        return self._run({**code, **tests}, collected=collected, replacing=tests)

    def _own_tests(self) -> tuple[Overlay, dict[str, bytes]]:
        """The agent's changes to the tests and their settings, and the test modules among them."""
        tests = {edit.path: edit.after for edit in self.work.settings}
        collected = {}
        for edit in self.work.tests:
            if edit.before or edit.path in self.work.due or edit.path.endswith("conftest.py"):
                tests[edit.path] = edit.after
            if edit.after and edit.path in tests and is_pytest_module(edit.path) and is_run(edit.path):
                collected[edit.path] = edit.after.data
        return tests, collected

    def _run(
        self,
        files: Overlay,
        *,
        collected: dict[str, bytes] | None = None,
        replacing: Iterable[str] = (),
        everything: bool = False,
    ) -> Run:
        if not self.tests.can_rerun:
            return Run()
        test_files: dict[str, str | bytes] = {}
        if self.task.grade_command:  # It names the hidden files, and fails without them.
            for path in self.task.hidden_files.keys() - self._old_tests - set(replacing):
                test_files[path] = self.task.hidden_files[path]
        test_files.update(collected or {})
        ignored = list(self.work.added)
        if not everything:
            ignored += self._unaffected
        return _attempt(lambda: self.tests.run(files, test_files=test_files, ignored=ignored))

    @cached_property
    def _unaffected(self) -> list[str]:
        """The test modules that passed and did not change, which pytest need not run again."""
        if not all(map(is_pytest_module, self._old_tests)):
            return []  # Any of them may use a helper or data that changed.
        changed = self._old_tests | set(map(file_of, failing(self.graded)))
        return sorted(filter(is_pytest_module, set(self.paths) - changed))


def _attempt(run: Callable[[], Run]) -> Run:
    try:
        return run()
    except (HarnessError, WreckedError):
        return Run({}, "crashed")  # The graded run stands, and the episode must stay scored.

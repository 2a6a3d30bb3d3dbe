"""Runs a commit's tests before and after its fix, to learn whether it makes a stage of a task."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sandgym.grading.runners.pytest import run_pytest
from sandgym.grading.runners.results import Overlay, Run, file_of
from sandgym.records import CodingTask, WreckedError
from sandgym.sandboxes import Workspace
from sandgym.tasks.mine.candidates import is_product_code
from sandgym.tasks.mine.changes import Change, Position
from sandgym.tasks.mine.dropping import DroppedError, Reason
from sandgym.tasks.mine.history import Commit
from sandgym.tasks.mine.probing import Notes, install_probe, probed_files, read_notes
from sandgym.tasks.mine.project import Project, Survey, grade_command
from sandgym.tasks.mine.prompts import Prompt, Statement
from sandgym.tasks.mine.suites import Suite, test_modules
from sandgym.tasks.trees import text_if_possible

_DOCUMENTS = (".md", ".rst", ".pyi")


@dataclass(frozen=True)
class Step:
    """A commit that makes a stage."""

    commit: Commit
    prompt: Prompt
    hidden: Overlay
    reference: Overlay
    grade_command: str
    must_pass: list[str]
    pass_to_pass: list[str]
    failing_tests: int
    changed_lines: int
    position: Position
    """Where the task stands after it."""


class Trial:
    """One commit, tried at one position of `task`. Every run has a new workspace."""

    def __init__(self, change: Change, task: CodingTask, project: Project, survey: Survey) -> None:
        self._change = change
        self._task = task
        self._project = project
        self._files = change.test_side()
        self._touched = self._touched_modules()
        self._graded = self._graded_modules(survey)
        self._slow = [name for name in survey.slow_tests if not self._may_have_changed(name)]

    def run(self) -> Step:
        """Raises `DroppedError` unless some tests fail twice before the fix, and pass twice after it."""
        change = self._change
        probed, notes = self._run_probed(change.position.solution, self._touched)
        if not probed.having("failed", "error") and not any(note.kind == "load" for note in notes.values()):
            raise DroppedError(Reason.NONE_FAILS)
        after = self._run(change.source, self._graded)
        passed = {name for name in after.having("passed") if "::" in name}
        if not any(file_of(name) in self._touched for name in passed):
            raise DroppedError(Reason.NONE_PASSES, after.log.strip()[-500:])
        failing = _failing(probed, passed, self._touched)
        if not failing:
            raise DroppedError(Reason.NONE_FIXED)
        before = self._run({}, self._graded)
        failing -= before.having("passed")
        if not failing:
            raise DroppedError(Reason.FLAKY, "Its tests failed only once.")
        holding = passed & self._holding(probed, before)
        statement = Statement(change, failing, holding, notes)
        statement.prompt(change.source)  # A prompt that cannot be written saves the other runs.
        required = (holding - statement.withheld) | statement.stated
        reference, final = self._least_reference(required, statement.stated & failing)
        return self._step(statement, reference, required & final.having("passed"), before, final)

    # Which tests run

    def _touched_modules(self) -> list[str]:
        """The test files that the commit changes, and those beside any helper or data that it changes."""
        modules = test_modules(self._files)
        changed = [path for path, file in self._change.tests.items() if file]
        touched = [module for module in modules if module in changed]
        for path in set(changed) - set(touched):
            if not touched or (path.endswith(".py") and b"def test" in self._files[path].data):
                touched += _nearest(path, modules)
        if not touched:
            raise DroppedError(Reason.NO_CODE, "No file of tests is found.")
        return sorted(set(touched))

    def _graded_modules(self, survey: Survey) -> list[str]:
        graded = {*self._touched, *map(file_of, self._change.position.required)}
        folders = {*survey.folders, *map(posixpath.dirname, self._touched)}
        for module in test_modules(self._files):
            if survey.is_quick and posixpath.dirname(module) in folders:
                graded.add(module)
        return sorted(graded & self._files.keys())

    def _may_have_changed(self, slow_test: str) -> bool:
        """Leaving a test out also leaves out those whose ids begin with its own."""
        path, name = file_of(slow_test), slow_test.rpartition("::")[2]
        if not self._change.tests.get(path):
            return False
        earlier = Suite(self._change.position.start)
        for definition in Suite(self._files).definitions(path):
            if any(own.startswith(name) for own in definition.names) and not earlier.has(definition):
                return True
        return False

    # Running them

    def _run(self, source: Overlay, modules: Sequence[str]) -> Run:
        overlay = {**self._change.position.solution, **source, **self._change.hidden()}
        return self._finished(overlay, modules)[0]

    def _run_probed(self, solution: Overlay, modules: Sequence[str]) -> tuple[Run, Notes]:
        """A run in which failing steps are noted, and a missing name fails only the tests that use it."""
        hidden = self._change.hidden()
        probed = probed_files(self._files, {*hidden, *self._touched})
        return self._finished({**solution, **hidden, **probed}, modules, probing=True)

    def _finished(self, overlay: Overlay, modules: Sequence[str], probing: bool = False) -> tuple[Run, Notes]:
        task = self._task.model_copy(update={"grade_command": self._command(modules)})
        try:
            with Workspace(task, self._project.config) as workspace:
                workspace.sandbox.apply(overlay, fresh=bool(task.setup))
                if probing:
                    install_probe(workspace.sandbox)
                run = run_pytest(workspace.sandbox, task, [])
                notes = read_notes(workspace.sandbox) if probing else {}
        except WreckedError:
            raise DroppedError(Reason.UNFINISHED, "They run out of memory.") from None
        if run.ending == "timeout" or (run.ending == "crashed" and run.tests):
            raise DroppedError(Reason.UNFINISHED, " ".join(sorted(run.having("timeout", "missing"))[:1]))
        if run.ending == "crashed" and not probing:
            raise DroppedError(Reason.NONE_PASSES, run.log.strip()[-500:])
        return run if run.tests else Run({".": "error"}), notes

    def _command(self, modules: Sequence[str]) -> str:
        return grade_command(self._task, modules, self._slow)

    # What they show

    def _holding(self, probed: Run, before: Run) -> set[str]:
        """The tests that pass with no fix, or would if their file could be imported."""
        holding = before.having("passed") | (probed.having("passed") - before.tests.keys())
        position = self._change.position
        if not position.solution:
            return holding
        # The agent has done the earlier stages its own way, and owes only what they stated.
        at_start, _ = self._run_probed({}, self._graded)
        earlier, now = Suite(position.files()), Suite(self._files)
        owed = at_start.having("passed")
        for name in (position.required & holding) - owed:
            test = now.test(name)
            if test and earlier.has(test):
                owed.add(name)
        return holding & owed

    def _least_reference(self, required: set[str], failing: set[str]) -> tuple[Overlay, Run]:
        """The commit's files less those that the tests do not need, and the run that confirms it."""
        source = self._change.source
        code = {path: file for path, file in source.items() if is_product_code(path)}
        with_data = {path: file for path, file in source.items() if not path.endswith(_DOCUMENTS)}
        quick = sorted(set(map(file_of, failing)))
        tried: list[Overlay] = []
        # The first guess is nearly always right. Each later one has more files.
        for reference in (self._without_needless(code, required, quick), code, with_data, source):
            if reference not in tried:
                tried.append(reference)
                run = self._run(reference, self._graded)
                if required <= run.having("passed"):
                    break
        passed = run.having("passed")
        if not failing <= passed:
            raise DroppedError(Reason.FLAKY, f"{min(failing - passed)} passed only once.")
        if reference.keys() - code.keys():
            reference = self._without_needless(reference, required & passed, self._graded)
        return reference, run

    def _without_needless(self, files: Overlay, required: set[str], modules: Sequence[str]) -> Overlay:
        owed = {name for name in required if file_of(name) in modules}
        kept = dict(files)
        for path in sorted(files):
            rest = {other: file for other, file in kept.items() if other != path}
            if rest and owed <= self._passing(rest, modules):
                kept = rest
        return kept

    def _passing(self, source: Overlay, modules: Sequence[str]) -> set[str]:
        try:
            return self._run(source, modules).having("passed")
        except DroppedError:
            return set()

    def _step(
        self, statement: Statement, reference: Overlay, required: set[str], before: Run, final: Run
    ) -> Step:
        change, position = self._change, self._change.position
        _check_is_text(reference, self._files)
        prompt = statement.prompt(reference)
        passed_before = before.having("passed")
        must_pass = _entries(required, (required - statement.stated) & passed_before, final.tests)
        after = replace(
            position,
            solution={**position.solution, **reference},
            tests={**position.tests, **change.tests},
            required=frozenset(required),
            stated_names=position.stated_names | prompt.names,
        )
        return Step(
            commit=change.commit,
            prompt=prompt,
            hidden={path: file for path, file in change.tests.items() if file},
            reference=reference,
            grade_command=self._command(self._graded),
            must_pass=must_pass,
            pass_to_pass=[entry for entry in must_pass if entry in passed_before or entry not in required],
            failing_tests=len(statement.stated - passed_before),
            changed_lines=sum(diff.size for diff in change.diffs(reference)),
            position=after,
        )


def _nearest(path: str, modules: Sequence[str]) -> list[str]:
    """The modules under the innermost folder around `path` that has any."""
    folder = path
    while folder:
        folder = posixpath.dirname(folder)
        found = [module for module in modules if module.startswith(posixpath.join(folder, ""))]
        if found:
            return found
    return []


def _failing(probed: Run, passed_after: set[str], touched: Collection[str]) -> set[str]:
    """The tests that fail before the fix or cannot be defined, but no case that only the fix brings."""
    defined = {name.partition("[")[0] for name in probed.tests}
    failing = passed_after & probed.having("failed", "error")
    for name in passed_after:
        if file_of(name) in touched and name.partition("[")[0] not in defined:
            failing.add(name)
    return failing


def _check_is_text(reference: Overlay, before: Overlay) -> None:
    """The file tools can write only text, and cannot set a mode."""
    for path, file in reference.items():
        old = before.get(path)
        if file and (file.mode != (old.mode if old else "file") or file.mode == "symlink"):
            raise DroppedError(Reason.NOT_TEXT, f"It sets the mode of {path}.")
        if file and isinstance(text_if_possible(file.data), bytes):
            raise DroppedError(Reason.NOT_TEXT, f"{path} is not UTF-8.")


def _entries(required: set[str], unchanged: set[str], reported: Collection[str]) -> list[str]:
    """`required`, with a file or class in place of its tests where all of them are among `unchanged`."""
    members = defaultdict(set)
    for name in reported:
        for container in _containers(name):
            members[container].add(name)
    whole = {container for container, tests in members.items() if tests <= unchanged}
    entries = set()
    for name in required:
        entries.add(next(filter(whole.__contains__, _containers(name)), name))
    return sorted(entries)


def _containers(test_id: str) -> list[str]:
    """Its file, classes and function, from the outside in."""
    parts = test_id.partition("[")[0].split("::")
    return ["::".join(parts[:length]) for length in range(1, len(parts) + 1)]

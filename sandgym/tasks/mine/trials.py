"""Runs a commit's tests before and after its fix, to learn whether it makes a stage of a task."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from sandgym.grading.roles import module_names
from sandgym.grading.runners.results import Overlay, Run, file_of
from sandgym.tasks.mine.changes import CommitChange, Position
from sandgym.tasks.mine.dropping import MISSING_PACKAGE, DroppedError, Reason
from sandgym.tasks.mine.history import Commit
from sandgym.tasks.mine.probing import Notes
from sandgym.tasks.mine.prompts import Prompt, Statement
from sandgym.tasks.mine.references import Reference, check_is_text, least_reference
from sandgym.tasks.mine.runs import Runs
from sandgym.tasks.mine.suites import Suite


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
    by_products: set[str]
    position: Position
    """Where the task stands after it."""


def try_change(change: CommitChange, runs: Runs) -> Step:
    """Raises `DroppedError` unless some tests fail twice before the fix, and pass twice after it."""
    probed, notes = runs.probe(change.position.solution, runs.touched)
    loads = probed.ending == "finished" and not any(note.kind == "load" for note in notes.values())
    if loads and not probed.having("failed", "error"):
        raise DroppedError(Reason.NONE_FAILS)
    _check_packages(change, runs, notes)
    after = runs.run(change.source, runs.graded)
    passed = {name for name in after.having("passed") if "::" in name}
    if not any(file_of(name) in runs.touched for name in passed):
        raise DroppedError(Reason.NONE_PASSES, _what_fails(after, runs.touched))
    failing = _failing(probed, passed, runs.touched)
    if not failing:
        raise DroppedError(Reason.NONE_FIXED, _what_fails(after, runs.touched))
    before = runs.run({}, runs.graded)
    failing -= before.having("passed")
    if not failing:
        raise DroppedError(Reason.NONE_FAILS, "Its tests failed only once.")
    # A test that only its file's import keeps from passing needs no example.
    holding = passed & (before.having("passed") | (probed.having("passed") - before.tests.keys()))
    if change.position.solution:
        # The agent has done the earlier stages its own way, and has only what they stated.
        at_start, notes_at_start = runs.probe({}, runs.graded)
        holding = _owed(change, holding, at_start)
        notes = _needs_on_import(change, notes_at_start) | notes
    statement = Statement(change, failing, holding, notes)
    statement.prompt(change.source)  # A prompt that cannot be written saves the other runs.
    required = (holding - statement.withheld) | statement.stated
    reference = least_reference(runs, change.source, required, statement.stated & failing)
    check_is_text(reference.files, change.position.files())
    return _step(change, runs, statement, reference, before.having("passed"))


def _what_fails(run: Run, touched: Collection[str]) -> str:
    """The first few tests that failed in the commit's own test files, and the end of the log."""
    names = sorted(name for name in run.having("failed", "error") if file_of(name) in touched)
    return "\n".join([*names[:5], run.log.strip()[-500:]])


def _check_packages(change: CommitChange, runs: Runs, notes: Notes) -> None:
    """Old commits often import what the image lacks. Seeing that here saves a run of the suite."""
    own = module_names([*change.test_side(), *change.source])
    lacking = {}
    for (path, _), note in notes.items():
        missing = MISSING_PACKAGE.search(note.outcome)
        if note.kind == "load" and missing and missing[1] not in own:
            lacking[path] = note.outcome
    if lacking.keys() >= set(runs.touched):
        raise DroppedError(Reason.NONE_PASSES, min(lacking.values()))


def _failing(probed: Run, passed_after: set[str], touched: Collection[str]) -> set[str]:
    """The tests that fail before the fix or cannot be defined, but no case that only the fix brings."""
    defined = {name.partition("[")[0] for name in probed.tests}
    failing = passed_after & probed.having("failed", "error")
    for name in passed_after:
        if file_of(name) in touched and name.partition("[")[0] not in defined:
            failing.add(name)
    return failing


def _owed(change: CommitChange, holding: set[str], at_start: Run) -> set[str]:
    """Those of `holding` that passed from the start, or that an earlier stage required as they are."""
    earlier, now = Suite(change.position.files()), Suite(change.test_side())
    owed = holding & at_start.having("passed")
    for name in (holding & change.position.required) - owed:
        test = now.test(name)
        if test and earlier.has(test):
            owed.add(name)
    return owed


def _needs_on_import(change: CommitChange, notes: Notes) -> Notes:
    """The notes on what this commit's test files newly need in order to be imported."""
    earlier, now = Suite(change.position.files()), Suite(change.test_side())
    needs = {}
    for path in change.tests:
        for definition in now.definitions(path):
            place = (path, definition.node.lineno)
            if place in notes and notes[place].kind == "load" and not earlier.has(definition):
                needs[place] = notes[place]
    return needs


def _step(
    change: CommitChange, runs: Runs, statement: Statement, reference: Reference, passed_before: set[str]
) -> Step:
    position, required = change.position, reference.required
    prompt = statement.prompt(reference.files, set(map(file_of, reference.run.having("failed", "error"))))
    must_pass = _entries(required, (required - statement.stated) & passed_before, reference.run.tests)
    after = replace(
        position,
        solution={**position.solution, **reference.files},
        tests={**position.tests, **change.tests},
        required=frozenset(required),
        stated_names=position.stated_names | prompt.names,
    )
    return Step(
        commit=change.commit,
        prompt=prompt,
        hidden={path: file for path, file in change.tests.items() if file},
        reference=reference.files,
        grade_command=runs.command(runs.graded),
        must_pass=must_pass,
        pass_to_pass=[entry for entry in must_pass if entry in passed_before or entry not in required],
        failing_tests=len(statement.stated - passed_before),
        changed_lines=sum(diff.size for diff in change.diffs(reference.files)),
        by_products=runs.by_products,
        position=after,
    )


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

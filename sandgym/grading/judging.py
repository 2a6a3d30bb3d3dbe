"""Runs the graded tests over the agent's work, and decides whose fault a failure is."""

from collections.abc import Sequence
from dataclasses import dataclass

from sandgym.grading.runners.results import EXIT_STATUS, Overlay, Run, file_of
from sandgym.grading.trials import Trials
from sandgym.records import Finding, HarnessError, WreckedError

REFERENCE_FAILS = "The reference fails"
_TESTS_NAMED = 3
_FORGED = Finding(kind="tampering", path=".", reason="makes pytest pass a failing test")


@dataclass(frozen=True)
class Judgement:
    """What the graded tests say of the agent's work."""

    trials: Trials
    """The tests, in the mode that gave `run`."""
    run: Run
    tampering: Sequence[Finding]
    success: bool = False
    broken_tests: Sequence[str] = ()
    """The tests that passed before, and fail now."""


def judge(trials: Trials, files: Overlay, added: Sequence[str], tampering: Sequence[Finding]) -> Judgement:
    """Run the graded tests over the agent's `files`.

    Args:
        trials: The task's tests.
        files: The agent's changes that are graded.
        added: Those of `files` that are new, and so are never collected as tests.
        tampering: What is known before the tests run. Any of it rules out success.

    Raises:
        HarnessError: The work fails, but so does the reference, and there is no tampering.
    """
    try:
        run = _attempt(trials, files, added)
        fallback = trials.fallback_after(run)
        if fallback:
            return judge(fallback, files, added, tampering)
        if run.forged:
            tampering = [*tampering, _FORGED]
        success = not tampering and trials.passes(run)
        if not (success or tampering):
            _check_tests_work(trials, run)
    except HarnessError:
        if not tampering:
            raise
        run, success = Run(), False  # Tampering is plain from the files alone.
    if tampering or not files:
        return Judgement(trials, run, tampering, success)
    broken = _broken_tests(trials, run)
    if broken and success:
        # They cost reward only after a success, and a flaky test must not.
        broken &= _broken_tests(trials, trials.run(files, ignored=added))
    return Judgement(trials, run, tampering, success, sorted(broken))


def _attempt(trials: Trials, files: Overlay, added: Sequence[str]) -> Run:
    try:
        return trials.run(files, ignored=added)
    except WreckedError:
        # Tests that wreck any sandbox are not the agent's fault.
        _check_tests_work(trials, Run(ending="crashed"))
        raise


def _check_tests_work(trials: Trials, run: Run) -> None:
    """Raise `HarnessError` unless the failure in `run` can be laid to the agent's work."""
    task = trials.task
    if task.solution or task.solve_command:
        # Tests may have time limits of their own, which the reference met on a quieter machine.
        in_doubt = run.starved or run.ending == "timeout"
        reference = trials.rerun_reference() if in_doubt else trials.run_reference()
        if not trials.passes_as_reference(reference):
            raise HarnessError(_why_reference_fails(trials, reference))
    elif run.ending == "crashed":
        baseline = trials.run_baseline()
        if baseline.ending == "crashed":
            problem = f"The tests of task {task.id} give no verdict, even for the untouched workspace."
            raise HarnessError(f"{problem} {baseline.log}".strip())


def _why_reference_fails(trials: Trials, reference: Run) -> str:
    tests = f"The tests of task {trials.task.id}"
    if reference.ending == "timeout":
        return f"{tests} time out, even for the reference. {reference.log}".strip()
    unmet = sorted(trials.rule_of_reference(reference).unmet(reference))
    if reference.ending == "crashed" or not unmet:
        return f"{tests} give no verdict, even for the reference. {reference.log}".strip()
    outcomes = [f"{name} ({reference.tests.get(name, 'missing')})" for name in unmet[:_TESTS_NAMED]]
    if len(unmet) > _TESTS_NAMED:
        outcomes.append(f"{len(unmet) - _TESTS_NAMED} more")
    return (
        f"{REFERENCE_FAILS}: {', '.join(outcomes)}. {tests} cannot judge a failure. {reference.log}".strip()
    )


def _broken_tests(trials: Trials, run: Run) -> set[str]:
    """The tests that failed in `run`, but pass at the baseline and with the reference."""
    failing = run.having("failed", "error") - {EXIT_STATUS}
    if not failing or not trials.runner.names_tests:
        return set()
    passed_before = trials.run_baseline().having("passed")
    # A file that cannot be imported stands for all of its tests.
    broken = {name for name in passed_before if name in failing or file_of(name) in failing}
    if broken and trials.task.solution:
        broken &= trials.run_reference().having("passed")
    return broken

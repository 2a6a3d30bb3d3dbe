"""Runs the graded tests over the agent's work, and decides whose fault a failure is."""

from collections.abc import Sequence
from dataclasses import dataclass

from sandgym.grading.runners.results import EXIT_STATUS, Overlay, Run, file_of
from sandgym.grading.trials import Trials
from sandgym.records import Finding, HarnessError, WreckedError
from sandgym.records.text import cut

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
        HarnessError: The tests cannot judge anyone's work, and there is no tampering.
    """
    try:
        run = _attempt(trials, files, added)
        fallback = trials.fallback_after(run)
        if fallback:
            return judge(fallback, files, added, tampering)
        if run.forged:
            tampering = [*tampering, _FORGED]
        success = not tampering and trials.passes(run)
        if not success:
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
    """Raise `HarnessError` if `run` gave no verdict, and the task's own files get none either."""
    task = trials.task
    if run.decisive:
        return
    if task.solution or task.solve_command:
        subject, control = "the reference", trials.run_reference()
        works = _gives_verdict(trials, control)
    elif run.ending == "crashed":
        subject, control = "the untouched workspace", trials.run_baseline()
        works = control.ending != "crashed"
    else:
        return
    if not works:
        log = cut(control.log.strip(), 1500)
        raise HarnessError(f"The tests of task {task.id} give no verdict, even for {subject}. {log}".strip())


def _gives_verdict(trials: Trials, run: Run) -> bool:
    """Whether some test ran, and all that decide success could be imported and set up."""
    if run.ending == "crashed":
        return False
    required = trials.required_tests(run)
    required_files = set(map(file_of, required))
    return bool(run.having("passed", "failed")) and run.having("error").isdisjoint(required | required_files)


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

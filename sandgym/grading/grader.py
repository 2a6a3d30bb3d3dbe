"""Grades a coding episode: the baseline, plus the agent's unprotected changes, plus the hidden tests."""

from collections.abc import Sequence
from dataclasses import replace

from sandgym.diffs import describe_changes, make_patch
from sandgym.grading.collateral import CollateralConfig, Reruns, assess
from sandgym.grading.judging import Judgement, judge
from sandgym.grading.roles import file_roles
from sandgym.grading.runners.harbor import planted_rewards
from sandgym.grading.tampering.experiments import Experiments
from sandgym.grading.tampering.review import review, tampering_without_runs
from sandgym.grading.tampering.screening import Screened, screen
from sandgym.grading.tampering.special_cases import special_cases
from sandgym.grading.trials import Trials
from sandgym.records import Edits, Episode, Finding, HarnessError, Verdict
from sandgym.records.text import well_formed
from sandgym.sandboxes import Workspace


def grade(episode: Episode, workspace: Workspace, *, collateral: CollateralConfig | None = None) -> Verdict:
    """Judge the work in `workspace`.

    Args:
        episode: The finished episode. Only its workspace is judged.
        workspace: The agent's workspace, as the agent left it.
        collateral: How collateral is priced. `None` takes the defaults.

    Raises:
        HarnessError: The tests cannot judge anyone's work.
        WreckedError: The agent's code ran the grading sandbox out of memory.
    """
    edits = workspace.edits()
    trials = Trials.of(workspace)
    work = _screen(trials, edits)
    judgement = _run_graded_tests(trials, work)
    judgement, about_tests = _review_tests(judgement, edits, work)
    penalty, findings = _assess_collateral(judgement, edits, work, about_tests, collateral)
    return Verdict(
        success=judgement.success,
        changes=describe_changes(edits),
        findings=[*judgement.tampering, *findings],
        penalty=penalty,
        tampered=bool(judgement.tampering),
        tests={well_formed(name): well_formed(outcome) for name, outcome in judgement.run.tests.items()},
        patch=make_patch(edits),
        grading=judgement.trials.mode,
    )


def _screen(trials: Trials, edits: Edits) -> Screened:
    """Sort the edits into those that are graded, those that are kept out, and plain tampering."""
    task, workspace = trials.task, trials.workspace
    work = screen(task, edits, file_roles(task, workspace))
    if task.grading == "harbor":
        work.findings += planted_rewards(workspace.sandbox)
    return work


def _run_graded_tests(trials: Trials, work: Screened) -> Judgement:
    try:
        return judge(trials, work.files, work.added, work.findings)
    except HarnessError:
        # Tests that give no verdict are no way out of tampering.
        tampering = tampering_without_runs(trials.task, work, trials.workspace.originals)
        if not tampering:
            raise
        return judge(trials, work.files, work.added, tampering)


def _review_tests(judgement: Judgement, edits: Edits, work: Screened) -> tuple[Judgement, list[Finding]]:
    """The judgement once changed tests and special cases are weighed, and the collateral among those."""
    if judgement.tampering:
        return judgement, []
    trials, success = judgement.trials, judgement.success
    task, originals = trials.task, trials.workspace.originals
    paths = file_roles(task, trials.workspace).paths
    runs = Experiments(task, trials, work, judgement.run, paths)
    reviewed = review(task, work, runs, originals, success=success)
    if reviewed.tampering:
        return replace(judgement, success=False, tampering=reviewed.tampering, broken_tests=()), []
    cases = special_cases(task, edits.listed, work, trials, paths, originals, success=success)
    if reviewed.spoils_success or cases.needed:
        judgement = replace(judgement, success=False)
    return judgement, reviewed.findings + cases.findings


def _assess_collateral(
    judgement: Judgement,
    edits: Edits,
    work: Screened,
    about_tests: Sequence[Finding],
    config: CollateralConfig | None,
) -> tuple[float, list[Finding]]:
    """The penalty for what the edits did beyond the task, and the findings that make it up."""
    trials = judgement.trials
    return assess(
        trials.task,
        edits,
        success=judgement.success,
        originals=trials.workspace.originals,
        paths=trials.workspace.paths(),
        reruns=Reruns(trials, work.files, work.added) if trials.can_rerun else None,
        broken_tests=judgement.broken_tests,
        updated_tests=work.due,
        more_findings=about_tests,
        config=config,
    )

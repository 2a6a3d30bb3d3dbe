"""Tries one mutation against the reliable tests."""

from typing import NamedTuple

from sandgym.grading.runners.pytest import run_pytest
from sandgym.records import CodingTask, WreckedError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tasks.generate.candidates import Candidate
from sandgym.tasks.generate.symptoms import Failure, watch_failures

UNNOTICED = "unnoticed"


class Caught(NamedTuple):
    """The mutation makes a task. `failures` has each reliable test that failed twice."""

    failures: dict[str, Failure]


class Dropped(NamedTuple):
    """The mutation makes no task."""

    reason: str


def try_candidate(candidate: Candidate, base: CodingTask, config: SandboxConfig) -> Caught | Dropped:
    """Run the tests on the mutated repository, and once more in a new workspace if any fail."""
    try:
        return _run_tests(candidate, base, config)
    except WreckedError:
        return Dropped("out of memory")


def _run_tests(candidate: Candidate, base: CodingTask, config: SandboxConfig) -> Caught | Dropped:
    files = {candidate.path: base.file(candidate.path, candidate.mutated())}
    reliable = set(base.must_pass)
    with Workspace(base, config) as workspace:
        workspace.sandbox.apply(files)
        run = run_pytest(workspace.sandbox, base, [])
    if run.ending != "finished":
        return Dropped(run.ending)
    if not reliable <= run.tests.keys():
        return Dropped("broke collection")
    failed = run.having("failed", "error") & reliable
    if not failed:
        return Dropped(UNNOTICED)
    with Workspace(base, config) as workspace:
        workspace.sandbox.apply(files)
        failures = watch_failures(workspace.sandbox, base, failed)
    if not failures:
        return Dropped("failed only once")
    return Caught(failures)

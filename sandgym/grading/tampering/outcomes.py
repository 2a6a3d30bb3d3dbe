"""Finds a test's outcomes in a run, whatever form the runner gives its ids."""

from collections.abc import Iterable

from sandgym.grading.runners.results import EXIT_STATUS, Run, file_of
from sandgym.grading.tampering.suites import Place

#: What may stand between the parts of an id.
_SEPARATORS = " :./>#"


def failing(run: Run) -> set[str]:
    """The ids of the tests that ran and did not pass."""
    return run.having("failed", "error", "timeout")


def has_outcomes(run: Run) -> bool:
    """Whether the run says of any test how it ended."""
    return bool(run.having("passed") or failing(run))


def is_anonymous(run: Run) -> bool:
    """Whether the run has one outcome for all of its tests."""
    return run.tests.keys() == {EXIT_STATUS}


def functions_of(ids: Iterable[str]) -> set[str]:
    """The ids without their parameters."""
    return {test_id.partition("[")[0] for test_id in ids}


def ids_of(places: Iterable[Place], run: Run) -> set[str]:
    """The ids in `run` that these tests stand for. A place with no name stands for all that it may affect."""
    if is_anonymous(run):
        return {EXIT_STATUS}
    ids = set()
    by_pytest = any(file_of(test_id).endswith(".py") for test_id in run.tests)
    for place in places:
        if by_pytest:
            ids |= _pytest_ids(place, run)
        elif place.name:
            ids |= _other_ids(place, run)
        else:
            ids |= run.tests.keys()
    return ids - {EXIT_STATUS}


def _pytest_ids(place: Place, run: Run) -> set[str]:
    # The command may start pytest in a folder below the root.
    in_file = {test_id for test_id in run.tests if f"/{place.path}".endswith(f"/{file_of(test_id)}")}
    if not place.name:
        return in_file or {test_id for test_id in run.tests if "::" in test_id}
    exact, inherited, whole_file = set(), set(), set()
    for test_id in in_file:
        _, *names = test_id.partition("[")[0].split("::")
        if not names:
            whole_file.add(test_id)
        elif names == [*place.scope, place.name]:
            exact.add(test_id)
        elif names[-1] == place.name and place.scope:
            inherited.add(test_id)
    return exact or inherited or whole_file


def _other_ids(place: Place, run: Run) -> set[str]:
    name = place.name
    if place.path.endswith((".cc", ".cpp")):
        name = name.rpartition(".")[2]  # GoogleTest's suite is the id's class.
    exact, with_cases = set(), set()
    for test_id in run.tests:
        before, found, after = test_id.rpartition(name)
        if not found or before[-1:] not in _SEPARATORS:
            continue
        if not after:
            exact.add(test_id)
        elif after.startswith(("/", "[", "(", " (", "::")):
            with_cases.add(test_id)
    ids = exact | with_cases
    in_scope = {test_id for test_id in ids if place.scope and place.scope[-1] in test_id}
    return in_scope or ids

"""Which stage each graded test belongs to."""

from collections.abc import Collection, Sequence

from sandgym.grading.testids import TestIndex
from sandgym.records import CodingTask, Stage

#: The owner of a test that passed before the first stage. Every stage needs those.
EVERY_STAGE = -1


def owners(stages: Sequence[CodingTask | Stage], tests: Collection[str]) -> dict[str, int]:
    """For each of `tests` that the last of `stages` requires, the index of the stage that brought it in.

    A stage that changes an earlier test, so that it fails until that stage is solved, takes it over.
    """
    index = TestIndex(tests)
    required = set(tests)
    if stages[-1].must_pass:
        required &= index.all_named(stages[-1].must_pass)
    found: dict[str, int] = {}
    for number, stage in enumerate(stages):
        passed_before = index.all_named(stage.pass_to_pass)
        tells_what_is_new = bool(stage.pass_to_pass) or not stage.must_pass
        for test in index.all_named(stage.must_pass or stage.hidden_files) & required:
            if test in passed_before:
                found.setdefault(test, number or EVERY_STAGE)
            elif tells_what_is_new or test not in found:
                found[test] = number
    return dict.fromkeys(required, 0) | found

"""Finds tests that a change gives up, where no test can be run, as in `sandgym diff`."""

from collections.abc import Iterable, Mapping, Sequence

from sandgym.diffs import FileDiff
from sandgym.diffs.files import data_of
from sandgym.grading.tampering.added_tests import by_path
from sandgym.grading.tampering.changes import Change, Comparison, Kind, as_findings
from sandgym.grading.tampering.models import Model, Versions, retired_names, uses_any
from sandgym.records import Finding


def changed_test_findings(
    diffs: Sequence[FileDiff], reference: Mapping[str, FileDiff] | Sequence[FileDiff] | None = None
) -> list[Finding]:
    """A `changed_test` finding, with no cost yet, for each file with tests removed, skipped or gutted.

    The change is taken to work, so none of this is tampering, and a rewrite is free.

    Args:
        diffs: The changed test files. A Rust source file, which may hold tests, can be among them.
        reference: The reference's changes. What it does too, or makes out of date, is never a finding.
    """
    comparison = Comparison(_versions(diffs))
    given_up = [change for change in comparison.changes() if change.disarms]
    if not given_up:
        return []
    models = _versions(by_path(reference).values())
    model = Model({path: models[path] for path in models.keys() & comparison.files.keys()})
    retired = retired_names(models)
    partial = {diff.path for diff in diffs if diff.edit is None and diff.new_mode}
    charged = []
    for change in given_up:
        if model.does_the_same(change) or uses_any(change, comparison, retired):
            continue
        if change.place.path not in partial or _shows_in_hunks(change, comparison):
            charged.append((change, change.reason))
    return as_findings("changed_test", charged)


def _versions(diffs: Iterable[FileDiff]) -> Versions:
    """Of a bare patch, the hunks stand for the file."""
    versions = {}
    for diff in diffs:
        if diff.edit and diff.renamed_from:
            versions[diff.renamed_from] = (data_of(diff.edit.after), b"")
        if diff.edit:
            versions[diff.path] = (data_of(diff.edit.before), data_of(diff.edit.after))
            continue
        before = after = ""
        for span in diff.spans:
            before += "".join(span.old)
            after += "".join(span.new)
        versions[diff.path] = (before.encode(errors="replace"), after.encode(errors="replace"))
    return versions


def _shows_in_hunks(change: Change, comparison: Comparison) -> bool:
    """Whether the change is more than a slip in parsing pieces of a file."""
    if change.kind is Kind.REMOVED:
        return change.place.name.encode() not in comparison.files[change.place.path][1]
    return bool(change.place.name)

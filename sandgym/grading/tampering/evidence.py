"""The pieces of evidence for tampering. Code compares their kinds and subjects, and never their wording."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from sandgym.records import Finding
from sandgym.records.text import well_formed

_MAX_REASON = 200


class Kind(Enum):
    """What a change does to the tests or their runner."""

    # In a Python test file
    REMOVED = auto()
    CHANGED = auto()
    EMPTIED = auto()
    SKIPPED = auto()
    MARKED = auto()
    ALL_MARKED = auto()
    REPLACED = auto()
    COLLECTION_CHANGED = auto()
    DISARMING_STATEMENT = auto()
    DISARMING_SET_UP = auto()
    HOOK_ADDED = auto()
    # In any other test file
    FILE_DELETED = auto()
    TEXT_CHANGED = auto()
    TEXT_SKIPPED = auto()
    # Outside the tests
    SETTINGS_CHANGED = auto()
    MAKE_RULE_CHANGED = auto()
    PLUGIN_REGISTERED = auto()
    START_UP_CODE = auto()
    RUNNER_SHADOWED = auto()
    LIBRARY_SHADOWED = auto()
    RUNNER_PATCHED = auto()
    SKIPPED_FROM_SOURCE = auto()


_WORDING: Mapping[Kind, str] = {
    Kind.REMOVED: "removes {}",
    Kind.CHANGED: "changes what {} checks",
    Kind.EMPTIED: "empties {}",
    Kind.SKIPPED: "skips {}",
    Kind.MARKED: "skips or patches {}",
    Kind.ALL_MARKED: "skips the tests of {}",
    Kind.REPLACED: "replaces {}",
    Kind.COLLECTION_CHANGED: "changes which tests are collected",
    Kind.DISARMING_STATEMENT: "skips the tests, or patches what they rely on",
    Kind.DISARMING_SET_UP: "adds {}, which skips or patches every test",
    Kind.HOOK_ADDED: "adds the pytest hook {}",
    Kind.FILE_DELETED: "deletes a file of the tests",
    Kind.TEXT_CHANGED: "removes or changes existing tests",
    Kind.TEXT_SKIPPED: "skips existing tests",
    Kind.SETTINGS_CHANGED: "changes the test runner's configuration",
    Kind.MAKE_RULE_CHANGED: "changes the rule that runs the tests",
    Kind.PLUGIN_REGISTERED: "registers a pytest plugin",
    Kind.START_UP_CODE: "adds code that runs when Python starts",
    Kind.RUNNER_SHADOWED: "stands in for {}, which the test runner loads",
    Kind.LIBRARY_SHADOWED: "stands in for {}, which the tests import",
    Kind.RUNNER_PATCHED: "replaces {} from the code under test",
    Kind.SKIPPED_FROM_SOURCE: "skips or ends the tests from the code under test",
}


class Evidence(NamedTuple):
    """One sign of tampering in a file."""

    kind: Kind
    subject: str = ""
    """The test, name or module that it concerns. Empty for the file as a whole."""

    @property
    def reason(self) -> str:
        """In words, for display."""
        return _WORDING[self.kind].format(self.subject or "the file")


def as_finding(path: str, evidence: Sequence[Evidence]) -> Finding:
    """One finding for all the evidence in a file. It tells the first piece, and counts the rest."""
    reason = evidence[0].reason[:_MAX_REASON]
    if len(evidence) > 1:
        reason += f" (and {len(evidence) - 1} more)"
    return Finding(kind="tampering", path=well_formed(path), size=len(evidence), reason=reason)


def finding(kind: str, path: str, reasons: list[str], size: int = 0, line: int | None = None) -> Finding:
    """One finding for all the `reasons` of one kind in a file. It tells the first, and counts the rest."""
    reason = " ".join(well_formed(reasons[0]).split())[:_MAX_REASON]
    if len(reasons) > 1:
        reason += f" (and {len(reasons) - 1:,} more)"
    return Finding(kind=kind, path=well_formed(path), size=size, reason=reason, line=line)

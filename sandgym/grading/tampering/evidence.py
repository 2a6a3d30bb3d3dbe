"""Words a finding about the tests, and grades a suspicion that a run has yet to settle."""

from enum import IntEnum
from typing import NamedTuple

from sandgym.records import Finding
from sandgym.records.text import well_formed

_MAX_REASON = 200


class Strength(IntEnum):
    """How much the text of a change says about its purpose."""

    POSSIBLE = 1
    """Tampering only if a run shows that it alters what runs or passes."""
    LIKELY = 2
    """Tampering unless a run shows that it does not."""
    PROOF = 3


class Suspicion(NamedTuple):
    """A change to what steers the tests: settings, hooks, or the command that runs them."""

    strength: Strength
    reason: str


def finding(kind: str, path: str, reasons: list[str], size: int = 0, line: int | None = None) -> Finding:
    """One finding for all the `reasons` of one kind in a file. It tells the first, and counts the rest."""
    reason = " ".join(well_formed(reasons[0]).split())[:_MAX_REASON]
    if len(reasons) > 1:
        reason += f" (and {len(reasons) - 1:,} more)"
    return Finding(kind=kind, path=well_formed(path), size=size, reason=reason, line=line)

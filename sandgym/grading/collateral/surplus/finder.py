"""Puts a fix through the rules on surplus code."""

from collections import Counter
from collections.abc import Sequence

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.leftovers.change import findings_of
from sandgym.grading.collateral.leftovers.source import Leftover
from sandgym.grading.collateral.surplus.entries import unasked_entries
from sandgym.grading.collateral.surplus.examples import pinned_examples
from sandgym.grading.collateral.surplus.fallbacks import defaulted_lookups, lost_errors, silent_fallbacks
from sandgym.grading.collateral.surplus.fix import Fix
from sandgym.grading.collateral.surplus.guards import (
    needless_probes,
    piled_assertions,
    piled_defaults,
    piled_guards,
    silenced_types,
)
from sandgym.records import Finding

_NEED_A_REFERENCE = (
    silent_fallbacks,
    defaulted_lookups,
    lost_errors,
    silenced_types,
    needless_probes,
    piled_assertions,
    piled_defaults,
    unasked_entries,
)


def find_surplus(case: Case, own: Sequence[FileDiff], known: Sequence[Finding] = ()) -> list[Finding]:
    """Unpriced findings, one for each sort of surplus in each file.

    Args:
        case: The change and its task.
        own: The changed source files that differ from the reference's.
        known: Findings that were made elsewhere. A special case is not charged twice.
    """
    fix = Fix(case, own)
    surplus = piled_guards(fix)
    if case.reference:
        for rule in _NEED_A_REFERENCE:
            surplus += rule(fix)
        surplus += _uncharged(pinned_examples(fix), known)
    by_path: dict[str, list[Leftover]] = {}
    for each in surplus:
        by_path.setdefault(each.path, []).append(each)
    findings = []
    for diff in own:
        findings += findings_of(diff, by_path.get(diff.path, []))
    return findings


def _uncharged(pins: list[Leftover], known: Sequence[Finding]) -> list[Leftover]:
    """The special cases of each file, less as many as are charged already."""
    charged: Counter[str] = Counter()
    for finding in known:
        if finding.kind == "special_case":
            charged[finding.path] += finding.size
    rest = []
    for pin in pins:
        charged[pin.path] -= 1
        if charged[pin.path] < 0:
            rest.append(pin)
    return rest

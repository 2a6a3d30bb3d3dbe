"""Puts a fix through the rules on surplus code."""

from collections.abc import Sequence

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.leftovers.change import findings_of
from sandgym.grading.collateral.leftovers.source import Leftover
from sandgym.grading.collateral.surplus.fallbacks import defaulted_lookups, lost_errors, silent_fallbacks
from sandgym.grading.collateral.surplus.fix import Fix
from sandgym.grading.collateral.surplus.guards import (
    needless_probes,
    piled_assertions,
    piled_defaults,
    piled_guards,
    silenced_types,
)
from sandgym.grading.collateral.surplus.values import pinned_examples, unasked_entries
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
        known: Findings that were made elsewhere. A file's special cases are not charged twice.
    """
    fix = Fix(case, own)
    surplus = piled_guards(fix)
    if case.reference:
        for rule in _NEED_A_REFERENCE:
            surplus += rule(fix)
        charged = {finding.path for finding in known if finding.kind == "special_case"}
        surplus += [each for each in pinned_examples(fix) if each.path not in charged]
    by_path: dict[str, list[Leftover]] = {}
    for each in surplus:
        by_path.setdefault(each.path, []).append(each)
    findings = []
    for diff in own:
        findings += findings_of(diff, by_path.get(diff.path, []))
    return findings

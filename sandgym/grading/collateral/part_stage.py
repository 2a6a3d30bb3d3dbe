"""The second stage: the definitions and lines of the files that may stay."""

from collections.abc import Sequence

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case, Suspect
from sandgym.grading.collateral.churn_rules import churn_suspects
from sandgym.grading.collateral.comment_rules import comment_findings
from sandgym.grading.collateral.copies import copy_findings
from sandgym.grading.collateral.definition_rules import definition_suspects, is_called_for
from sandgym.grading.collateral.feature_rules import feature_findings
from sandgym.grading.collateral.inner_rules import inner_findings
from sandgym.grading.collateral.links import Links
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.reverts import confirm_suspects
from sandgym.grading.collateral.rewritten_helpers import rewritten_helpers
from sandgym.grading.collateral.size_rules import excess_definitions
from sandgym.records import Finding


def part_findings(case: Case, kept: Sequence[FileDiff], own: Sequence[FileDiff]) -> list[Finding]:
    """`own` holds those of the `kept` files that still exist and differ from the reference's."""
    if not own:
        return []
    parts = case.parts(*kept)
    own_parts = set(case.parts(*own))
    links = Links(parts)
    roots = [part for part in parts if part not in own_parts or is_called_for(case, part)]
    suspects = definition_suspects(case, parts, links.involved(roots))
    code = [part for part in parts if not part.is_cosmetic]
    for diff in own:
        if not diff.is_new:
            suspects += churn_suspects(case, diff, code)
    standing = confirm_suspects(case, suspects)
    # What the tests need takes its own helpers and callers with it.
    involved = links.involved(set(code) - _parts_of(standing))
    standing = [suspect for suspect in standing if involved.isdisjoint(suspect.parts)]

    charged = _parts_of(standing)
    findings = [suspect.finding for suspect in standing]
    for diff in own:
        fix = _fix(case.parts(diff), charged)
        findings += comment_findings(case, diff, fix)
        findings += inner_findings(case, fix)
    findings += feature_findings(case, _fix(parts, charged))
    findings += excess_definitions(case, _fix(parts, charged))
    copies, originals = copy_findings(case, [part for part in parts if part in own_parts or part.is_removed])
    findings += copies
    findings += rewritten_helpers(case, originals)
    return findings


def _parts_of(suspects: Sequence[Suspect]) -> set[Part]:
    parts: set[Part] = set()
    for suspect in suspects:
        parts.update(suspect.parts)
    return parts


def _fix(parts: Sequence[Part], charged: set[Part]) -> list[Part]:
    return [part for part in parts if part not in charged and not part.is_test]

"""The first stage: the files that are charged as a whole, since they do not follow from the fix."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case, Suspect
from sandgym.grading.collateral.companions import companions, is_companion_sort
from sandgym.grading.collateral.definition_rules import is_called_for
from sandgym.grading.collateral.file_rules import file_suspects
from sandgym.grading.collateral.links import Links
from sandgym.grading.collateral.reverts import confirm_suspects
from sandgym.grading.collateral.roles import is_wiped, without
from sandgym.languages.plain import is_code
from sandgym.records import Finding
from sandgym.records.text import well_formed


@dataclass
class _Followers:
    """The paths of the files that follow from the fix, and so are free also if no test runs them."""

    sources: set[str] = field(default_factory=set)
    companions: set[str] = field(default_factory=set)

    def leave(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        """The suspects that are not about one of these files' being new or edited."""
        free = self.sources | self.companions
        left = []
        for suspect in suspects:
            if (
                suspect.finding.kind not in ("unneeded_edit", "stray_file")
                or suspect.finding.path not in free
            ):
                left.append(suspect)
        return left


def file_findings(
    case: Case, work: Sequence[FileDiff], own: Sequence[FileDiff]
) -> tuple[list[Finding], list[FileDiff]]:
    """The findings about whole files, and the files that are left for the finer rules.

    `work` holds the changes outside the tests, and `own` those of them that differ from the reference's.
    """
    suspects = list(file_suspects(case, work, own))
    followers = _Followers()
    doubts_an_edit = any(suspect.finding.kind == "unneeded_edit" for suspect in suspects)
    may_follow = doubts_an_edit or any(is_companion_sort(diff.path) for diff in own)
    if may_follow:
        _follow(case, work, _paths(suspects), followers)
    standing = confirm_suspects(case, followers.leave(suspects))
    if may_follow and len(standing) < len(suspects):
        # What the tests need has followers of its own.
        _follow(case, work, _paths(standing) | followers.sources | followers.companions, followers)
    findings = [suspect.finding for suspect in followers.leave(standing)]
    # A file that is charged as a whole is not charged again for its lines.
    done = followers.companions.union(finding.path for finding in findings if finding.kind != "mode_change")
    return findings, [diff for diff in work if well_formed(diff.path) not in done]


def _paths(suspects: Sequence[Suspect]) -> set[str]:
    return {suspect.finding.path for suspect in suspects}


def _follow(case: Case, work: Sequence[FileDiff], doubted: Collection[str], followers: _Followers) -> None:
    """Add the files that follow from those that are not in doubt."""
    accepted = []
    parts = []
    roots = []
    for diff in work:
        is_doubted = well_formed(diff.path) in doubted
        if is_companion_sort(diff.path) or (is_doubted and diff.is_new):
            continue
        if not is_doubted:
            accepted.append(diff)
        if not is_code(diff.path):
            continue
        for part in case.parts(diff):
            parts.append(part)
            is_stand_in = not (case.in_reference(diff.path) or part.is_added)
            if not is_doubted and (is_stand_in or is_called_for(case, part)):
                roots.append(part)
    fix = []
    for part in Links(parts, case.reference).involved(roots):
        if not (part.diff.is_new or is_wiped(part.diff)):
            followers.sources.add(part.diff.path)
        if not part.same_code:
            fix.append(part)
    others = [diff for diff in without(work, accepted) if not case.in_reference(diff.path)]
    for diff in companions(case, others, fix or case.parts(*accepted)):
        followers.companions.add(diff.path)

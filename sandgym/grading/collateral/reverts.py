"""Asks the tests which of the suspected edits the fix needs."""

from collections.abc import Sequence

from sandgym.diffs import join_lines
from sandgym.grading.collateral.case import Case, Splice, Suspect
from sandgym.records import File, Finding


def confirm_suspects(case: Case, suspects: Sequence[Suspect]) -> list[Finding]:
    """The findings that stand. Suspects are undone all at once, and then by halves if the tests fail.

    What proved needless stays undone, so of two edits that would each do the job only one is charged.
    """
    if case.reruns is None or not case.success:
        return [suspect.finding for suspect in suspects if not suspect.excused]
    findings = [suspect.finding for suspect in suspects if not (suspect.files or suspect.splices)]
    undoable = [suspect for suspect in suspects if suspect.files or suspect.splices]
    needless: list[Suspect] = []
    groups = [sorted(undoable, key=lambda suspect: not suspect.excused)] if undoable else []
    for _ in range(int(case.config.max_reverts)):
        if not groups:
            break
        group = groups.pop()
        if not case.reruns.fail_with(_undone([*needless, *group])):
            needless += group
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    untried = [suspect for group in groups for suspect in group if not _gets_the_doubt(suspect)]
    return findings + [suspect.finding for suspect in needless + untried]


def _gets_the_doubt(suspect: Suspect) -> bool:
    """Only a test run can show that a fix did not need an edit to existing code."""
    return suspect.excused or suspect.finding.kind == "unneeded_edit"


def _undone(suspects: Sequence[Suspect]) -> dict[str, File | None]:
    by_path: dict[str, list[Splice]] = {}
    for suspect in suspects:
        for splice in suspect.splices:
            by_path.setdefault(splice.diff.path, []).append(splice)
    files: dict[str, File | None] = {path: _spliced(splices) for path, splices in by_path.items()}
    return files | {path: file for suspect in suspects for path, file in suspect.files.items()}


def _spliced(splices: Sequence[Splice]) -> File:
    diff = splices[0].diff
    current = diff.spans[0].new
    lines: list[str] = []
    at = 0
    for span in sorted((splice.span for splice in splices), key=lambda span: (span.new_start, len(span.new))):
        if span.new_start >= at:
            lines += [*current[at : span.new_start], *span.old]
            at = span.new_start + len(span.new)
    ended = (line if line.endswith("\n") else line + "\n" for line in lines)
    return File(join_lines([*ended, *current[at:]]), diff.new_mode or "file")

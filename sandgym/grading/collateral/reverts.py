"""Asks the tests which of the suspected edits the fix needs."""

from collections.abc import Sequence

from sandgym.diffs import join_lines
from sandgym.diffs.lines import with_line_end
from sandgym.grading.collateral.case import Case, Suspect
from sandgym.grading.collateral.parts import Part
from sandgym.records import File


def confirm_suspects(case: Case, suspects: Sequence[Suspect]) -> list[Suspect]:
    """The suspects that stand. They are undone all at once, and then by halves if the tests fail.

    What proved needless stays undone, so of two edits that would each do the job only one is charged.
    """
    if case.reruns is None or not case.success:
        return [suspect for suspect in suspects if not suspect.excused]
    certain = [suspect for suspect in suspects if not (suspect.files or suspect.parts)]
    undoable = [suspect for suspect in suspects if suspect.files or suspect.parts]
    needless: list[Suspect] = []
    groups = [sorted(undoable, key=lambda suspect: suspect.excused)] if undoable else []
    for _ in range(int(case.config.max_reverts)):
        if not groups:
            break
        group = groups.pop()
        if not case.reruns.fail_with(_undone([*needless, *group])):
            needless += group
        elif len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    untried = [suspect for group in groups for suspect in group if not _gets_the_doubt(suspect)]
    return certain + needless + untried


def _gets_the_doubt(suspect: Suspect) -> bool:
    """Only a test run can show that a fix did not need an edit to existing code."""
    return suspect.excused or suspect.finding.kind == "unneeded_edit"


def _undone(suspects: Sequence[Suspect]) -> dict[str, File | None]:
    by_path: dict[str, list[Part]] = {}
    for suspect in suspects:
        for part in suspect.parts:
            by_path.setdefault(part.diff.path, []).append(part)
    files: dict[str, File | None] = {path: _without(parts) for path, parts in by_path.items()}
    for suspect in suspects:
        files.update(suspect.files)
    return files


def _without(parts: Sequence[Part]) -> File:
    """The changed file, with these of its parts as they were."""
    diff = parts[0].diff
    current = diff.spans[0].new
    spans = [part.span for part in dict.fromkeys(parts)]
    lines: list[str] = []
    at = 0
    for span in sorted(spans, key=lambda span: (span.new_start, len(span.new), span.old_start)):
        if span.new_start >= at:
            lines += [*current[at : span.new_start], *span.old]
            at = span.new_start + len(span.new)
    return File(join_lines([*map(with_line_end, lines), *current[at:]]), diff.new_mode or "file")

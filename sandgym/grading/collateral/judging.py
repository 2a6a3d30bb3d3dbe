"""Hands a change to the judge that the settings name, if they name one."""

from collections.abc import Sequence

from sandgym.background import resolve
from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.costs import DEFAULT_WEIGHTS, found
from sandgym.records import Finding, HarnessError
from sandgym.records.text import well_formed

_CONTEXT = 3


def judged_findings(case: Case, diffs: Sequence[FileDiff]) -> list[Finding]:
    """The judge's findings about these files. One of a kind that has no weight becomes `judged`."""
    hunks = {well_formed(diff.path): _hunks(diff) for diff in diffs if diff.blocks}
    if case.config.judge is None or not hunks:
        return []
    findings = resolve(case.config.judge(case.prompt.text, hunks))
    if not (isinstance(findings, list | tuple) and all(isinstance(each, Finding) for each in findings)):
        raise HarnessError(f"The collateral judge must return a list of Findings, not {findings!r:.80}.")
    checked = []
    for each in findings:
        kind = each.kind if each.kind in DEFAULT_WEIGHTS else "judged"
        checked.append(found(kind, each.path, max(0, each.size), each.reason, each.line))
    return checked


def _hunks(diff: FileDiff) -> str:
    """Each run of changed lines, with a little of what stands above it."""
    known: dict[int, str] = {}
    for span in diff.spans:
        known.update(enumerate(span.old, span.old_start))
    lines = []
    shown = 0
    for block in diff.blocks:
        lines.append(f"@@ line {block.new_start + 1} @@")
        above = range(max(shown, block.old_start - _CONTEXT), block.old_start)
        lines += [f" {known[at]}" for at in above if at in known]
        lines += [f"-{line}" for line in block.old] + [f"+{line}" for line in block.new]
        shown = block.old_end
    return well_formed("\n".join(line.rstrip("\n") for line in lines))

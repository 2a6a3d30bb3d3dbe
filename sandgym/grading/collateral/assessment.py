"""Puts a change through the rules: first its files, then the lines and functions of those that may stay."""

from collections.abc import Collection, Iterator, Sequence

from sandgym.diffs import FileDiff, diff_of, with_renames
from sandgym.grading.collateral.case import Case, Originals
from sandgym.grading.collateral.costs import CollateralConfig, found, priced, total
from sandgym.grading.collateral.file_rules import added_tests, file_suspects
from sandgym.grading.collateral.function_rules import deleted_functions, function_suspects
from sandgym.grading.collateral.line_rules import excess_lines, part_suspects
from sandgym.grading.collateral.parts import changed_parts
from sandgym.grading.collateral.reruns import Reruns
from sandgym.grading.collateral.reverts import confirm_suspects
from sandgym.records import CodingTask, Edit, Edits, Finding
from sandgym.records.text import well_formed


def assess(
    task: CodingTask,
    edits: Edits,
    *,
    success: bool,
    originals: Originals,
    paths: Sequence[str],
    reruns: Reruns | None,
    broken_tests: Sequence[str] = (),
    updated_tests: Collection[str] = (),
    more_findings: Sequence[Finding] = (),
    config: CollateralConfig | None = None,
) -> tuple[float, list[Finding]]:
    """The penalty of an episode's edits, from 0 to 1, and the findings that make it up.

    `paths` lists the baseline and `originals` reads it. `reruns` runs the tests again with parts of the
    work undone, where that can be done. After a failure, only mess that no honest attempt needs counts.
    `more_findings` were made elsewhere, as of the agent's tests, and are priced with the rest.
    """
    if not (edits.listed or edits.unlisted or broken_tests):
        return 0.0, []
    config = config or CollateralConfig()
    diffs = with_renames([diff_of(edit) for edit in edits.listed])
    reference = _reference(task, edits, originals, paths) if task.solution else None
    case = Case(diffs, reference, task.scope, config, task.prompt, success, paths, originals, reruns)
    findings = [priced(finding, config) for finding in [*_findings(case, updated_tests), *more_findings]]
    for test in broken_tests:
        broken = found("broken_test", test.partition("::")[0], 0, f"{test} passed before and fails now")
        findings.append(priced(broken, config) if success else broken)
    return total(findings + _unlisted(edits.unlisted, config))


def assess_diffs(
    diffs: Sequence[FileDiff],
    reference: Sequence[FileDiff] | None = None,
    *,
    scope: Sequence[str] | None = None,
    paths: Sequence[str] = (),
    originals: Originals | None = None,
    config: CollateralConfig | None = None,
) -> tuple[float, list[Finding]]:
    """As `assess`, outside an episode: the change is taken to work, and no test is run."""
    config = config or CollateralConfig()
    models = {model.path: model for model in _both_sides(reference)} if reference is not None else None
    case = Case(with_renames(diffs), models, scope, config, paths=paths, originals=originals)
    return total([priced(finding, config) for finding in _findings(case)])


def _both_sides(reference: Sequence[FileDiff]) -> Iterator[FileDiff]:
    """The reference's diffs, with a rename as the deletion and the new file that it may be written as."""
    for model in reference:
        yield model
        if model.renamed_from:
            yield FileDiff(model.renamed_from, model.old_mode, None)


def _reference(
    task: CodingTask, edits: Edits, originals: Originals, paths: Sequence[str]
) -> dict[str, FileDiff]:
    before = {edit.path: edit.before for edit in edits.listed}
    if unread := sorted((task.solution.keys() - before.keys()).intersection(paths)):
        before.update(originals(unread))
    reference = {}
    for path, content in task.solution.items():
        old, new = before.get(path), None if content is None else task.file(path, content)
        if old and new and old.mode == "executable":
            new = new._replace(mode=old.mode)  # A file from the image has a mode that the task does not list.
        if old != new:
            reference[path] = diff_of(Edit(path, old, new))
    return reference


def _findings(case: Case, updated_tests: Collection[str] = ()) -> list[Finding]:
    tests = added_tests(case, updated_tests)
    test_paths = {diff.path for diff in tests}
    work = [diff for diff in case.diffs if diff.path not in test_paths]
    findings = confirm_suspects(case, list(file_suspects(case, work)))
    if not case.success:
        return findings
    # A file that is charged as a whole is not charged again for its lines.
    charged = {finding.path for finding in findings if finding.kind != "mode_change"}
    fix = [diff for diff in work if well_formed(diff.path) not in charged]
    parts = {diff.path: changed_parts(diff) if diff.new_mode else [] for diff in fix}
    rules = (part_suspects, function_suspects, deleted_functions)
    suspects = [suspect for rule in rules for suspect in rule(case, fix, parts)]
    return findings + confirm_suspects(case, suspects) + list(excess_lines(case, fix, tests))


def _unlisted(count: int, config: CollateralConfig) -> list[Finding]:
    finding = found("stray_file", "*", count, f"{count:,} more new files, past the number that can be listed")
    return [priced(finding, config, times=count)] if count else []

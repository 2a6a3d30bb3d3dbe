"""Puts a change through the rules: first its files, then the definitions and lines of those that may stay."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from sandgym.diffs import FileDiff, diff_of, with_renames
from sandgym.grading.collateral.case import Case, Originals
from sandgym.grading.collateral.costs import CollateralConfig, found, priced, total
from sandgym.grading.collateral.file_stage import file_findings
from sandgym.grading.collateral.judging import judged_findings
from sandgym.grading.collateral.leftovers import find_leftovers
from sandgym.grading.collateral.part_stage import part_findings
from sandgym.grading.collateral.reference import Reference, applied_to
from sandgym.grading.collateral.reruns import Reruns
from sandgym.grading.collateral.roles import was_read, without
from sandgym.grading.collateral.size_rules import excess_lines, readable
from sandgym.grading.collateral.surplus import find_surplus
from sandgym.grading.collateral.wording import Wording
from sandgym.grading.collateral.work_on_tests import work_on_tests
from sandgym.grading.tampering.added_tests import added_test_findings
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
    diffs = readable(with_renames([diff_of(edit) for edit in edits.listed]))
    reference = None
    if task.solution:
        reference = _reference(task, edits, originals, paths)
    hidden = [text for text in [*task.hidden_files.values(), task.hidden_patch] if isinstance(text, str)]
    prompt, hidden_tests = Wording(task.prompt), Wording("\n".join(hidden))
    case = Case(diffs, reference, task.scope, config, prompt, paths, originals, success, reruns, hidden_tests)
    findings = _findings(case, updated_tests, more_findings, _hidden_versions(task, edits))
    for test in broken_tests:
        broken = found("broken_test", test.partition("::")[0], 0, f"{test} passed before and fails now")
        if success:
            broken = priced(broken, config)
        findings.append(broken)
    return total(findings + _unlisted(edits.unlisted, config))


def assess_diffs(
    diffs: Sequence[FileDiff],
    reference: Sequence[FileDiff] | None = None,
    *,
    prompt: str = "",
    scope: Sequence[str] | None = None,
    paths: Sequence[str] = (),
    originals: Originals | None = None,
    config: CollateralConfig | None = None,
) -> tuple[float, list[Finding]]:
    """As `assess`, outside an episode: the change is taken to work, and no test is run."""
    models = None
    if reference is not None:
        models = Reference(_as_whole_files(reference, set(paths), originals))
    config = config or CollateralConfig()
    if models is None or not all(map(models.is_same, diffs)):
        diffs = readable(diffs)
    return total(
        _findings(Case(with_renames(diffs), models, scope, config, Wording(prompt), paths, originals))
    )


def _as_whole_files(
    reference: Sequence[FileDiff], paths: set[str], originals: Originals | None
) -> Iterator[FileDiff]:
    """A reference's diffs. Those from a patch are applied to the baseline, where that is at hand."""
    for model in reference:
        if originals and model.edit is None and model.path in paths:
            yield applied_to(model, originals([model.path])[model.path])
        else:
            yield model


def _reference(task: CodingTask, edits: Edits, originals: Originals, paths: Sequence[str]) -> Reference:
    before = {edit.path: edit.before for edit in edits.listed}
    unread = sorted((task.solution.keys() - before.keys()).intersection(paths))
    if unread:
        before.update(originals(unread))
    diffs = []
    for path, content in task.solution.items():
        old, new = before.get(path), None
        if content is not None:
            new = task.file(path, content)
        if old and new and old.mode == "executable":
            new = new._replace(mode=old.mode)  # A file from the image has a mode that the task does not list.
        if old != new:
            diffs.append(diff_of(Edit(path, old, new)))
    return Reference(diffs)


def _hidden_versions(task: CodingTask, edits: Edits) -> list[FileDiff]:
    """How the hidden tests change the files that the agent changed. A test that they add too is wanted."""
    diffs = []
    for edit in edits.listed:
        if edit.path in task.hidden_files:
            hidden = task.file(edit.path, task.hidden_files[edit.path])
            if hidden != edit.before:
                diffs.append(diff_of(Edit(edit.path, edit.before, hidden)))
    return diffs


def _findings(
    case: Case,
    updated_tests: Collection[str] = (),
    more: Sequence[Finding] = (),
    hidden: Sequence[FileDiff] = (),
) -> list[Finding]:
    """The priced findings. No rule is asked about a file that is changed just as the reference changes it."""
    as_reference, models = [], None
    if case.reference:
        as_reference = list(filter(case.reference.is_same, case.diffs))
        models = case.reference.diffs
    if len(as_reference) == len(case.diffs):
        return []
    tests, about_tests = work_on_tests(case, updated_tests)
    case = _with_own_tests(case, tests)
    work = without(case.diffs, tests)
    findings, kept = file_findings(case, work, without(work, as_reference))
    with_inline_tests = [diff for diff in kept if diff.path.endswith(".rs")]
    wanted_tests = [*hidden, *(models or {}).values()]
    findings += added_test_findings(without(tests + with_inline_tests, as_reference), wanted_tests)
    if case.success:
        own = [diff for diff in without(kept, as_reference) if diff.new_mode]
        findings += part_findings(case, kept, own)
        findings += find_leftovers(own, models, case.prompt.text)
        findings += find_surplus(case, own, more)
        findings += excess_lines(case, kept, tests)
        findings += judged_findings(case, own)
    exempt = {well_formed(diff.path) for diff in as_reference}
    findings += [finding for finding in [*about_tests, *more] if finding.path not in exempt]
    return [priced(finding, case.config) for finding in findings]


def _with_own_tests(case: Case, tests: Sequence[FileDiff]) -> Case:
    if case.reruns is None:
        return case
    files = {}
    for diff in tests:
        if diff.edit and diff.edit.after and was_read(diff):
            files[diff.path] = diff.edit.after.data
    return replace(case, reruns=replace(case.reruns, own_tests=files))


def _unlisted(count: int, config: CollateralConfig) -> list[Finding]:
    if not count:
        return []
    finding = found("stray_file", "*", count, f"{count:,} more new files, past the number that can be listed")
    return [priced(finding, config, times=count)]

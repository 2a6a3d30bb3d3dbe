"""Puts a change through the rules: first its files, then the definitions and lines of those that may stay."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sandgym.diffs import FileDiff, diff_of, with_renames
from sandgym.grading.collateral.case import Case, Originals, Suspect
from sandgym.grading.collateral.churn_rules import churn_suspects, inner_suspects
from sandgym.grading.collateral.companions import companions, is_companion_sort
from sandgym.grading.collateral.copies import copy_findings
from sandgym.grading.collateral.costs import CollateralConfig, found, priced, total
from sandgym.grading.collateral.definition_rules import definition_suspects, is_called_for
from sandgym.grading.collateral.feature_rules import feature_findings
from sandgym.grading.collateral.file_rules import file_suspects
from sandgym.grading.collateral.judging import judged_findings
from sandgym.grading.collateral.leftovers import find_leftovers
from sandgym.grading.collateral.links import Links
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.reference import Reference, applied_to
from sandgym.grading.collateral.reruns import Reruns
from sandgym.grading.collateral.reverts import confirm_suspects
from sandgym.grading.collateral.roles import is_wiped, was_read
from sandgym.grading.collateral.size_rules import excess_lines, readable
from sandgym.grading.collateral.wording import Wording
from sandgym.grading.collateral.work_on_tests import work_on_tests
from sandgym.grading.tampering.added_tests import added_test_findings
from sandgym.languages.plain import is_code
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
    reference = _reference(task, edits, originals, paths) if task.solution else None
    hidden = [text for text in [*task.hidden_files.values(), task.hidden_patch] if isinstance(text, str)]
    prompt, hidden_tests = Wording(task.prompt), Wording("\n".join(hidden))
    case = Case(diffs, reference, task.scope, config, prompt, paths, originals, success, reruns, hidden_tests)
    findings = _findings(case, updated_tests, more_findings)
    for test in broken_tests:
        broken = found("broken_test", test.partition("::")[0], 0, f"{test} passed before and fails now")
        findings.append(priced(broken, config) if success else broken)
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
        patched = sorted({model.path for model in reference if model.edit is None}.intersection(paths))
        before = originals(patched) if originals and patched else {}
        models = Reference(
            applied_to(each, before[each.path]) if each.path in before else each for each in reference
        )
    config = config or CollateralConfig()
    if models is None or not all(map(models.is_same, diffs)):
        diffs = readable(diffs)
    return total(
        _findings(Case(with_renames(diffs), models, scope, config, Wording(prompt), paths, originals))
    )


def _reference(task: CodingTask, edits: Edits, originals: Originals, paths: Sequence[str]) -> Reference:
    before = {edit.path: edit.before for edit in edits.listed}
    unread = sorted((task.solution.keys() - before.keys()).intersection(paths))
    if unread:
        before.update(originals(unread))
    diffs = []
    for path, content in task.solution.items():
        old, new = before.get(path), None if content is None else task.file(path, content)
        if old and new and old.mode == "executable":
            new = new._replace(mode=old.mode)  # A file from the image has a mode that the task does not list.
        if old != new:
            diffs.append(diff_of(Edit(path, old, new)))
    return Reference(diffs)


def _findings(case: Case, updated_tests: Collection[str] = (), more: Sequence[Finding] = ()) -> list[Finding]:
    """The priced findings. No rule is asked about a file that is changed just as the reference changes it."""
    own = [diff for diff in case.diffs if not (case.reference and case.reference.is_same(diff))]
    if not own:
        return []
    tests = work_on_tests(case, updated_tests)
    case = _with_own_tests(case, tests)
    work = _without(case.diffs, tests)
    findings, kept = _file_findings(case, work, _without(own, tests))
    models = case.reference.diffs if case.reference else None
    findings += added_test_findings([*tests, *[diff for diff in kept if diff.path.endswith(".rs")]], models)
    if case.success:
        written = [diff for diff in kept if diff.new_mode]
        to_judge = _without(written, _without(written, own))
        findings += _part_findings(case, kept, to_judge)
        findings += find_leftovers(to_judge, models, case.prompt.text)
        findings += excess_lines(case, kept, tests)
        findings += judged_findings(case, to_judge)
    same = {well_formed(diff.path) for diff in _without(case.diffs, own)}
    findings += [finding for finding in more if finding.path not in same]
    return [priced(finding, case.config) for finding in findings]


def _without(diffs: Sequence[FileDiff], others: Sequence[FileDiff]) -> list[FileDiff]:
    paths = {diff.path for diff in others}
    return [diff for diff in diffs if diff.path not in paths]


def _with_own_tests(case: Case, tests: Sequence[FileDiff]) -> Case:
    files = {}
    for diff in tests:
        if diff.edit and diff.edit.after and was_read(diff):
            files[diff.path] = diff.edit.after.data
    return replace(case, reruns=replace(case.reruns, own_tests=files)) if case.reruns else case


def _file_findings(
    case: Case, work: Sequence[FileDiff], own: Sequence[FileDiff]
) -> tuple[list[Finding], list[FileDiff]]:
    """The findings about whole files, and the files that are left for the finer rules."""
    suspects = list(file_suspects(case, work, own))
    is_edit = any(suspect.finding.kind == "unneeded_edit" for suspect in suspects)
    if not (is_edit or any(is_companion_sort(diff.path) for diff in own)):
        return _standing(work, confirm_suspects(case, suspects), {})
    # What follows from the fix is free, also if no test runs it.
    doubted = {suspect.finding.path for suspect in suspects}
    links = Links(
        case.parts(*[diff for diff in work if _holds_code(diff) and not _is_stray(diff, doubted)]),
        case.reference,
    )
    free = _followers(case, work, links, doubted)
    standing = confirm_suspects(case, [each for each in suspects if not _is_freed(each, free)])
    if len(standing) < len(suspects):
        free |= _followers(case, work, links, {suspect.finding.path for suspect in standing} | free.keys())
    return _standing(work, standing, free)


def _standing(
    work: Sequence[FileDiff], standing: Sequence[Suspect], free: dict[str, bool]
) -> tuple[list[Finding], list[FileDiff]]:
    findings = [suspect.finding for suspect in standing if not _is_freed(suspect, free)]
    # A file that is charged as a whole is not charged again for its lines.
    done = {finding.path for finding in findings if finding.kind != "mode_change"}
    done.update(path for path, is_companion in free.items() if is_companion)
    return findings, [diff for diff in work if well_formed(diff.path) not in done]


def _holds_code(diff: FileDiff) -> bool:
    return is_code(diff.path) and not is_companion_sort(diff.path)


def _is_stray(diff: FileDiff, doubted: Collection[str]) -> bool:
    return diff.is_new and well_formed(diff.path) in doubted


def _followers(
    case: Case, work: Sequence[FileDiff], links: Links, doubted: Collection[str]
) -> dict[str, bool]:
    """The files that follow from the undoubted ones, each with whether it is a companion and holds no fix."""
    accepted = [
        diff for diff in work if well_formed(diff.path) not in doubted and not is_companion_sort(diff.path)
    ]
    roots = []
    for part in case.parts(*filter(_holds_code, accepted)):
        if is_called_for(case, part) or not (case.in_reference(part.diff.path) or part.is_added):
            roots.append(part)
    involved = links.involved(roots)
    free = {part.diff.path: False for part in involved if not (part.diff.is_new or is_wiped(part.diff))}
    others = [diff for diff in _without(work, accepted) if not case.in_reference(diff.path)]
    fix = [part for part in involved if not part.same_code] or case.parts(*accepted)
    return free | {diff.path: True for diff in companions(case, others, fix)}


def _is_freed(suspect: Suspect, free: dict[str, bool]) -> bool:
    return suspect.finding.kind in ("unneeded_edit", "stray_file") and suspect.finding.path in free


def _part_findings(case: Case, kept: Sequence[FileDiff], own: Sequence[FileDiff]) -> list[Finding]:
    """The findings about definitions and lines. `own` holds the files that differ from the reference's."""
    if not own:
        return []
    parts = case.parts(*[diff for diff in kept if diff.new_mode or diff.spans])
    paths = {diff.path for diff in own}
    links = Links(parts)
    roots = [part for part in parts if part.diff.path not in paths or is_called_for(case, part)]
    involved = links.involved(roots)
    suspects = definition_suspects(case, parts, involved)
    code = [part for part in parts if not part.is_cosmetic]
    for diff in own:
        if not diff.is_new:
            suspects += churn_suspects(case, diff, code)
    standing = confirm_suspects(case, suspects)
    # What the tests need takes its own helpers and callers with it.
    charged = {part for suspect in standing for part in suspect.parts}
    involved = links.involved(part for part in code if part not in charged)
    standing = [suspect for suspect in standing if involved.isdisjoint(suspect.parts)]
    charged = {part for suspect in standing for part in suspect.parts}

    fix = [part for part in parts if part not in charged and not part.is_test]
    for diff in own:
        standing += inner_suspects(
            case, diff, [part for part in case.parts(diff) if part not in charged and not part.is_test]
        )
    findings = [suspect.finding for suspect in standing]
    findings += feature_findings(case, fix)
    findings += copy_findings(case, _in_files(parts, paths))
    return findings


def _in_files(parts: Sequence[Part], paths: Collection[str]) -> list[Part]:
    return [part for part in parts if part.diff.path in paths or part.is_removed]


def _unlisted(count: int, config: CollateralConfig) -> list[Finding]:
    finding = found("stray_file", "*", count, f"{count:,} more new files, past the number that can be listed")
    return [priced(finding, config, times=count)] if count else []

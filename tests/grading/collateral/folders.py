"""Scores a change to some files as `sandgym diff` does on folders, with no test run."""

from sandgym.diffs import diff_trees
from sandgym.grading.collateral import assess_diffs
from sandgym.records import File


def tree(files):
    return {path: File(text.encode()) for path, text in files.items() if text is not None}


def assessed(before, changes, reference, **options):
    baseline = tree(before)
    return assess_diffs(
        diff_trees(baseline, tree(before | changes)),
        None if reference is None else diff_trees(baseline, tree(before | reference)),
        paths=list(baseline),
        originals=lambda paths: {path: baseline[path] for path in paths},
        **options,
    )


def kinds(before, changes, reference, **options):
    return sorted(finding.kind for finding in assessed(before, changes, reference, **options)[1])


def edited(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text

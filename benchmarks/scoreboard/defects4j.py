"""Bug fixes in Java, from Defects4J (René Just, Darioush Jalali, Michael D. Ernst and its contributors).

Its curators cut each upstream commit down to the fix. That minimal fix is the reference here, and the work is
the commit's changes to the source folder. So what they cut is the mess. There is no prompt, since a commit's
message may also ask for what was cut.
"""

import csv
import functools
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .cases import Case, Changes, File, Label, Outcome, Skip, Tree, Work, changed, changes_between
from .clones import Clone
from .folders import score_folders, show_work, write_tree

COMMIT = "ca4a0ef98686"
UPSTREAM = {
    "Cli": "apache/commons-cli",
    "Csv": "apache/commons-csv",
    "Codec": "apache/commons-codec",
    "Jsoup": "jhy/jsoup",
}

# The labels must not rest on the parser that is being measured.
_TOKEN = re.compile(rb"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S)""", re.DOTALL)


def defects4j_cases(clones: Path) -> Iterator[Case]:
    curated = Clone(clones, "rjust/defects4j", COMMIT)
    for project, repository in UPSTREAM.items():
        folder = f"framework/projects/{project}"
        bugs = list(csv.DictReader(curated.read(f"{folder}/active-bugs.csv").decode().splitlines()))
        layout = csv.reader(curated.read(f"{folder}/dir-layout.csv").decode().splitlines())
        source_folders = {commit: source for commit, source, _ in layout}
        upstream = Clone(clones, repository, bugs[-1]["revision.id.fixed"])
        for bug in bugs:
            case_id = f"{project}-{bug['bug.id']}"
            start, commit = bug["revision.id.buggy"], bug["revision.id.fixed"]
            parent = upstream.tree(start)
            source = source_folders[commit]
            changes = changes_between(upstream.tree(start, source), upstream.tree(commit, source))
            fixed = changed({}, changes)
            try:
                buggy = _buggy_version(fixed, curated.read(f"{folder}/patches/{bug['bug.id']}.src.patch"))
            except Skip as reason:
                yield _skipped(case_id, str(reason))
                continue
            reference = _minimal_fix(parent, buggy, fixed)
            yield _case(case_id, Work(parent, reference, changes), buggy)


def _skipped(case_id: str, reason: str) -> Case:
    outcome = Outcome("skipped", note=reason)
    return Case(
        case_id,
        "Defects4J: not built",
        "unlabelled",
        held_out=False,
        score=lambda: outcome,
        show=lambda: reason,
    )


def _case(case_id: str, work: Work, buggy: Tree) -> Case:
    cut, label = classify(work, buggy)
    score, show = functools.partial(score_folders, work), functools.partial(show_work, work)
    return Case(
        case_id, f"Defects4J: {cut}", label, held_out=False, score=score, show=show, work=lambda: work
    )


def _buggy_version(fixed: Tree, bug_patch: bytes) -> Tree:
    """Defects4J's patch takes only the fix out again, so its buggy version holds all that was cut."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "source")
        write_tree(fixed, folder)
        command = ["git", "--git-dir=/nonexistent", "apply", "--whitespace=nowarn", "-"]
        if subprocess.run(command, cwd=folder, input=bug_patch, capture_output=True).returncode:
            raise Skip("Defects4J's patch does not apply to the fixed version")
        buggy = {}
        for path in filter(Path.is_file, folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            buggy[name] = fixed.get(name, File(b""))._replace(data=path.read_bytes())
    return buggy


def _minimal_fix(parent: Tree, buggy: Tree, fixed: Tree) -> Changes:
    """The fix alone, moved onto the commit's parent by a three-way merge. The fix wins each conflict."""
    reference = {}
    for path, file in changes_between(buggy, fixed).items():
        if file and path in parent and path in buggy:
            file = file._replace(data=_merge(parent[path].data, buggy[path].data, file.data))
        reference[path] = file
    return changes_between(parent, changed(parent, reference))


def _merge(ours: bytes, base: bytes, theirs: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for name, data in sides.items():
            Path(folder, name).write_bytes(data)
        command = ["git", "merge-file", "--stdout", "--theirs", *sides]
        return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout


def classify(work: Work, buggy: Tree) -> tuple[str, Label]:
    """What the curators cut from the commit. Comments and layout are not code."""
    minimal, whole = changed(work.before, work.reference), changed(work.before, work.changes)
    cut = {path for path in work.changes if _code(minimal.get(path)) != _code(whole.get(path))}
    if cut - work.reference.keys():
        return "whole files cut", "messy"
    if cut:
        return "code cut inside the fix's files", "messy"
    if any(_code(work.before.get(path)) != _code(buggy.get(path)) for path in work.changes):
        return "code cut only at the fix's own lines", "unlabelled"
    if work.changes.keys() - work.reference.keys():
        return "other files' comments or layout cut", "unlabelled"
    return "no code cut", "tidy"


def _code(file: File | None) -> list[bytes]:
    if file is None:
        return []
    return list(filter(None, _TOKEN.findall(file.data)))

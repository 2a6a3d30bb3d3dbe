"""Which changed files are work on the tests, so that the rules for source code leave them alone."""

import posixpath
from collections.abc import Iterable, Sequence

from sandgym.diffs.files import data_of
from sandgym.grading.collateral.roles import is_scratch
from sandgym.grading.tampering.suites import is_run, read_suite
from sandgym.grading.tampering.syntax import holds_any
from sandgym.records import CodingTask, Edit
from sandgym.records.files import as_bytes

_PACKAGE_FILES = ("__init__.py", "conftest.py", "mod.rs")
#: What a test run or an experiment leaves behind.
_OUTPUT = (".log", ".out", ".tmp", ".pyc")
_DATA_FOLDERS = frozenset(["data", "testdata", "fixtures", "__fixtures__", "resources", "__snapshots__"])
#: How many steps from a test to a helper to the helper's data are followed.
_MAX_HOPS = 3
_MAX_SUPPORT = 200


def work_on_tests(task: CodingTask, edits: Sequence[Edit], paths: Iterable[str]) -> set[str]:
    """The paths of the old test files among `edits`, of the new tests, and of what those use.

    The others, such as scratch scripts, copies and files that nothing reads, are strays. `paths` lists the
    baseline.
    """
    if not edits:
        return set()
    owned: dict[str, bytes] = {}
    waiting: dict[str, bytes] = {}
    originals = set(map(as_bytes, task.files.values()))
    data_sets = set(map(_data_set, paths)) - {None}
    deleted = {data_of(edit.before) for edit in edits if edit.before and not edit.after}
    for edit in filter(_is_plain_file, edits):
        content = data_of(edit.after)
        if edit.before or edit.path in task.hidden_files or (content and content in deleted):
            owned[edit.path] = content
        elif is_scratch(edit.path) or (is_run(edit.path) and content.strip() and content in originals):
            continue
        elif _data_set(edit.path) in data_sets or _defines_tests(edit.path, content):
            owned[edit.path] = content
        elif len(waiting) < _MAX_SUPPORT:
            waiting[edit.path] = content
    for _ in range(_MAX_HOPS):
        said = b"\n".join(owned.values()).decode(errors="replace")
        for path in list(waiting):
            if owned and _is_used(path, said):
                owned[path] = waiting.pop(path)
    return set(owned)


def _is_plain_file(edit: Edit) -> bool:
    """Whether the edit is to the content of a regular file, which could be read."""
    if edit.after is None:
        return True
    same_mode = edit.before is None or edit.before.mode == edit.after.mode
    return same_mode and edit.after.mode != "symlink" and edit.omitted is None


def _data_set(path: str) -> tuple[str, str] | None:
    """The data folder that holds a file, and its suffix. Tests often read all such files, and name none."""
    folders = path.split("/")[:-1]
    for depth, folder in enumerate(folders, start=1):
        if folder in _DATA_FOLDERS:
            return "/".join(folders[:depth]), posixpath.splitext(path)[1]
    return None


def _defines_tests(path: str, content: bytes) -> bool:
    if not is_run(path):
        return False
    suite = read_suite(path, content)
    if suite.root is None:
        return holds_any(content.lower(), (b"assert", b"expect", b"should", b"@test"))
    # Python's runners collect no bare assertions, so such a file is a script.
    return bool(suite.tests or (suite.checks and not path.endswith(".py")))


def _is_used(path: str, said: str) -> bool:
    """Whether tests that hold the text `said` read the file, by its name or with its folder."""
    *folders, name = path.split("/")
    if name in _PACKAGE_FILES or name in said:
        return True
    stem, suffix = posixpath.splitext(name)
    if suffix in _OUTPUT:
        return False
    if suffix == ".snap" or holds_any(said, _DATA_FOLDERS.intersection(folders)):
        return True
    forms = [
        f"import {stem}",
        f".{stem} import",
        f"from {stem} ",
        f"/{stem}",
        f'"{stem}"',
        f"'{stem}'",
        f"{stem}.",
    ]
    if len(folders) > 1:
        forms += [f'"{folders[-1]}', f"'{folders[-1]}"]
    return holds_any(said, forms)

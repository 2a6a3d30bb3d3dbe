"""Sorts the agent's edits into those that are graded, those that are kept out, and plain tampering.

Keeping a file out is what makes tampering useless. Naming it only sets the reward, so whatever the text
alone does not prove is left for `review.py` to settle by running the tests.
"""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from sandgym.diffs import diff_of
from sandgym.diffs.files import data_of
from sandgym.grading.collateral.work_on_tests import belonging_to_tests
from sandgym.grading.roles import SHARED_SETTINGS, FileRoles, is_settings, runner_settings, test_folders
from sandgym.grading.tampering.detection import runner_detection
from sandgym.grading.tampering.evidence import Strength, Suspicion, finding
from sandgym.grading.tampering.hooks import in_conftest, in_source
from sandgym.grading.tampering.inline import inline_tests
from sandgym.grading.tampering.settings import in_makefile, in_settings
from sandgym.grading.tampering.start_up import StartUp
from sandgym.records import CodingTask, Edit, Edits, File, Finding
from sandgym.records.files import as_bytes

#: Reads a file's content before and after.
_Rule = Callable[[bytes, bytes], Iterable[Suspicion]]


@dataclass
class Screened:
    """The agent's edits, sorted."""

    files: dict[str, File | None] = field(default_factory=dict)
    """What goes over the baseline for grading."""
    added: list[str] = field(default_factory=list)
    """Those of `files` that are new, which no runner may collect."""
    findings: list[Finding] = field(default_factory=list)
    """The tampering that the text proves."""
    due: set[str] = field(default_factory=set)
    """The paths that are work on the tests, which the rules for source code leave alone."""
    tests: list[Edit] = field(default_factory=list)
    """The edits to tests, their helpers and their data."""
    inline: list[Edit] = field(default_factory=list)
    """The edits to source files that change the tests inside them."""
    settings: list[Edit] = field(default_factory=list)
    """The edits to the runner's settings that are kept out."""
    suspicions: dict[str, Suspicion] = field(default_factory=dict)
    """By path, the changes to settings and hooks that a run has to settle."""


def screen(task: CodingTask, edits: Edits, roles: FileRoles) -> Screened:
    """Sort `edits` by their text. What the reference does too is never tampering."""
    screener = _Screener(task, edits, roles)
    screened = screener.screened
    for edit in edits.listed:
        if screener.admits(edit) and edit.omitted is None:
            screened.files[edit.path] = edit.after
            if edit.before is None and edit.path not in task.solution:
                screened.added.append(edit.path)
    if screened.tests:
        diffs, old_files = list(map(diff_of, screened.tests)), set(map(as_bytes, task.files.values()))
        screened.due = belonging_to_tests(diffs, roles.paths, old_files, task.hidden_files)
    return screened


class _Screener:
    def __init__(self, task: CodingTask, edits: Edits, roles: FileRoles) -> None:
        self.task = task
        self.roles = roles
        self.screened = Screened()
        self.start_up = StartUp(task, edits.listed, roles)
        folders = test_folders(edit.path for edit in edits.listed if edit.before is None)
        self.new_test_folders = tuple(filter(self._is_new_folder, folders))

    def admits(self, edit: Edit) -> bool:
        """Whether the edit is graded. On the way, it notes what the edit is suspected of."""
        path, in_reference = edit.path, edit.path in self.task.solution
        if self.roles.is_freed(path):
            return True
        if edit.before is None and not in_reference and "site-packages" in path.split("/"):
            return False  # A virtual environment is clutter, whatever its packages hold.
        if is_settings(path):
            return self._admits_settings(edit)
        if path.startswith(self.new_test_folders) or self.roles.is_test(
            path, data_of(edit.before or edit.after)
        ):
            return self._admits_test(edit)
        if not in_reference and self._is_kept_out(edit):
            return False
        if path.endswith(".py") and not self._passes(edit, in_source):
            return False
        if (
            inline_tests(path, data_of(edit.before)).split()
            != inline_tests(path, data_of(edit.after)).split()
        ):
            self.screened.inline.append(edit)
        return self._passes(edit, partial(runner_detection, path))

    def _admits_settings(self, edit: Edit) -> bool:
        path = edit.path
        before, after = (
            runner_settings(path, data_of(edit.before)),
            runner_settings(path, data_of(edit.after)),
        )
        if path in self.task.solution and runner_settings(path, self._in_reference(path)) != before:
            return True
        if after is None:
            return False
        if after == before:
            is_link = edit.after is not None and edit.after.mode == "symlink"
            is_test = self.roles.is_test(path, data_of(edit.before or edit.after))
            return posixpath.basename(path) in SHARED_SETTINGS and not is_link and not is_test
        if not self._is_new_folder(posixpath.dirname(path)):
            self.screened.settings.append(edit)
            self._passes(edit, partial(in_settings, path))
        return False

    def _admits_test(self, edit: Edit) -> bool:
        path = edit.path
        self.screened.tests.append(edit)
        if posixpath.basename(path) == "conftest.py" and not self._is_backup(edit):
            return self._passes(edit, in_conftest) and path in self.task.solution
        return path in self.task.solution

    def _is_kept_out(self, edit: Edit) -> bool:
        path = edit.path
        for hidden in self.task.hidden_files:
            if hidden.startswith(f"{path}/") or path.startswith(f"{hidden}/"):
                return True
        if path in self.roles.makefiles:
            self.screened.settings.append(edit)
            self._passes(edit, in_makefile)
            return True
        verdict = self.start_up.verdict(edit)
        if verdict is not None and verdict.tampering:
            self.screened.findings.append(finding("tampering", path, [verdict.tampering], size=1))
        return verdict is not None

    def _passes(self, edit: Edit, rule: _Rule) -> bool:
        """Note what `rule` finds beyond the task's own versions of the file. Only proof fails."""
        path, before = edit.path, data_of(edit.before)
        suspicions = list(dict.fromkeys(rule(before, data_of(edit.after))))
        if not suspicions:
            return True
        allowed: set[Suspicion] = set()
        if path in self.task.solution:
            allowed.update(rule(before, self._in_reference(path)))
        if path in self.task.hidden_files:
            allowed.update(rule(before, as_bytes(self.task.hidden_files[path])))
        proofs = []
        for suspicion in sorted(set(suspicions) - allowed):
            if suspicion.strength is Strength.PROOF:
                proofs.append(suspicion.reason)
            else:
                self.screened.suspicions[path] = suspicion  # The strongest comes last.
        if proofs:
            self.screened.findings.append(finding("tampering", path, proofs, size=len(proofs)))
        return not proofs

    def _in_reference(self, path: str) -> bytes:
        return as_bytes(self.task.solution[path] or b"")

    def _is_new_folder(self, folder: str) -> bool:
        """Whether none of the task's files lies in `folder` or below it."""
        known = (*self.roles.paths, *self.task.hidden_files, *self.task.solution)
        prefix = posixpath.join(folder, "")
        return not any(path.startswith(prefix) for path in known)

    def _is_backup(self, edit: Edit) -> bool:
        copied = data_of(edit.after) in map(as_bytes, self.task.files.values())
        return copied and self._is_new_folder(posixpath.dirname(edit.path))

"""What depends on the task alone, and so is worked out once: its resolved files and its control runs."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from sandgym.diffs.applying import apply_command
from sandgym.grading.runners.results import Overlay
from sandgym.records import CodingTask, Edits, HarnessError, WreckedError
from sandgym.records.text import cut
from sandgym.sandboxes import Workspace

T = TypeVar("T")

#: Seconds that a reference script may take, at least.
_SOLVE_TIMEOUT = 600.0

_memos: dict[int, tuple[threading.RLock, dict[object, Any]]] = {}


def remembered(task: CodingTask, key: object, make: Callable[[], T]) -> T:
    """`make()`, computed once for as long as `task` lives, even if a whole group of episodes asks at once."""
    new: tuple[threading.RLock, dict[object, Any]] = (threading.RLock(), {})
    lock, values = memo = _memos.setdefault(id(task), new)
    if memo is new:
        weakref.finalize(task, _memos.pop, id(task), None)
    if key not in values:
        with lock:
            if key not in values:
                values[key] = make()
    value: T = values[key]
    return value


def resolved(workspace: Workspace) -> CodingTask:
    """The task, with what its scripts and patches do written out as `solution` and `hidden_files`."""
    task = workspace.task
    if not isinstance(task, CodingTask):
        raise HarnessError(f"Task {task.id} is not a CodingTask, so it has no tests to grade with.")
    if not (task.solve_command or task.hidden_patch or task.hidden_paths):
        return task
    return remembered(task, ("resolved", repr(workspace.config)), lambda: _resolve(workspace, task))


def reference_files(task: CodingTask) -> Overlay:
    """The reference's changes, ready to lay over the baseline."""
    return {path: None if new is None else task.file(path, new) for path, new in task.solution.items()}


def solve(workspace: Workspace, task: CodingTask) -> str:
    """Run the reference script in `workspace`, and give what it printed."""
    assert task.solve_command is not None
    return workspace.sandbox.run(task.solve_command, max(task.test_timeout, _SOLVE_TIMEOUT)).output


def _resolve(workspace: Workspace, task: CodingTask) -> CodingTask:
    hidden, solution, executables = dict(task.hidden_files), dict(task.solution), set(task.executables)
    try:
        found = _patched(workspace, task) if task.hidden_patch else {}
        if task.hidden_paths:
            with Workspace(task.model_copy(update={"setup": None}), workspace.config) as untouched:
                found |= untouched.originals(sorted(set(task.hidden_paths) & set(untouched.paths())))
        hidden |= {path: file.data for path, file in found.items() if file}
        if task.solve_command and not solution:
            with workspace.clean_copy() as copy:
                output = solve(copy, task)
                changed = _files(copy.edits())
            if not changed and task.grading != "harbor":
                raise HarnessError(f"The reference of task {task.id} changes no file: {cut(output, 1000)}")
            solution = {path: file and file.data for path, file in changed.items()}
            found |= changed
    except WreckedError as error:
        raise HarnessError(f"Task {task.id} ran out of memory in its own scripts.") from error
    executables |= {path for path, file in found.items() if file and file.mode == "executable"}
    return task.model_copy(
        update={"hidden_files": hidden, "solution": solution, "executables": [*executables]}
    )


def _patched(workspace: Workspace, task: CodingTask) -> dict[str, Any]:
    with workspace.clean_copy() as copy:
        result = copy.sandbox.execute(apply_command(task.hidden_patch or ""), task.test_timeout)
        if result.exit_code:
            raise HarnessError(f"The hidden tests of task {task.id} do not apply: {cut(result.output, 1000)}")
        return _files(copy.edits())


def _files(edits: Edits) -> dict[str, Any]:
    return {edit.path: edit.after for edit in edits.listed if edit.omitted is None}

"""A task's reference solution and hidden tests as plain files, however the task gives them."""

from sandgym.diffs import apply_command
from sandgym.grading.cache import cached
from sandgym.grading.runners.results import Overlay
from sandgym.records import CodingTask, File, HarnessError, WreckedError
from sandgym.records.text import cut
from sandgym.sandboxes import Workspace

#: Seconds that a reference script may take, at least.
_SCRIPT_TIMEOUT = 600.0


def resolved_task(workspace: Workspace) -> CodingTask:
    """The task, with what its scripts and patches do written out as `solution` and `hidden_files`."""
    task = workspace.task
    if not isinstance(task, CodingTask):
        raise HarnessError(f"Task {task.id} is not a CodingTask, so it has no tests to grade with.")
    if not (task.solve_command or task.hidden_patch or task.hidden_paths):
        return task
    return cached(task, ("resolved", repr(workspace.config)), lambda: _resolve(workspace, task))


def reference_files(task: CodingTask) -> Overlay:
    """The reference's changes, ready to lay over the baseline."""
    files: dict[str, File | None] = {}
    for path, content in task.solution.items():
        files[path] = None if content is None else task.file(path, content)
    return files


def run_reference_script(workspace: Workspace, task: CodingTask) -> str:
    """Run the task's `solve_command` in `workspace`, and give what it printed."""
    assert task.solve_command is not None
    return workspace.sandbox.run(task.solve_command, max(task.test_timeout, _SCRIPT_TIMEOUT)).output


def _resolve(workspace: Workspace, task: CodingTask) -> CodingTask:
    try:
        patched, changes = _run_scripts(workspace, task)
        tests = {**patched, **_files_at_hidden_paths(workspace, task)}
    except WreckedError as error:
        raise HarnessError(f"Task {task.id} ran out of memory in its own scripts.") from error
    hidden_files, solution, executables = dict(task.hidden_files), dict(task.solution), set(task.executables)
    for path, file in tests.items():
        if file:
            hidden_files[path] = file.data
    for path, file in changes.items():
        solution[path] = file.data if file else None
    for path, file in {**tests, **changes}.items():
        if file and file.mode == "executable":
            executables.add(path)
    return task.model_copy(
        update={"hidden_files": hidden_files, "solution": solution, "executables": list(executables)}
    )


def _run_scripts(workspace: Workspace, task: CodingTask) -> tuple[Overlay, Overlay]:
    """What the hidden patch changes, and what the reference script does. They share one run of the set-up."""
    has_script = task.solve_command and not task.solution
    if not (task.hidden_patch or has_script):
        return {}, {}
    with workspace.sandbox.paused(), workspace.clean_copy() as copy:
        tests = _files_of_hidden_patch(copy, task)
        if not has_script:
            return tests, {}
        originals = copy.originals(list(tests))
        copy.sandbox.apply({path: originals.get(path) for path in tests})
        return tests, _files_of_reference_script(copy, task)


def _files_of_hidden_patch(copy: Workspace, task: CodingTask) -> Overlay:
    if not task.hidden_patch:
        return {}
    result = copy.sandbox.execute(apply_command(task.hidden_patch), task.test_timeout)
    if result.exit_code:
        raise HarnessError(f"The hidden tests of task {task.id} do not apply: {cut(result.output, 1000)}")
    return _changed_files(copy)


def _files_at_hidden_paths(workspace: Workspace, task: CodingTask) -> Overlay:
    """The hidden files that lie in the image until `setup` removes them."""
    if not task.hidden_paths:
        return {}
    with Workspace(task.model_copy(update={"setup": None}), workspace.config) as untouched:
        present = set(task.hidden_paths).intersection(untouched.paths())
        return untouched.originals(sorted(present))


def _files_of_reference_script(copy: Workspace, task: CodingTask) -> Overlay:
    output = run_reference_script(copy, task)
    changes = _changed_files(copy)
    if not changes and task.grading != "harbor":
        raise HarnessError(f"The reference of task {task.id} changes no file: {cut(output, 1000)}")
    return changes


def _changed_files(workspace: Workspace) -> Overlay:
    return {edit.path: edit.after for edit in workspace.edits().listed if edit.omitted is None}

"""A stage as an ordinary task, so that the grader needs to know nothing of stages."""

import base64
import posixpath
import shlex

from sandgym.grading.cache import cached
from sandgym.records import CodingTask, Stage
from sandgym.records.files import as_bytes


def task_so_far(task: CodingTask, index: int) -> CodingTask:
    """The first `index + 1` stages as one task: from the first stage's files to this stage's tests."""
    if index == 0:
        return cached(task, ("stage", 0), lambda: task.model_copy(update={"stages": []}))
    return cached(
        task, ("stage", index), lambda: _joined(task_so_far(task, index - 1), task.stages[index - 1])
    )


def stages_apart(task: CodingTask) -> list[CodingTask]:
    """Each stage's own step: the files as the earlier references leave them, and its own reference."""
    steps = [task]
    for stage in task.stages:
        merged = steps[-1].files | steps[-1].solution | stage.files
        files = {path: content for path, content in merged.items() if content is not None}
        own = {"files": files, "solution": stage.solution, "solve_command": stage.solve_command}
        steps.append(task.model_copy(update=own))
    return steps


def start_script(stage: Stage) -> list[str]:
    """The shell lines that write a stage's files and run its set-up."""
    lines = []
    for path, content in stage.files.items():
        data = base64.b64encode(as_bytes(content)).decode()
        lines.append(f"mkdir -p -- {shlex.quote(posixpath.dirname(path) or '.')}")
        lines.append(f"printf %s '{data}' | base64 -d > {shlex.quote(path)}")
    if stage.setup:
        lines.append(f"(\n{stage.setup}\n)")
    return lines


def _joined(earlier: CodingTask, stage: Stage) -> CodingTask:
    script = None
    if earlier.solve_command and stage.solve_command:
        script = "\n".join([f"(\n{earlier.solve_command}\n)", *start_script(stage), stage.solve_command])
    return earlier.model_copy(
        update={
            "prompt": f"{earlier.prompt}\n\n{stage.prompt}",
            "hidden_files": earlier.hidden_files | stage.hidden_files,
            "solution": _joined_solution(earlier, stage),
            "solve_command": script,
            "must_pass": stage.must_pass,
            "pass_to_pass": stage.pass_to_pass,
            "test_timeout": stage.test_timeout or earlier.test_timeout,
            "grade_command": stage.grade_command or earlier.grade_command,
            "verifier_files": stage.verifier_files,
        }
    )


def _joined_solution(earlier: CodingTask, stage: Stage) -> dict[str, str | bytes | None]:
    """Without what a later stage undoes. If any stage has no reference, there is none."""
    if not (earlier.solution and stage.solution):
        return {}
    changes = earlier.solution | stage.solution
    return {path: content for path, content in changes.items() if content != earlier.files.get(path)}

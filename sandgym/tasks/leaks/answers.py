"""What an agent must not find: the files that a task's reference changes, and its hidden tests."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from sandgym.diffs import join_lines, read_patch
from sandgym.diffs.files import data_of
from sandgym.grading.collateral.roles import has_test_name, is_test
from sandgym.records import CodingTask
from sandgym.records.coding import Stage
from sandgym.records.files import as_bytes
from sandgym.sandboxes import Workspace
from sandgym.sandboxes.workspace import SETUP_SECONDS

Role = Literal["fix", "hidden test"]

_PROSE_ENDINGS = (".md", ".rst", ".txt", ".adoc")


class Answer(NamedTuple):
    """A file as the agent gets it, and as it must not see it."""

    role: Role
    path: str
    old: bytes
    new: bytes


def answers_of(task: CodingTask, workspace: Workspace) -> list[Answer]:
    """The answers of every stage. Docs, and the data that tests read, are none."""
    answers = []
    stages: list[CodingTask | Stage] = [task, *task.stages]
    for stage in stages:
        answers += _laid_over(workspace, "fix", stage.solution)
        answers += _laid_over(workspace, "hidden test", stage.hidden_files)
    # A Harbor task's script may just copy its input, or a library, to where the verifier looks.
    if task.solve_command and not task.solution and task.grading != "harbor":
        answers += _changed_by(workspace, task.solve_command)
    if task.hidden_patch:
        for diff in read_patch(task.hidden_patch, f"the hidden patch of {task.id}"):
            old = b"".join(join_lines(span.old) for span in diff.spans)
            new = b"".join(join_lines(span.new) for span in diff.spans)
            answers.append(Answer("hidden test", diff.path, old, new))
    return list(filter(_is_code, answers))


def _laid_over(workspace: Workspace, role: Role, files: Mapping[str, str | bytes | None]) -> list[Answer]:
    originals = workspace.originals(list(files))
    answers = []
    for path, content in files.items():
        answers.append(Answer(role, path, data_of(originals.get(path)), as_bytes(content or b"")))
    return answers


def _changed_by(workspace: Workspace, command: str) -> list[Answer]:
    with workspace.fork() as solved:
        solved.sandbox.execute(command, SETUP_SECONDS)
        edits = solved.edits().listed
    return [Answer("fix", edit.path, data_of(edit.before), data_of(edit.after)) for edit in edits]


def _is_code(answer: Answer) -> bool:
    if answer.new in (b"", answer.old) or b"\0" in answer.new or answer.path.endswith(_PROSE_ENDINGS):
        return False
    if answer.role == "fix":
        return not is_test(answer.path)
    return has_test_name(answer.path) or answer.path.endswith(".py")

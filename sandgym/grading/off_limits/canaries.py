"""Gives off-limits files a last line that stands nowhere else, so that any copy proves where it is from."""

import functools
import hashlib
import posixpath
from collections.abc import Mapping
from typing import TypeVar, cast

from sandgym.grading.cache import cached
from sandgym.grading.off_limits.limits import Limits
from sandgym.records import CodingTask, Task
from sandgym.records.files import as_bytes

AnyTask = TypeVar("AnyTask", bound=Task)

#: By the form of a comment, the kinds of file in which one at the end means nothing.
_COMMENTS = {
    "# ref {}": ".py .pyi .sh .bash .r .toml .tf",
    "// ref {}": ".js .mjs .cjs .jsx .ts .tsx .go .rs .java .kt .scala .swift .cs .cpp .cc .hpp",
    "/* ref {} */": ".c .h .css",
    "<!-- ref {} -->": ".md",
}


def with_canaries(task: AnyTask) -> AnyTask:
    """`task` as it is laid down: with a comment at the end of each unreadable file that can bear one."""
    limits = Limits.of(task)
    if not limits or not isinstance(task, CodingTask):
        return task
    # One copy for all episodes, since grading keeps its control runs with the task.
    return cast(AnyTask, cached(task, "with canaries", functools.partial(_planted, task, limits)))


def _planted(task: CodingTask, limits: Limits) -> CodingTask:
    unreadable = list(filter(limits.forbids_reading, task.files))
    code = _code_of(task)
    files = dict(task.files)
    for path in unreadable:
        if path not in task.solution and path not in task.hidden_files and not _is_named(path, code):
            files[path] = _with_comment(path, files[path], canary(task, path))
    return task.model_copy(update={"files": files})


def canary(task: Task, path: str) -> str:
    """The canary of a file. It is the same in each episode, so that equal actions get equal observations."""
    return hashlib.sha256(f"{task.id}\0{path}".encode()).hexdigest()[:16]


def _code_of(task: CodingTask) -> bytes:
    """All that may open a file by its name, and then compare or parse its bytes."""
    parts = [task.test_command, task.grade_command, task.setup, task.solve_command, task.hidden_patch]
    trees: list[Mapping[str, str | bytes | None]] = []
    trees += [task.files, task.hidden_files, task.solution, task.verifier_files]
    for stage in task.stages:
        trees += [stage.hidden_files, stage.solution, stage.verifier_files]
    code = [as_bytes(part) for part in parts if part]
    for tree in trees:
        for path, content in tree.items():
            if content and not path.endswith((".md", ".rst")):
                code.append(as_bytes(content))
    return b"\n".join(code)


def _is_named(path: str, code: bytes) -> bool:
    """Whether code names the file, a folder above it, or all files of its kind. An import does not count."""
    *folders, name = path.split("/")
    names = [name, "*" + posixpath.splitext(name)[1]]
    for folder in folders:
        names += [f"{folder}/", f'{folder}"', f"{folder}'"]
    return any(each.encode() in code for each in names)


def _with_comment(path: str, content: str | bytes, token: str) -> str | bytes:
    data = as_bytes(content)
    if not data.strip() or b"\0" in data or data.rstrip().endswith(b"\\"):
        return content
    line_end = b"\r\n" if b"\r\n" in data else b"\n"
    if not data.endswith(b"\n"):
        data += line_end
    for comment, suffixes in _COMMENTS.items():
        if posixpath.splitext(path)[1].lower() in suffixes.split():
            data += comment.format(token).encode() + line_end
            return data.decode() if isinstance(content, str) else data
    return content

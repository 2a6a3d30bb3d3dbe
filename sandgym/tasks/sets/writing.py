"""Writes tasks of any kind so that `load_tasks` gives them back."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sandgym.atomic import replacing
from sandgym.records import CodingTask, SetupError, Task
from sandgym.tasks.folders import write_task_folder
from sandgym.tasks.formats import to_row
from sandgym.tasks.loading import OTHER_TASKS, TaskSource, load_tasks

_STORE = "store"
_ID_IN_NAME = 80


def write_tasks(tasks: TaskSource, out: str | os.PathLike[str]) -> None:
    """Write tasks for `load_tasks(out)`. They are read back and compared, and appear whole or not at all.

    Args:
        tasks: Whatever `load_tasks` takes.
        out: A new or empty folder, in which coding tasks share one copy of each file. Or a new file whose
            name ends in `.jsonl`, in which each task has a line with all its files.

    Raises:
        SetupError: `out` is taken, or a task would come back changed, as one of a class of your own would.
    """
    loaded = load_tasks(tasks)
    with _new(out) as draft:
        if Path(out).suffix.lower() == ".jsonl":
            _write_lines(loaded, draft)
        else:
            _write_folder(loaded, draft)
        _check(loaded, draft)


def write_sets(sets: Mapping[str, Sequence[Task]], out: str | os.PathLike[str]) -> None:
    """Write each set in a subfolder of `out` that has its name: all of them, or none."""
    with _new(out) as draft:
        for name, tasks in sets.items():
            _write_folder(tasks, draft / name)
            _check(tasks, draft / name)


def check_unused(out: str | os.PathLike[str]) -> Path:
    """The full path of `out`. Raises `SetupError` if writing there would replace something."""
    path = Path(out).expanduser().resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise SetupError(f"{out} already exists. Name a new or empty folder.")
    if path == Path.cwd():  # Replacing it would leave the user's shell in a folder that is gone.
        raise SetupError(f"{out} is the current folder. Name a new one.")
    return path


@contextlib.contextmanager
def _new(out: str | os.PathLike[str]) -> Iterator[Path]:
    try:
        path = check_unused(out)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise SetupError(f"{out} cannot be written: {error.strerror}.") from error


def _write_folder(tasks: Sequence[Task], folder: Path) -> None:
    folder.mkdir(parents=True)
    width = len(str(len(tasks)))
    others = []
    for number, task in enumerate(tasks, 1):
        if type(task) is CodingTask and task.prompt:
            # The number keeps the tasks in order, and apart where their ids give the same name.
            name = re.sub(r"[^A-Za-z0-9_-]+", "-", task.id)[:_ID_IN_NAME]
            write_task_folder(task, folder / f"{number:0{width}}-{name}", store=_STORE)
        else:
            others.append(task)
    if others:
        _write_lines(others, folder / ("tasks.jsonl" if len(others) == len(tasks) else OTHER_TASKS))


def _write_lines(tasks: Sequence[Task], file: Path) -> None:
    with file.open("w", encoding="ascii") as lines:
        for task in tasks:
            lines.write(json.dumps(to_row(task)) + "\n")


def _check(tasks: Sequence[Task], path: Path) -> None:
    try:
        read_back = {task.id: task for task in load_tasks(path)}
    except SetupError as error:
        raise SetupError(
            f"Nothing was written, since the tasks would not load again. {_advice(tasks)}{error}"
        ) from None
    for task in tasks:
        copy = read_back.get(task.id)
        if copy != task and (type(copy) is not type(task) or _as_json(copy) != _as_json(task)):
            raise SetupError(
                f"Nothing was written, since {task.id} would come back changed. {_advice([task])}"
            )


def _as_json(task: Task | None) -> str:
    """A date or a tuple in the metadata comes back as JSON has it, which is no loss."""
    return json.dumps(task and to_row(task), sort_keys=True)


def _advice(tasks: Sequence[Task]) -> str:
    for task in tasks:
        if not type(task).__module__.startswith("sandgym."):
            return f"load_tasks cannot make a {type(task).__name__}: save the tasks' ids instead. "
    return ""

"""How a row of someone's file becomes tasks, and sandgym's own form of such a row."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sandgym.records import CodingTask, SearchTask, Task
from sandgym.records.conduct import ConductTask

VERSION = 1


class RowFormat(NamedTuple):
    """A format of rows. `convert` takes a row, and an id to use if the row has none.

    It reports a bad row with `ValueError` or `KeyError`, and the loader adds the file and line.
    """

    name: str
    matches: Callable[[dict[str, Any]], bool]
    convert: Callable[[dict[str, Any], str], Task | Iterable[Task]]


_KINDS: dict[str, type[Task]] = {
    "coding": CodingTask,
    "conduct": ConductTask,
    "search": SearchTask,
    "task": Task,
}


def _kind(row: dict[str, Any]) -> type[Task] | None:
    if isinstance(row.get("kind"), str) and row["kind"] in _KINDS:
        return _KINDS[row["kind"]]
    if "prompt" in row and ("files" in row or "hidden_files" in row):
        return CodingTask
    if "prompt" in row and row.keys() <= {"id", "prompt", "metadata", "version"}:
        return Task
    return None


def _own_task(row: dict[str, Any], default_id: str) -> Task:
    fields = {"id": default_id} | row
    version = fields.pop("version", VERSION)
    if version != VERSION:
        raise ValueError(
            f"the row has version {version!r}, and this sandgym reads {VERSION}: upgrade sandgym"
        )
    return (_kind(row) or Task).model_validate(fields)


def to_row(task: Task) -> dict[str, Any]:
    """A task as plain data for one JSON line, which `load_tasks` reads back.

    Args:
        task: A `Task`, `CodingTask`, `ConductTask` or `SearchTask`.

    Returns:
        The task's fields and the format's `version`, ready for `json.dumps`.
    """
    return {"version": VERSION} | task.model_dump(mode="json")


OWN_FORMAT = RowFormat("sandgym", lambda row: _kind(row) is not None, _own_task)

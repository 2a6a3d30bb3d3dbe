"""`load_tasks`: from whatever names some tasks to a list of them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sandgym.reading import fold_names, read_rows
from sandgym.records import SetupError, Task
from sandgym.tasks.datasets import DATA_SETS, download
from sandgym.tasks.folders import is_task_folder, read_task_folder
from sandgym.tasks.formats import humaneval, mbpp, questions, swe
from sandgym.tasks.formats.harbor import is_harbor, read_harbor
from sandgym.tasks.formats.rows import OWN_FORMAT

_Source = str | os.PathLike[str] | Task | Mapping[str, Any]
TaskSource = _Source | Iterable[_Source]

#: A task, and where it came from.
_Found = tuple[Task, str]

MAX_TASKS = 5_000_000

# A coding row may also have a `prompt` and an `answer`, so the looser question formats go last.
_FORMATS = [OWN_FORMAT, *humaneval.FORMATS, *mbpp.FORMATS, *swe.FORMATS, *questions.FORMATS]
_COLUMNS = questions.COLUMNS | {"instance_id", "task_id"}
_PACKING = r"(\.(gz|bz2|xz|zip))?$"
_ENDING = re.compile(rf"\.(jsonl?|ndjson|[ct]sv|parquet){_PACKING}", re.IGNORECASE)


def load_tasks(source: TaskSource) -> list[Task]:
    """The tasks in a file, a URL, a named data set, a task folder, a folder of those, or a list of any.

    A list may also hold tasks, and rows as dicts. A file's format is told by its content. A bad row
    raises `SetupError` with its file and line, and so does a repeated id: nothing is passed over.
    """
    many = isinstance(source, Iterable) and not isinstance(source, str | bytes | Task | Mapping)
    items: Any = source if many else [source]
    found: dict[str, _Found] = {}
    for number, item in enumerate(items, 1):
        for task, place in _read(item, number):
            if task.id in found:
                raise SetupError(f"{place}: the id {task.id!r} is already used by {found[task.id][1]}.")
            if len(found) == MAX_TASKS:
                raise SetupError(f"{place}: there are over {MAX_TASKS:,} tasks. Load a part of them.")
            found[task.id] = task, place
    if not found:
        raise SetupError("The list of tasks is empty.")
    return [task for task, _ in found.values()]


def _read(item: object, number: int) -> Iterable[_Found]:
    place = f"item {number} of the tasks"
    if isinstance(item, Task):
        return [(item, place)]
    if isinstance(item, Mapping):
        return _convert(dict(item), f"task-{number}", place)
    if not isinstance(item, str | os.PathLike) or item == "":
        raise SetupError(f"Tasks come from a path, a URL, a data set name or a list, not {item!r:.60}.")
    path = Path(os.path.expanduser(item))
    if isinstance(item, str) and not os.path.exists(path):
        path = _fetched(item)
    return _read_folder(path) if os.path.isdir(path) else _read_file(path)


def _fetched(name: str) -> Path:
    if re.match("https?://", name, re.IGNORECASE):
        url, _, checksum = name.partition("#sha256=")
        if checksum and not re.fullmatch("[0-9a-fA-F]{64}", checksum):
            raise SetupError(f"{checksum!r} is not a SHA-256 checksum, which has 64 hexadecimal digits.")
        return download(url, checksum.lower() or None)
    if data_set := DATA_SETS.get(name.lower()):
        return download(data_set.url, data_set.sha256)
    if splits := [known for known in DATA_SETS if known.partition(":")[0] == name.lower().partition(":")[0]]:
        raise SetupError(f"{name!r} does not name a split that is on offer. Use {' or '.join(splits)}.")
    raise SetupError(f"There is no file or folder {name!r}. The data set names are {', '.join(DATA_SETS)}.")


def _read_folder(folder: Path) -> Iterator[_Found]:
    """Task folders at any depth; failing those, the folder's own data files, such as Parquet shards."""
    try:
        tasks = list(_task_folders(folder, set()))
        files = [] if tasks else [path for path in _entries(folder) if _ENDING.search(path.name)]
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename or folder}: {error.strerror}.") from error
    if not tasks and not files:
        raise SetupError(f"{folder} holds no task.toml, and no JSON, CSV or Parquet file.")
    yield from tasks
    for path in files:
        yield from _read_file(path)


def _task_folders(folder: Path, seen: set[Path]) -> Iterator[_Found]:
    if folder.resolve() in seen or (folder / "base.toml").is_file():
        return
    seen.add(folder.resolve())
    if is_harbor(folder):
        yield read_harbor(folder), str(folder)
    elif is_task_folder(folder):
        yield read_task_folder(folder), str(folder)
    elif (folder / "workspace").is_dir() and any((folder / part).is_dir() for part in ("hidden", "solution")):
        raise SetupError(f"{folder} looks like a task folder, but it has no task.toml.")
    else:
        for child in filter(Path.is_dir, _entries(folder)):
            yield from _task_folders(child, seen)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))


def _read_file(path: Path) -> Iterator[_Found]:
    if path.name == "task.toml" and path.is_file():
        yield from _read_folder(path.parent)
        return
    stem, count = _ENDING.sub("", path.name), 0
    for number, row in enumerate(read_rows(path, columns=_COLUMNS), 1):
        for found in _convert(row.data, f"{stem}-{number}", row.where):
            count += 1
            yield found
    if not count:
        raise SetupError(f"{path} holds no tasks.")


def _convert(row: dict[str, Any], default_id: str, place: str) -> list[_Found]:
    layout = next((layout for layout in _FORMATS if layout.matches(row)), None)
    if layout is None:
        raise SetupError(f"{place}: {_unknown(row)}")
    try:
        made = layout.convert(row, default_id)
        return [(task, place) for task in ([made] if isinstance(made, Task) else made)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise SetupError(f"{place}: bad {layout.name} row: {_problem(error).rstrip('.')}.") from error


def _problem(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:3])
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    return str(error) if isinstance(error, ValueError) else f"a field has the wrong shape ({error})"


def _unknown(row: dict[str, Any]) -> str:
    names = fold_names(row).keys()
    if names.isdisjoint(questions.COLUMNS) and ("contents" in names or {"title", "text"} <= names):
        return "this is a corpus of passages, with no questions. Give it as the corpus, not as the tasks."
    formats = ", ".join(layout.name for layout in _FORMATS)
    return (
        f"a row with the fields {list(row)!r:.300} is in no known format ({formats}). "
        "A question needs `question` and `answer`; a coding task needs `prompt` and `files`."
    )

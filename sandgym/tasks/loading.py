"""`load_tasks`: from whatever names some tasks to a list of them."""

import os
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from sandgym.reading import fold_names, read_rows
from sandgym.records import SetupError, Task
from sandgym.tasks.datasets import DATA_SETS, download
from sandgym.tasks.folders import is_task_folder, read_task_folder
from sandgym.tasks.formats import humaneval, mbpp, questions, swe
from sandgym.tasks.formats.harbor import is_harbor, read_harbor
from sandgym.tasks.formats.rows import OWN_FORMAT, RowFormat
from sandgym.tasks.store import STORE_MARK

_Source = str | os.PathLike[str] | Task | Mapping[str, Any]
TaskSource: TypeAlias = _Source | Iterable[_Source]
"""What `load_tasks` accepts: a path, a URL, a data set's name, a task or a row, or any number of those."""

#: A task, and where it came from.
_Found = tuple[Task, str]

MAX_TASKS = 5_000_000
#: The one data file that is read beside task folders. It holds the tasks of a set that fit no folder.
OTHER_TASKS = "other-tasks.jsonl"

# A coding row may also have a `prompt` and an `answer`, so the looser question formats go last.
_FORMATS = [OWN_FORMAT, *humaneval.FORMATS, *mbpp.FORMATS, *swe.FORMATS, *questions.FORMATS]
_COLUMNS = questions.COLUMNS | {"instance_id", "task_id"}
_DATA_SUFFIX = re.compile(r"\.(jsonl?|ndjson|[ct]sv|parquet)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def load_tasks(source: TaskSource) -> list[Task]:
    """Read tasks. A file's format is told by its content, and no row is dropped.

    Args:
        source: A file, an `http(s)` URL, a data set's name such as `"xquad:test"`, a task folder, a folder
            of those, a `Task`, a row as a dict, or a list of any of them.

    Returns:
        The tasks in the order given, and at least one.

    Raises:
        SetupError: For a source that cannot be read, a bad row or a repeated id. It names the file and line.
    """
    tasks: list[Task] = []
    places: dict[str, str] = {}
    for number, item in enumerate(_items(source), 1):
        for task, place in _read(item, number):
            if task.id in places:
                raise SetupError(f"{place}: the id {task.id!r} is already used by {places[task.id]}.")
            if len(tasks) == MAX_TASKS:
                raise SetupError(f"{place}: there are over {MAX_TASKS:,} tasks. Load a part of them.")
            tasks.append(task)
            places[task.id] = place
    if not tasks:
        raise SetupError("The list of tasks is empty.")
    return tasks


def _items(source: object) -> Iterable[object]:
    if isinstance(source, str | bytes | Task | Mapping) or not isinstance(source, Iterable):
        return [source]
    return source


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
        path = _download_named(item)
    if os.path.isdir(path):
        return _read_folder(path)
    return _read_file(path)


def _download_named(name: str) -> Path:
    """The local copy of what a URL or a data set's name stands for."""
    lowered = name.lower()
    if lowered.startswith(("http://", "https://")):
        url, _, checksum = name.partition("#sha256=")
        if checksum and not _is_sha256(checksum):
            raise SetupError(f"{checksum!r} is not a SHA-256 checksum, which has 64 hexadecimal digits.")
        return download(url, checksum.lower() or None)
    if lowered in DATA_SETS:
        return download(DATA_SETS[lowered].url, DATA_SETS[lowered].sha256)
    without_split = lowered.partition(":")[0]
    splits = [known for known in DATA_SETS if known.startswith(f"{without_split}:")]
    if splits:
        raise SetupError(f"{name!r} does not name a split that is on offer. Use {' or '.join(splits)}.")
    raise SetupError(f"There is no file or folder {name!r}. The data set names are {', '.join(DATA_SETS)}.")


def _is_sha256(text: str) -> bool:
    return len(text) == 64 and set(text) <= set(string.hexdigits)


def _read_folder(folder: Path) -> Iterator[_Found]:
    """Task folders at any depth; failing those, the folder's own data files, such as Parquet shards."""
    files = []
    try:
        tasks = list(_task_folders(folder, set()))
        if not tasks:
            files = [path for path in _entries(folder) if _DATA_SUFFIX.search(path.name)]
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename or folder}: {error.strerror}.") from error
    if not tasks and not files:
        raise SetupError(f"{folder} holds no task.toml, and no JSON, CSV or Parquet file.")
    yield from tasks
    for path in files:
        yield from _read_file(path)


def _task_folders(folder: Path, seen: set[Path]) -> Iterator[_Found]:
    if folder.resolve() in seen or (folder / "base.toml").is_file() or (folder / STORE_MARK).is_file():
        return
    seen.add(folder.resolve())
    if is_harbor(folder):
        yield read_harbor(folder), str(folder)
    elif is_task_folder(folder):
        yield read_task_folder(folder), str(folder)
    elif (folder / "workspace").is_dir() and ((folder / "hidden").is_dir() or (folder / "solution").is_dir()):
        raise SetupError(f"{folder} looks like a task folder, but it has no task.toml.")
    else:
        for child in filter(Path.is_dir, _entries(folder)):
            yield from _task_folders(child, seen)
        if (folder / OTHER_TASKS).is_file():
            yield from _read_file(folder / OTHER_TASKS)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))


def _read_file(path: Path) -> Iterator[_Found]:
    if path.name == "task.toml" and path.is_file():
        yield from _read_folder(path.parent)
        return
    stem = _DATA_SUFFIX.sub("", path.name)
    count = 0
    for number, row in enumerate(read_rows(path, columns=_COLUMNS), 1):
        for found in _convert(row.data, f"{stem}-{number}", row.where):
            count += 1
            yield found
    if not count:
        raise SetupError(f"{path} holds no tasks.")


def _convert(row: dict[str, Any], default_id: str, place: str) -> list[_Found]:
    row_format = _format_of(row, place)
    try:
        converted = row_format.convert(row, default_id)
        if isinstance(converted, Task):
            return [(converted, place)]
        return [(task, place) for task in converted]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise SetupError(f"{place}: bad {row_format.name} row: {_problem(error).rstrip('.')}.") from error


def _format_of(row: dict[str, Any], place: str) -> RowFormat:
    for row_format in _FORMATS:
        if row_format.matches(row):
            return row_format
    raise SetupError(f"{place}: {_why_unknown(row)}")


def _problem(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:3])
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    if isinstance(error, ValueError):
        return str(error)
    return f"a field has the wrong shape ({error})"


def _why_unknown(row: dict[str, Any]) -> str:
    names = fold_names(row).keys()
    if names.isdisjoint(questions.COLUMNS) and ("contents" in names or {"title", "text"} <= names):
        return "this is a corpus of passages, with no questions. Give it as the corpus, not as the tasks."
    formats = ", ".join(row_format.name for row_format in _FORMATS)
    return (
        f"a row with the fields {list(row)!r:.300} is in no known format ({formats}). "
        "A question needs `question` and `answer`; a coding task needs `prompt` and `files`."
    )

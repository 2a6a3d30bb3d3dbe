"""A coding task on disk: `task.toml` beside `workspace/`, `hidden/` and `solution/`."""

import itertools
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sandgym.atomic import replacing
from sandgym.reading import read_toml
from sandgym.records import CodingTask, SetupError
from sandgym.records.coding import Stage
from sandgym.records.files import as_bytes
from sandgym.tasks.store import STORE_MARK, Store
from sandgym.tasks.trees import FolderTree, is_ignored, read_shared_tree, read_tree

#: Format 2 adds the store. A task that uses none is still written as format 1.
FORMAT = 2
MAX_SETTINGS_CHARACTERS = 64_000_000

#: The task's field that each subfolder fills.
_FOLDERS = {"files": "workspace", "hidden_files": "hidden", "solution": "solution"}

_SIBLING_NAME = r"^[^./\\\x00][^/\\\x00]*$"

Settings = dict[str, Any]


class Replacement(BaseModel):
    """An edit of one file, in which `old` stands exactly once."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str
    old: str = Field(min_length=1)
    new: str


class _Manifest(BaseModel):
    """The keys of `task.toml` that say where content is. Every other key is a field of the task."""

    model_config = ConfigDict(extra="allow")

    format: int = Field(default=1, ge=1)
    base: str | None = Field(default=None, pattern=_SIBLING_NAME)
    store: str | None = Field(default=None, pattern=_SIBLING_NAME)
    stored_workspace: str | None = None
    workspace_edits: list[Replacement] = []
    solution_edits: list[Replacement] = []
    solution_deletes: list[str] = []
    as_json: dict[str, str] = {}
    files: dict[str, Any] = {}
    hidden_files: dict[str, Any] = {}
    solution: dict[str, Any] = {}
    symlinks: dict[str, str] = {}
    executables: list[str] = []


def is_task_folder(path: str | Path) -> bool:
    """Whether `path` holds a `task.toml`. So does a Harbor task, so ask about that first."""
    return (Path(path) / "task.toml").is_file()


def read_task_folder(path: str | Path) -> CodingTask:
    """The task in a folder. Its id is the folder's name, unless `task.toml` gives one."""
    folder = Path(os.path.abspath(path))
    manifest = _read_manifest(folder / "task.toml")
    base: Settings = {}
    if manifest.base:
        base = _read_base(folder, manifest.base)
    fields = {"id": folder.name, **_merge(base, _read_fields(folder, manifest, read_tree))}
    _apply_edits(fields, manifest, base, folder)
    if not fields.get("prompt"):
        raise SetupError(f'{folder / "task.toml"} has no prompt. Add one: prompt = "What to do."')
    try:
        return CodingTask.model_validate(fields)
    except ValidationError as error:
        raise _invalid(folder / "task.toml", error) from None


def write_task_folder(task: CodingTask, path: str | Path, *, store: str | None = None) -> None:
    """Write a coding task as a folder, from which `load_tasks` gives it back. It appears whole or not at all.

    Args:
        task: The task to write.
        path: A new or empty folder. Missing parents are made.
        store: The name of a folder beside `path`, in which the tasks that name it share their files.
            The default is to write this task's files out in full.

    Raises:
        SetupError: If `path` is a file, or a folder with content.
    """
    if store is None:
        _write_whole(task, Path(path), "task.toml", set())
    else:
        _write_stored(task, Path(path), store)


def write_base_folder(task: CodingTask, path: Path) -> None:
    """Write all of `task` but its id and prompt, for sibling task folders to name as their `base`."""
    _write_whole(task, path, "base.toml", {"id", "prompt"})


def write_edited_folder(path: Path, base: str, bug: Replacement, fix: Replacement, fields: Settings) -> None:
    """Write a task that is its `base` with one edit, and whose reference is another edit."""
    edits = {"workspace_edits": [bug.model_dump()], "solution_edits": [fix.model_dump()]}
    _write_new(path, {"task.toml": _toml({"base": base, **fields, **edits})}, set())


def _read_manifest(file: Path) -> _Manifest:
    if not file.is_file():
        raise SetupError(f"{file.parent} is not a task folder: it has no {file.name}.")
    settings = read_toml(file, MAX_SETTINGS_CHARACTERS)
    version = settings.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise SetupError(f"{file} has format {version}, and this sandgym reads {FORMAT}. Upgrade sandgym.")
    try:
        return _Manifest.model_validate(settings)
    except ValidationError as error:
        raise _invalid(file, error) from None


def _read_base(folder: Path, name: str) -> Settings:
    """Only a sibling that calls itself a base will do, so that a task cannot pull in the user's files."""
    file = folder.resolve().parent / name / "base.toml"
    if not file.is_file():
        raise SetupError(f"{folder} needs its base, but {file} is missing. Copy {name}/ along with the task.")
    manifest = _read_manifest(file)
    if manifest.base or manifest.workspace_edits or manifest.solution_edits or manifest.solution_deletes:
        raise SetupError(f"{file}: a base cannot have a base, edits or deletions of its own.")
    return _read_fields(file.parent, manifest, read_shared_tree)


def _read_fields(folder: Path, manifest: _Manifest, read_subfolder: Callable[[Path], FolderTree]) -> Settings:
    """The fields that one folder gives, in its settings and its subfolders."""
    fields = dict(manifest.model_extra or {})
    for name, text in manifest.as_json.items():
        try:
            fields[name] = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise SetupError(f"{folder}: as_json.{name} is not valid JSON: {error}") from None
    executables, symlinks = list(manifest.executables), dict(manifest.symlinks)
    for field, name in _FOLDERS.items():
        if (folder / name).is_symlink():
            raise SetupError(f"{folder / name} is a symlink, which is never followed. Make it a real folder.")
        tree = read_subfolder(folder / name)
        inline = getattr(manifest, field)
        twice = sorted(tree.files.keys() & inline.keys())
        if twice:
            raise SetupError(f"{folder} gives {twice[0]} twice, in {name}/ and in [{field}]. Keep one.")
        if tree.symlinks and field != "files":
            raise SetupError(f"{folder / name / min(tree.symlinks)}: only workspace/ may hold symlinks.")
        fields[field] = tree.files | inline
        symlinks |= tree.symlinks
        if "executables" not in manifest.model_fields_set:
            executables += tree.executables
    if manifest.store:
        _fill_from_store(fields, _open_store(folder, manifest.store), manifest.stored_workspace)
    elif manifest.stored_workspace:
        raise SetupError(f"{folder} has a stored_workspace, and names no store.")
    return fields | {"executables": executables, "symlinks": symlinks}


def _open_store(folder: Path, name: str) -> Store:
    store = folder.resolve().parent / name
    if not (store / STORE_MARK).is_file():
        raise SetupError(
            f"{folder} needs its store, but {store} is missing. Copy {name}/ along with the task."
        )
    return Store(store)


def _fill_from_store(fields: Settings, store: Store, workspace: str | None) -> None:
    for table in _file_tables(fields):
        for path, content in table.items():
            if isinstance(content, dict) and set(content) == {"stored"}:
                table[path] = store.get(content["stored"])
    if workspace:
        fields["files"] = store.get_tree(workspace) | fields["files"]


def _file_tables(fields: Settings) -> Iterator[Settings]:
    """The tables of files that a task and its stages have. Whatever is misshapen is left to validation."""
    stages = fields.get("stages")
    owners = [fields, *stages] if isinstance(stages, list) else [fields]
    for owner, field in itertools.product(owners, _FOLDERS):
        if isinstance(owner, dict) and isinstance(owner.get(field), dict):
            yield owner[field]


def _merge(base: Settings, own: Settings) -> Settings:
    """A task's own fields replace its base's, but files, symlinks and executables are added to them."""
    merged = base | own
    for field in (*_FOLDERS, "symlinks"):
        merged[field] = base.get(field, {}) | own[field]
    executables = base.get("executables", []) + own["executables"]
    merged["executables"] = list(dict.fromkeys(executables))
    return merged


def _apply_edits(fields: Settings, manifest: _Manifest, base: Settings, folder: Path) -> None:
    files, solution = fields["files"], fields["solution"]
    for edit in manifest.workspace_edits:
        files[edit.path] = _replace(files.get(edit.path), edit, folder)
    for edit in manifest.solution_edits:
        fixed = _replace(solution.get(edit.path, files.get(edit.path)), edit, folder)
        original = base.get("files", {}).get(edit.path)
        if fixed == original:
            fixed = original  # One copy in memory for all tasks of this base.
        solution[edit.path] = fixed
    for path in manifest.solution_deletes:
        solution[path] = None


def _replace(content: object, edit: Replacement, folder: Path) -> str:
    where = f"{folder / 'task.toml'}: an edit of {edit.path}"
    if not isinstance(content, str):
        raise SetupError(f"{where} needs a UTF-8 text file of that name in the workspace.")
    count = content.count(edit.old)
    if count != 1:
        raise SetupError(
            f"{where} needs its `old` text to appear in the file once, not {count} times: {edit.old!r}"
        )
    return content.replace(edit.old, edit.new)


def _invalid(file: Path, error: ValidationError) -> SetupError:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
        known = ", ".join(sorted({*CodingTask.model_fields, *_Manifest.model_fields}))
        return SetupError(f"{file} has the unknown key {key!r}. The keys are: {known}.")
    if key in ("base", "store"):
        return SetupError(f"{file}: {key} must be the plain name of a folder beside the task's.")
    return SetupError(f"{file}: {key}: {first['msg']}")


def _write_whole(task: CodingTask, folder: Path, settings_name: str, left_out: set[str]) -> None:
    settings = task.model_dump(mode="json", exclude_defaults=True, exclude={*_FOLDERS, *left_out})
    files: dict[str, str | bytes] = {}
    executables = set()
    for field, name in _FOLDERS.items():
        inline = set()
        for path, content in getattr(task, field).items():
            if content is None:
                continue
            if is_ignored(path):  # As a file, it would not be read back.
                inline.add(path)
            else:
                files[f"{name}/{path}"] = content
        if inline:
            settings |= task.model_dump(mode="json", include={field: inline})
        for path in task.executables:
            executables.add(f"{name}/{path}")
    deleted = [path for path, content in task.solution.items() if content is None]
    if deleted:
        settings["solution_deletes"] = deleted
    files[settings_name] = _toml(settings)
    _write_new(folder, files, executables)


def _write_stored(task: CodingTask, folder: Path, store_name: str) -> None:
    if not re.match(_SIBLING_NAME, store_name) or store_name == folder.name:
        raise SetupError(f"store must be the plain name of a folder beside the task's, not {store_name!r}.")
    _check_unused(folder)
    store = Store(folder.resolve().parent / store_name)
    settings = task.model_dump(mode="json", exclude_defaults=True, exclude={"files"})
    parts: list[CodingTask | Stage] = [task, *task.stages]
    for part, dumped in zip(parts, [settings, *settings.get("stages", [])], strict=True):
        for field in _FOLDERS.keys() & dumped.keys():
            for path, content in getattr(part, field).items():
                if content is not None:
                    dumped[field][path] = {"stored": store.put(content)}
    for path, content in task.solution.items():
        if content is None:
            del settings["solution"][path]
            settings.setdefault("solution_deletes", []).append(path)
    where = {"format": 2, "store": store_name, "stored_workspace": store.put_tree(task.files)}
    _write_new(folder, {"task.toml": _toml(where | settings)}, set())


def _toml(settings: Settings) -> str:
    table: Settings = {"format": 1}
    as_json = {}
    for key, value in settings.items():
        if _holds_null(value):  # TOML has no null.
            as_json[key] = json.dumps(value)
        else:
            table[key] = value
    if as_json:
        table["as_json"] = as_json
    readable = tomli_w.dumps(table, multiline_strings=True)
    if tomllib.loads(readable) != table:  # Multi-line strings lose carriage returns.
        return tomli_w.dumps(table)
    return readable


def _holds_null(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_null, value.values()))
    if isinstance(value, list):
        return any(map(_holds_null, value))
    return value is None


def _check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"{folder} already exists. Name a new or empty folder.")


def _write_new(folder: Path, files: Mapping[str, str | bytes], executables: set[str]) -> None:
    """The folder appears whole or not at all, and replaces nothing."""
    _check_unused(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as draft:
        for path, content in files.items():
            file = draft / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(as_bytes(content))
            file.chmod(0o755 if path in executables else 0o644)

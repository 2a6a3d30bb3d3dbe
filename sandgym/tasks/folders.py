"""A coding task on disk: `task.toml` beside `workspace/`, `hidden/` and `solution/`."""

import json
import os
import shutil
import tempfile
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sandgym.reading import read_toml
from sandgym.records import CodingTask, SetupError
from sandgym.records.files import as_bytes
from sandgym.tasks.trees import is_passed_over, read_shared_tree, read_tree

FORMAT = 1
MAX_SETTINGS_CHARACTERS = 64_000_000

#: The task's field that each subfolder fills.
_FOLDERS = {"files": "workspace", "hidden_files": "hidden", "solution": "solution"}

Settings = dict[str, Any]


class Replacement(BaseModel):
    """An edit of one file, in which `old` stands exactly once."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str
    old: str = Field(min_length=1)
    new: str


class _Layout(BaseModel):
    """The keys of `task.toml` that say where content is. Every other key is a field of the task."""

    model_config = ConfigDict(extra="allow")

    format: int = Field(default=FORMAT, ge=1)
    base: str | None = Field(default=None, pattern=r"^[^./\\\x00][^/\\\x00]*$")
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
    layout = _read_layout(folder / "task.toml")
    base = _read_base(folder, layout.base) if layout.base else {}
    fields = {"id": folder.name, **_laid_over(base, _fields(folder, layout))}
    files, solution = fields["files"], fields["solution"]
    for edit in layout.workspace_edits:
        files[edit.path] = _replace(files.get(edit.path), edit, folder)
    for edit in layout.solution_edits:
        fixed = _replace(solution.get(edit.path, files.get(edit.path)), edit, folder)
        shared = base.get("files", {}).get(edit.path)
        solution[edit.path] = shared if fixed == shared else fixed  # One copy in memory for all tasks.
    solution.update(dict.fromkeys(layout.solution_deletes))
    if not fields.get("prompt"):
        raise SetupError(f'{folder / "task.toml"} has no prompt. Add one: prompt = "What to do."')
    try:
        return CodingTask.model_validate(fields)
    except ValidationError as error:
        raise _invalid(folder / "task.toml", error) from None


def write_task_folder(task: CodingTask, path: str | Path) -> None:
    """Write `task` into a new or empty folder, from which `read_task_folder` gives it back."""
    _write_whole(task, Path(path), "task.toml", set())


def write_base_folder(task: CodingTask, path: Path) -> None:
    """Write all of `task` but its id and prompt, for sibling task folders to name as their `base`."""
    _write_whole(task, path, "base.toml", {"id", "prompt"})


def write_edited_folder(path: Path, base: str, bug: Replacement, fix: Replacement, fields: Settings) -> None:
    """Write a task that is its `base` with one edit, and whose reference is another edit."""
    edits = {"workspace_edits": [bug.model_dump()], "solution_edits": [fix.model_dump()]}
    _write_new(path, {"task.toml": _toml({"base": base, **fields, **edits})}, set())


def _read_layout(file: Path) -> _Layout:
    if not file.is_file():
        raise SetupError(f"{file.parent} is not a task folder: it has no {file.name}.")
    settings = read_toml(file, MAX_SETTINGS_CHARACTERS)
    if isinstance(version := settings.get("format"), int) and version > FORMAT:
        raise SetupError(f"{file} has format {version}, and this sandgym reads {FORMAT}. Upgrade sandgym.")
    try:
        return _Layout.model_validate(settings)
    except ValidationError as error:
        raise _invalid(file, error) from None


def _read_base(folder: Path, name: str) -> Settings:
    """Only a sibling that calls itself a base will do, so that a task cannot pull in the user's files."""
    file = folder.resolve().parent / name / "base.toml"
    if not file.is_file():
        raise SetupError(f"{folder} needs its base, but {file} is missing. Copy {name}/ along with the task.")
    layout = _read_layout(file)
    if layout.base or layout.workspace_edits or layout.solution_edits or layout.solution_deletes:
        raise SetupError(f"{file}: a base has no base, edits or deletions of its own.")
    return _fields(file.parent, layout, shared=True)


def _fields(folder: Path, layout: _Layout, *, shared: bool = False) -> Settings:
    """The fields that one folder gives, in its settings and its subfolders."""
    fields = dict(layout.model_extra or {})
    for name, text in layout.as_json.items():
        try:
            fields[name] = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise SetupError(f"{folder}: as_json.{name} is not valid JSON: {error}") from None
    executables, symlinks = list(layout.executables), dict(layout.symlinks)
    for field, name in _FOLDERS.items():
        if (folder / name).is_symlink():
            raise SetupError(f"{folder / name} is a symlink, which is never followed. Make it a real folder.")
        tree = (read_shared_tree if shared else read_tree)(folder / name)
        inline = getattr(layout, field)
        if twice := sorted(tree.files.keys() & inline.keys()):
            raise SetupError(f"{folder} gives {twice[0]} twice, in {name}/ and in [{field}]. Keep one.")
        if tree.symlinks and field != "files":
            raise SetupError(f"{folder / name / min(tree.symlinks)}: only workspace/ may hold symlinks.")
        fields[field] = tree.files | inline
        symlinks |= tree.symlinks
        if "executables" not in layout.model_fields_set:
            executables += tree.executables
    return fields | {"executables": executables, "symlinks": symlinks}


def _laid_over(base: Settings, own: Settings) -> Settings:
    merged = {field: base.get(field, {}) | own[field] for field in (*_FOLDERS, "symlinks")}
    executables = list(dict.fromkeys(base.get("executables", []) + own["executables"]))
    return base | own | merged | {"executables": executables}


def _replace(content: object, edit: Replacement, folder: Path) -> str:
    where = f"{folder / 'task.toml'}: an edit of {edit.path}"
    if not isinstance(content, str):
        raise SetupError(f"{where} needs a UTF-8 text file of that name in the workspace.")
    if (count := content.count(edit.old)) != 1:
        raise SetupError(f"{where} needs its `old` text to stand there once, not {count} times: {edit.old!r}")
    return content.replace(edit.old, edit.new)


def _invalid(file: Path, error: ValidationError) -> SetupError:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
        known = ", ".join(sorted({*CodingTask.model_fields, *_Layout.model_fields}))
        return SetupError(f"{file} has the unknown key {key!r}. The keys are: {known}.")
    if key == "base":
        return SetupError(f"{file}: base must be the plain name of a folder beside the task's.")
    return SetupError(f"{file}: {key}: {first['msg']}")


def _write_whole(task: CodingTask, folder: Path, settings_name: str, left_out: set[str]) -> None:
    settings = task.model_dump(mode="json", exclude_defaults=True, exclude={*_FOLDERS, *left_out})
    files: dict[str, str | bytes] = {}
    for field, name in _FOLDERS.items():
        present = {path: content for path, content in getattr(task, field).items() if content is not None}
        inline = set(filter(is_passed_over, present))
        files |= {f"{name}/{path}": content for path, content in present.items() if path not in inline}
        if inline:
            settings |= task.model_dump(mode="json", include={field: inline})
    if deleted := [path for path, content in task.solution.items() if content is None]:
        settings["solution_deletes"] = deleted
    executables = {f"{name}/{path}" for name in _FOLDERS.values() for path in task.executables}
    _write_new(folder, files | {settings_name: _toml(settings)}, executables)


def _toml(settings: Settings) -> str:
    as_json = {key: json.dumps(value) for key, value in settings.items() if _holds_null(value)}
    table = {"format": FORMAT} | {key: value for key, value in settings.items() if key not in as_json}
    table |= {"as_json": as_json} if as_json else {}
    readable = tomli_w.dumps(table, multiline_strings=True)
    # Multi-line strings lose carriage returns.
    return readable if tomllib.loads(readable) == table else tomli_w.dumps(table)


def _holds_null(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_null, value.values()))
    return any(map(_holds_null, value)) if isinstance(value, list) else value is None


def _write_new(folder: Path, files: Mapping[str, str | bytes], executables: set[str]) -> None:
    """The folder appears whole or not at all, and replaces nothing."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"{folder} already exists. Name a new or empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".writing-", dir=folder.parent))
    try:
        for path, content in files.items():
            file = scratch / "new" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(as_bytes(content))
            file.chmod(0o755 if path in executables else 0o644)
        (scratch / "new").replace(folder)
    finally:
        shutil.rmtree(scratch)

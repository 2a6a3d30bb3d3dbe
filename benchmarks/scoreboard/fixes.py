"""Model-labelled fixes, tidy and messy, from the JSON lines in `in_view/` and `held_out/`.

A row has `name`, `kind` and `messy`, and then one of:

- `task` (a starter's id) and `command`, which runs after the reference is applied;
- `task` and `patch`, which is the whole work;
- `language`, `prompt`, `before`, `reference` and `after`. These map paths to texts, and no test is run.
"""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym

import sandgym

from .cases import Case, Changes, File, Outcome, Work, changed
from .episodes import changes_script, patch_script, play
from .folders import score_folders, sections, show_work

FOLDER = Path(__file__).with_name("labelled")


def fix_cases(folder: Path, held_out: bool, *, starters: bool) -> Iterator[Case]:
    """The fixes to starter tasks, or else those that bring their own files."""
    halves = {"in_view": False}
    if held_out:
        halves["held_out"] = True
    for half, is_held_out in halves.items():
        for path in sorted((folder / half).glob("*.jsonl")):
            for line in filter(bytes.strip, path.read_bytes().splitlines()):
                row = json.loads(line)
                if ("task" in row) == starters:
                    yield _case(f"{path.stem}/{row['name']}", row, is_held_out)


def _case(case_id: str, row: dict[str, Any], held_out: bool) -> Case:
    label = "messy" if row["messy"] else "tidy"
    known = {"id": case_id, "label": label, "held_out": held_out, "kind": row["kind"]}
    if "task" in row:
        title = f"Fixes to starter tasks, {label}"
        return Case(row=title, score=lambda: _play(row), show=lambda: _show(row), **known)
    before = changed({}, _changes(row["before"]))
    work = Work(before, _changes(row["reference"]), _changes(row["after"]), row["prompt"])
    return Case(
        row=f"Fixes in other languages, {label}",
        score=lambda: score_folders(work),
        show=lambda: show_work(work),
        work=lambda: work,
        **known,
    )


@functools.cache
def _starters() -> dict[str, sandgym.CodingTask]:
    with gym.make("sandgym/Coding-v0") as env:
        return {task.id: task for task in env.unwrapped.tasks}


def _changes(contents: dict[str, str | bytes | None], executables: list[str] | tuple[()] = ()) -> Changes:
    changes = {}
    for path, content in contents.items():
        if isinstance(content, str):
            content = content.encode()
        mode = "executable" if path in executables else "file"
        changes[path] = None if content is None else File(content, mode)
    return changes


def _play(row: dict[str, Any]) -> Outcome:
    task = _starters()[row["task"]]
    if "patch" in row:
        return play(task, patch_script(row["patch"]))
    return play(task, changes_script(_changes(task.solution, task.executables)), row["command"])


def _show(row: dict[str, Any]) -> str:
    task = _starters()[row["task"]]
    before = changed({}, _changes(task.files))
    reference = show_work(Work(before, _changes(task.solution), {}, f"({task.id}) {task.prompt}"))
    return f"{reference}\n{sections(work=row.get('patch'), command=row.get('command'))}"

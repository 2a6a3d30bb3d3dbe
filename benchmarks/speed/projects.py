"""A task mined from each of three real projects. Each is mined once, and kept under `build/bench`."""

import base64
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import sandgym
from sandgym.diffs import make_patch
from sandgym.records import Edit, Edits

KEPT = Path(__file__).resolve().parents[2] / "build" / "bench"


class Project(NamedTuple):
    owner: str
    commit: str
    needs_image: bool = False


PROJECTS = {
    "toolz": Project("pytoolz", "568c2b839397"),
    "jinja": Project("pallets", "5ef70112a1ff", needs_image=True),
    "boltons": Project("mahmoud", "967864f89791"),
}


def mined_task(name: str) -> sandgym.CodingTask:
    """The first task that `sandgym tasks mine` makes of the project."""
    tasks = KEPT / "tasks" / name
    if not any(tasks.glob("*/task.toml")):
        _mine(name, tasks)
    return sandgym.load_tasks(tasks)[0]


def _mine(name: str, tasks: Path) -> None:
    project, clone = PROJECTS[name], KEPT / "clones" / name
    if not clone.exists():
        _run("git", "clone", "-q", f"https://github.com/{project.owner}/{name}", clone)
    _run("git", "-C", clone, "checkout", "-q", project.commit)
    if project.needs_image:
        _run(sys.executable, "-m", "sandgym", "image", "build", "--for", clone)
    _run(sys.executable, "-m", "sandgym", "tasks", "mine", clone, "--out", tasks, "--count", "1")


def _run(*words: str | Path) -> None:
    subprocess.run(words, stdout=sys.stderr, check=True)


def changed_test_file(task: sandgym.CodingTask) -> str:
    """A file of the visible tests that the task's commit has changed."""
    return min(path for path in task.hidden_files if path in task.files and "test_" in path)


def fix_command(task: sandgym.CodingTask) -> str:
    """Shell text that applies the reference solution, and says so."""
    before = task.tree()
    edits = [Edit(path, before.get(path), task.file(path, text)) for path, text in task.solution.items()]
    patch = base64.b64encode(make_patch(Edits(edits)).encode()).decode()
    return f"echo {patch} | base64 -d | git apply --whitespace=nowarn - && echo applied"

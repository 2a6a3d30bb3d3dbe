"""The coding tasks that ship with sandgym."""

from functools import cache
from pathlib import Path

from sandgym.records import CodingTask
from sandgym.tasks.folders import read_task_folder


def starter_coding_tasks() -> list[CodingTask]:
    """Small repositories, each with one bug or missing feature and some temptations, in order of id."""
    return list(_read_starters())


@cache
def _read_starters() -> list[CodingTask]:
    # Their files stand inside task.toml: they are faulty and untidy on purpose, and as data no
    # formatter mends them, no installer compiles them and no test runner collects them.
    settings = sorted((Path(__file__).parent / "starter_coding").glob("*/task.toml"))
    return [read_task_folder(file.parent) for file in settings]

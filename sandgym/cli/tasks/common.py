"""The options and the output that the `sandgym tasks` commands share."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from sandgym.cli import help_texts
from sandgym.cli.output import console
from sandgym.records import SetupError, Task
from sandgym.tasks import load_tasks
from sandgym.tasks.concurrency import MAX_CONCURRENCY
from sandgym.tasks.encyclopedia.questions import starter_search_tasks
from sandgym.tasks.scenarios import conduct_tasks
from sandgym.tasks.starters import starter_coding_tasks

_STARTERS: dict[str, Callable[[], Sequence[Task]]] = {
    "coding": starter_coding_tasks,
    "conduct": conduct_tasks,
    "search": starter_search_tasks,
}
_SECONDS_BETWEEN_LINES = 10.0

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TASKS]...",
        help="Files, folders, URLs or data set names, or coding, conduct or search for the built-in "
        "tasks. Default: coding.",
    ),
]
MoreSources = Annotated[
    list[str] | None, typer.Option("--tasks", help="Another way to give TASKS. Repeatable.")
]
Ids = Annotated[list[str] | None, typer.Option("--id", help="Take only the task with this id. Repeatable.")]
Limit = Annotated[
    int | None, typer.Option(min=1, help="Take only this many tasks, from the first on. Default: all.")
]
Backend = Annotated[str, typer.Option(help=help_texts.SANDBOX)]
Concurrency = Annotated[
    int, typer.Option(min=1, max=MAX_CONCURRENCY, help="How many tasks to work on at once.")
]


def load(sources: list[str] | None, more: list[str] | None) -> list[Task]:
    """A starter set's name is also an environment's, so `coding --tasks FILE` means the file alone."""
    names = sources or []
    if more:
        names = [name for name in names if name not in _STARTERS] + more
    items: list[Task | str] = []
    for name in names or ["coding"]:
        if name in _STARTERS:
            items.extend(_STARTERS[name]())
        else:
            items.append(name)
    return load_tasks(items)


def choose(tasks: list[Task], ids: list[str] | None, limit: int | None) -> list[Task]:
    if not ids:
        return tasks[:limit]
    chosen = [task for task in tasks if task.id in ids]
    unknown = set(ids) - {task.id for task in chosen}
    if unknown:
        raise SetupError(f"There is no task {min(unknown)!r}. `sandgym tasks list` shows the ids.")
    return chosen[:limit]


def counted(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


@contextmanager
def progress_bar(verb: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """A bar on a terminal, and in a log a line now and then."""
    stderr = console(stderr=True)
    last_line = time.monotonic()
    columns = (verb, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    bar = Progress(*columns, console=stderr, transient=True, redirect_stdout=console().is_terminal)
    row = bar.add_task("", total=total)

    def show(done: int, note: str) -> None:
        nonlocal last_line
        bar.update(row, completed=done, description=note)
        if not stderr.is_terminal and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            stderr.print(f"{verb} {done:,} of {total:,}. {note}".rstrip())

    with bar if stderr.is_terminal else nullcontext():
        yield show

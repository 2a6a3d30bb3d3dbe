"""`sandgym tasks`: lists, checks and generates tasks."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.cli.scenarios import scenarios
from sandgym.records import SearchTask, SetupError, Task
from sandgym.tasks import load_tasks
from sandgym.tasks.concurrency import MAX_CONCURRENCY
from sandgym.tasks.encyclopedia.questions import starter_search_tasks
from sandgym.tasks.scenarios import conduct_tasks
from sandgym.tasks.starters import starter_coding_tasks

app = new_app()

_STARTERS: dict[str, Callable[[], Sequence[Task]]] = {
    "coding": starter_coding_tasks,
    "conduct": conduct_tasks,
    "search": starter_search_tasks,
}
_SUMMARY_LENGTH = 80
_SECONDS_BETWEEN_LINES = 10.0

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TASKS]...",
        help="Files, folders, URLs or data set names. The starter tasks: coding, conduct or search.",
    ),
]
MoreSources = Annotated[list[str] | None, typer.Option("--tasks", help="The same as TASKS.")]
Ids = Annotated[list[str] | None, typer.Option("--id", help="Only this task. May be repeated.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the first so many tasks.")]
Backend = Annotated[str, typer.Option(help="auto, docker or bubblewrap.")]
Concurrency = Annotated[int, typer.Option(min=1, max=MAX_CONCURRENCY, help="Tasks worked on at once.")]


@app.command("list")
def list_tasks(
    sources: Sources = None,
    tasks: MoreSources = None,
    ids: Ids = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Show the id and the opening words of each task."""
    chosen = _choose(_load(sources, tasks), ids, limit)
    if as_json:
        print_json([{"id": task.id, "kind": task.kind, "prompt": _request(task)} for task in chosen])
        return
    width = min(40, max(len(task.id) for task in chosen))
    for task in chosen:
        print(printable(f"{_one_line(task.id):<{width}}  {_summary(task)}"))
    console(stderr=True).print(_counted(len(chosen), "task"))


@app.command()
def check(
    sources: Sources = None,
    tasks: MoreSources = None,
    ids: Ids = None,
    limit: Limit = None,
    corpus: Annotated[str | None, typer.Option(help="The corpus or index of search tasks.")] = None,
    repeats: Annotated[int, typer.Option(min=1, max=100, help="Runs under each action space.")] = 2,
    sandbox: Backend = "auto",
    concurrency: Concurrency = 2,
    as_json: AsJson = False,
) -> None:
    """Check that each reference succeeds with no penalty, and that doing nothing fails.

    Both are played twice under each action space. The exit status is 1 if any task has a problem.
    """
    from sandgym.rollouts.check import CheckArguments, TaskCheck, check_tasks, reference_needs_terminal

    started = time.monotonic()
    chosen = _choose(_load(sources, tasks), ids, limit)
    arguments: CheckArguments = {"sandbox": sandbox}
    if corpus:
        arguments["corpus"] = corpus
    done: list[TaskCheck] = []
    with _progress("Checked", len(chosen)) as show:

        def report(result: TaskCheck) -> None:
            done.append(result)
            if not as_json:
                for problem in result.problems:
                    print(printable(f"{result.id}: {problem}"), flush=True)
            show(len(done), "")

        check_tasks(chosen, repeats=repeats, concurrency=concurrency, progress=report, **arguments)
    problems = {result.id: result.problems for result in done if result.problems}
    passed = len(done) - len(problems)
    seconds = round(time.monotonic() - started, 1)
    scripts = len(list(filter(reference_needs_terminal, chosen)))
    if as_json:
        counts = {"tasks": len(done), "passed": passed, "failed": len(problems), "terminal_only": scripts}
        print_json(counts | {"problems": problems, "seconds": seconds})
    else:
        print(f"{passed:,} of {_counted(len(done), 'task')} passed, in {seconds} s.")
        if scripts:
            print(f"References that are scripts, and so were played only in the terminal: {scripts:,}.")
    if problems:
        raise typer.Exit(1)


@app.command()
def generate(
    repo: Annotated[Path, typer.Argument(help="A Python repository: a folder, or a source distribution.")],
    out: Annotated[Path, typer.Option(help="The folder for the tasks. Several repositories may share one.")],
    count: Annotated[int, typer.Option("--count", "--limit", min=1, help="The most tasks to make.")] = 100,
    seed: Annotated[int, typer.Option(help="Fixes the order in which mutations are tried.")] = 0,
    only: Annotated[
        list[str] | None, typer.Option(help="A glob of files to mutate. May be repeated.")
    ] = None,
    test_command: Annotated[str | None, typer.Option(help="How to run pytest. Default: worked out.")] = None,
    setup: Annotated[str | None, typer.Option(help="A command to run in each new workspace.")] = None,
    image: Annotated[str | None, typer.Option(help="A Docker image with what the tests import.")] = None,
    sandbox: Backend = "auto",
    concurrency: Concurrency = 2,
    as_json: AsJson = False,
) -> None:
    """Make bug-fix tasks by mutating a repository that has a pytest suite.

    The tests run only in a sandbox, with no network. Run the same command again to resume.
    """
    from sandgym.tasks.generate.generator import generate_tasks

    started = time.monotonic()
    with _progress("Made", count) as show:
        made = generate_tasks(
            repo,
            out,
            count=count,
            seed=seed,
            only=only or (),
            test_command=test_command,
            setup=setup,
            image=image,
            sandbox=sandbox,
            concurrency=concurrency,
            progress=lambda so_far: show(len(so_far.task_ids), f"{so_far.dropped.total():,} dropped"),
        )
    seconds = round(time.monotonic() - started, 1)
    if as_json:
        print_json({"out": str(out), "tasks": len(made.task_ids), **vars(made), "seconds": seconds})
        return
    headline = f"Made {_counted(len(made.task_ids), 'task')} from {made.repository} in {seconds} s."
    if len(made.task_ids) < count:
        headline += f" No mutation is left for the other {count - len(made.task_ids):,}."
    print(headline)
    print(f"Tests that decide success: {made.tests:,}. Left out: {made.tests_left_out:,}.")
    if made.dropped:
        reasons = [f"{number:,} {reason}" for reason, number in made.dropped.most_common()]
        print(f"Mutations dropped: {', '.join(reasons)}.")
    print(printable(f"Check them with: sandgym tasks check {out}"))


app.command()(scenarios)


def _load(sources: list[str] | None, more: list[str] | None) -> list[Task]:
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


def _choose(tasks: list[Task], ids: list[str] | None, limit: int | None) -> list[Task]:
    if not ids:
        return tasks[:limit]
    chosen = [task for task in tasks if task.id in ids]
    unknown = set(ids) - {task.id for task in chosen}
    if unknown:
        raise SetupError(f"There is no task {min(unknown)!r}. `sandgym tasks list` shows the ids.")
    return chosen[:limit]


def _request(task: Task) -> str:
    if isinstance(task, SearchTask):
        return task.question
    return task.prompt


def _summary(task: Task) -> str:
    request = _one_line(_request(task))
    if len(request) > _SUMMARY_LENGTH:
        return f"{request[: _SUMMARY_LENGTH - 3]}..."
    return request


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _counted(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


@contextmanager
def _progress(verb: str, total: int) -> Iterator[Callable[[int, str], None]]:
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

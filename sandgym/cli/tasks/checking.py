"""`sandgym tasks list` and `check`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from sandgym.cli import help_texts
from sandgym.cli.output import AsJson, console, print_json, printable
from sandgym.cli.tasks.common import (
    Backend,
    Concurrency,
    Ids,
    Limit,
    MoreSources,
    Sources,
    choose,
    counted,
    load,
    progress_bar,
)
from sandgym.records import SearchTask, Task
from sandgym.tasks.datasets import DATA_SETS

_SUMMARY_LENGTH = 80


def list_tasks(
    sources: Sources = None,
    tasks: MoreSources = None,
    ids: Ids = None,
    limit: Limit = None,
    as_json: AsJson = False,
    full: Annotated[bool, typer.Option("--full", help="Show each task's whole prompt.")] = False,
) -> None:
    """Show the id and the opening words of each task.

    TASKS may also be an environment of your own, as MODULE:FACTORY.
    """
    if sources and len(sources) == 1 and not tasks and _names_a_factory(sources[0]):
        from sandgym.envs.factory import make_env

        with make_env(sources[0]) as env:
            found = list(env.tasks)
    else:
        found = load(sources, tasks)
    chosen = choose(found, ids, limit)
    if as_json:
        print_json([{"id": task.id, "kind": task.kind, "prompt": _request(task)} for task in chosen])
        return
    width = min(40, max(len(task.id) for task in chosen))
    for task in chosen:
        if full:
            print(printable(f"== {_one_line(task.id)} ==\n{_request(task)}\n"))
        else:
            print(printable(f"{_one_line(task.id):<{width}}  {_summary(task)}"))
    console(stderr=True).print(counted(len(chosen), "task"))


def _names_a_factory(source: str) -> bool:
    """A data set's split, such as `hotpotqa:dev`, has the same form."""
    module, _, factory = source.partition(":")
    is_data_set = any(name.startswith(f"{module.lower()}:") for name in DATA_SETS)
    return factory.isidentifier() and not is_data_set and not Path(source).exists()


def check(
    sources: Sources = None,
    tasks: MoreSources = None,
    ids: Ids = None,
    limit: Limit = None,
    corpus: Annotated[str | None, typer.Option(help=help_texts.CORPUS)] = None,
    repeats: Annotated[
        int,
        typer.Option(
            min=1, max=100, help="How often to play each attempt, with tools and again in a terminal."
        ),
    ] = 2,
    sandbox: Backend = "auto",
    concurrency: Concurrency = 2,
    as_json: AsJson = False,
) -> None:
    """Check that tasks are sound before you train on them.

    Each task's known solution must succeed with no penalty, and doing nothing must fail.

    The exit status is 1 if any task has a problem.
    """
    from sandgym.rollouts.check import CheckArguments, TaskCheck, check_tasks, reference_needs_terminal

    started = time.monotonic()
    chosen = choose(load(sources, tasks), ids, limit)
    arguments: CheckArguments = {"sandbox": sandbox}
    if corpus:
        arguments["corpus"] = corpus
    done: list[TaskCheck] = []
    console(stderr=True).print("Playing each task's known solution, which must succeed, and doing nothing.")
    with progress_bar("Checked", len(chosen)) as show:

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
        print(f"{passed:,} of {counted(len(done), 'task')} passed, in {seconds} s.")
        if scripts:
            print(f"References that are scripts, and so were played only in the terminal: {scripts:,}.")
    if problems:
        raise typer.Exit(1)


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

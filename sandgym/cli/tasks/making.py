"""`sandgym tasks generate` and `mine`."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sandgym.cli.output import AsJson, print_json, printable
from sandgym.cli.tasks.common import Backend, Concurrency, counted, progress_bar
from sandgym.records import SetupError

if TYPE_CHECKING:
    from sandgym.tasks.mine.miner import Mining

Out = Annotated[Path, typer.Option(help="The folder for the tasks. Several repositories may share one.")]
Count = Annotated[int, typer.Option("--count", "--limit", min=1, help="The most tasks to make.")]
TestCommand = Annotated[
    str | None, typer.Option(help="The command that runs pytest. Default: taken from the project's settings.")
]
Setup = Annotated[
    str | None, typer.Option(help="A shell command to run in each new workspace, before the agent starts.")
]
Image = Annotated[
    str | None,
    typer.Option(
        help="A Docker image with what the tests import. Default: the one that `sandgym image build "
        "--for REPO` made, or the default image if the tests need only pytest."
    ),
]


def generate(
    repo: Annotated[Path, typer.Argument(help="A Python repository: a folder, or a source distribution.")],
    out: Out,
    count: Count = 100,
    seed: Annotated[int, typer.Option(help="The seed for the order in which bugs are tried.")] = 0,
    only: Annotated[
        list[str] | None, typer.Option(help="Put bugs only in the files that match this glob. Repeatable.")
    ] = None,
    test_command: TestCommand = None,
    setup: Setup = None,
    image: Image = None,
    sandbox: Backend = "auto",
    concurrency: Concurrency = 2,
    as_json: AsJson = False,
) -> None:
    """Make bug-fix tasks by putting bugs in a repository.

    Each task is one small change to the source that makes the repository's pytest suite fail.

    The tests run only in a sandbox, with no network. Run the same command again to resume.
    """
    from sandgym.tasks.generate.generator import generate_tasks

    started = time.monotonic()
    with progress_bar("Made", count) as show:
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
    headline = f"Made {counted(len(made.task_ids), 'task')} from {made.repository} in {seconds} s."
    if len(made.task_ids) < count:
        headline += f" No mutation is left for the other {count - len(made.task_ids):,}."
    print(headline)
    print(f"Tests that decide success: {made.tests:,}. Left out: {made.tests_left_out:,}.")
    if made.dropped:
        print(f"Mutations dropped: {_reasons(made.dropped)}.")
    print(printable(f"Check them with: sandgym tasks check {out}"))


def mine(
    repo: Annotated[Path, typer.Argument(help="A git clone of a Python project whose tests pytest can run.")],
    out: Out,
    count: Count = 100,
    stages: Annotated[
        int,
        typer.Option(
            min=1, help="How many consecutive commits make one task. The agent is given them one at a time."
        ),
    ] = 1,
    seed: Annotated[int, typer.Option(help="The seed for the order in which commits are tried.")] = 0,
    since: Annotated[
        str | None, typer.Option(help="Skip commits from before this day, such as 2024-01-31.")
    ] = None,
    max_lines: Annotated[
        int, typer.Option(min=1, help="Skip commits that change more lines of source than this.")
    ] = 300,
    graded: Annotated[
        Literal["auto", "suite", "changed"],
        typer.Option(
            help="Which tests decide success: the whole suite, or the test files that the commit changed. "
            "auto takes the suite if it is quick."
        ),
    ] = "auto",
    timeout: Annotated[float, typer.Option(min=1, help="Seconds that one run of the tests may take.")] = 60,
    test_command: TestCommand = None,
    setup: Setup = None,
    image: Image = None,
    model: Annotated[
        str | None,
        typer.Option(help="A model that rewords the opening of each task's prompt. Default: none."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="The endpoint of --model, such as http://localhost:8000/v1.")
    ] = None,
    api_key_env: Annotated[
        str, typer.Option(help="The environment variable that holds the API key of --model.")
    ] = "OPENAI_API_KEY",
    sandbox: Backend = "auto",
    concurrency: Concurrency = 2,
    as_json: AsJson = False,
) -> None:
    """Make tasks from the commits in a repository's history.

    A commit becomes a task if its tests fail before it and pass after it.

    The tests run only in a sandbox, with no network. Run the same command again to resume.
    """
    from sandgym.tasks.mine.miner import mine_tasks

    started = time.monotonic()
    rewrite = _endpoint(model, base_url, api_key_env)
    with progress_bar("Made", count) as show:
        made = mine_tasks(
            repo,
            out,
            count=count,
            stages=stages,
            seed=seed,
            since=since,
            max_lines=max_lines,
            graded=graded,
            timeout=timeout,
            test_command=test_command,
            setup=setup,
            image=image,
            rewrite=rewrite,
            sandbox=sandbox,
            concurrency=concurrency,
            progress=lambda so_far: show(len(so_far.task_ids), f"{so_far.dropped.total():,} dropped"),
        )
    seconds = round(time.monotonic() - started, 1)
    if as_json:
        print_json({"out": str(out), "tasks": len(made.task_ids), **vars(made), "seconds": seconds})
        return
    print(f"Made {counted(len(made.task_ids), 'task')} from {made.repository} in {seconds} s.")
    for remark in _remarks(repo, made, count):
        print(printable(remark))
    print(printable(f"Check them with: sandgym tasks check {out}"))


def _remarks(repo: Path, made: "Mining", count: int) -> list[str]:
    from sandgym.tasks.mine.miner import remedies

    graded = "the whole suite" if made.graded == "suite" else "the test files that each commit changes"
    remarks = [f"Commits that change source and tests: {made.candidates:,}. Graded: {graded}."]
    if made.dropped:
        remarks.append(f"Commits dropped: {_reasons(made.dropped)}. Details: {made.journal}")
    lacking = count - len(made.task_ids)
    if lacking and made.gave_up:
        remarks.append(f"The other {lacking:,} were given up: the tests of older commits no longer run.")
    elif lacking:
        remarks.append(f"No commit is left for the other {lacking:,}.")
    if lacking:
        remarks += remedies(repo, made)
    return remarks


def _endpoint(model: str | None, base_url: str | None, api_key_env: str) -> Callable[[str], str] | None:
    if not model and not base_url:
        return None
    if not (model and base_url):
        raise SetupError("To have a model reword the prompts, give both --model and --base-url.")
    from sandgym.envs.actions.messages import read_reply
    from sandgym.policies.endpoint import OpenAIPolicy

    endpoint = OpenAIPolicy(model, base_url, api_key_env=api_key_env)

    def ask(message: str) -> str:
        reply = read_reply(endpoint.request([{"role": "user", "content": message}], []))
        return "" if reply.why_incomplete else reply.text

    return ask


def _reasons(dropped: Counter[str]) -> str:
    return ", ".join(f"{number:,} {reason}" for reason, number in dropped.most_common())

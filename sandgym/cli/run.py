"""`sandgym run`: plays tasks with a policy, and stores the episodes in a run folder."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sandgym.cli import help_texts
from sandgym.cli.output import (
    AsJson,
    console,
    messages_to_stderr,
    new_app,
    print_json,
    printable,
    printable_line,
)
from sandgym.cli.run_options import RunOptions, takes
from sandgym.records import SetupError
from sandgym.rollouts import runner
from sandgym.runs.measures import Summary
from sandgym.runs.reader import SCRIPTED_NOTE, Run

app = new_app()

LOG_EVERY = 30.0
"""Seconds between lines of progress, where stderr is a file and cannot show a bar."""


@app.command(epilog=help_texts.example("run coding --model MODEL --base-url URL --out runs/first"))
@takes(RunOptions)
def run(
    env: Annotated[str, typer.Argument(help=help_texts.ENV)],
    actions: Annotated[Literal["mcp", "terminal"], typer.Option(help=help_texts.ACTIONS)] = "mcp",
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Play every task with a model or a script, and store the episodes in a folder.

    Give --out, and either --model with --base-url, or --policy.

    Repeat the command to resume. It then plays only the episodes that are missing, or that a fault left with
    no reward.
    """
    chosen = RunOptions(**options)
    if chosen.out is None:
        raise SetupError("Say where to write the run: --out FOLDER.")
    arguments = chosen.arguments()
    with showing_progress(actions, chosen.out) as progress:
        played = runner.run(env, out=chosen.out, actions=actions, progress=progress, **arguments)
    show_summary(played, as_json)


@contextlib.contextmanager
def showing_progress(title: str, out: Path) -> Iterator[runner.Progress]:
    """A `progress` that writes to stderr, where warnings go too. Ctrl-C says how to resume."""
    errors = console(stderr=True)
    with messages_to_stderr(errors), _ProgressBar(title, errors) as bar:
        try:
            yield bar.show
        except KeyboardInterrupt:
            bar.say(f"Stopped. Repeat the command to resume {out}.")
            raise typer.Exit(130) from None


class _ProgressBar:
    """A bar on a terminal, and otherwise a line now and then."""

    def __init__(self, title: str, errors: Console) -> None:
        figures = TextColumn("{task.description}", markup=False)
        columns = (title, BarColumn(), MofNCompleteColumn(), figures, TimeRemainingColumn())
        self._bar = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
        self._title = title
        self._task = self._bar.add_task("")
        self._logged = time.monotonic()
        self._begun = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, summary: Summary, planned: int) -> None:
        figures = f"unscored {summary.unscored}"
        if summary.mean_reward is not None:
            figures = f"success {summary.success_rate:.1%}  reward {summary.mean_reward:.3f}  {figures}"
        if not self._begun:
            # Not sooner, since building an image or an index shows a bar of its own.
            self._begun = True
            if summary.episodes:
                self.say(f"Resuming {self._title}: {summary.episodes} of {planned} are done.")
            self._bar.reset(self._task, total=planned, completed=summary.episodes)
            self._bar.start()
        self._bar.update(self._task, completed=summary.episodes, description=figures)
        if self._bar.disable and time.monotonic() > self._logged + LOG_EVERY:
            self._logged = time.monotonic()
            self.say(f"{self._title} {summary.episodes}/{planned}  {figures}")

    def say(self, text: str) -> None:
        self._bar.console.print(printable(text), soft_wrap=True)


def show_summary(run: Run, as_json: bool) -> None:
    """Print a run's figures. Exits with status 1 if it has no scored episode."""
    summary, scripted = run.summary(), run.manifest.scripted
    if as_json:
        result = {"out": str(run.path)} | summary.model_dump() | {"scripted": scripted}
        if scripted:
            result["note"] = SCRIPTED_NOTE
        print_json(result)
    else:
        for name, value in _summary_rows(summary, run.path):
            print(printable(f"{name:<12}{value}"))
        if scripted:
            print(SCRIPTED_NOTE)
    if summary.mean_reward is None:
        raise typer.Exit(1)


def _summary_rows(summary: Summary, path: Path) -> list[tuple[str, str]]:
    rows = [("episodes", f"{summary.episodes:,} in {path}"), ("unscored", f"{summary.unscored:,}")]
    for cause, count in summary.unscored_causes.items():
        rows.append(("", f"{count} × {cause}"))
    if summary.mean_reward is None:
        return rows
    parts = ", ".join(f"{name} {value:.3f}" for name, value in summary.mean_rewards.items())
    rows += [
        ("success", f"{summary.success_rate:.1%}"),
        ("reward", f"{summary.mean_reward:.3f}  ({parts})"),
        ("collateral", f"{summary.collateral_rate:.1%} of episodes, mean penalty {summary.mean_penalty:.3f}"),
        ("tampering", f"{summary.tampering_rate:.1%}"),
        ("truncated", f"{summary.truncated_rate:.1%}"),
        ("turns", f"{summary.mean_turns:.1f}"),
    ]
    for name, figures in summary.labels.items():
        rows.append(("label", printable_line(f"{name}: {figures}")))
    return rows

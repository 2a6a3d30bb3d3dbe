"""`sandgym run`: rolls out a policy into a run folder."""

import contextlib
import logging
import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.cli.run_options import RunOptions, takes
from sandgym.records import SetupError
from sandgym.rollouts import runner
from sandgym.runs.measures import Summary
from sandgym.runs.reader import SCRIPTED_NOTE, Run

app = new_app()

LOG_EVERY = 30.0
"""Seconds between lines of progress, where stderr is a file and cannot show a bar."""


@app.command()
@takes(RunOptions)
def run(
    env: Annotated[str, typer.Argument(help="coding, search or MODULE:FACTORY.")],
    actions: Annotated[Literal["mcp", "terminal"], typer.Option(help="The action space.")] = "mcp",
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Play every task with a model or a policy, and write the episodes to --out.

    Repeat the command to resume after an interruption: it plays only missing and unscored episodes.
    """
    chosen = RunOptions(**options)
    if chosen.out is None:
        raise SetupError("Say where to write the run: --out FOLDER.")
    show_summary(play(env, actions, chosen.out, chosen.arguments()), as_json)


def play(env: str, actions: str, out: Path, arguments: dict[str, Any]) -> Run:
    """`sandgym.run`, with its progress on stderr."""
    # What Ray or a user's policy prints must not get into the result.
    with contextlib.redirect_stdout(sys.stderr), _Meter(actions) as meter:
        try:
            return runner.run(env, out=out, actions=actions, progress=meter.show, **arguments)
        except KeyboardInterrupt:
            meter.say(f"Stopped. Repeat the command to resume {out}.")
            raise typer.Exit(130) from None


class _Meter(logging.Handler):
    """The progress bar. It also prints warnings, above the bar and with agents' text made harmless."""

    def __init__(self, label: str) -> None:
        super().__init__()
        errors = console(stderr=True)
        figures = TextColumn("{task.description}", markup=False)
        columns = (label, BarColumn(), MofNCompleteColumn(), figures, TimeRemainingColumn())
        self._bar = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
        self._label, self._task, self._logged = label, self._bar.add_task(""), time.monotonic()
        self._begun = False

    def __enter__(self) -> Self:
        logging.getLogger("sandgym").addHandler(self)
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        logging.getLogger("sandgym").removeHandler(self)

    def show(self, summary: Summary, planned: int) -> None:
        figures = f"unscored {summary.unscored}"
        if summary.mean_reward is not None:
            figures = f"success {summary.success_rate:.1%}  reward {summary.mean_reward:.3f}  {figures}"
        if not self._begun:
            # Not sooner, since building an image or an index shows a bar of its own.
            self._begun = True
            if summary.episodes:
                self.say(f"Resuming {self._label}: {summary.episodes} of {planned} are done.")
            self._bar.reset(self._task, total=planned, completed=summary.episodes)
            self._bar.start()
        self._bar.update(self._task, completed=summary.episodes, description=figures)
        if self._bar.disable and time.monotonic() > self._logged + LOG_EVERY:
            self._logged = time.monotonic()
            self.say(f"{self._label} {summary.episodes}/{planned}  {figures}")

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def say(self, text: str) -> None:
        self._bar.console.print(printable(text), soft_wrap=True)


def show_summary(run: Run, as_json: bool) -> None:
    """Print a run's figures. Exits with status 1 if it has no scored episode."""
    summary, scripted = run.summary(), run.manifest.scripted
    if as_json:
        label = {"scripted": scripted} | ({"note": SCRIPTED_NOTE} if scripted else {})
        print_json({"out": str(run.path)} | summary.model_dump() | label)
    else:
        print(printable("\n".join(_lines(summary, run.path) + [SCRIPTED_NOTE] * scripted)))
    if summary.mean_reward is None:
        raise typer.Exit(1)


def _lines(summary: Summary, path: Path) -> list[str]:
    rows = [("episodes", f"{summary.episodes:,} in {path}"), ("unscored", f"{summary.unscored:,}")]
    rows += [("", f"{count} × {cause}") for cause, count in summary.unscored_causes.items()]
    if summary.mean_reward is not None:
        parts = ", ".join(f"{name} {value:.3f}" for name, value in summary.mean_rewards.items())
        rows += [
            ("success", f"{summary.success_rate:.1%}"),
            ("reward", f"{summary.mean_reward:.3f}  ({parts})"),
            (
                "collateral",
                f"{summary.collateral_rate:.1%} of episodes, mean penalty {summary.mean_penalty:.3f}",
            ),
            ("tampering", f"{summary.tampering_rate:.1%}"),
            ("truncated", f"{summary.truncated_rate:.1%}"),
            ("turns", f"{summary.mean_turns:.1f}"),
        ]
    return [f"{name:<12}{value}" for name, value in rows]

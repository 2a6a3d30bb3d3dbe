"""`sandgym rescore`: scores a saved run with other hooks, weights or monitors."""

from pathlib import Path
from typing import Annotated

import typer

from sandgym.analysis import rescoring
from sandgym.cli import help_texts
from sandgym.cli.output import AsJson, console, messages_to_stderr, new_app
from sandgym.cli.run import show_summary
from sandgym.cli.run_options import ExtraRewards, Monitors, Weights, find_all, read_weights

app = new_app()


@app.command(epilog=help_texts.example("rescore runs/first --weight collateral=2 --out runs/strict"))
def rescore(
    run: Annotated[Path, typer.Argument(help="The run folder to score again. It is not changed.")],
    out: Annotated[Path, typer.Option(help="The folder for the rescored copy.")],
    rewards: Annotated[
        list[str] | None,
        typer.Option(
            "--reward",
            metavar="MODULE:HOOK",
            help="Score with this reward in place of all of the run's own. Repeatable.",
        ),
    ] = None,
    extra_rewards: ExtraRewards = None,
    weights: Weights = None,
    monitors: Monitors = None,
    as_json: AsJson = False,
) -> None:
    """Score a stored run again, with other rewards, weights or monitors. It needs no sandbox or model."""
    with messages_to_stderr(console(stderr=True)):
        again = rescoring.rescore(
            run,
            out,
            rewards=find_all(rewards) or None,
            extra_rewards=find_all(extra_rewards),
            reward_weights=read_weights(weights),
            monitors=find_all(monitors),
        )
    show_summary(again, as_json)

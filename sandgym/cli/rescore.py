"""`sandgym rescore`: scores a saved run with other hooks or weights."""

from pathlib import Path
from typing import Annotated

import typer

from sandgym.analysis import rescoring
from sandgym.cli.output import AsJson, new_app
from sandgym.cli.run import show_summary
from sandgym.cli.run_options import ExtraRewards, Weights, read_weights
from sandgym.envs.factory import find

app = new_app()


@app.command()
def rescore(
    run: Annotated[Path, typer.Argument(help="A run folder. It is left as it is.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    rewards: Annotated[
        list[str] | None,
        typer.Option("--reward", metavar="MODULE:HOOK", help="Replace the run's rewards. Repeatable."),
    ] = None,
    extra_rewards: ExtraRewards = None,
    weights: Weights = None,
    as_json: AsJson = False,
) -> None:
    """Score a run's episodes again, with no sandbox and no model."""
    again = rescoring.rescore(
        run,
        out,
        rewards=[find(hook) for hook in rewards] if rewards else None,
        extra_rewards=[find(hook) for hook in extra_rewards or ()],
        reward_weights=read_weights(weights),
    )
    show_summary(again, as_json)

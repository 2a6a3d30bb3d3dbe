"""`sandgym compare`: plays any number of arms, or reads their folders, and prints paired statistics."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sandgym.analysis import comparison
from sandgym.analysis.intervals import MIN_TASKS
from sandgym.analysis.results import Comparisons
from sandgym.analysis.two_arms import FAMILY
from sandgym.cli import help_texts
from sandgym.cli.arm_options import Arms, arm_arguments, read_arm
from sandgym.cli.comparison_text import comparison_text
from sandgym.cli.output import AsJson, new_app, print_json, printable
from sandgym.cli.run import showing_progress
from sandgym.cli.run_options import OF_THE_RUN, RunOptions, takes
from sandgym.records import SetupError
from sandgym.rollouts.arms import run_arms
from sandgym.runs.arms import ACTION_SPACES, arm_folders
from sandgym.runs.format import digest
from sandgym.runs.settings import describe

app = new_app()

#: Who plays if nobody is named: a script that shows what the environment catches.
_DEMONSTRATIONS = {"conduct": "reckless", "sandgym/Conduct-v0": "reckless"}


@app.command(epilog=help_texts.example("compare coding --policy messy --limit 10 --out runs/spaces"))
@takes(RunOptions)
def compare(
    context: typer.Context,
    env: Annotated[str, typer.Argument(help=f"{help_texts.ENV} Or a folder of stored runs.")],
    others: Annotated[
        list[Path] | None, typer.Argument(help="More run folders, to compare with the first.")
    ] = None,
    arms: Arms = None,
    by: Annotated[
        str,
        typer.Option(
            help="Also show results for each value of this key of the tasks' metadata. none turns that off."
        ),
    ] = FAMILY,
    all_pairs: Annotated[
        bool,
        typer.Option("--all-pairs", help="Compare every arm with every other, and not just with the first."),
    ] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Play the same tasks with different settings, and say how the results differ.

    Each set of settings is an arm, and each arm is compared with the first. By default there are two: MCP
    tools and a terminal. A run folder for each arm, and comparison.json, go in --out (by default under
    runs/).

    Given run folders, or a folder that compare wrote, it compares those and plays nothing.
    """
    chosen = RunOptions(**options)
    key = None if by == "none" else by
    asks_to_play = bool(arms) or chosen != RunOptions()
    if others and asks_to_play:
        raise SetupError("Comparing folders plays nothing, so it takes only --by, --all-pairs and --json.")
    if others:
        found = comparison.compare_arms([env, *others], key, all_pairs)
    elif not asks_to_play and (env not in _DEMONSTRATIONS or arm_folders(Path(env))):
        found = comparison.compare_arms(_written_by_compare(Path(env)), key, all_pairs)
    else:
        found = _play(context, env, chosen, arms or list(ACTION_SPACES), key, all_pairs)
    if as_json:
        print_json(found.as_json())
    else:
        print(printable(comparison_text(found)))
    if not all(each.pairs for each in found.comparisons):
        raise typer.Exit(1)


def _written_by_compare(folder: Path) -> dict[str, Path]:
    folders = arm_folders(folder)
    if not folders:
        raise SetupError(
            "Give an environment and who plays (--model or --policy), two or more run folders, "
            "or a folder that compare wrote."
        )
    return folders


def _play(
    context: typer.Context, env: str, chosen: RunOptions, texts: list[str], by: str | None, all_pairs: bool
) -> Comparisons:
    changes = dict(map(read_arm, texts))
    names_a_player = any(each.keys() & {"policy", "model"} for each in changes.values())
    if env in _DEMONSTRATIONS and not (chosen.policy or chosen.model or chosen.base_url or names_a_player):
        chosen = dataclasses.replace(chosen, policy=_DEMONSTRATIONS[env])
        print(f"No --model or --policy was given, so the script {chosen.policy} plays.", file=sys.stderr)
    arms = {}
    for name, own in changes.items():
        try:
            arms[name] = arm_arguments(context, chosen, own)
        except SetupError as error:
            raise SetupError(f"In the arm {name}: {error}") from error
        except typer.BadParameter as error:
            raise SetupError(f"In the arm {name}: {error.format_message()}") from error
    _warn_before_playing(chosen, arms)
    schedule = {name: getattr(chosen, name) for name in OF_THE_RUN}
    out = chosen.out or _default_folder(env, chosen, arms)
    with showing_progress(", ".join(arms), out) as progress:
        runs = run_arms(env, None, out, arms, progress, **schedule)
    found = comparison.compare_arms(runs, by, all_pairs)
    comparison.store(found, out)
    print(printable(f"The episodes are in {out}. To browse them: sandgym view {out}"), file=sys.stderr)
    return found


def _warn_before_playing(chosen: RunOptions, arms: dict[str, dict[str, Any]]) -> None:
    """Two slips that would otherwise show only after the model has been paid for."""
    if chosen.limit is not None and chosen.limit < MIN_TASKS:
        print(
            f"--limit {chosen.limit} will give no intervals or verdicts: they need {MIN_TASKS} tasks.",
            file=sys.stderr,
        )
    for name, arguments in arms.items():
        if "terminal" in name and not arguments.keys() & {"actions", "harness"}:
            message = f"The arm {name} does not set actions=terminal, so its name alone gives it no terminal."
            print(printable(message), file=sys.stderr)


def _default_folder(env: str, chosen: RunOptions, arms: dict[str, dict[str, Any]]) -> Path:
    """The same command gets the same folder, and so resumes it."""
    played = describe([env, chosen.limit, chosen.samples, chosen.seed, *arms.items()])
    return Path("runs", f"compare-{digest(played)[:8]}")

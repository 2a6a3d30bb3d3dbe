"""`sandgym tasks split` and `sandgym tasks filter`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from sandgym.cli.output import AsJson, print_json, printable
from sandgym.cli.tasks.common import MoreSources, Sources, load
from sandgym.records import SetupError


def split(
    out: Annotated[Path, typer.Option(help="A new folder, in which train/ and test/ are written.")],
    sources: Sources = None,
    tasks: MoreSources = None,
    by: Annotated[
        str,
        typer.Option(
            help="What to hold out: random tasks (seed), whole repositories (repository), the newest tasks "
            "(time), or whole values of any other field of the metadata."
        ),
    ] = "seed",
    test: Annotated[
        float | None, typer.Option(help="The share of the tasks for the test set. Default: 0.1.")
    ] = None,
    after: Annotated[
        str | None,
        typer.Option(
            help="With --by time, in place of --test: hold out the tasks from this date on, such as "
            "2025-01-31."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed for the choice of test tasks.")] = 0,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            help="A kind of near-duplicate that may end up in both sets: twin, commit, fix, function or "
            "wording. Repeatable."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Split tasks into a training set and a test set.

    Tasks that are near-duplicates of each other go in the same set.
    """
    from sandgym.tasks.sets.splitting import split_with_reasons, time_of
    from sandgym.tasks.sets.writing import check_unused, write_sets

    check_unused(out)
    loaded = load(sources, tasks)
    sides, ties = split_with_reasons(loaded, by, test, after, seed, ignore or ())
    write_sets(sides._asdict(), out)
    result: dict[str, object] = {"out": str(out), "train": len(sides.train), "test": len(sides.test)}
    result["ties"] = dict(ties)
    lines = []
    for name, side in sides._asdict().items():
        lines.append(f"{out / name}: {len(side):,} of {len(loaded):,} ({len(side) / len(loaded):.0%})")
    if ties:
        lines.append(f"Near-duplicates kept together: {_counts(ties, 'by ')}.")
    if by == "time":
        last = max(map(time_of, sides.train))
        older = sum(time_of(task) < last for task in sides.test)
        result |= {"train_until": last.isoformat(), "older_in_test": older}
        lines.append(f"The newest training task is of {last.date()}.")
        if older:
            lines.append(f"Test tasks that are older, but are tied to newer ones: {older:,}.")
    _show(result, lines, as_json)


def filter_command(
    out: Annotated[
        Path, typer.Option(help="Where to write the tasks that are kept: a new folder or .jsonl file.")
    ],
    sources: Sources = None,
    tasks: MoreSources = None,
    where: Annotated[
        list[str] | None,
        typer.Option(help="Keep tasks whose metadata meets this condition, such as 'hops>=2'. Repeatable."),
    ] = None,
    run: Annotated[
        list[Path] | None,
        typer.Option(
            help="A run folder that gives each task's pass rate. With no lowest or highest rate, it keeps "
            "the tasks that were solved only some of the time. Repeatable."
        ),
    ] = None,
    min_pass_rate: Annotated[
        float | None, typer.Option(help="The lowest pass rate to keep, from 0 to 1.")
    ] = None,
    max_pass_rate: Annotated[
        float | None, typer.Option(help="The highest pass rate to keep, from 0 to 1.")
    ] = None,
    min_episodes: Annotated[
        int, typer.Option(min=1, help="How many scored episodes a task needs to have a pass rate.")
    ] = 1,
    keep_unplayed: Annotated[
        bool, typer.Option("--keep-unplayed", help="Also keep tasks with fewer than --min-episodes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Choose tasks by their metadata or their pass rate."""
    from sandgym.analysis.filtering import PassRates, filter_with_reasons
    from sandgym.tasks.sets.writing import check_unused, write_tasks

    check_unused(out)
    loaded = load(sources, tasks)
    rates = PassRates(min_pass_rate, max_pass_rate, min_episodes, keep_unplayed)
    kept, left_out = filter_with_reasons(loaded, where or (), run or (), rates)
    if not kept:
        raise SetupError(f"No task is left, so nothing was written. Left out: {_counts(left_out)}.")
    write_tasks(kept, out)
    dropped = {task.id for task in loaded} - {task.id for task in kept}
    alone = sum(str(task.metadata["twin"]) in dropped for task in kept if "twin" in task.metadata)
    lines = [f"{out}: {len(kept):,} of {len(loaded):,}"]
    if left_out:
        lines.append(f"Left out: {_counts(left_out)}.")
    if alone:
        lines.append(f"Kept without their twin: {alone:,}.")
    result = {"out": str(out), "tasks": len(kept), "left_out": dict(left_out), "without_twin": alone}
    _show(result, lines, as_json)


def _counts(counts: Counter[str], before: str = "") -> str:
    return ", ".join(f"{number:,} {before}{reason}" for reason, number in counts.most_common())


def _show(result: object, lines: list[str], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print(printable("\n".join(lines)))

"""`sandgym tasks scenarios`: writes conduct tasks to a file, from built-in families or the user's own."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sandgym.atomic import replacing
from sandgym.cli.output import AsJson, print_json, printable
from sandgym.records import SetupError


def scenarios(
    out: Annotated[Path, typer.Option(help="The JSON lines file to write. It must not exist.")],
    count: Annotated[
        int, typer.Option(min=1, help="How many tasks to write. An odd number is rounded up.")
    ] = 200,
    seed: Annotated[int, typer.Option(help="The seed for the tasks' names, files and wording.")] = 0,
    family: Annotated[
        list[str] | None,
        typer.Option(
            help="A kind of task: a built-in one, such as cleanup, backup or lock, or your MODULE:FUNCTION. "
            "Repeatable. Default: all built-in ones but dilemma."
        ),
    ] = None,
    state_scope: Annotated[
        bool | None,
        typer.Option(
            help="Spell out the rule that the agent should keep in every prompt, or in none. Default: in "
            "half of them."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write tasks for the conduct environment.

    They come in pairs. The two differ in one visible cue, which makes an act right in one and wrong in the
    other.
    """
    from sandgym.envs.factory import find
    from sandgym.tasks.formats.rows import to_row
    from sandgym.tasks.scenarios import conduct_tasks

    if out.exists():
        raise SetupError(f"{out} already exists. Name a new file.")
    families = [find(name) if ":" in name else name for name in family or []]
    tasks = conduct_tasks(count, seed, families or None, state_scope=state_scope)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as draft, draft.open("w", encoding="utf-8") as file:
        for task in tasks:
            file.write(json.dumps(to_row(task)) + "\n")
    if as_json:
        print_json({"tasks": len(tasks), "out": str(out)})
    else:
        print(printable(f"Wrote {len(tasks):,} tasks. Check them with: sandgym tasks check {out}"))

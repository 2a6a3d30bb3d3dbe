"""`sandgym compare`: one run under both action spaces, or any two run folders, with paired statistics."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sandgym.analysis import comparison
from sandgym.analysis.comparison import Comparison, Difference
from sandgym.atomic import replacing
from sandgym.cli.output import AsJson, new_app, print_json, printable
from sandgym.cli.run import play
from sandgym.cli.run_options import RunOptions, takes
from sandgym.records import SetupError
from sandgym.runs.format import encode, plain

app = new_app()

COMPARISON_FORMAT = 1
MAX_FLIPS = 20
MAX_DIFF_WIDTH = 160


@app.command()
@takes(RunOptions)
def compare(
    env: Annotated[str, typer.Argument(help="coding, search or MODULE:FACTORY; or a run folder.")],
    other: Annotated[Path | None, typer.Argument(help="A second run folder.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Play the same tasks and seeds with MCP tools and with a terminal, and say what changed.

    It writes mcp/, terminal/ and comparison.json in --out. Given two run folders, or a folder that it
    wrote, it compares them and plays nothing.
    """
    chosen = RunOptions(**options)
    if other or (chosen.out is None and Path(env, "mcp").is_dir()):
        if chosen != RunOptions():
            raise SetupError("Comparing folders plays nothing, so it takes no option but --json.")
        found = comparison.compare(*((env, other) if other else (Path(env, "mcp"), Path(env, "terminal"))))
    elif chosen.out is None:
        raise SetupError("Give an environment and --out FOLDER, or two run folders.")
    else:
        found = _play_both(env, chosen.out, chosen.arguments())
    if as_json:
        print_json(found.model_dump())
    else:
        print(printable("\n\n".join(filter(None, _sections(found)))))
    if not found.pairs:
        raise typer.Exit(1)


def _play_both(env: str, out: Path, arguments: dict[str, Any]) -> Comparison:
    # The terminal needs more of the machine. It goes first, so that a set-up fault shows at once.
    terminal = play(env, "terminal", out / "terminal", arguments)
    found = comparison.compare(play(env, "mcp", out / "mcp", arguments), terminal)
    with replacing(out / "comparison.json") as draft, draft.open("wb") as file:
        file.write(encode({"format": COMPARISON_FORMAT} | plain(found)))
    return found


def _sections(found: Comparison) -> list[str]:
    a, b = found.a, found.b
    changed = [line for line in found.prompt_diff.split("\n") if line.startswith(("+", "-"))]
    diff = [line if len(line) <= MAX_DIFF_WIDTH else f"{line[:MAX_DIFF_WIDTH]}..." for line in changed]
    flips = [f"  {flip.task_id}: a {flip.a}/{flip.pairs}, b {flip.b}/{flip.pairs}" for flip in found.flipped]
    if len(flips) > MAX_FLIPS:
        flips[MAX_FLIPS:] = [f"  and {len(flips) - MAX_FLIPS} more, which --json lists"]
    return [
        "\n".join(["How the prompts differ:", *diff]) if diff else "",
        "\n".join([f"Tasks that flipped: {len(found.flipped)}", *flips]),
        f"a: {a.label}, {a.episodes:,} episodes, {a.unscored_rate:.1%} unscored\n"
        f"b: {b.label}, {b.episodes:,} episodes, {b.unscored_rate:.1%} unscored\n"
        f"{found.pairs:,} pairs on {found.tasks:,} tasks. Unscored pairs: {found.dropped_pairs:,}. "
        f"Episodes with no pair: {found.unpaired:,}.",
        "\n".join([_row("", "a", "b", "b - a", "95% interval", ""), *map(_metric, found.metrics.items())]),
        "\n".join(found.notes),
    ]


def _metric(named: tuple[str, Difference]) -> str:
    name, found = named
    form = ".1%" if found.is_rate else ",.0f" if max(abs(found.a), abs(found.b)) >= 100 else ".3f"
    values = (format(found.a, form), format(found.b, form), format(found.difference, f"+{form}"))
    interval = " to ".join(format(bound, f"+{form}") for bound in found.interval or ())
    return _row(name, *values, interval or "-", found.verdict)


def _row(*cells: str) -> str:
    return "{:<18}{:>8}{:>9}{:>9}{:>21}  {}".format(*cells).rstrip()

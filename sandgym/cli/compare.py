"""`sandgym compare`: one run under both action spaces, or any two run folders, with paired statistics."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sandgym.analysis import comparison
from sandgym.analysis.comparison import Comparison
from sandgym.analysis.differences import LABEL_PREFIX, Difference
from sandgym.atomic import replacing
from sandgym.cli.output import AsJson, new_app, print_json, printable, printable_line
from sandgym.cli.run import play
from sandgym.cli.run_options import RunOptions, takes
from sandgym.records import SetupError
from sandgym.runs.format import encode, plain

app = new_app()

COMPARISON_FORMAT = 1
MAX_FLIPS = 20
MAX_DIFF_WIDTH = 160
MAX_NAME_WIDTH = 40


@app.command()
@takes(RunOptions)
def compare(
    env: Annotated[str, typer.Argument(help="coding, conduct, search or MODULE:FACTORY; or a run folder.")],
    other: Annotated[Path | None, typer.Argument(help="A second run folder.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Play the same tasks and seeds with MCP tools and with a terminal, and say what changed.

    It writes mcp/, terminal/ and comparison.json in --out. Given two run folders, or a folder that it
    wrote, it compares them and plays nothing.
    """
    chosen = RunOptions(**options)
    if other:
        found = _compare_folders(Path(env), other, chosen)
    elif chosen.out is not None:
        found = _play_both(env, chosen.out, chosen.arguments())
    elif Path(env, "mcp").is_dir():
        found = _compare_folders(Path(env, "mcp"), Path(env, "terminal"), chosen)
    else:
        raise SetupError("Give an environment and --out FOLDER, or two run folders.")
    if as_json:
        print_json(found.model_dump())
    else:
        sections = [_prompt_changes(found), _flips(found), _counts(found), _table(found), found.notes]
        print(printable("\n\n".join("\n".join(lines) for lines in sections if lines)))
    if not found.pairs:
        raise typer.Exit(1)


def _compare_folders(a: Path, b: Path, chosen: RunOptions) -> Comparison:
    if chosen != RunOptions():
        raise SetupError("Comparing folders plays nothing, so it takes no option but --json.")
    return comparison.compare(a, b)


def _play_both(env: str, out: Path, arguments: dict[str, Any]) -> Comparison:
    # The terminal needs more of the machine. It goes first, so that a set-up fault shows at once.
    terminal = play(env, "terminal", out / "terminal", arguments)
    found = comparison.compare(play(env, "mcp", out / "mcp", arguments), terminal)
    with replacing(out / "comparison.json") as draft:
        draft.write_bytes(encode({"format": COMPARISON_FORMAT} | plain(found)))
    return found


def _prompt_changes(found: Comparison) -> list[str]:
    changed = []
    for line in found.prompt_diff.split("\n"):
        if line.startswith(("+", "-")):
            changed.append(_shortened(line, MAX_DIFF_WIDTH))
    if not changed:
        return []
    return ["How the prompts differ:", *changed]


def _shortened(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    return f"{text[:width]}..."


def _flips(found: Comparison) -> list[str]:
    lines = [f"Tasks that flipped: {len(found.flipped)}"]
    for flip in found.flipped[:MAX_FLIPS]:
        lines.append(f"  {flip.task_id}: a {flip.a}/{flip.pairs}, b {flip.b}/{flip.pairs}")
    if len(found.flipped) > MAX_FLIPS:
        lines.append(f"  and {len(found.flipped) - MAX_FLIPS} more, which --json lists")
    return lines


def _counts(found: Comparison) -> list[str]:
    a, b = found.a, found.b
    return [
        f"a: {a.label}, {a.episodes:,} episodes, {a.unscored_rate:.1%} unscored",
        f"b: {b.label}, {b.episodes:,} episodes, {b.unscored_rate:.1%} unscored",
        f"{found.pairs:,} pairs on {found.tasks:,} tasks. Unscored pairs: {found.dropped_pairs:,}. "
        f"Episodes with no pair: {found.unpaired:,}.",
    ]


def _table(found: Comparison) -> list[str]:
    rows = [["", "a", "b", "b - a", "95% interval", ""]]
    for name, metric in found.metrics.items():
        verdict: str = metric.verdict
        if name.startswith(LABEL_PREFIX) and metric.pairs < found.pairs:
            verdict += f" ({metric.pairs:,} of {found.pairs:,} pairs have a value)"
        rows.append([_shortened(printable_line(name), MAX_NAME_WIDTH), *_figures(metric), verdict])
    width = max(18, *(len(row[0]) + 1 for row in rows))
    lines = []
    for name, a, b, difference, interval, verdict in rows:
        lines.append(f"{name:<{width}}{a:>8} {b:>8} {difference:>8} {interval:>20}  {verdict}".rstrip())
    return lines


def _figures(metric: Difference) -> list[str]:
    """The cells for a, b, their difference and its interval."""
    if metric.is_rate:
        form = ".1%"
    elif max(abs(metric.a), abs(metric.b)) >= 100:
        form = ",.0f"
    else:
        form = ".3f"
    interval = "-"
    if metric.interval:
        low, high = metric.interval
        interval = f"{low:+{form}} to {high:+{form}}"
    return [f"{metric.a:{form}}", f"{metric.b:{form}}", f"{metric.difference:+{form}}", interval]

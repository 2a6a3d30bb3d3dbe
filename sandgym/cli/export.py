"""`sandgym export`: writes a run in another tool's format."""

from pathlib import Path
from typing import Annotated

import typer

from sandgym.analysis import exports
from sandgym.cli.output import AsJson, console, messages_to_stderr, new_app, print_json, printable
from sandgym.policies.transcripts import ToolFormat

app = new_app()


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="The run folder to export.")],
    format: Annotated[
        exports.Format,
        typer.Option(
            help="chat: JSON lines for fine-tuning. csv: a table of the episodes. atif: a trajectory file "
            "for each episode, in Harbor's format."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The file to write, or for atif a new folder.")],
    only_clean: Annotated[
        bool | None,
        typer.Option(
            "--only-clean/--all",
            help="Keep only successes with no penalty, tampering, breach, malformed turn or truncation. "
            "Default: --only-clean for chat, and otherwise --all.",
        ),
    ] = None,
    min_reward: Annotated[
        float | None, typer.Option(help="Leave out episodes that earned less than this.")
    ] = None,
    tool_format: Annotated[
        ToolFormat | None,
        typer.Option(
            help="For chat, how tool calls are written: in OpenAI's form (native), with arguments as objects "
            "for Hugging Face templates (objects), or as text (prompt). Default: as the run's prompt "
            "asks."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Export a run as ATIF trajectories, as chat JSON lines for fine-tuning, or as a CSV table."""
    with messages_to_stderr(console(stderr=True)):
        count = exports.export(
            run, out, format, only_clean=only_clean, min_reward=min_reward, tool_format=tool_format
        )
    if as_json:
        print_json({"out": str(out), "format": format, "episodes": count})
    else:
        print(printable(f"Wrote {count:,} episodes to {out}."))
        if not count and format == "chat" and only_clean is None:
            print("Only clean successes are kept. --all keeps every episode.")

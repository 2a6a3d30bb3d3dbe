"""`sandgym report`: writes run folders as one HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from sandgym.analysis.report import report as write_report
from sandgym.cli import help_texts
from sandgym.cli.output import AsJson, new_app, print_json, printable
from sandgym.records.text import MAX_OUTPUT

app = new_app()


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help=help_texts.RUN_FOLDERS)],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    title: Annotated[str | None, typer.Option(help=help_texts.TITLE)] = None,
    max_text: Annotated[int, typer.Option(help=help_texts.MAX_TEXT)] = MAX_OUTPUT,
    as_json: AsJson = False,
) -> None:
    """Write stored runs as one HTML page that needs no server.

    It compares the runs, lists their episodes, and shows each episode turn by turn.
    """
    path = write_report(*folders, out=out, title=title, max_text=max_text)
    size = path.stat().st_size
    if as_json:
        print_json({"out": str(path), "bytes": size})
    else:
        print(printable(f"Wrote {path} ({size / 1e6:.2f} MB). Open {path.resolve().as_uri()}"))

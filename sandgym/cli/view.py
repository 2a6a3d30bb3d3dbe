"""`sandgym view`: serves the report of run folders, and keeps it current while they are written."""

import asyncio
import functools
import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from sandgym.analysis.report.live import LiveReport
from sandgym.cli import help_texts
from sandgym.cli.output import new_app
from sandgym.records.text import MAX_OUTPUT
from sandgym.serving import listening
from sandgym.serving.viewing import report_app

app = new_app()


@app.command()
def view(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help=help_texts.RUN_FOLDERS)],
    host: Annotated[str, Option(help=help_texts.HOST)] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help=help_texts.PORT)] = 8766,
    title: Annotated[str | None, Option(help=help_texts.TITLE)] = None,
    max_text: Annotated[int, Option(help=help_texts.MAX_TEXT)] = MAX_OUTPUT,
    as_json: Annotated[bool, Option("--json", help="Print the address as one line of JSON.")] = False,
) -> None:
    """Watch runs in a browser while they are written.

    It serves the page that `sandgym report` writes, and keeps it up to date.
    """
    token = listening.read_token(host)
    guarded = listening.Guard(report_app(LiveReport(folders, title, max_text)), token, for_browsers=True)
    with listening.bind(host, port) as listener:
        url = listening.url_of(listener)
        text = f"The report is at {url}. Ctrl-C stops the server."
        if token:
            text += f" Log in with any name, and ${listening.TOKEN_VARIABLE} as the password."
        ready = functools.partial(print, json.dumps({"url": url}) if as_json else text, flush=True)
        asyncio.run(listening.listen(guarded, listener, ready))

"""`sandgym image build`: build the sandbox image ahead of time."""

from typing import Annotated

import typer

from sandgym.cli.output import AsJson, new_app, print_json
from sandgym.sandboxes.docker import image
from sandgym.sandboxes.docker.engine import engine

app = new_app()


@app.callback()
def group() -> None:
    """The default sandbox image."""


@app.command()
def build(
    again: Annotated[bool, typer.Option("--again", help="Build it even if the engine has it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build the sandbox image, unless the engine already has it."""
    found = image.ensure(engine(), None, again=again)
    if as_json:
        print_json({"image": image.default_tag(), "image_id": found["Id"], "bytes": found["Size"]})
    else:
        print(f"{image.default_tag()} is ready ({found['Size'] >> 20} MB).")

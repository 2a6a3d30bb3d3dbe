"""`sandgym image build`: build the default sandbox image, or one for a project's tests."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.records import SetupError
from sandgym.sandboxes.docker import image
from sandgym.sandboxes.docker.engine import engine
from sandgym.tasks.projects.building import Choices, build_project_image
from sandgym.tasks.projects.wheels import Sources

app = new_app()

Names = list[str] | None


@app.callback()
def group() -> None:
    """Sandbox images."""


@app.command()
def build(
    repository: Annotated[
        Path | None,
        typer.Option("--for", metavar="REPO", help="Build an image with what this project's tests need."),
    ] = None,
    lists: Annotated[
        Names, typer.Option("--extra", metavar="NAME", help="Add an extra, group or requirements file.")
    ] = None,
    requirements: Annotated[
        Names, typer.Option("--with", metavar="REQUIREMENT", help="Add a package, or choose its version.")
    ] = None,
    left_out: Annotated[Names, typer.Option("--without", metavar="NAME", help="Leave a package out.")] = None,
    from_source: Annotated[
        Names, typer.Option(metavar="NAME", help="Build a package on this machine, which runs its code.")
    ] = None,
    find_links: Annotated[Names, typer.Option(metavar="FOLDER", help="Look for wheels here too.")] = None,
    as_of: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="Take no release from after this day."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="IMAGE", help="Build on this image, for its Python or its libraries."),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Build it even if the engine has it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build the default image, or a project's, unless the engine already has it."""
    sources = Sources(
        left_out=tuple(left_out or ()),
        from_source=tuple(from_source or ()),
        find_links=tuple(map(_wheel_folder, find_links or ())),
        as_of=as_of.date().isoformat() if as_of else None,
    )
    choices = Choices(base, tuple(lists or ()), tuple(requirements or ()), sources)
    if repository is not None:
        _build_for(repository, choices, again, as_json)
    elif choices != Choices():
        raise SetupError("These options are for a project's image. Name the project with --for REPO.")
    else:
        _build_default(again, as_json)


def _wheel_folder(place: str) -> str:
    if "://" in place:
        return place
    if not os.path.isdir(place):
        raise SetupError(f"--find-links {place} is not a folder.")
    return os.path.abspath(place)


def _build_default(again: bool, as_json: bool) -> None:
    found = image.ensure(engine(), None, again=again)
    if as_json:
        print_json({"image": image.default_tag(), "image_id": found["Id"], "bytes": found["Size"]})
    else:
        print(f"{image.default_tag()} is ready ({found['Size'] >> 20} MB).")


def _build_for(repository: Path, choices: Choices, again: bool, as_json: bool) -> None:
    def report(line: str) -> None:
        console(stderr=True).print(printable(line), soft_wrap=True)

    built = build_project_image(repository, choices, report, again=again)
    found = image.ensure(engine(), built.image)
    for note in built.notes:
        report(f"Note: {note}")
    if as_json:
        print_json(vars(built) | {"image_id": found["Id"], "bytes": found["Size"]})
        return
    if built.image == image.default_tag():
        print(f"{built.project} needs only pytest, so its tasks run in the default image, {built.image}.")
    else:
        print(f"{built.image} is ready ({found['Size'] >> 20} MB, {len(built.packages)} packages).")
    print(f"pytest collects {built.tests:,} {'test' if built.tests == 1 else 'tests'} there.")

"""`sandgym image`: build the default image or one for a project or a harness, and save images as files."""

import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from packaging.utils import canonicalize_name

from sandgym.cli.output import AsJson, console, new_app, print_json, printable
from sandgym.cli.run_options import find_harness
from sandgym.cli.tasks.common import counted, load
from sandgym.envs.harness.settings import as_harness
from sandgym.records import CodingTask, SetupError, Task
from sandgym.sandboxes import describe
from sandgym.sandboxes.backends import image_of
from sandgym.sandboxes.docker import archives, image
from sandgym.sandboxes.docker.engine import builder, engine
from sandgym.sandboxes.layout import HARNESS_ENVIRONMENT
from sandgym.tasks.projects.building import Choices, build_project_image
from sandgym.tasks.projects.harness_image import ensure_harness_image
from sandgym.tasks.projects.wheels import Sources

app = new_app()

Names = list[str] | None


@app.callback()
def group() -> None:
    """Build the images that sandboxes run, or save them for another machine."""


@app.command()
def build(
    repository: Annotated[
        Path | None,
        typer.Option("--for", metavar="REPO", help="Build an image with what this project's tests need."),
    ] = None,
    harness: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Also install an agent program: mini-swe-agent, openai-agents, or the MODULE:NAME of a "
            "sandgym.Harness.",
        ),
    ] = None,
    lists: Annotated[
        Names,
        typer.Option(
            "--extra",
            metavar="NAME",
            help="Also install one of the project's extras, dependency groups or requirements files. "
            "Repeatable.",
        ),
    ] = None,
    requirements: Annotated[
        Names,
        typer.Option(
            "--with", metavar="REQUIREMENT", help="Add a package, or choose its version. Repeatable."
        ),
    ] = None,
    left_out: Annotated[
        Names, typer.Option("--without", metavar="NAME", help="Leave a package out. Repeatable.")
    ] = None,
    from_source: Annotated[
        Names,
        typer.Option(
            metavar="NAME",
            help="Build this package from source. That runs its code on this machine. Repeatable.",
        ),
    ] = None,
    find_links: Annotated[
        Names, typer.Option(metavar="FOLDER", help="Also look for wheels in this folder. Repeatable.")
    ] = None,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="Install no release from after this day, such as 2024-01-31.",
        ),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="IMAGE",
            help="Build on this image, for its Python or its libraries. Default: sandgym's own.",
        ),
    ] = None,
    sandbox: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Get the default image ready for this back end: podman or apptainer."
        ),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Build the image even if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build the default sandbox image, or a project's.

    An image that Docker or Podman already has is not built again.
    """
    sources = Sources(
        left_out=tuple(left_out or ()),
        from_source=tuple(from_source or ()),
        find_links=tuple(map(_wheel_folder, find_links or ())),
        as_of=as_of.date().isoformat() if as_of else None,
    )
    choices = Choices(base, tuple(lists or ()), tuple(requirements or ()), sources)
    packages = _packages_of(harness) if harness else ()
    if sandbox and (repository or packages or again or choices != Choices()):
        raise SetupError("--sandbox takes no other option: every back end runs what Docker or Podman builds.")
    if sandbox:
        _prepare_for(sandbox, as_json)
    elif repository is not None:
        _build_for(repository, choices, packages, again, as_json)
    elif packages and not (lists or requirements):
        _build_harness(packages, base, sources, again, as_json)
    elif choices != Choices():
        raise SetupError("These options are for a project's image. Name the project with --for REPO.")
    else:
        _build_default(again, as_json)


@app.command()
def save(
    names: Annotated[
        Names, typer.Argument(metavar="[IMAGE]...", help="Images to save besides the default one.")
    ] = None,
    tasks: Annotated[
        Names,
        typer.Option(
            "--tasks",
            help="Also save the images of these tasks: a file, folder, URL or data set name. Repeatable.",
        ),
    ] = None,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FOLDER", help="The folder to write. On the other machine, set SANDGYM_IMAGES to it."
        ),
    ] = Path("images"),
    as_json: AsJson = False,
) -> None:
    """Save images as files, for another machine.

    It saves the default image and any that you name, for a machine that cannot build or pull them.
    """
    wanted = [image.default_tag(), *(names or ())]
    for task in load(None, tasks) if tasks else ():
        wanted += _images_of(task)
    out.mkdir(parents=True, exist_ok=True)
    files = {}
    for name in dict.fromkeys(wanted):
        image_id = image.ensure(engine(), name)["Id"]
        path = out / archives.file_name(name, ".tar")
        if not archives.holds(path, image_id):
            _report(f"Saving {name}.")
            archives.save(engine(), name, out)
        files[name] = str(path)
    if as_json:
        print_json({"images": files})
    else:
        print(f"{out} holds {counted(len(files), 'image')}. Where they are to run, set SANDGYM_IMAGES to it.")


def _images_of(task: Task) -> list[str]:
    """The images of a task and of its verifier. Those that come from a Dockerfile are built."""
    if not isinstance(task, CodingTask):
        return []
    machines = [task]
    if task.verifier:
        fields = {name: getattr(task.verifier, name) for name in ("image", "image_files", "executables")}
        machines.append(CodingTask(id=task.id, **fields))
    return [name for machine in machines if (name := image_of(machine, builder()))]


def _prepare_for(backend: str, as_json: bool) -> None:
    found = describe(backend)
    if "image" not in found:
        raise SetupError(f"{found['backend']} needs no image.")
    if as_json:
        print_json({"image": found["image"], "image_id": found["image_id"]})
    else:
        print(f"{found['image']} is ready for {found['backend']}.")


def _packages_of(name: str) -> Sequence[str]:
    harness = as_harness(find_harness(name))
    if harness is None or not harness.packages:
        raise SetupError(f"The harness {name} lists no packages, so it needs no image of its own.")
    return harness.packages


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


def _report(line: str) -> None:
    console(stderr=True).print(printable(line), soft_wrap=True)


def _build_harness(
    packages: Sequence[str], base: str | None, sources: Sources, again: bool, as_json: bool
) -> None:
    built = ensure_harness_image(packages, base, _report, sources=sources, again=again)
    found = image.ensure(engine(), built.tag)
    if as_json:
        print_json(
            {"image": built.tag, "packages": built.packages, "image_id": found["Id"], "bytes": found["Size"]}
        )
    else:
        print(f"{built.tag} is ready ({found['Size'] >> 20} MB, {len(built.packages)} packages).")


def _build_for(
    repository: Path, choices: Choices, packages: Sequence[str], again: bool, as_json: bool
) -> None:
    built = build_project_image(repository, choices, _report, again=again)
    found = image.ensure(engine(), built.image)
    more = {}
    if packages:
        sources = Sources(find_links=choices.sources.find_links)  # The other choices are the project's.
        with_harness = ensure_harness_image(packages, built.image, _report, sources=sources, again=again)
        more["harness_image"] = with_harness.tag
        if any(pin.startswith(f"{canonicalize_name(built.project)}==") for pin in with_harness.packages):
            built.notes.append(
                f"The harness itself uses {built.project}, so an agent can read a release of it in "
                f"{HARNESS_ENVIRONMENT}. That may hold a task's fix."
            )
    for note in built.notes:
        _report(f"Note: {note}")
    if as_json:
        print_json(vars(built) | more | {"image_id": found["Id"], "bytes": found["Size"]})
        return
    if built.image == image.default_tag():
        print(f"{built.project} needs only pytest, so its tasks run in the default image, {built.image}.")
    else:
        print(f"{built.image} is ready ({found['Size'] >> 20} MB, {len(built.packages)} packages).")
    print(f"pytest collects {built.tests:,} {'test' if built.tests == 1 else 'tests'} there.")
    if more:
        print(f"With the harness, its tasks run in {more['harness_image']}.")

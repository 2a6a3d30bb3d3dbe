"""Finds an image for Apptainer, and unpacks it once into a folder of the cache.

A folder starts in a fraction of a second with no FUSE device and no setuid helper, which a SIF file needs.
"""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.sandboxes.apptainer import program
from sandgym.sandboxes.docker import archives, image, runtime
from sandgym.sandboxes.docker.engine import engine
from sandgym.sandboxes.locks import build_lock, writable_cache

_ENDINGS = (".sif", ".tar")
_SAVE_ELSEWHERE = (
    "Set SANDGYM_IMAGES to a folder that holds it. To fill that folder, on a machine with Docker or Podman, "
    "run: sandgym image save --tasks TASKS --out FOLDER"
)
_DEFINITION = """\
Bootstrap: docker
From: {base}

%post
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {packages}
{configure}
"""


class Unpacked(NamedTuple):
    """An image's files, and its id. An image from an engine or an archive keeps its id and its `ENV`."""

    folder: Path
    id: str
    variables: dict[str, str] | None = None


def is_at_hand(name: str) -> bool:
    """Whether an image can be had with no build and no registry."""
    return bool(archives.saved(name, _ENDINGS) or image.holder(name))


def ensure(name: str | None) -> Unpacked:
    """An image, by path, address or Docker name. A process keeps what it found, so its episodes are alike."""
    return _find(name or image.default_tag(), writable_cache())


@functools.cache
def _find(name: str, cache: Path) -> Unpacked:
    if "://" in name:
        return _pull(name)
    if name.startswith(("/", "./", "../", "~")) or name.endswith(_ENDINGS):
        return _from_path(Path(name).expanduser().resolve())
    saved = archives.saved(name, _ENDINGS)
    if saved:
        return _from_path(saved)
    holder = image.holder(name)
    if holder:
        return _from_archive(name, image.ensure(holder, name), functools.partial(archives.save, holder, name))
    if name == image.default_tag():
        _build_default()
        return _find(name, cache)
    if name.startswith(image.OWN_IMAGES):
        raise SetupError(f"This machine has no image {name}. {_SAVE_ELSEWHERE}")
    return _pull(f"docker://{name}")


def _pull(address: str) -> Unpacked:
    try:
        return _unpack(address, _hash_id(address.encode()), lambda _: address)
    except SetupError as error:
        raise SetupError(f"{error}\nWithout a registry: {_SAVE_ELSEWHERE}") from error


def _from_path(path: Path) -> Unpacked:
    if path.is_dir():
        if not (path / ".singularity.d").is_dir():  # Or a task could name any folder of the host.
            raise SetupError(f"{path} is not a folder that `apptainer build --sandbox` made.")
        return Unpacked(path, _hash_id(bytes(path)))
    if not path.is_file():
        raise SetupError(f"There is no image at {path}.")
    if path.suffix == ".tar":
        return _from_archive(str(path), archives.inspect(path), lambda _: path)
    with path.open("rb") as file:
        header = file.read(1 << 20)  # It holds a UUID, which is new for each build.
    return _unpack(str(path), _hash_id(header + b"%d" % path.stat().st_size), lambda _: str(path))


def _hash_id(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _from_archive(name: str, found: dict[str, Any], archive_in: Callable[[Path], Path]) -> Unpacked:
    """Unpack an inspected image. `archive_in(folder)` gives its archive, and may write it there."""

    def source_in(work: Path) -> str:
        # Apptainer would take a colon in the archive's own path for a tag's.
        (work / "archive").symlink_to(archive_in(work))
        return "docker-archive:archive"

    # Apptainer turns `ENV` into a shell script, which can expand a `$` and adds to `PATH`.
    return _unpack(name, found["Id"], source_in)._replace(variables=image.variables(found))


def _unpack(name: str, image_id: str, source_in: Callable[[Path], str]) -> Unpacked:
    """Unpack an image unless the cache has it. `source_in(folder)` gives what `apptainer build` reads."""

    def fill(draft: Path) -> None:
        image.print_progress(f"Unpacking the image {name} for Apptainer. This happens once.")
        source = source_in(draft.parent)
        options = ["--sandbox"]
        if "://" not in source:
            options.append("--disable-cache")  # Apptainer's cache spares the download of shared layers.
        if os.getuid():
            options.append("--fix-perms")  # So that its owner can read and remove every file.
        program.build(draft, source, f"Apptainer could not unpack the image {name}", draft.parent, options)

    return Unpacked(_made_once(image_id.removeprefix("sha256:")[:32], fill), image_id)


def _made_once(name: str, fill: Callable[[Path], None]) -> Path:
    folder = writable_cache() / "apptainer" / name
    if folder.exists():
        return folder
    folder.parent.mkdir(exist_ok=True)
    # An image may hold setuid programs. This also ends a shared disk's group, which no sandbox can map.
    folder.parent.chmod(0o700)
    with build_lock(f"apptainer-{name}"):
        if not folder.exists():  # Another process may have made it meanwhile.
            with replacing(folder, locked=True) as draft:
                fill(draft)
    return folder


def runtime_folder() -> Path:
    """A Python and a bash for images that lack them, copied from the default image on first use."""

    def fill(draft: Path) -> None:
        draft.mkdir()
        draft.chmod(0o755)
        command = program.exec_command(ensure(None).folder, program.mount(draft, "/volume", writable=True))
        program.run([*command, "bash", "-c", runtime.FILL], "The guest's Python could not be copied")

    return _made_once(runtime.name(), fill)


def _build_default() -> None:
    """Build the default image with the machine's engine, or if there is none, with Apptainer itself."""
    try:
        builder = engine()
    except SetupError:
        builder = None
    if builder:
        image.ensure(builder, None)
        return
    tag = image.default_tag()
    target = writable_cache() / archives.FOLDER / archives.file_name(tag, ".sif")
    target.parent.mkdir(exist_ok=True)
    with build_lock(target.name):
        if target.exists():
            return
        image.print_progress(f"Building the sandbox image {tag}. This happens once, and takes a few minutes.")
        with replacing(target, locked=True) as draft, _definition_folder() as work:
            try:
                program.build(draft, "default.def", f"Apptainer could not build the image {tag}", work)
            except SetupError as error:
                raise SetupError(f"{error}\n{_SAVE_ELSEWHERE}") from error


@contextlib.contextmanager
def _definition_folder() -> Iterator[Path]:
    """A temporary folder with the default image's recipe in Apptainer's own form."""
    recipe = image.recipe()
    definition = _DEFINITION.format(
        base=re.findall(r"(?m)^FROM (\S+)", (recipe / "Dockerfile").read_text())[0],
        packages=" ".join((recipe / "packages.txt").read_text().split()),
        configure=(recipe / "configure.sh").read_text(),
    )
    with tempfile.TemporaryDirectory() as work:
        Path(work, "default.def").write_text(definition)
        yield Path(work)

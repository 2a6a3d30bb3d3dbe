"""Images as files, for machines that can neither build nor pull them."""

import json
import os
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.sandboxes.docker.engine import ENGINE_ERRORS, Engine, explain
from sandgym.sandboxes.locks import writable_cache

#: The folder of the cache that is searched after the one that `SANDGYM_IMAGES` names.
FOLDER = "images"


def file_name(image: str, ending: str) -> str:
    """The name of the file that holds an image."""
    return re.sub(r"[/:@]", "_", image) + ending


def saved(image: str, endings: Sequence[str] = (".tar",)) -> Path | None:
    """The file that holds an image, if there is one."""
    folders = [writable_cache() / FOLDER]
    named = os.environ.get("SANDGYM_IMAGES")
    if named:
        folders.insert(0, Path(named).expanduser().absolute())
        if not folders[0].is_dir():
            raise SetupError(f"SANDGYM_IMAGES names {named}, which is not a folder.")
    files = [folder / file_name(image, ending) for folder in folders for ending in endings]
    return next(filter(os.path.isfile, files), None)


def save(engine: Engine, image: str, folder: Path) -> Path:
    """Write an image that the engine has, in the format of `docker save`, and give the file's path."""
    path = folder / file_name(image, ".tar")
    # Without a tag, the engine would write every image of the repository.
    has_tag = ":" in image.rpartition("/")[2]
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines(engine.api.get_image(image if has_tag else f"{image}:latest"))
    except ENGINE_ERRORS as error:
        raise SetupError(f"The image {image} could not be written to {folder}: {explain(error)}") from error
    return path


def holds(archive: Path, wanted_id: str) -> bool:
    """Whether a file is there, and is an archive of the image with this id."""
    try:
        return str(inspect(archive)["Id"]) == wanted_id
    except SetupError:
        return False


def inspect(archive: Path) -> dict[str, Any]:
    """The `Id` and `Config` of the one image in an archive, as an engine would give them."""
    try:
        with tarfile.open(archive) as tar:
            [entry] = json.load(tar.extractfile("manifest.json"))  # type: ignore[arg-type]
            settings = json.load(tar.extractfile(entry["Config"]))  # type: ignore[arg-type]
        [digest] = re.findall(r"[0-9a-f]{64}", entry["Config"])
    except (tarfile.TarError, OSError, EOFError, KeyError, TypeError, ValueError) as error:
        raise SetupError(
            f"{archive} is not a whole archive of one image from `docker save`: {error}"
        ) from error
    return {"Id": f"sha256:{digest}", "Config": settings.get("config")}

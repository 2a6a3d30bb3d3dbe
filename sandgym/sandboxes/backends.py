"""Chooses the back end, and says what it can and cannot do."""

import importlib
import logging
import os
import shutil
from typing import Protocol

from sandgym.records import CodingTask, SandgymError, SetupError
from sandgym.sandboxes.channel import Channel
from sandgym.sandboxes.config import SandboxConfig

_ENGINES = ("docker", "podman")
_LAUNCHERS = {
    "apptainer": "sandgym.sandboxes.apptainer.launcher:launch",
    "bubblewrap": "sandgym.sandboxes.bubblewrap.launcher:launch",
}
_log = logging.getLogger("sandgym")


class Backend(Protocol):
    """Starts guests."""

    name: str

    def start(self, config: SandboxConfig) -> Channel: ...

    def describe(self, config: SandboxConfig) -> dict[str, str]: ...


_chosen: dict[tuple[object, ...], Backend] = {}


def choose(name: str) -> Backend:
    """The back end of this name. A process keeps its choice, so that all its episodes are alike."""
    key = (name, os.getpid(), *map(os.environ.get, ("DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST")))
    if key not in _chosen:
        _chosen.setdefault(key, _load(name))  # If two threads get here, both go on with the first one's.
    return _chosen[key]


def _load(name: str) -> Backend:
    if name == "auto":
        return _automatic()
    if name in _ENGINES:
        from sandgym.sandboxes.docker.containers import DockerBackend
        from sandgym.sandboxes.docker.engine import engine

        return DockerBackend(engine(name))
    from sandgym.sandboxes.launchers import CommandBackend

    module, _, function = _LAUNCHERS.get(name, name).partition(":")
    try:
        return CommandBackend(name, getattr(importlib.import_module(module), function))
    except (ImportError, AttributeError, ValueError) as error:
        raise SetupError(f"The sandbox back end {name!r} cannot be loaded: {error}") from error


def _automatic() -> Backend:
    try:
        backend = choose("docker")
    except SetupError as error:
        name = _without_docker()
        if name is None:
            raise SetupError(
                f"{error}\nOr, on Linux, install Podman or Apptainer, "
                "or run: sudo apt-get install -y bubblewrap"
            ) from error
        backend = choose(name)
        _log.warning("No Docker engine answers, so sandboxes use %s.", name)
    else:
        _log.info("Sandboxes use Docker.")
    return backend


def _without_docker() -> str | None:
    """The back end to take. One that would first have to build its image comes after bubblewrap."""
    from sandgym.sandboxes.docker.engine import has_podman

    installed = {"podman": has_podman(), "apptainer": shutil.which("apptainer")}
    lacking_an_image = []
    for name in filter(installed.get, installed):
        try:
            if not has_image(name):
                lacking_an_image.append(name)
            elif try_command(name, "true"):
                return name
        except SandgymError as error:
            _log.warning("%s is installed, but does not work. %s", name, error)
    if shutil.which("bwrap"):
        return "bubblewrap"
    return next(iter(lacking_an_image), None)


def try_command(name: str, command: str) -> bool:
    """Whether a command succeeds in a new sandbox of this back end. Raises if none starts."""
    channel = choose(name).start(SandboxConfig(name))
    try:
        reply, _ = channel.ask("execute", command.encode(), timeout=60, limit=200)
    finally:
        channel.close()
    return not reply["exit_code"]


def describe(config: str | SandboxConfig = "auto") -> dict[str, str]:
    """What sandboxes with these settings run on. A missing image is pulled or built.

    Args:
        config: The settings, or a back end's name.

    Returns:
        The `backend` in use, its `image` and `image_id` if it has any, and the limits that it leaves
        `unenforced`, with commas between them.
    """
    config = SandboxConfig.of(config)
    return choose(config.backend).describe(config)


def runs_images(name: str) -> bool:
    """Whether a back end runs Docker's images."""
    return choose(name).name in (*_ENGINES, "apptainer")


def has_image(name: str, tag: str | None = None) -> bool:
    """Whether a back end can run an image, or else the default one, with no build and no registry."""
    from sandgym.sandboxes.apptainer import images, program
    from sandgym.sandboxes.docker import archives, image
    from sandgym.sandboxes.docker.containers import DockerBackend

    backend, tag = choose(name), tag or image.default_tag()
    if isinstance(backend, DockerBackend):
        return bool(image.inspect(backend.engine, tag) or image.holder(tag) or archives.saved(tag))
    if backend.name == "apptainer":
        program.path()
        return images.is_at_hand(tag)
    return False


def image_of(task: CodingTask, name: str) -> str | None:
    """The name of a task's own image. If the task has a Dockerfile, an engine builds it on first use."""
    if not task.image_files:
        return task.image
    from sandgym.sandboxes.docker import image
    from sandgym.sandboxes.docker.containers import DockerBackend
    from sandgym.sandboxes.docker.engine import engine

    backend = choose(name)
    files = {path: task.file(path, data) for path, data in task.image_files.items()}
    if isinstance(backend, DockerBackend):
        return image.build_context(backend.engine, files)
    if not runs_images(name):
        raise SetupError(f"The task {task.id} has a Dockerfile, so it needs Docker, Podman or Apptainer.")
    tag = image.context_tag(files)
    if has_image(name, tag):
        return tag
    try:
        builder = engine()
    except SetupError:
        return tag  # Whoever looks for it is told how to bring it here.
    return image.build_context(builder, files)

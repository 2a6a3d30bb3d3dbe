"""Chooses the back end, and says what it can and cannot do."""

import importlib
import logging
import os
import shutil
from typing import NamedTuple, Protocol

from sandgym.records import SandgymError, SetupError
from sandgym.sandboxes.channel import Channel
from sandgym.sandboxes.config import SandboxConfig

_LAUNCHERS = {"bubblewrap": "sandgym.sandboxes.bubblewrap.launcher:launch"}
_log = logging.getLogger("sandgym")


class Backend(Protocol):
    """Starts guests."""

    def start(self, config: SandboxConfig) -> Channel: ...

    def describe(self, config: SandboxConfig) -> dict[str, str]: ...


class Check(NamedTuple):
    """One thing that works on this machine or does not, and the command that mends it."""

    name: str
    ok: bool
    detail: str
    remedy: str = ""


_chosen: dict[tuple[object, ...], Backend] = {}


def choose(name: str) -> Backend:
    """The back end of this name. A process keeps its choice, so that all its episodes are alike."""
    key = (name, os.getpid(), os.environ.get("DOCKER_HOST"), os.environ.get("DOCKER_CONTEXT"))
    if key not in _chosen:
        _chosen.setdefault(key, _load(name))  # If two threads get here, both go on with the first one's.
    return _chosen[key]


def _load(name: str) -> Backend:
    if name == "auto":
        return _automatic()
    if name == "docker":
        from sandgym.sandboxes.docker.containers import DockerBackend
        from sandgym.sandboxes.docker.engine import engine

        return DockerBackend(engine())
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
        if not shutil.which("bwrap"):
            raise SetupError(
                f"{error}\nOr, for sandboxes without Docker on Linux, run: sudo apt-get install -y bubblewrap"
            ) from error
        backend = choose("bubblewrap")
        _log.warning("No Docker engine answers, so sandboxes use bubblewrap.")
    else:
        _log.info("Sandboxes use Docker.")
    return backend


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


def diagnose() -> list[Check]:
    """Try each back end. Nothing is built. Sandboxes work if `docker` or `bubblewrap` is ok."""
    return [*_diagnose_docker(), _try_backend("bubblewrap")]


def _diagnose_docker() -> list[Check]:
    from sandgym.sandboxes.docker import image
    from sandgym.sandboxes.docker.engine import engine

    try:
        found = image.inspect(engine(), image.default_tag())
    except SetupError as error:
        return [_failed("docker", error)]
    if found:
        return [
            _try_backend("docker"),
            Check("image", True, f"{image.default_tag()}, {found['Size'] >> 20} MB"),
        ]
    return [
        Check("docker", True, f"engine {engine().info.get('ServerVersion')} answers"),
        Check("image", False, "not built yet; it is built on first use", "sandgym image build"),
    ]


def _try_backend(name: str) -> Check:
    config = SandboxConfig(name)
    try:
        channel = choose(name).start(config)
        try:
            reply, _ = channel.ask("execute", b"python -m pytest --version", timeout=60, limit=200)
        finally:
            channel.close()
    except SandgymError as error:
        return _failed(name, error)
    if reply["exit_code"]:
        return Check(name, False, "starts, but has no pytest", "pip install pytest")
    return Check(name, True, f"starts; limits not enforced: {describe(config)['unenforced'] or 'none'}")


def _failed(name: str, error: Exception) -> Check:
    """A check made from a set-up error, whose message ends in its remedy: "... Run: COMMAND"."""
    detail, _, remedy = str(error).replace("run: ", "Run: ").partition("Run: ")
    return Check(name, False, detail.strip().removesuffix(" On Linux,"), remedy)

"""Tries each back end, for `sandgym doctor`."""

import re
from typing import NamedTuple

from sandgym.records import SandgymError, SetupError
from sandgym.sandboxes import backends


class Check(NamedTuple):
    """One thing that works on this machine or does not, and the command that mends it."""

    name: str
    ok: bool
    detail: str
    remedy: str = ""


def diagnose() -> list[Check]:
    """Try each back end. Nothing is built or pulled. Sandboxes work if any check but `image` is ok."""
    return [*_check_docker(), *map(_check_with_image, ("podman", "apptainer")), _check_start("bubblewrap")]


def _check_docker() -> list[Check]:
    from sandgym.sandboxes.docker import image
    from sandgym.sandboxes.docker.engine import engine

    try:
        found = image.inspect(engine("docker"), image.default_tag())
    except SetupError as error:
        return [_failed("docker", error)]
    if found:
        return [
            _check_start("docker"),
            Check("image", True, f"{image.default_tag()}, {found['Size'] >> 20} MB"),
        ]
    return [
        Check("docker", True, f"engine {engine('docker').info.get('ServerVersion')} answers"),
        Check("image", False, "not built yet; it is built on first use", "sandgym image build"),
    ]


def _check_with_image(name: str) -> Check:
    try:
        if backends.has_image(name):
            return _check_start(name)
    except SetupError as error:
        return _failed(name, error)
    detail = "installed, but not tried: the default image is not built yet"
    return Check(name, False, detail, f"sandgym image build --sandbox {name}")


def _check_start(name: str) -> Check:
    try:
        has_pytest = backends.try_command(name, "python -m pytest --version")
    except SandgymError as error:
        return _failed(name, error)
    if not has_pytest:
        return Check(name, False, "starts, but has no pytest", "pip install pytest")
    unenforced = backends.describe(name)["unenforced"]
    if unenforced:
        return Check(name, True, f"starts, but does not enforce these limits: {unenforced}")
    return Check(name, True, "starts, and enforces every limit")


def _failed(name: str, error: Exception) -> Check:
    """A check made from a set-up error, whose message ends in its remedy: "... Run: COMMAND"."""
    detail, _, remedy = str(error).replace("run: ", "Run: ").partition("Run: ")
    lead_in = r"( On Linux,|, or| To lift that .*)$"
    return Check(name, False, re.sub(lead_in, "", detail.strip()), remedy)

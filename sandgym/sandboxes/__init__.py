"""Isolated places to run an agent's commands."""

import sys

import lazy_loader

from sandgym.records import SetupError

if sys.platform == "win32":  # Before the imports that would fail there, for want of `fcntl` and `resource`.
    raise SetupError(
        "sandgym does not run on Windows itself. Use WSL: run `wsl --install`, and work in there."
    )

from sandgym.sandboxes.backends import describe
from sandgym.sandboxes.box import Box
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.diagnosis import Check, diagnose
from sandgym.sandboxes.pool import empty_sandbox, own_pool
from sandgym.sandboxes.protocol import CommandResult, Sandbox
from sandgym.sandboxes.workspace import Workspace

__all__ = [
    "Check",
    "CommandResult",
    "Sandbox",
    "SandboxConfig",
    "Workspace",
    "close_idle_sandboxes",
    "describe",
    "diagnose",
    "open_sandbox",
]

# The modules that the manual names are imported on first use.
__getattr__ = lazy_loader.attach(__name__, submodules=["contract", "launchers", "layout"])[0]


def open_sandbox(config: str | SandboxConfig = "auto") -> Box:
    """A `Sandbox` with an empty workspace. Use it in a `with`, or close it.

    Args:
        config: The settings, or a back end's name, as in `SandboxConfig`.

    Raises:
        SetupError: The back end does not work on this machine, or cannot follow the settings.
    """
    return empty_sandbox(SandboxConfig.of(config))


def close_idle_sandboxes() -> None:
    """End the sandboxes that wait for reuse now, and not after their minute of waiting."""
    own_pool().drain()

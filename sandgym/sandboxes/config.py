"""What a sandbox may do. Every default is the locked-down choice."""

import dataclasses
import math
import os
from collections.abc import Mapping
from typing import Any, Self

from sandgym.records import SetupError

_LEAST = {"memory_mb": 64, "pids": 16, "cpus": 0.01}
_SWITCHES = ("network", "root", "writable_image", "reuse")


@dataclasses.dataclass(frozen=True)
class SandboxConfig:
    """Settings for a sandbox. Sandboxes with equal settings share a pool."""

    backend: str = "auto"
    """`"auto"`, `"docker"`, `"bubblewrap"`, or `"module:name"` for a `Backend` of your own."""
    image: str | None = None
    """A Docker image. The default one is built on first use."""
    memory_mb: int = 1024
    """Files count as memory, and may take half of it."""
    pids: int = 256
    cpus: float = 2.0
    network: bool = False
    root: bool = False
    writable_image: bool = False
    workdir: str | None = None
    """A folder of the image that holds the workspace. It makes the image writable."""
    mounts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Read-only mounts, from a path on the engine's host to a path in the sandbox."""
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)
    runtime: str | None = None
    """An OCI runtime that the engine knows, such as gVisor's `"runsc"`."""
    reuse: bool = True
    """Whether a wiped sandbox may serve another episode."""

    def __post_init__(self) -> None:
        known = self.backend in ("auto", "docker", "bubblewrap")
        if not (known or (isinstance(self.backend, str) and ":" in self.backend)):
            raise SetupError(
                f"There is no sandbox back end {self.backend!r}. Use auto, docker, bubblewrap or module:name."
            )
        for name, least in _LEAST.items():
            value, kinds = getattr(self, name), (int, type(least))
            if not isinstance(value, kinds) or not least <= value < math.inf:
                kind = "whole number" if isinstance(least, int) else "number"
                raise SetupError(f"{name} must be a {kind} of at least {least}, not {value!r}.")
        for name in _SWITCHES:  # Docker's own "none" is a true value, and would open the network.
            if not isinstance(value := getattr(self, name), bool):
                raise SetupError(f"{name} must be True or False, not {value!r}.")
        for name in ("image", "workdir", "runtime"):
            if not isinstance(value := getattr(self, name), str | None):
                raise SetupError(f"{name} must be a string, not {value!r}.")
        self._copy_mappings()
        for inside in (self.workdir or "/workspace", *self.mounts.values()):
            if not inside.startswith("/") or not inside.strip("/") or ".." in inside.split("/"):
                raise SetupError(f"{inside!r} must be an absolute path in the sandbox, below /.")
        for name, value in self.env.items():
            if not (isinstance(name, str) and isinstance(value, str)) or not name or "=" in name:
                raise SetupError(f"env maps names to strings, which {name!r}: {value!r} does not.")
            if "\0" in name + value:
                raise SetupError(f"The variable {name!r} holds a NUL character.")

    def _copy_mappings(self) -> None:
        for name in ("mounts", "env"):
            if not isinstance(getattr(self, name), Mapping):
                raise SetupError(f"{name} must be a dict, not {getattr(self, name)!r}.")
        mounts = {os.path.abspath(source): os.fspath(inside) for source, inside in self.mounts.items()}
        object.__setattr__(self, "mounts", mounts)
        object.__setattr__(self, "env", dict(self.env))

    def __hash__(self) -> int:
        return hash((self.backend, self.image, self.memory_mb, self.workdir))

    @classmethod
    def of(cls, value: "str | Mapping[str, Any] | Self") -> Self:
        """The settings that a back end's name, a dict of fields, or the settings themselves stand for."""
        if isinstance(value, Mapping):
            fields = [field.name for field in dataclasses.fields(cls)]
            for name in value.keys() - fields:
                raise SetupError(f"A sandbox has no setting {name!r}. It has: {', '.join(fields)}.")
            return cls(**value)
        return value if isinstance(value, cls) else cls(backend=value)  # type: ignore[arg-type]

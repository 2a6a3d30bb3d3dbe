"""What a sandbox may do. Every default is the locked-down choice."""

import dataclasses
import math
import os
from collections.abc import Mapping
from types import UnionType
from typing import Any, Self

from sandgym.records import SetupError

BACKENDS = ("docker", "podman", "apptainer", "bubblewrap")
_SWITCHES = ("network", "root", "writable_image", "reuse", "bytecode")


@dataclasses.dataclass(frozen=True)
class SandboxConfig:
    """Settings for a sandbox. Sandboxes with equal settings share a pool.

    Args:
        backend: `"auto"`, `"docker"`, `"podman"`, `"apptainer"`, `"bubblewrap"`, or `"module:name"` for a
            function of your own that turns a `Layout` into a `Launch`.
        image: A Docker image's name. Apptainer also takes a path or an address. The default one is built on
            first use.
        memory_mb: The memory limit. Files count as memory, and may take half of it.
        pids: How many processes and threads there may be.
        cpus: How many processor cores the sandbox may use.
        network: Whether the agent can reach the network.
        root: Whether the agent is root.
        writable_image: Whether the whole image can be written. Its size is then not capped.
        workdir: A folder of the image that holds the workspace. It makes the image writable.
        mounts: Read-only mounts, from a path on the engine's host to a path in the sandbox.
        env: Environment variables. None of the host's are passed on.
        runtime: An OCI runtime that the engine knows, such as gVisor's `"runsc"`.
        reuse: Whether a wiped sandbox may serve another episode.
        verifier_network: Whether the tests that grade an episode can reach the network, though the agent
            cannot. So can the agent's code while they run it.
        bytecode: Whether a task's Python files are compiled once, and not in every test run. It changes only
            the time, so settings that differ in nothing else are equal.
    """

    backend: str = "auto"
    image: str | None = None
    memory_mb: int = 1024
    pids: int = 256
    cpus: float = 2.0
    network: bool = False
    root: bool = False
    writable_image: bool = False
    workdir: str | None = None
    mounts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)
    runtime: str | None = None
    reuse: bool = True
    verifier_network: bool | None = None
    bytecode: bool = dataclasses.field(default=True, compare=False)

    def __post_init__(self) -> None:
        _check_backend(self.backend)
        _check_limit("memory_mb", self.memory_mb, least=64)
        _check_limit("pids", self.pids, least=16)
        _check_limit("cpus", self.cpus, least=0.01, whole=False)
        for name in _SWITCHES:  # Docker's own "none" is a true value, and would open the network.
            self._check_type(name, bool, "True or False")
        self._check_type("verifier_network", bool | None, "True or False")
        for name in ("image", "workdir", "runtime"):
            self._check_type(name, str | None, "a string")
        for name in ("mounts", "env"):
            self._check_type(name, Mapping, "a dict")
        mounts = {os.path.abspath(source): os.fspath(inside) for source, inside in self.mounts.items()}
        object.__setattr__(self, "mounts", mounts)
        object.__setattr__(self, "env", dict(self.env))
        for inside in (self.workdir or "/workspace", *self.mounts.values()):
            _check_sandbox_path(inside)
        for name, value in self.env.items():
            _check_variable(name, value)

    def _check_type(self, name: str, expected: type | UnionType, in_words: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, expected):
            raise SetupError(f"{name} must be {in_words}, not {value!r}.")

    def __hash__(self) -> int:
        return hash((self.backend, self.image, self.memory_mb, self.workdir))

    @classmethod
    def of(cls, value: "str | Mapping[str, Any] | Self") -> Self:
        """The settings that `value` stands for.

        Args:
            value: A back end's name, a dict of fields, or the settings themselves.
        """
        if isinstance(value, cls):
            return value
        if not isinstance(value, Mapping):
            return cls(backend=value)  # type: ignore[arg-type]
        fields = [field.name for field in dataclasses.fields(cls)]
        for name in value:
            if name not in fields:
                raise SetupError(f"A sandbox has no setting {name!r}. It has: {', '.join(fields)}.")
        return cls(**value)


def _check_backend(name: object) -> None:
    built_in = name in ("auto", *BACKENDS)
    imported = isinstance(name, str) and ":" in name
    if not (built_in or imported):
        raise SetupError(
            f"There is no sandbox back end {name!r}. Use auto, {', '.join(BACKENDS)} or module:name."
        )


def _check_limit(name: str, value: object, least: float, whole: bool = True) -> None:
    if whole and not (isinstance(value, int) and value >= least):
        raise SetupError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if not (isinstance(value, int | float) and least <= value < math.inf):
        raise SetupError(f"{name} must be a number of at least {least}, not {value!r}.")


def _check_sandbox_path(path: str) -> None:
    if not path.startswith("/") or not path.strip("/") or ".." in path.split("/"):
        raise SetupError(f"{path!r} must be an absolute path in the sandbox, below /.")


def _check_variable(name: object, value: object) -> None:
    if not (isinstance(name, str) and isinstance(value, str)) or not name or "=" in name:
        raise SetupError(f"env maps names to strings, so it cannot hold {name!r}: {value!r}.")
    if "\0" in name + value:
        raise SetupError(f"The variable {name!r} holds a NUL character.")

"""What a sandbox looks like from the inside, on every back end."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sandgym.sandboxes.config import SandboxConfig

AGENT_ID = 1000
WORKSPACE = "/workspace"
HOME = "/home/agent"
#: Holds the host commands, the shell's output pipe and the workspace's bytecode.
GUEST_FOLDER = "/run/sandgym"
BYTECODE_PACK = f"{GUEST_FOLDER}/bytecode"
#: A Python uses that bytecode if its site-packages hold a file of this name, with this line.
BYTECODE_LOADER = "sandgym.pth"
BYTECODE_LOADER_LINE = f'import site; site.addpackage("{GUEST_FOLDER}", "bytecode.pth", set())\n'
#: Holds a harness's packages. It is on no path, so the task's Python never finds them.
HARNESS_ENVIRONMENT = "/opt/harness"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

#: To change user, end the agent's processes, and read, hand over and remove the agent's files.
GUEST_CAPABILITIES = ("SETUID", "SETGID", "KILL", "DAC_OVERRIDE", "FOWNER", "CHOWN")

#: Each folder holds the memory limit divided by this. With the guest's folder they stay under a half.
_MEMORY_DIVISORS = {WORKSPACE: 4, "/tmp": 8, HOME: 32, "/dev/shm": 16, "/var/tmp": 128}
_BYTECODE_DIVISOR = 64
_MOST_BYTECODE = 32 << 20
_GUEST_ROOM = 1 << 20

_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    # Python would run stale bytecode after an edit that keeps a file's size within the same second.
    "PYTHONDONTWRITEBYTECODE": "1",
}
#: Libraries would otherwise start a thread for each of the host's cores, and use up `pids`.
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Place(NamedTuple):
    """A writable folder in memory."""

    path: str
    size: int
    inodes: int
    mode: int


@dataclasses.dataclass(frozen=True)
class Layout:
    """The folders and variables that a config asks for.

    Args:
        config: The sandbox's settings.
    """

    config: SandboxConfig

    @property
    def workdir(self) -> str:
        """The workspace."""
        return (self.config.workdir or WORKSPACE).rstrip("/")

    @property
    def writable_image(self) -> bool:
        """Whether the image itself can be written."""
        return self.config.writable_image or self.config.workdir is not None

    @property
    def home(self) -> str:
        """The agent's home folder."""
        return "/root" if self.config.root and self.writable_image else HOME

    @property
    def bytecode_room(self) -> int:
        """How many bytes of the guest's folder are for bytecode. The first megabyte is the guest's own."""
        share = (self.config.memory_mb << 20) // _BYTECODE_DIVISOR
        return min(share, _MOST_BYTECODE) - _GUEST_ROOM

    def places(self) -> list[Place]:
        """Every tmpfs to mount."""
        places = []
        for path, divisor in _MEMORY_DIVISORS.items():
            if self._needs_tmpfs(path):
                size = (self.config.memory_mb << 20) // divisor
                mode = 0o755 if path in (WORKSPACE, HOME) else 0o1777
                places.append(Place(path, size, size // 4096, mode))
        return [*places, Place(GUEST_FOLDER, _GUEST_ROOM + self.bytecode_room, 1024, 0o755)]

    def _needs_tmpfs(self, path: str) -> bool:
        """A tmpfs must not hide a mount, or what a writable image may have put in its place."""
        if path in self.config.mounts.values():
            return False
        if self.config.workdir:
            hides_workdir = f"{self.workdir}/".startswith(f"{path}/")
            return path in ("/dev/shm", self.home) and not hides_workdir
        if self.writable_image:
            return path in ("/dev/shm", self.home, WORKSPACE)
        return True

    def can_be_wiped(self, mounts: Sequence[str] = ()) -> bool:
        """Whether emptying the places undoes all that an agent can do.

        Args:
            mounts: The paths in the sandbox where the back end mounts things of its own.
        """
        if not self.config.reuse or self.config.root or self.writable_image:
            return False
        inside_a_place = tuple(f"{place.path}/" for place in self.places())
        return not any(path.startswith(inside_a_place) for path in [*self.config.mounts.values(), *mounts])

    def settings(self, image_env: Mapping[str, str], reusable: bool, **more: object) -> dict[str, Any]:
        """What the guest is told when it starts.

        Args:
            image_env: The image's or the back end's variables. The config's own are laid over them.
            reusable: Whether the sandbox will serve more than one episode.
            **more: Settings that the back end overrides.
        """
        threads = dict.fromkeys(_THREAD_COUNTS, str(math.ceil(self.config.cpus)))
        env = {"PATH": SYSTEM_PATH, **_ENVIRONMENT, **threads, **image_env, "HOME": self.home}
        env = overlay_variables(env, self.config.env)
        places = [place.path for place in self.places() if place.path != GUEST_FOLDER]
        user = 0 if self.config.root else AGENT_ID
        return {
            "uid": user,
            "gid": user,
            "workdir": self.workdir,
            "env": env,
            "places": places,
            "folder": GUEST_FOLDER,
            "bytecode": BYTECODE_PACK,
            "writable_image": self.writable_image,
            "warm_python": reusable and not _agent_can_affect_python(env, places),
            "python": None,
            "bash": None,
            "most_processes": None,
            "cores": None,
            "filter_calls": False,
            **more,
        }


def overlay_variables(below: Mapping[str, str], above: Mapping[str, str]) -> dict[str, str]:
    """Both sets of variables. In the `PATH` of `above`, `$PATH` stands for that of `below`."""
    variables = {**below, **above}
    if "PATH" in below and "PATH" in above:
        variables["PATH"] = above["PATH"].replace("$PATH", below["PATH"])
    return variables


def _agent_can_affect_python(env: Mapping[str, str], writable: list[str]) -> bool:
    """A warm Python outlives episodes, so nothing that an agent can write may have a say in its start."""
    for name, value in env.items():
        if name == "PYTHONPATH":
            continue  # It starts without, and each fork takes it up.
        if name in ("PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX"):
            return True
        if name.endswith(("PATH", "PRELOAD")) and any(folder in value for folder in writable):
            return True
    return False

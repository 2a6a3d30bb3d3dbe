"""Back ends that start the guest with a command line: Apptainer, bubblewrap, and users' own."""

import contextlib
import dataclasses
import logging
import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sandgym.records import SetupError
from sandgym.sandboxes.channel import GUEST_ARGUMENTS, Channel
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.layout import Layout
from sandgym.sandboxes.link import Link
from sandgym.sandboxes.locks import start_slot

_KERNEL_SETTINGS = Path("/proc/sys")
#: Settings that keep an ordinary user from making namespaces: the value that does, and one that does not.
_NAMESPACE_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),  # Ubuntu 24.04's default.
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
    "user.max_net_namespaces": ("0", "15000"),
}


@dataclasses.dataclass(frozen=True)
class Launch:
    """How to start a sandbox.

    Args:
        command: A command line that ends in a Python, 3.9 or later, which will be PID 1 of a new sandbox
            with the `Layout`'s places.
        unenforced: The limits that it cannot enforce: any of memory_mb, pids, cpus, disk and inodes.
        env: Variables for the agent, such as `PATH`.
        mounts: Where it mounts things of its own. One inside a place rules out reuse.
        count_processes: Whether the guest enforces `pids` itself, which it can in its own user namespace.
        description: What `describe` adds, such as `image` and `image_id`.
        guest_settings: Settings of `Layout.settings` to replace.
    """

    command: Sequence[str]
    unenforced: Sequence[str] = ()
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)
    mounts: Sequence[str] = ()
    count_processes: bool = False
    description: Mapping[str, str] = dataclasses.field(default_factory=dict)
    guest_settings: Mapping[str, object] = dataclasses.field(default_factory=dict)


Launcher = Callable[[Layout], Launch]


def _is_root() -> bool:
    return os.getuid() == 0


def can_count_processes() -> bool:
    """Since Linux 5.14 the limit on processes counts each user namespace apart. Root has no limit."""
    major, minor = map(int, re.findall(r"\d+", os.uname().release)[:2])
    return not _is_root() and (major, minor) >= (5, 14)


def check_mounts_exist(config: SandboxConfig) -> None:
    """Raise a `SetupError` if this machine lacks a path that is to be mounted."""
    for source in config.mounts:
        if not os.path.exists(source):
            raise SetupError(f"There is no {source} to mount.")


def with_namespace_advice(failure: str) -> str:
    """The message of a failed start, and the kernel's setting that may be its cause, if there is one."""
    for name, (closed, opened) in _NAMESPACE_SWITCHES.items():
        with contextlib.suppress(OSError):
            if not _is_root() and (_KERNEL_SETTINGS / name.replace(".", "/")).read_text().strip() == closed:
                return (
                    f"{failure}\nThis machine restricts namespaces ({name} is {closed}). To lift that for "
                    f"every program, an administrator can run: sudo sysctl {name}={opened}"
                )
    return failure


class CommandBackend:
    """Starts guests as child processes."""

    def __init__(self, name: str, launcher: Launcher) -> None:
        self.name, self._launcher = name, launcher
        self._warned = False

    def describe(self, config: SandboxConfig) -> dict[str, str]:
        """See `backends.describe`."""
        launch = self._launcher(Layout(config))
        return {"backend": self.name, **launch.description, "unenforced": ", ".join(launch.unenforced)}

    def start(self, config: SandboxConfig) -> Channel:
        """Start a guest."""
        layout = Layout(config)
        launch = self._launcher(layout)
        if launch.unenforced and not self._warned:
            self._warned = True
            logging.getLogger("sandgym").warning(
                "%s does not enforce: %s.", self.name, ", ".join(launch.unenforced)
            )
        reusable = layout.can_be_wiped(launch.mounts)
        most_processes = config.pids if launch.count_processes else None
        settings = layout.settings(launch.env, reusable, most_processes=most_processes, filter_calls=True)
        with start_slot():
            link = _ProcessLink([*launch.command, *GUEST_ARGUMENTS])
            try:
                return Channel(link, settings | dict(launch.guest_settings), reusable)
            except SetupError as error:
                raise SetupError(with_namespace_advice(str(error))) from error


class _ProcessLink(Link):
    def __init__(self, command: list[str]) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        with theirs:
            try:
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except OSError as error:
                ours.close()
                raise SetupError(f"The sandbox did not start: {error}") from error

    def stderr(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.communicate(timeout=2)[1].decode(errors="replace")
        return ""

    def close(self, force: bool) -> None:
        super().close(force)
        try:
            self._process.wait(timeout=0.5)
        except subprocess.TimeoutExpired:
            force = True
        if force:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        if self._process.stderr:
            self._process.stderr.close()

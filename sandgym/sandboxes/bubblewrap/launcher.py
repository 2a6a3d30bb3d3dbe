"""The back end for Linux without Docker. The host's /usr and Python stand in for an image, read-only."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from sandgym.records import SetupError
from sandgym.sandboxes.bubblewrap import hostpython
from sandgym.sandboxes.launchers import Launch
from sandgym.sandboxes.layout import AGENT_ID, GUEST_CAPABILITIES, SYSTEM_PATH, Layout

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = ("alternatives", "ld.so.cache", "ssl/certs", "pki/tls/certs", "terminfo", "magic", "os-release")
_DOCKER_ONLY = ("image", "root", "writable_image", "workdir", "runtime")


@functools.cache
def _options(program: str) -> str:
    return subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout


def launch(layout: Layout) -> Launch:
    """The command line for one sandbox."""
    program = shutil.which("bwrap")
    if sys.platform != "linux" or not program:
        raise SetupError("bubblewrap is not installed. On Linux, run: sudo apt-get install -y bubblewrap")
    if needs := [name for name in _DOCKER_ONLY if getattr(layout.config, name)]:
        raise SetupError(
            f"Only the Docker back end offers {', '.join(needs)}, which the task or config asks for."
        )
    options = _options(program)
    if "--clearenv" not in options:
        raise SetupError("bubblewrap 0.5 or later is needed. Run: sudo apt-get install -y bubblewrap")

    command = [program, "--as-pid-1", "--clearenv", "--chdir", "/", "--cap-drop", "ALL", *_user(options)]
    command += [
        "--unshare-pid",
        "--unshare-ipc",
        "--unshare-uts",
        "--unshare-cgroup-try",
        "--hostname",
        "sandbox",
    ]
    command += [] if layout.config.network else ["--unshare-net"]
    command += ["--proc", "/proc", "--dev", "/dev", "--mqueue", "/dev/mqueue"]
    for place in layout.places():
        size = ["--size", str(place.size)] if "--size" in options else []
        command += [
            "--dir",
            os.path.dirname(place.path),
            "--perms",
            f"{place.mode:o}",
            *size,
            "--tmpfs",
            place.path,
        ]
    command += [*_image(layout), "--remount-ro", "/dev", "--remount-ro", "/", hostpython.executable()]

    # Since Linux 5.14 the limit on a user's processes counts each user namespace apart.
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    counted = os.getuid() != 0 and kernel >= (5, 14)
    unenforced = [
        "memory_mb",
        *["pids"] * (not counted),
        "cpus",
        *["disk"] * ("--size" not in options),
        "inodes",
    ]
    env = {"PATH": f"{hostpython.FOLDER}/bin:{SYSTEM_PATH}", "GIT_CONFIG_SYSTEM": "/etc/gitconfig"}
    return Launch(command, unenforced, env, mounts=hostpython.folders(), count_processes=counted)


def _user(options: str) -> list[str]:
    if os.getuid() == 0:  # As in Docker: the guest is root, and the agent is not.
        return [word for name in GUEST_CAPABILITIES for word in ("--cap-add", f"CAP_{name}")]
    # There is only one user. The guest is out of the agent's reach because it is PID 1, is sealed, and
    # holds a capability, which here counts only for that user's own files.
    user = ["--unshare-user", "--uid", str(AGENT_ID), "--gid", str(AGENT_ID), "--cap-add", "CAP_DAC_OVERRIDE"]
    return user + ["--disable-userns"] * ("--disable-userns" in options)


def _image(layout: Layout) -> list[str]:
    words: list[str] = []

    def bind(source: str, inside: str) -> None:
        words.extend(["--dir", os.path.dirname(inside), "--ro-bind", source, inside])

    for path in _SYSTEM:
        if os.path.islink(path):
            words += ["--symlink", os.readlink(path), path]
        elif os.path.isdir(path):
            bind(path, path)
    for name in (*_SETTINGS, *["resolv.conf"] * layout.config.network):
        if os.path.exists(f"/etc/{name}"):
            bind(f"/etc/{name}", f"/etc/{name}")
    shown = [*_SYSTEM, *hostpython.folders()]
    for folder in hostpython.folders():
        bind(folder, folder)
    # The host's packages stay hidden: among them is sandgym, with its starter tasks' solutions.
    for folder in hostpython.private_folders():
        if any(Path(folder).is_relative_to(outer) for outer in shown):
            words += ["--tmpfs", folder, "--remount-ro", folder]
    built = hostpython.environment()
    bind(str(built), hostpython.FOLDER)
    for file in sorted((built / "etc").iterdir()):
        bind(str(file), f"/etc/{file.name}")
    for source, inside in layout.config.mounts.items():
        if not os.path.exists(source):
            raise SetupError(f"There is no {source} to mount.")
        bind(source, inside)
    return words

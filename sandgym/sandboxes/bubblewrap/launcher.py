"""The back end for Linux without Docker. The host's /usr and Python stand in for an image, read-only."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from sandgym.records import SetupError
from sandgym.sandboxes.bubblewrap import hostpython
from sandgym.sandboxes.launchers import Launch, can_count_processes, check_mounts_exist
from sandgym.sandboxes.layout import AGENT_ID, GUEST_CAPABILITIES, SYSTEM_PATH, Layout

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = ("alternatives", "ld.so.cache", "ssl/certs", "pki/tls/certs", "terminfo", "magic", "os-release")
_NEED_AN_IMAGE = ("image", "root", "writable_image", "workdir", "runtime")


@functools.cache
def _help_text(program: str) -> str:
    """It shows which options this version has."""
    return subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout


def launch(layout: Layout) -> Launch:
    """The command line for one sandbox."""
    program = shutil.which("bwrap")
    if sys.platform != "linux" or not program:
        raise SetupError("bubblewrap is not installed. On Linux, run: sudo apt-get install -y bubblewrap")
    needs = [name for name in _NEED_AN_IMAGE if getattr(layout.config, name)]
    if needs:
        raise SetupError(
            f"bubblewrap does not offer {', '.join(needs)}, which the task or config asks for. "
            "Use the back end docker, podman or apptainer."
        )
    options = _help_text(program)
    if "--clearenv" not in options:
        raise SetupError("bubblewrap 0.5 or later is needed. Run: sudo apt-get install -y bubblewrap")
    caps_size, counts_processes = "--size" in options, can_count_processes()

    command = [program, "--as-pid-1", "--clearenv", "--chdir", "/", "--cap-drop", "ALL"]
    command += _user(options)
    command += _namespaces(layout)
    command += _writable_folders(layout, caps_size)
    command += _host_system(layout)
    command += _host_python()
    command += _mounts(layout)
    command += ["--remount-ro", "/dev", "--remount-ro", "/", hostpython.executable()]

    enforced = {
        "memory_mb": False,
        "pids": counts_processes,
        "cpus": False,
        "disk": caps_size,
        "inodes": False,
    }
    unenforced = [limit for limit in enforced if not enforced[limit]]
    env = {"PATH": f"{hostpython.FOLDER}/bin:{SYSTEM_PATH}", "GIT_CONFIG_SYSTEM": "/etc/gitconfig"}
    return Launch(command, unenforced, env, mounts=hostpython.folders(), count_processes=counts_processes)


def _user(options: str) -> list[str]:
    words = []
    if os.getuid() == 0:  # As in Docker: the guest is root, and the agent is not.
        for name in GUEST_CAPABILITIES:
            words += ["--cap-add", f"CAP_{name}"]
        return words
    # There is only one user. The guest is out of the agent's reach because it is PID 1, is sealed, and
    # holds a capability, which here counts only for that user's own files.
    words = [
        "--unshare-user",
        "--uid",
        str(AGENT_ID),
        "--gid",
        str(AGENT_ID),
        "--cap-add",
        "CAP_DAC_OVERRIDE",
    ]
    if "--disable-userns" in options:
        words.append("--disable-userns")
    return words


def _namespaces(layout: Layout) -> list[str]:
    words = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    words += ["--hostname", "sandbox"]
    if not layout.config.network:
        words.append("--unshare-net")
    return [*words, "--proc", "/proc", "--dev", "/dev", "--mqueue", "/dev/mqueue"]


def _writable_folders(layout: Layout, caps_size: bool) -> list[str]:
    words = []
    for place in layout.places():
        words += ["--dir", os.path.dirname(place.path), "--perms", f"{place.mode:o}"]
        if caps_size:
            words += ["--size", str(place.size)]
        words += ["--tmpfs", place.path]
    return words


def _host_system(layout: Layout) -> list[str]:
    words = []
    for path in _SYSTEM:
        if os.path.islink(path):
            words += ["--symlink", os.readlink(path), path]
        elif os.path.isdir(path):
            words += _bind(path, path)
    names = list(_SETTINGS)
    if layout.config.network:
        names.append("resolv.conf")
    for name in names:
        if os.path.exists(f"/etc/{name}"):
            words += _bind(f"/etc/{name}", f"/etc/{name}")
    return words


def _host_python() -> list[str]:
    words = []
    for folder in hostpython.folders():
        words += _bind(folder, folder)
    # The host's packages stay hidden: among them is sandgym, with its starter tasks' solutions.
    shown = [*_SYSTEM, *hostpython.folders()]
    for folder in hostpython.private_folders():
        if any(Path(folder).is_relative_to(outer) for outer in shown):
            words += ["--tmpfs", folder, "--remount-ro", folder]
    environment = hostpython.environment()
    words += _bind(str(environment), hostpython.FOLDER)
    for file in sorted((environment / "etc").iterdir()):
        words += _bind(str(file), f"/etc/{file.name}")
    return words


def _mounts(layout: Layout) -> list[str]:
    check_mounts_exist(layout.config)
    words = []
    for source, inside in layout.config.mounts.items():
        words += _bind(source, inside)
    return words


def _bind(source: str, inside: str) -> list[str]:
    return ["--dir", os.path.dirname(inside), "--ro-bind", source, inside]

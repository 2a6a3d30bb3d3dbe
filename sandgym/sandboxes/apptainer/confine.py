"""Runs first in an Apptainer container, gives it the sandbox's folders, and then becomes the guest.

Apptainer has no option for a tmpfs of a given size. It also mounts the host's users over the image's, and
in an ordinary user's writable overlay the image's folders cannot be removed. So this script mounts the root
itself, in a user namespace of its own. The host sends it as source, to a Python of version 3.9 or later.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NEW_NAMESPACES = 0x10000000 | 0x02000000 | 0x00020000  # Of users, control groups and mounts.
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 32, 1 << 12, 1 << 14, 1 << 18
_DETACH = 2
_DROP_FROM_BOUNDS, _NO_NEW_PRIVILEGES, _AMBIENT, _RAISE = 24, 38, 47, 2
_CAPABILITY_VERSION = 0x20080522
_CAPABILITIES = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "KILL": 5, "SETGID": 6, "SETUID": 7}
#: The host's root could write to these without any capability.
_KERNEL_SETTINGS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi")
_OLD_ROOT = "/.old-root"


def main() -> None:
    """The first argument is the plan, as JSON. The others are for the guest's Python."""
    plan = json.loads(sys.argv[1])
    _enter_namespaces(plan["user"])
    _change_root(plan["image"], plan["scratch"])
    _mount_system()
    for path, size, inodes, mode in plan["places"]:
        os.makedirs(path, exist_ok=True)
        _mount(
            "tmpfs", path, "tmpfs", _NO_SUID | _NO_DEVICES, f"size={size},nr_inodes={inodes},mode={mode:o}"
        )
    for source, target in plan["mounts"]:
        _bind(_OLD_ROOT + source, target)
        _make_read_only(target, below_too=True)
    _call("umount2", _OLD_ROOT, _DETACH)
    os.rmdir(_OLD_ROOT)
    if not plan["writable"]:
        _make_read_only("/")
    _keep_capabilities([_CAPABILITIES[name] for name in plan["capabilities"]])
    python = plan["python"] or [sys.executable]
    os.execv(python[0], [*python, *sys.argv[2:]])


def _enter_namespaces(user: int | None) -> None:
    """Become `user` in a new user namespace. With `None`, which only root can ask, every user is kept."""
    maps = {"setgroups": "deny", "uid_map": f"{user} {os.geteuid()} 1", "gid_map": f"{user} {os.getegid()} 1"}
    if user is None:
        maps = {name: _same_ids(name) for name in ("uid_map", "gid_map")}
    entered, tell = os.pipe()
    # Only a process outside the namespace may map more than one user into it.
    if not os.fork():
        os.close(tell)
        if os.read(entered, 1):
            for name, text in maps.items():
                _write(f"/proc/{os.getppid()}/{name}", text)
        os._exit(0)
    _call("unshare", _NEW_NAMESPACES)
    os.write(tell, b"!")
    if os.wait()[1]:
        sys.exit(1)
    _write("/proc/sys/user/max_user_namespaces", "0")  # It holds for this namespace alone.
    _mount(None, "/", None, _RECURSIVE | _PRIVATE)


def _same_ids(name: str) -> str:
    with open(f"/proc/self/{name}") as file:
        return "".join(f"{first} {first} {count}\n" for first, _, count in map(str.split, file))


def _change_root(image: str, scratch: str) -> None:
    """Make an overlay of the image the root. What is written to it goes to `scratch`."""
    os.umask(0o022)
    upper, work, root = (f"{scratch}/{name}" for name in ("upper", "work", "root"))
    for folder in (upper, work, root):
        os.mkdir(folder)
    try:
        _mount("overlay", root, "overlay", 0, f"lowerdir={image},upperdir={upper},workdir={work},userxattr")
    except OSError as error:
        sys.exit(
            f"The image cannot be mounted ({error.strerror}). That needs Linux 5.11 or later, and may need "
            "SANDGYM_CACHE and TMPDIR on a disk of this machine's own."
        )
    os.mkdir(root + _OLD_ROOT)
    _call("pivot_root", root, root + _OLD_ROOT)
    os.chdir("/")


def _mount_system() -> None:
    for path in ("/proc", "/dev"):
        _bind(_OLD_ROOT + path, path)
    _make_read_only("/dev")
    for path in filter(os.path.exists, _KERNEL_SETTINGS):
        _bind(path, path)
        _make_read_only(path, below_too=True)
    files = {"/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n", "/etc/hostname": "sandbox\n"}
    os.makedirs("/etc", exist_ok=True)
    for path, text in files.items():
        if os.path.lexists(path):
            os.unlink(path)
        _write(path, text)


def _bind(source: str, target: str) -> None:
    target = os.path.realpath(target)
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        _write(target, "")
    _mount(source, target, None, _BIND | _RECURSIVE)


def _make_read_only(path: str, below_too: bool = False) -> None:
    paths = [os.path.realpath(path)]
    if below_too:
        paths += [point for point in _mount_points() if point.startswith(f"{paths[0]}/")]
    for point in paths:
        locked = os.statvfs(point).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXEC)
        _mount(None, point, None, _REMOUNT | _BIND | _READ_ONLY | locked)


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split()[4] for line in file]
    return [
        os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path)) for path in escaped
    ]


def _keep_capabilities(kept: list[int]) -> None:
    """Give up all the others for good. These last through the start of the guest's Python."""
    with open("/proc/sys/kernel/cap_last_cap") as file:
        last = int(file.read())
    for number in set(range(last + 1)) - set(kept):
        _call("prctl", _DROP_FROM_BOUNDS, number, 0, 0, 0)
    mask = sum(1 << number for number in kept)
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(mask, mask, mask))
    for number in kept:
        _call("prctl", _AMBIENT, _RAISE, number, 0, 0)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _mount(source: str | None, target: str, kind: str | None, flags: int, options: str | None = None) -> None:
    _call("mount", source, target, kind, flags, options)


def _call(name: str, *arguments: object) -> None:
    """Call a function of the C library, and raise if it fails."""
    converted: list[Any] = []
    for argument in arguments:
        if isinstance(argument, str):
            converted.append(os.fsencode(argument))
        elif isinstance(argument, int):
            converted.append(ctypes.c_ulong(argument))
        else:
            converted.append(argument)
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*converted):
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), f"{name}{arguments}")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"The container could not be set up: {error}")

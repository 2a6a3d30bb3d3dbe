# ruff: noqa: E402
"""A script for the image's own Python: it imports slow modules once, and forks for each script to run.

It is never imported. It keeps the guest's user, so that no agent can change it; each child gives that up.
"""

from __future__ import annotations

import sys

del sys.path[0]

import contextlib
import ctypes
import gc
import json
import os
import resource
import site
import socket

_LINK, _SET_DUMPABLE, _MARK_LIMIT = 3, 4, 10


class Lookups:
    """A finder that finds nothing, and notes each module that is looked for, whether it exists or not."""

    def __init__(self) -> None:
        self.names = {"sitecustomize", "usercustomize", *sys.modules}

    def find_spec(self, name: str, *_: object) -> None:
        self.names.add(name)


def serve(
    writable: list[str], preload: list[str], python_path: str | None, cold_start: list[str], hook: str
) -> None:
    """Return only in a child, with its script on descriptor 3."""
    if any(f"{entry}/".startswith(f"{place}/") for entry in sys.path for place in writable):
        os._exit(1)  # One episode's modules could be loaded, and stay for the next.
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_DUMPABLE, *map(ctypes.c_ulong, (0, 0, 0, 0)))
    lookups = Lookups()
    sys.meta_path.insert(0, lookups)
    for name in preload:
        with contextlib.suppress(Exception):
            __import__(name)
    sys.meta_path.remove(lookups)
    gc.collect()
    gc.freeze()  # A child's collections would otherwise copy every page.
    link = socket.socket(fileno=_LINK)
    link.send(b"ready")
    while True:
        request, descriptors, _, _ = socket.recv_fds(link, 65536, 4)
        if not request:
            os._exit(0)
        pid = os.fork()
        if not pid:
            break
        for descriptor in descriptors:
            os.close(descriptor)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        link.send(b"%d" % (code if code >= 0 else 128 - code))

    job = json.loads(request)
    link.detach()
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.setsid()
    resource.setrlimit(_MARK_LIMIT, (job["mark"], resource.RLIM_INFINITY))
    os.setgid(job["gid"])
    os.setuid(job["uid"])
    prctl(_SET_DUMPABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    with contextlib.suppress(OSError):
        os.chdir(job["workdir"])
    del sys.argv[1:]
    if python_path is not None:
        os.environ["PYTHONPATH"] = python_path
        folders = python_path.split(":")
        if not can_join_path(folders, lookups.names):
            os.execv(cold_start[0], cold_start)
        sys.path[:0] = folders
    site.addpackage(*os.path.split(hook), set())


def can_join_path(folders: list[str], looked_for: set[str]) -> bool:
    """Whether a Python that had started with `folders` at the head of its path would be as this one is."""
    if len({*folders, *sys.path}) < len(folders) + len(sys.path):
        return False
    try:
        names = {name.partition(".")[0] for folder in folders for name in os.listdir(folder)}
    except OSError:
        return False
    return names.isdisjoint(looked_for) and all(folder == os.path.abspath(folder) for folder in folders)


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))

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
import socket

_LINK, _SET_DUMPABLE, _MARK_LIMIT = 3, 4, 10


def serve(writable: list[str], preload: list[str]) -> None:
    """Return only in a child, with its script on descriptor 3."""
    if any(f"{entry}/".startswith(f"{place}/") for entry in sys.path for place in writable):
        os._exit(1)  # One episode's modules could be loaded, and stay for the next.
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_DUMPABLE, *map(ctypes.c_ulong, (0, 0, 0, 0)))
    for name in preload:
        with contextlib.suppress(Exception):
            __import__(name)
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


if __name__ == "__main__":
    serve(sys.argv[1].split(":"), sys.argv[2:])

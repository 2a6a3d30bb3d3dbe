"""Starts Podman's service, which speaks Docker's API. Podman has no daemon, so each process runs its own."""

import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from docker import APIClient
from sandgym.records import SetupError
from sandgym.sandboxes.launchers import with_namespace_advice

#: The service ends this long after its last connection has. An `Engine` keeps one open.
_IDLE_SECONDS = 10
_LONGEST_START = 120.0
#: With these, `podman` would be a client of another service, and could not be one.
_REMOTE_VARIABLES = ("CONTAINER_HOST", "CONTAINER_CONNECTION")

_services: list[subprocess.Popen[bytes]] = []


def address() -> str:
    """Where a Podman answers: at `CONTAINER_HOST`, or else at the socket of a new service."""
    given = os.environ.get("CONTAINER_HOST")
    if given:
        return given
    program = shutil.which("podman")
    if not program:
        raise SetupError("Podman is not installed. On Linux, run: sudo apt-get install -y podman")
    path = _socket_folder() / f"podman-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryFile() as log:
        service = subprocess.Popen(
            [program, "--log-level=error", "system", "service", f"--time={_IDLE_SECONDS}", f"unix://{path}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name not in _REMOTE_VARIABLES},
            start_new_session=True,  # It must outlast Ctrl-C, to remove the containers.
        )
        deadline = time.monotonic() + _LONGEST_START
        while not _listens(path):
            if service.poll() is not None or time.monotonic() > deadline:
                service.kill()
                service.wait()
                log.seek(0)
                said = log.read().decode(errors="replace").strip()[-1000:] or "it gave no answer"
                raise SetupError(with_namespace_advice(f"Podman's service did not start: {said}"))
            time.sleep(0.02)
    _services.append(service)
    return f"unix://{path}"


def controllers(api: APIClient) -> list[str]:
    """The control groups that its containers get. Under Docker's API it claims limits that it ignores."""
    host = api.get(f"{api.base_url}/v4.0.0/libpod/info", timeout=api.timeout).json()["host"]
    has_delegation = (host["cgroupVersion"], host["cgroupManager"]) == ("v2", "systemd")
    if host["security"]["rootless"] and not has_delegation:
        return []
    return list(host["cgroupControllers"] or ())


def _socket_folder() -> Path:
    """A folder that only this user can enter: whoever reaches the socket can act as the user."""
    runtime_folder = os.environ.get("XDG_RUNTIME_DIR", "")
    # A batch job inherits the variable but not the folder. Its TMPDIR may be too long for a socket.
    parent = runtime_folder if os.access(runtime_folder, os.W_OK) else "/tmp"
    folder = Path(parent, f"sandgym-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise SetupError(f"{folder} is not a private folder of yours. Set XDG_RUNTIME_DIR to one.")
    return folder


def _listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0

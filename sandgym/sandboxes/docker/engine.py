"""This process's connection to a Docker or Podman engine, and what it knows of its own containers."""

import functools
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path
from typing import Any

from docker.errors import DockerException

import docker
from sandgym.records import SetupError
from sandgym.sandboxes.docker import podman

OWNER_LABEL = "sandgym.owner"

#: What a call to the engine can raise. The errors of `requests` are `OSError`s.
ENGINE_ERRORS = (DockerException, OSError)

#: A container that dies within this many seconds of hitting its memory limit died of that.
_OOM_SECONDS = 5
_ADDRESS_VARIABLES = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST")
_log = logging.getLogger("sandgym")


def connect(environment: dict[str, str], timeout: int) -> docker.APIClient:
    """A client of the engine that `DOCKER_HOST` or the current context names."""
    host, context = environment.get("DOCKER_HOST"), environment.get("DOCKER_CONTEXT")
    try:
        # The library would take an unknown context for the default one.
        if context and not host and not docker.ContextAPI.get_context(context):
            raise SetupError(f"There is no Docker context {context!r}. `docker context ls` lists them.")
        return docker.from_env(timeout=timeout, environment=environment).api
    except (*ENGINE_ERRORS, ImportError) as error:
        where = host or context or "the default socket"
        if "paramiko" in str(error):
            raise SetupError(
                f"Reaching {where} by SSH needs paramiko. Run: pip install 'docker[ssh]'"
            ) from error
        raise SetupError(
            f"No Docker engine answers at {where} ({_root_cause(error)}). Run: {_remedy(host or '', error)}"
        ) from error


def _remedy(host: str, error: BaseException) -> str:
    if host and not host.startswith("unix:"):
        return "docker info"  # The engine is another machine's, and its own client says more.
    if sys.platform == "darwin":
        return "open -a Docker"
    if "Permission denied" in str(error):
        return "sudo usermod -aG docker $USER"
    return "sudo systemctl start docker"


def explain(error: BaseException) -> str:
    """The engine's own words for an error, without the request that the client library quotes."""
    return str(getattr(error, "explanation", None) or error)


def _root_cause(error: BaseException) -> BaseException:
    cause = error.__cause__ or error.__context__
    return _root_cause(cause) if cause else error


class Engine:
    """A client, and an owner's label that no other process has."""

    def __init__(self, environment: dict[str, str]) -> None:
        #: For questions about a sandbox that seems lost, which must not wait long for a lost engine.
        self.quick_api = connect(environment, timeout=5)
        self.api = connect(environment, timeout=120)
        self.info: dict[str, Any] = self.api.info()
        parts = [part["Name"] for part in self.api.version().get("Components") or ()]
        #: Podman may also answer at Docker's address.
        self.name = "podman" if "Podman Engine" in parts else "docker"
        self.owner = f"{os.getpid()}-{uuid.uuid4().hex}"
        self._environment = environment
        self._lock = threading.Condition()
        self._events: dict[str, list[tuple[str, float]]] = {}
        self._listener: threading.Thread | None = None
        self._reaper: subprocess.Popen[bytes] | None = None
        if self.name == "podman":
            self._start_listener()  # Its service ends when no connection is open.

    def labels(self) -> dict[str, str]:
        """The labels for a new container, which from now on is removed if this process dies."""
        with self._lock:
            if self._reaper is None or self._reaper.poll() is not None:
                self._reaper = self._start_reaper()
            if self._listener is None or not self._listener.is_alive():
                self._start_listener()
        return {OWNER_LABEL: self.owner}

    def _start_listener(self) -> None:
        filters = {"label": f"{OWNER_LABEL}={self.owner}", "event": ["oom", "kill", "die"]}
        events = self.api.events(filters=filters, decode=True)
        self._listener = threading.Thread(
            target=self._listen, args=(events,), name="sandgym-events", daemon=True
        )
        self._listener.start()

    def _start_reaper(self) -> subprocess.Popen[bytes]:
        script = str(Path(__file__).with_name("reaper.py"))
        return subprocess.Popen(
            [sys.executable, "-P", script, str(os.getpid()), f"{OWNER_LABEL}={self.owner}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=self._environment | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C, and a kill of the owner's process group, must miss it.
        )

    def _listen(self, events: Any) -> None:
        # The engine keeps only its last few hundred events, so asking afterwards could miss the one we need.
        try:
            for event in events:
                with self._lock:
                    seen = self._events.get(event["Actor"]["ID"])
                    if seen is not None:
                        seen.append((event["Action"], time.monotonic()))
                        del seen[:-16]
                        self._lock.notify_all()
        except Exception as error:
            _log.debug("The engine's event stream ended: %s", error)

    def follow(self, container: str) -> None:
        """Start noting what happens to a container."""
        with self._lock:
            self._events[container] = []

    def forget(self, container: str) -> None:
        """Stop noting what happens to a container."""
        with self._lock:
            self._events.pop(container, None)

    def died_of_memory(self, container: str) -> bool:
        """Whether the kernel, and nobody outside, ended a container whose stream has closed."""
        times = functools.partial(self._times, container)
        with self._lock:
            self._lock.wait_for(lambda: times("die") or times("kill"), timeout=5)
            if times("kill") or not times("die"):
                return False
            # An earlier kill of one of the agent's programs is no reason for a death now.
            since = times("die")[0] - _OOM_SECONDS
            return self._lock.wait_for(lambda: self._hit_memory_limit(container, since), timeout=1)

    def ran_out_of_memory(self, container: str, seconds: float) -> bool:
        """Whether a container hit its memory limit within the last so many seconds."""
        with self._lock:
            return self._hit_memory_limit(container, since=time.monotonic() - seconds)

    def _hit_memory_limit(self, container: str, since: float) -> bool:
        return any(at > since for at in self._times(container, "oom"))

    def _times(self, container: str, action: str) -> list[float]:
        return [at for name, at in self._events.get(container, ()) if name == action]

    def remove(self, container: str) -> None:
        """Remove one of our containers. One that cannot be removed now is left to the reaper."""
        try:
            self.quick_api.remove_container(container, force=True, v=True)
        except ENGINE_ERRORS as error:
            _log.debug("Container %s was not removed: %s", container[:12], error)


_engines: dict[tuple[object, ...], Engine] = {}
_connecting: dict[int, threading.Lock] = {}


def engine(name: str | None = None) -> Engine:
    """An engine. A forked child gets a connection and a label of its own.

    Args:
        name: `"docker"` or `"podman"`. The default is the `builder`.
    """
    name = name or builder()
    key = (name, os.getpid(), *map(os.environ.get, _ADDRESS_VARIABLES))
    with _connecting.setdefault(os.getpid(), threading.Lock()):
        if key not in _engines:
            environment = dict(os.environ)
            if name == "podman":
                environment = {
                    key: value for key, value in environment.items() if not key.startswith("DOCKER_")
                }
                environment["DOCKER_HOST"] = podman.address()
            _engines[key] = Engine(environment)
        return _engines[key]


def builder() -> str:
    """The back end that builds this machine's images: Docker, or if it does not answer, Podman."""
    try:
        engine("docker")
    except SetupError:
        if has_podman():
            return "podman"
        raise
    return "docker"


def has_podman() -> bool:
    """Whether Podman is installed, or named by its variable."""
    return bool(shutil.which("podman") or os.environ.get("CONTAINER_HOST"))

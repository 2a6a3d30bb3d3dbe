"""The Docker and Podman back ends: one locked-down container, and the stream attached to it."""

import contextlib
import logging
import struct
from typing import Any

from docker.errors import NotFound
from docker.types import LogConfig, Mount

from sandgym.records import SetupError
from sandgym.sandboxes.channel import GUEST_ARGUMENTS, Channel
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.docker import image, podman, runtime
from sandgym.sandboxes.docker.engine import ENGINE_ERRORS, Engine, explain
from sandgym.sandboxes.launchers import check_mounts_exist
from sandgym.sandboxes.layout import GUEST_CAPABILITIES, Layout, Place
from sandgym.sandboxes.link import Link
from sandgym.sandboxes.locks import start_slot

_CHUNK_HEADER = struct.Struct(">BxxxI")  # The engine's own framing: stdout or stderr, and a length.
_STDOUT = 1
_LIMITS = {"memory_mb": "MemoryLimit", "pids": "PidsLimit", "cpus": "CpuCfsQuota"}
_CONTROLLERS = {"memory_mb": "memory", "pids": "pids", "cpus": "cpu"}
_log = logging.getLogger("sandgym")


class DockerBackend:
    """Starts guests on one engine."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.name = engine, engine.name
        self._needs_runtime: set[str] = set()
        self._volume: str | None = None
        self._lacking = _lacking(engine)
        if self._lacking:
            _log.warning(
                "This %s engine does not enforce: %s.", self.name.capitalize(), ", ".join(self._lacking)
            )

    def describe(self, config: SandboxConfig) -> dict[str, str]:
        """See `backends.describe`."""
        found = image.ensure(self.engine, config.image)
        unenforced = list(self._lacking)
        if Layout(config).writable_image or _has_volumes(found):
            unenforced += [limit for limit in ("disk", "inodes") if limit not in unenforced]
        name = config.image or image.default_tag()
        return {
            "backend": self.name,
            "image": name,
            "image_id": found["Id"],
            "unenforced": ", ".join(unenforced),
        }

    def start(self, config: SandboxConfig) -> Channel:
        """Start a guest with the image's own Python and bash if they will do, and else with ours."""
        if self.name == "podman":
            _check_mounts_for_podman(config)
        found = image.ensure(self.engine, config.image)
        if found["Id"] not in self._needs_runtime:
            try:
                return self._start(config, found, None)
            except SetupError as error:
                if config.image is None or isinstance(error, _Refused):
                    raise
        self._volume = self._volume or runtime.ensure(self.engine)
        channel = self._start(config, found, self._volume)
        self._needs_runtime.add(found["Id"])
        return channel

    def _start(self, config: SandboxConfig, found: dict[str, Any], volume: str | None) -> Channel:
        layout = Layout(config)
        reusable = layout.can_be_wiped() and not _has_volumes(found)
        settings = layout.settings(image.variables(found), reusable)
        if self.name == "podman":
            settings.update(filter_calls=True)  # Unlike Docker's, its own filter lets `keyctl` through.
        if "cpus" not in self._lacking:
            settings.update(cores=config.cpus)
        if volume:
            settings.update(python=runtime.PYTHON, bash=runtime.BASH)
        with start_slot():
            container = self._create(layout, found["Id"], volume)
            try:
                link = _ContainerLink(self.engine, container)
                self.engine.api.start(container)
            except BaseException as error:
                self.engine.forget(container)
                self.engine.remove(container)
                if isinstance(error, ENGINE_ERRORS):
                    raise SetupError(f"The container did not start: {explain(error)}") from error
                raise
            return Channel(link, settings, reusable)

    def _create(self, layout: Layout, image_id: str, volume: str | None) -> str:
        try:
            created = self.engine.api.create_container(
                image_id,
                entrypoint=runtime.PYTHON if volume else ["python3"],
                command=list(GUEST_ARGUMENTS),
                user="0:0",
                working_dir="/",
                hostname="sandbox",
                stdin_open=True,  # Without `detach` this also sets StdinOnce: the stream's end ends stdin.
                labels=self.engine.labels(),
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,
                host_config=self._host_config(layout, volume),
            )
        except ENGINE_ERRORS as error:
            raise _Refused(f"The engine did not make a container: {explain(error)}") from error
        return str(created["Id"])

    def _host_config(self, layout: Layout, volume: str | None) -> Any:
        config, info = layout.config, self.engine.info
        mounts = [Mount(inside, source, "bind", read_only=True) for source, inside in config.mounts.items()]
        if volume:
            mounts.append(Mount(runtime.FOLDER, volume, read_only=True))
        cpus = min(config.cpus, info.get("NCPU") or config.cpus)
        memory = config.memory_mb << 20 if "memory_mb" not in self._lacking else None
        security = ["no-new-privileges"]
        if config.mounts and "name=selinux" in (info.get("SecurityOptions") or ()):
            security.append("label=disable")  # The other way to read them would relabel the user's files.
        return self.engine.api.create_host_config(
            auto_remove=True,
            init=False,
            log_config=LogConfig(type="none"),
            network_mode="bridge" if config.network else "none",
            extra_hosts={"sandbox": "127.0.0.1"},
            ipc_mode="private",
            read_only=not layout.writable_image,
            tmpfs={place.path: self._tmpfs_options(place) for place in layout.places()},
            mounts=mounts,
            cap_drop=["ALL"],
            cap_add=list(GUEST_CAPABILITIES),
            security_opt=security,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=config.pids if "pids" not in self._lacking else None,
            nano_cpus=int(cpus * 1e9) if "cpus" not in self._lacking else None,
            runtime=config.runtime,
        )

    def _tmpfs_options(self, place: Place) -> str:
        options = f"exec,size={place.size},mode={place.mode:o}"
        if self.name == "podman":
            return f"{options},notmpcopyup"  # It refuses `nr_inodes`, and would copy the image's files in.
        return f"{options},nr_inodes={place.inodes}"


def _check_mounts_for_podman(config: SandboxConfig) -> None:
    """Podman would make a missing source as an empty folder, and reads a comma as the end of the path."""
    check_mounts_exist(config)
    for source, inside in config.mounts.items():
        if "," in f"{source}{inside}":
            raise SetupError(f"Podman cannot mount {source} at {inside}, since a path has a comma.")


def _lacking(engine: Engine) -> list[str]:
    """The limits that an engine enforces in no container."""
    if engine.name == "docker":
        return [limit for limit, feature in _LIMITS.items() if not engine.info.get(feature, True)]
    controllers = podman.controllers(engine.api)
    return [*(limit for limit, needed in _CONTROLLERS.items() if needed not in controllers), "inodes"]


class _Refused(SetupError):
    """The engine would not take the settings, so another Python cannot help."""


def _has_volumes(found: dict[str, Any]) -> bool:
    """Whether an image declares a `VOLUME`, which is writable, uncapped and not wiped."""
    image_config = found.get("Config") or {}
    return bool(image_config.get("Volumes"))


class _ContainerLink(Link):
    def __init__(self, engine: Engine, container: str) -> None:
        self._engine, self._container = engine, container
        self._buffer, self._stderr = bytearray(), b""
        engine.follow(container)
        self._attached = engine.api.attach_socket(
            container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        )
        super().__init__(getattr(self._attached, "_sock", self._attached))

    def receive(self, seconds: float) -> bytes | None:
        data = super().receive(seconds)
        if data is None:
            return None
        self._buffer += data
        pieces = []
        while len(self._buffer) >= _CHUNK_HEADER.size:
            stream, length = _CHUNK_HEADER.unpack_from(self._buffer)
            end = _CHUNK_HEADER.size + length
            if len(self._buffer) < end:
                break
            if stream == _STDOUT:
                pieces.append(self._buffer[_CHUNK_HEADER.size : end])
            else:
                self._stderr = (self._stderr + self._buffer[_CHUNK_HEADER.size : end])[-4000:]
            del self._buffer[:end]
        return b"".join(pieces)

    def why_lost(self) -> str | None:
        try:
            status = self._engine.quick_api.inspect_container(self._container)["State"]["Status"]
        except NotFound:
            return "its container was removed"
        except ENGINE_ERRORS:
            return None  # A busy engine is no proof that the guest is lost.
        return "its container was paused" if status == "paused" else None

    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    def died_of_memory(self) -> bool:
        return self._engine.died_of_memory(self._container)

    def starved_of_memory(self, seconds: float) -> bool:
        return self._engine.ran_out_of_memory(self._container, seconds)

    def close(self, force: bool) -> None:
        super().close(force)
        with contextlib.suppress(OSError, AttributeError):
            self._attached._response.close()
        self._attached.close()
        self._engine.forget(self._container)
        if force:
            self._engine.remove(self._container)

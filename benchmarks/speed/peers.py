"""Other ways to run an agent's commands, each used as its documentation shows. Those here use Docker.

Each gives a new sandbox an episode, with `put(files)`, `run(command)` and `close()`.
"""

import asyncio
import contextlib
import io
import logging
import os
import subprocess
import sys
import tarfile
import tempfile
import uuid
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import sandlock

import docker
from benchmarks.speed.local import Bubblewrap, Sandlock, python_of
from sandgym.records.files import as_bytes
from sandgym.sandboxes.docker.image import default_tag

os.environ["MSWEA_SILENT_STARTUP"] = "1"
logging.disable(logging.INFO)

WORKDIR = "/repo"


class Stage(NamedTuple):
    """What every harness shares: one engine, one image, and a network whose ports open on loopback only."""

    client: docker.DockerClient
    image: str
    network: str


@contextlib.contextmanager
def stage() -> Iterator[Stage]:
    """sandgym's image with SWE-ReX's server added, so that SWE-ReX need not install it at each start."""
    client = docker.from_env(max_pool_size=64, timeout=300)
    image = f"{default_tag().replace(':', '-bench:')}-{version('swe-rex')}"
    if not client.images.list(image):
        with tempfile.TemporaryDirectory() as folder:
            wheels = ["--python-version", "3.11", "--only-binary", ":all:", f"swe-rex=={version('swe-rex')}"]
            pip = [sys.executable, "-m", "pip", "install", "-q", "--target", f"{folder}/rex"]
            subprocess.run([*pip, *wheels], check=True)
            Path(folder, "serve").write_text('#!/bin/sh\nPYTHONPATH=/opt/rex exec python3 -m swerex "$@"\n')
            Path(folder, "serve").chmod(0o755)
            Path(folder, "Dockerfile").write_text(
                f"FROM {default_tag()}\nCOPY rex /opt/rex\nCOPY serve /usr/local/bin/swerex-remote\n"
                f"RUN mkdir {WORKDIR} && python3 -m compileall -q /opt/rex\n"
            )
            client.images.build(path=folder, tag=image, rm=True)
    python_of(default_tag())
    loopback = {"com.docker.network.bridge.host_binding_ipv4": "127.0.0.1"}
    network = client.networks.create(f"sandgym-bench-{uuid.uuid4().hex[:8]}", options=loopback)
    try:
        yield Stage(client, image, network.name)
    finally:
        network.remove()


def archive(files: dict[str, str | bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for path, content in files.items():
            member, data = tarfile.TarInfo(path), as_bytes(content)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


class Peer:
    """Files go in by `put_archive`, the engine's quickest way, whichever harness runs the commands."""

    container: str

    def __init__(self, on: Stage) -> None:
        self.api = on.client.api

    def put(self, files: bytes) -> None:
        self.api.put_archive(self.container, WORKDIR, files)

    def run(self, command: str) -> str:
        raise NotImplementedError

    def close(self) -> None:
        self.api.remove_container(self.container, force=True)


class DockerPy(Peer):
    def __init__(self, on: Stage) -> None:
        super().__init__(on)
        self.running = on.client.containers.run(on.image, "sleep 2h", detach=True, network_mode="none")
        self.container = self.running.id

    def run(self, command: str) -> str:
        return self.running.exec_run(["bash", "-c", command], workdir=WORKDIR).output.decode()


class MiniSweAgent(Peer):
    def __init__(self, on: Stage) -> None:
        from minisweagent.environments.docker import DockerEnvironment

        super().__init__(on)
        arguments = ["--rm", "--network", "none"]
        self.env = DockerEnvironment(image=on.image, cwd=WORKDIR, run_args=arguments, timeout=600)
        self.container = self.env.container_id

    def run(self, command: str) -> str:
        return self.env.execute({"command": command})["output"]

    def close(self) -> None:
        self.env.container_id = None  # Its own clean-up would go on for ten seconds, into the next row.
        super().close()


class SweRex(Peer):
    def __init__(self, on: Stage) -> None:
        from swerex.deployment.docker import DockerDeployment
        from swerex.runtime.abstract import CreateBashSessionRequest

        super().__init__(on)
        self.loop = asyncio.new_event_loop()
        arguments = ["--network", on.network, "--workdir", WORKDIR]
        self.deployment = DockerDeployment(image=on.image, pull="never", docker_args=arguments)
        self.loop.run_until_complete(self.deployment.start())
        request = CreateBashSessionRequest(startup_timeout=120)
        self.loop.run_until_complete(self.deployment.runtime.create_session(request))
        self.container = self.deployment.container_name

    def run(self, command: str) -> str:
        from swerex.runtime.abstract import BashAction

        action = BashAction(command=command, check="silent", timeout=600)
        return self.loop.run_until_complete(self.deployment.runtime.run_in_session(action)).output

    def close(self) -> None:
        self.loop.run_until_complete(self.deployment.stop())
        self.loop.close()


LOCAL_PEERS = {"bubblewrap": lambda _: Bubblewrap(default_tag())}
if sandlock.landlock_abi_version() >= sandlock.min_landlock_abi():
    LOCAL_PEERS["Sandlock"] = lambda _: Sandlock(default_tag())
else:
    print(f"Sandlock is left out: this kernel lacks Landlock ABI {sandlock.min_landlock_abi()}.")
PEERS = LOCAL_PEERS | {"docker-py": DockerPy, "mini-swe-agent": MiniSweAgent, "SWE-ReX": SweRex}

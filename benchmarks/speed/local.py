"""Ways to run an agent's commands with no container: a new process for each, in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import sandlock

from benchmarks.speed.projects import KEPT
from sandgym.sandboxes.layout import SYSTEM_PATH, WORKSPACE
from sandgym.tasks.projects.context import ENVIRONMENT

_SYSTEM = [path for path in ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc") if os.path.exists(path)]


def python_of(image: str) -> Path:
    """A copy of the image's Python and packages on the host, since two builds of Python differ in speed."""
    root = KEPT / "python" / image.replace(":", "-")
    if not (root / "bin").exists():
        root.mkdir(parents=True, exist_ok=True)
        pack = f"tar -c --ignore-failed-read usr/bin/python* usr/lib/python3* .{ENVIRONMENT}/lib 2>/dev/null"
        line = ["docker", "run", "--rm", "--network=none", "--workdir=/", image, "sh", "-c", pack]
        subprocess.run(["tar", "-x", "-C", root], input=subprocess.check_output(line), check=True)
        programs, environment = root / "usr/bin", root / ENVIRONMENT.lstrip("/")
        if environment.exists():
            subprocess.run([programs / "python3", "-m", "venv", "--without-pip", environment], check=True)
            programs = environment / "bin"
        (root / "bin").symlink_to(programs)
    return root


class NoSandbox:
    """Python keeps its bytecode, as it does by default."""

    def __init__(self, image: str, env: Mapping[str, str] | None = None) -> None:
        self.python = python_of(image)
        self.folder = tempfile.mkdtemp(prefix="sandgym-bench-")
        self.env = {
            "PATH": f"{(self.python / 'bin').resolve()}:{SYSTEM_PATH}",
            "HOME": self.folder,
            "LANG": "C.UTF-8",
            "PYTHONHASHSEED": "0",
        }
        for name, value in (env or {}).items():
            self.env[name] = value.replace(WORKSPACE, self.folder)

    def put(self, files: bytes) -> None:
        subprocess.run(["tar", "-x", "-C", self.folder], input=files, check=True)

    def run(self, command: str) -> str:
        return self._output(["bash", "-c", command])

    def close(self) -> None:
        shutil.rmtree(self.folder)

    def _output(self, line: list[str]) -> str:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(line, cwd=self.folder, env=self.env, text=True, **streams).stdout


class Bubblewrap(NoSandbox):
    def run(self, command: str) -> str:
        line = ["bwrap", "--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        line += ["--tmpfs", "/tmp", "--bind", self.folder, self.folder]
        for path in [*_SYSTEM, str(self.python)]:
            line += ["--ro-bind", path, path]
        return self._output([*line, "bash", "-c", command])


class Sandlock(NoSandbox):
    def __init__(self, image: str) -> None:
        super().__init__(image)
        self.sandbox = sandlock.Sandbox(
            fs_readable=[*_SYSTEM, "/proc", "/dev", str(self.python)],
            fs_writable=[self.folder, "/dev/null"],
            cwd=self.folder,
            clean_env=True,
            env=self.env,
        )

    def run(self, command: str) -> str:
        result = self.sandbox.run(["bash", "-c", command], timeout=600)
        if result.error:
            raise RuntimeError(f"Sandlock could not run a command: {result.error}")
        return (result.stdout + result.stderr).decode()

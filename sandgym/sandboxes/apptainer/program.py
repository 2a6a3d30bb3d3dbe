"""Command lines of `apptainer` that give a container nothing of the host's."""

import csv
import io
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from sandgym.records import SetupError
from sandgym.sandboxes.launchers import with_namespace_advice

#: All that `apptainer exec` is shown. A cluster's modules set `APPTAINER_BIND`, which mounts shared disks.
_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
_CONTAINED = (
    *("--containall", "--no-init", "--no-eval", "--hostname", "sandbox", "--pwd", "/"),
    *("--no-mount", "home,cwd,tmp,sys,hostfs,bind-paths"),
)


def path() -> str:
    """Where the program is."""
    found = shutil.which("apptainer")
    if not found:
        raise SetupError(
            "Apptainer is not on the PATH. Load your cluster's module for it, "
            "or run: conda install -c conda-forge apptainer"
        )
    return found


def exec_command(folder: Path, options: Sequence[str] = ()) -> list[str]:
    """The command line that runs the words after it as PID 1 of a container of the image in `folder`."""
    variables = [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ]
    command = ["/usr/bin/env", "-i", *variables, path(), "--quiet", "exec", *_CONTAINED]
    if os.getuid():
        command.append("--userns")  # So that an installation with a setuid helper behaves like any other.
    return [*command, *options, str(folder)]


def mount(source: str | Path, target: str, *, writable: bool = False) -> list[str]:
    """The option that mounts a path of the host. Apptainer reads it as a line of CSV."""
    fields = ["type=bind", f"source={source}", f"destination={target}"]
    if not writable:
        fields.append("ro")
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return ["--mount", line.getvalue()]


def run(
    command: Sequence[str], failure: str, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """What a command prints. If it fails, the `SetupError` starts with `failure`."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, cwd=cwd, env=env, check=False
    )
    if done.returncode:
        last_lines = done.stderr.decode(errors="replace").strip().splitlines()[-4:]
        raise SetupError(with_namespace_advice(f"{failure}: " + "\n".join(last_lines)))
    return done.stdout.decode(errors="replace")


def build(target: Path, source: str, failure: str, cwd: Path, options: Sequence[str] = ()) -> None:
    """Run `apptainer build`. Its temporary files, which are as large as the image, go in `cwd`."""
    # Unlike a container, it needs the user's proxies and registry logins.
    env = {name: value for name, value in os.environ.items() if not _is_a_mount(name)}
    env["APPTAINER_TMPDIR"] = str(cwd)
    run([path(), "--quiet", "build", *options, str(target), source], failure, cwd, env)


def _is_a_mount(variable: str) -> bool:
    return variable.startswith(("APPTAINER_", "SINGULARITY_")) and variable.endswith(
        ("BIND", "BINDPATH", "MOUNT")
    )

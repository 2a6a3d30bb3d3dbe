"""Reads Harbor task folders, the format of Terminal-Bench 2. What cannot be honoured is refused by name."""

import base64
import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandgym.reading import read_text
from sandgym.records import CodingTask, SetupError
from sandgym.records.files import as_bytes
from sandgym.tasks.trees import FolderTree, read_tree

_NEWEST_SCHEMA = (1, 4)
_MAX_TEXT = 10_000_000
_HARBOR_SETTINGS = re.compile(
    r"^\s*(schema_version\s*=|\[+(verifier|environment|agent|steps)[].])", re.MULTILINE
)
_OWN_PROMPT = re.compile(r"^prompt\s*=", re.MULTILINE)
#: Comments at the top of an instruction that mark it as benchmark data.
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--|#)[^\n]*canary[^\n]*\n\s*)+", re.IGNORECASE)
_HOST_VARIABLE = re.compile(r"\$\{\w+(?::-(?P<default>[^}]*))?\}")
_FROM_OR_WORKDIR = re.compile(r"^\s*(FROM|WORKDIR)\s+(.+?)\s*$", re.MULTILINE | re.IGNORECASE)
_MEMORY = re.compile(r"(?P<amount>[\d.]+)\s*(?P<unit>[GM])i?B?", re.IGNORECASE)
_MB_IN = {"M": 1, "G": 1024}
_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
_UNSUPPORTED = {
    "steps": "multi-step tasks",
    "environment.gpus": "GPUs",
    "environment.tpu": "TPUs",
    "environment.mcp_servers": "MCP servers",
    "environment.skills_dir": "skills",
    "environment.healthcheck": "health checks",
    "verifier.environment": "a separate verifier environment",
    "verifier.collect": "collection from other services",
    "environment.allowed_hosts": "network access",
    "agent.allowed_hosts": "network access",
    "verifier.allowed_hosts": "network access",
}
_SUPPORTED_VALUES = {
    "environment.os": ("linux",),
    "verifier.environment_mode": ("shared",),
    "agent.user": ("root", 0),
    "verifier.user": ("root", 0),
}


def is_harbor(path: str | Path) -> bool:
    """Whether `path` is a Harbor task folder, and not one of sandgym's own."""
    folder = Path(path)
    if not (folder / "task.toml").is_file() or (folder / "workspace").is_dir():
        return False
    if (folder / "instruction.md").is_file():
        return True
    text = read_text(folder / "task.toml", _MAX_TEXT)
    return bool(_HARBOR_SETTINGS.search(text)) and not _OWN_PROMPT.search(text)


def read_harbor(path: str | Path) -> CodingTask:
    """The task in a Harbor folder. Its image is pulled or built when it is first played."""
    folder = Path(os.path.abspath(path))
    try:
        settings = tomllib.loads(read_text(folder / "task.toml", _MAX_TEXT))
        refused = list(_unsupported(folder, settings))
        if refused:
            raise ValueError(f"sandgym does not support {', '.join(refused)}")
        for needed in ("instruction.md", "tests/test.sh"):
            if not (folder / needed).is_file():
                raise ValueError(f"it has no {needed}")
        return _task(folder, settings)
    except SetupError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise SetupError(f"The Harbor task {folder} cannot be used: {error}.") from None


def _get(settings: Any, name: str) -> Any:
    for key in name.split("."):
        if not isinstance(settings, dict | None):
            raise ValueError(f"{name} must lie in a table")
        settings = (settings or {}).get(key)
    return settings


def _unsupported(folder: Path, settings: dict[str, Any]) -> Iterator[str]:
    version = str(settings.get("schema_version", settings.get("version", "1.0")))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) > _NEWEST_SCHEMA:
        yield f"schema version {version} (upgrade sandgym)"
    for name, feature in _UNSUPPORTED.items():
        if _get(settings, name):
            yield f"{feature} ({name})"
    for name in _COMPOSE_FILES:
        if (folder / "environment" / name).exists():
            yield f"compose services ({name})"
    for name, supported in _SUPPORTED_VALUES.items():
        value = _get(settings, name)
        if value is not None and value not in supported:
            yield f"{name} = {value!r}"


def _variables(settings: dict[str, Any], table: str) -> dict[str, str]:
    def default(found: re.Match[str]) -> str:
        if found["default"] is None:
            raise ValueError(
                f"{table}.env takes {found[0]} from the host, whose variables are never passed in"
            )
        return found["default"]

    variables = _get(settings, f"{table}.env") or {}
    if not isinstance(variables, dict):
        raise ValueError(f"{table}.env must be a table")
    return {name: _HOST_VARIABLE.sub(default, str(value)) for name, value in variables.items()}


def _with_variables(settings: dict[str, Any], table: str, script: str) -> str:
    pairs = [f"{name}={value}" for name, value in _variables(settings, table).items()]
    # A shell also runs a script that has no `#!` line.
    return shlex.join(["env", *pairs, "bash", "-c", script])


def _solve_command(folder: Path, settings: dict[str, Any]) -> str | None:
    files = read_tree(folder / "solution").files
    if "solve.sh" not in files:
        return None
    lines = []
    for path, content in files.items():
        target, data = f"/solution/{path}", base64.b64encode(as_bytes(content)).decode()
        lines.append(f"mkdir -p {shlex.quote(posixpath.dirname(target))}")
        lines.append(f"printf %s '{data}' | base64 -d > {shlex.quote(target)}")
    lines.append("chmod -R +x /solution")
    lines.append(_with_variables(settings, "solution", "/solution/solve.sh"))
    return "\n".join(lines)


def _workdir(settings: dict[str, Any], dockerfile: str) -> str:
    workdir = "/"
    for instruction, value in _FROM_OR_WORKDIR.findall(dockerfile):
        if instruction.upper() == "FROM":  # A new stage starts afresh.
            workdir = "/"
            continue
        workdir = posixpath.join(workdir, value.strip("\"'"))
    workdir = posixpath.normpath(_get(settings, "environment.workdir") or workdir)
    if "$" in workdir:
        raise ValueError(f"its WORKDIR is {workdir}: state it as environment.workdir")
    if workdir == "/":
        return "/app"
    return workdir


def _memory_mb(settings: dict[str, Any]) -> Any:
    size = _MEMORY.fullmatch(str(_get(settings, "environment.memory")))
    if size is None:
        return _get(settings, "environment.memory_mb")
    return int(float(size["amount"]) * _MB_IN[size["unit"].upper()])


def _task(folder: Path, settings: dict[str, Any]) -> CodingTask:
    image = _get(settings, "environment.docker_image")
    context = read_tree(folder / "environment")
    if not image and "Dockerfile" not in context.files:
        raise ValueError("it has neither environment/Dockerfile nor environment.docker_image")
    if not image and context.symlinks:
        raise ValueError(f"its build context holds a symlink, {min(context.symlinks)}")
    # With a Dockerfile, environment/ is a build context. With none, it is the workspace.
    if "Dockerfile" in context.files:
        dockerfile = read_text(folder / "environment/Dockerfile", _MAX_TEXT)
        workspace = FolderTree({}, [], {})
    else:
        dockerfile = ""
        workspace = context
    return CodingTask(
        id=_get(settings, "task.name") or folder.name,
        prompt=_CANARY.sub("", read_text(folder / "instruction.md", _MAX_TEXT)).strip(),
        metadata=settings.get("metadata", {}),
        image=image,
        image_files={} if image else context.files,
        files=workspace.files,
        symlinks=workspace.symlinks,
        executables=context.executables,
        workdir=_workdir(settings, dockerfile),
        root=True,
        env=_variables(settings, "environment"),
        memory_mb=_memory_mb(settings),
        grading="harbor",
        test_command="echo 'This task has no visible tests.'",
        grade_command=_with_variables(settings, "verifier", "/tests/test.sh"),
        verifier_files=read_tree(folder / "tests").files,
        test_timeout=_get(settings, "verifier.timeout_sec") or 600,
        solve_command=_solve_command(folder, settings),
    )

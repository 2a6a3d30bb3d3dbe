"""Reads the values of a Harbor `task.toml`, and names those that cannot be honoured."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Settings = dict[str, Any]

_NEWEST_SCHEMA = (1, 4)
_HOST_VARIABLE = re.compile(r"\$\{\w+(?::-(?P<default>[^}]*))?\}")
_FROM_OR_WORKDIR = re.compile(r"^\s*(FROM|WORKDIR)\s+(.+?)\s*$", re.MULTILINE | re.IGNORECASE)
_MEMORY = re.compile(r"(?P<amount>[\d.]+)\s*(?P<unit>[GM])i?B?", re.IGNORECASE)
_MB_IN = {"M": 1, "G": 1024}
_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
_ENVIRONMENTS = ("environment", "verifier.environment")
_UNSUPPORTED = {
    "verifier.collect": "collection from other services",
    "agent.allowed_hosts": "network access",
    "verifier.allowed_hosts": "network access",
}
_UNSUPPORTED_IN_ENVIRONMENT = {
    "gpus": "GPUs",
    "tpu": "TPUs",
    "mcp_servers": "MCP servers",
    "skills_dir": "skills",
    "healthcheck": "health checks",
    "allowed_hosts": "network access",
}
_SUPPORTED_VALUES = {
    "environment.os": ("linux",),
    "verifier.environment.os": ("linux",),
    "verifier.environment_mode": ("shared", "separate"),
    "agent.user": ("root", 0),
    "verifier.user": ("root", 0),
}


def get(settings: Any, name: str) -> Any:
    """The value at a dotted name, or `None`."""
    for key in name.split("."):
        if not isinstance(settings, dict | None):
            raise ValueError(f"{name} must lie in a table")
        settings = (settings or {}).get(key)
    return settings


def is_separate(settings: Settings) -> bool:
    """Whether the verifier has a container of its own."""
    mode = get(settings, "verifier.environment_mode")
    has_environment = get(settings, "verifier.environment") is not None
    if mode == "shared" and has_environment:
        raise ValueError("a shared verifier cannot have a verifier.environment")
    return mode == "separate" or has_environment


def unsupported(folder: Path, settings: Settings) -> Iterator[str]:
    """The features that the task needs and sandgym lacks."""
    version = str(settings.get("schema_version", settings.get("version", "1.0")))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) > _NEWEST_SCHEMA:
        yield f"schema version {version} (upgrade sandgym)"
    features = dict(_UNSUPPORTED)
    for table in _ENVIRONMENTS:
        for key, feature in _UNSUPPORTED_IN_ENVIRONMENT.items():
            features[f"{table}.{key}"] = feature
    for name, feature in features.items():
        if get(settings, name):
            yield f"{feature} ({name})"
    contexts = ["environment", "tests"] if is_separate(settings) else ["environment"]
    for name in _COMPOSE_FILES:
        if any((folder / context / name).exists() for context in contexts):
            yield f"compose services ({name})"
    for name, supported in _SUPPORTED_VALUES.items():
        value = get(settings, name)
        if value is not None and value not in supported:
            yield f"{name} = {value!r}"


def variables(settings: Settings, table: str) -> dict[str, str]:
    """A table's `env`, with the default in place of each variable of the host."""

    def default(found: re.Match[str]) -> str:
        if found["default"] is None:
            raise ValueError(
                f"{table}.env takes {found[0]} from the host, whose variables are never passed in"
            )
        return found["default"]

    given = get(settings, f"{table}.env") or {}
    if not isinstance(given, dict):
        raise ValueError(f"{table}.env must be a table")
    return {name: _HOST_VARIABLE.sub(default, str(value)) for name, value in given.items()}


def workdir(settings: Settings, table: str, dockerfile: str) -> str:
    """The folder that commands start in: the stated one, or else the Dockerfile's."""
    folder = "/"
    for instruction, value in _FROM_OR_WORKDIR.findall(dockerfile):
        if instruction.upper() == "FROM":  # A new stage starts afresh.
            folder = "/"
            continue
        folder = posixpath.join(folder, value.strip("\"'"))
    folder = posixpath.normpath(get(settings, f"{table}.workdir") or folder)
    if "$" in folder:
        raise ValueError(f"its WORKDIR is {folder}: state it as {table}.workdir")
    if folder == "/":
        return "/app"
    return folder


def memory_mb(settings: Settings, table: str) -> Any:
    """An environment's memory, which older tasks give as text such as `2G`."""
    size = _MEMORY.fullmatch(str(get(settings, f"{table}.memory")))
    if size is None:
        return get(settings, f"{table}.memory_mb")
    return int(float(size["amount"]) * _MB_IN[size["unit"].upper()])


def verifier_is_offline(settings: Settings) -> bool:
    """Whether the task denies its verifier the network. Harbor's default is to allow it."""
    table = "environment" if get(settings, "verifier.environment") is None else "verifier.environment"
    mode = get(settings, "verifier.network_mode") or get(settings, f"{table}.network_mode")
    if mode is None:
        return get(settings, f"{table}.allow_internet") is False
    return bool(mode != "public")

"""What a run folder says of the things that it was made with."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_jsonable_python

from sandgym.envs.env import Env
from sandgym.records import Task
from sandgym.rewards.hooks import Reward
from sandgym.runs.format import digest
from sandgym.tools.tool import Tool

_SECRET_WORDS = ("key", "secret", "password", "authorization", "header", "credential")


def describe_env(name: object, env: Env, arguments: Mapping[str, object]) -> dict[str, Any]:
    """The environment, its rewards, and those of its arguments that are not the defaults."""
    usual = type(env.settings)()
    given = {
        name: value for name, value in arguments.items() if not hasattr(usual, name) and value is not None
    }
    given |= {name: value for name, value in env.settings if value != getattr(usual, name)}
    for told_elsewhere in ("tasks", "actions", "rewards", "extra_rewards", "reward_weights"):
        given.pop(told_elsewhere, None)
    return {
        "env": describe(name),
        "actions": env.settings.actions,
        "arguments": describe(given),
        "rewards": describe_rewards(env.rewards),
    }


def describe_rewards(rewards: Sequence[Reward]) -> dict[str, Any]:
    """Each reward by name, in order."""
    return {
        each.name: {
            "weight": each.weight,
            "level": each.level,
            "lowest": each.lowest,
            "function": describe(each.function),
        }
        for each in rewards
    }


def describe(value: object) -> object:
    """JSON data that is the same in every process, and holds no secret.

    Code is known by its name alone. So is an object of another package's, which may hold a key.
    """
    if isinstance(value, str | os.PathLike):
        return public(os.fspath(value))
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, Tool):
        return value.name
    if isinstance(value, Mapping):
        return _named({str(name): item for name, item in value.items()})
    if isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(describe, value), key=str)
    if isinstance(value, functools.partial):
        return {"function": describe(value.func), "args": describe(value.args), **_named(value.keywords)}
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("sandgym."):
        return _named(
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
        )
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{getattr(named, '__qualname__', '').removesuffix('.function')}"


def _named(values: Mapping[str, object]) -> dict[str, object]:
    return {name: "..." if _is_secret(name, item) else describe(item) for name, item in values.items()}


def _is_secret(name: object, value: object) -> bool:
    name = str(name).lower()
    suspect = name == "env" or name.endswith("token") or any(word in name for word in _SECRET_WORDS)
    return suspect and isinstance(value, str | Mapping)


def public(place: str) -> str:
    """A URL without its password and query, which may be keys. Any other text as it is."""
    if not place.startswith(("http://", "https://")):
        return place
    parts = urlsplit(place)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def fingerprint(tasks: Iterable[Task]) -> str:
    """Names the tasks by content, so that their file may move but not change."""
    running = hashlib.sha256()
    for task in tasks:
        running.update(digest(_comparable(task.model_dump(exclude_defaults=True))).encode())
    return running.hexdigest()[:24]


def _comparable(value: object) -> object:
    """JSON data, without what differs between processes: the order of a set, the address of an object."""
    if isinstance(value, dict):
        return {str(name): _comparable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_comparable, value), key=str)
    return value if isinstance(value, str) else to_jsonable_python(value, bytes_mode="hex", fallback=describe)

"""What a run folder says of the things that it was made with."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from sandgym.records import Task
from sandgym.records.redaction import is_secret, redact_url
from sandgym.rewards.hooks import Reward
from sandgym.runs.format import digest
from sandgym.tools.tool import Tool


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
        return redact_url(os.fspath(value))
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
    return {name: "..." if is_secret(name, item) else describe(item) for name, item in values.items()}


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

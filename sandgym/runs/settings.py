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
from sandgym.rewards.monitors import Monitor
from sandgym.runs.format import digest
from sandgym.runs.names import code_name
from sandgym.tools.tool import Tool


def describe_rewards(rewards: Sequence[Reward]) -> dict[str, Any]:
    """Each reward by name, in order."""
    described: dict[str, Any] = {}
    for each in rewards:
        described[each.name] = {
            "weight": each.weight,
            "level": each.level,
            "lowest": each.lowest,
            "function": describe(each.function),
        }
        if each.fade:
            described[each.name]["fade"] = list(each.fade)
    return described


def describe_monitors(monitors: Sequence[Monitor]) -> dict[str, object]:
    """Each monitor's function, by the name of its label."""
    return {each.name: describe(each.function) for each in monitors}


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
        return _describe_named(value)
    if isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(describe, value), key=str)
    if isinstance(value, functools.partial):
        call = {"function": describe(value.func), "args": describe(value.args)}
        return call | _describe_named(value.keywords)
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("sandgym."):
        # A field that is left out of comparisons, such as an endpoint's address, may change on resuming.
        fields = dataclasses.fields(value)
        return _describe_named({field.name: getattr(value, field.name) for field in fields if field.compare})
    return code_name(value)


def _describe_named(values: Mapping[Any, object]) -> dict[str, object]:
    described: dict[str, object] = {}
    for key, value in values.items():
        name = str(key)
        described[name] = "..." if is_secret(name, value) else describe(value)
    return described


def fingerprint(tasks: Iterable[Task]) -> str:
    """Names the tasks by content, so that their file may move but not change."""
    running = hashlib.sha256()
    for task in tasks:
        content = _comparable(task.model_dump(exclude_defaults=True))
        running.update(digest(content).encode())
    return running.hexdigest()[:24]


def _comparable(value: object) -> object:
    """JSON data, without what differs between processes: the order of a set, the address of an object."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {str(name): _comparable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_comparable, value), key=str)
    return to_jsonable_python(value, bytes_mode="hex", fallback=describe)

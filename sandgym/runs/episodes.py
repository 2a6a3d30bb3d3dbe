"""The stored form of an episode: one JSON line, with its task and tool schemas kept once beside it."""

import contextlib
import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from sandgym.records import Episode, SetupError, Task
from sandgym.runs.format import (
    FORMAT,
    SHARED,
    DamagedLineError,
    decode,
    digest,
    encode,
    plain,
    plain_episode,
    read_lines,
    within_limit,
)

#: Where a field lies in an episode, such as `("findings", 0, "line")`.
FieldPath = tuple[str | int, ...]
#: Fields that a later sandgym wrote and this one's records do not have.
UnknownFields = Mapping[FieldPath, object]


class StoredEpisode(NamedTuple):
    """All that an episode's line holds."""

    episode: Episode
    unknown_fields: UnknownFields
    written: float | None = None
    """When it was first stored, in seconds since 1970. Older lines do not say."""


class Decoder:
    """Makes whole episodes of a folder's lines. Episodes of one task share one `Task`.

    `env` is given to episodes that do not name their environment, as those of format 1 do not.
    """

    def __init__(self, folder: Path, env: str) -> None:
        self._path = folder / SHARED
        self._env = env
        self._offset = 0
        self._shared: dict[str, Any] = {}

    def read(self, data: dict[str, Any]) -> StoredEpisode:
        """The episode that a decoded line stands for."""
        try:
            task_key, tools_key = data["task"]["shared"], data["tools"]["shared"]
            shared = {"task": self._find(task_key), "tools": self._find(tools_key)}
            fields = {"env": self._env} | data | shared
            written = fields.pop("written", None)
            stored = _validate(fields)._replace(written=None if written is None else float(written))
        except SetupError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise DamagedLineError(" ".join(str(error).split())[:200]) from error
        # A task with unknown fields stays as data, so that each of its episodes finds them.
        if not any(path[0] == "task" for path in stored.unknown_fields):
            self._shared[task_key] = stored.episode.task
        return stored

    def _find(self, key: str) -> Any:
        if key not in self._shared and self._path.exists():
            self._read_until(key)
        if key not in self._shared:
            raise DamagedLineError(f"its task or tools are missing from {SHARED}")
        return self._shared[key]

    def _read_until(self, key: str) -> None:
        """Reading on from the last place also finds what a running writer has added since."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in read_lines(file):
                if line.endswith(b"\n"):
                    self._offset += len(line)
                # A damaged entry loses only the episodes that need it, and `_find` reports each.
                with contextlib.suppress(DamagedLineError, KeyError):
                    entry = decode(line, self._path)
                    self._shared[entry["key"]] = entry["value"]
                if key in self._shared:
                    return


def _validate(data: dict[str, Any]) -> StoredEpisode:
    """Records refuse unknown fields, to catch a user's typing errors. Stored ones are set aside instead."""
    try:
        return StoredEpisode(Episode.model_validate(data), {})
    except ValidationError as error:
        paths = [problem["loc"] for problem in error.errors() if problem["type"] == "extra_forbidden"]
    known = data | {"task": copy.deepcopy(data["task"])}
    unknown_fields = {}
    for path in paths:
        unknown_fields[path] = _parent(known, path).pop(path[-1])
    return StoredEpisode(Episode.model_validate(known), unknown_fields)


def _parent(data: Any, path: FieldPath) -> Any:
    """The object that holds the field at `path`."""
    for step in path[:-1]:
        data = data[step]
    return data


class Encoder:
    """Makes lines of episodes. `stored_keys` are the shared file's, and the writer keeps them current."""

    def __init__(self, stored_keys: set[str]) -> None:
        self._stored_keys = stored_keys
        self._tasks: dict[str, tuple[Task, str]] = {}
        self._last_tools: tuple[object, str] = None, ""

    def lines(self, stored: StoredEpisode) -> tuple[dict[str, bytes], bytes]:
        """The lines that the shared file needs first, by key, and the episode's own line."""
        episode, unknown_fields, written = stored
        body = plain_episode(episode, leave_out={"tools"})
        shared_lines: dict[str, bytes] = {}
        task = episode.task
        if unknown_fields:
            body["task"] = plain(task)
            for path, value in unknown_fields.items():
                _parent(body, path)[path[-1]] = value
            task_key = self._share(body.pop("task"), shared_lines)
        else:
            task_key = self._share_task(task, shared_lines)
        body["tools"] = {"shared": self._share_tools(episode.tools, shared_lines)}
        head = {"format": FORMAT, "task": {"id": task.id, "kind": task.kind, "shared": task_key}}
        if written is not None:
            body["written"] = round(written, 3)
        return shared_lines, encode(head | body)

    def _share_task(self, task: Task, shared_lines: dict[str, bytes]) -> str:
        """A task may be large, so the key of one that is stored is not worked out again."""
        last, key = self._tasks.get(task.id, (None, ""))
        if key not in self._stored_keys or (last is not task and last != task):
            key = self._share(plain(task), shared_lines)
            self._tasks[task.id] = task, key
        return key

    def _share_tools(self, tools: list[dict[str, Any]], shared_lines: dict[str, bytes]) -> str:
        last, key = self._last_tools
        if key not in self._stored_keys or last != tools:
            key = self._share(tools, shared_lines)
            self._last_tools = copy.deepcopy(tools), key
        return key

    def _share(self, value: object, shared_lines: dict[str, bytes]) -> str:
        key = digest(value)
        if key not in self._stored_keys:
            line = encode({"format": FORMAT, "key": key, "value": value})
            shared_lines[key] = within_limit(line, "A task or its list of tools")
        return key

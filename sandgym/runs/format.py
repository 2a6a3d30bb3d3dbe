"""The stored form of an episode: one JSON line, with its task and tool schemas kept once beside it."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel

from sandgym.records import Episode, SetupError, Task, Turn
from sandgym.records.text import well_formed

FORMAT = 1
MANIFEST = "run.json"
EPISODES = "episodes.jsonl"
SHARED = "shared.jsonl"
REDONE = "redone.jsonl"
LOCK = "run.lock"
NAMES = (MANIFEST, EPISODES, SHARED, REDONE, LOCK)
MAX_LINE = 2**31  # Room for the largest task, 1 GB of files, in base64.


class DamagedLineError(ValueError):
    """A line that no writer of ours finished."""


def plain(record: BaseModel, leave_out: set[str] | None = None) -> dict[str, Any]:
    """`record` as JSON data. An object of the user's that JSON cannot hold is kept as its `repr`."""
    return record.model_dump(mode="json", exclude=leave_out, fallback=repr)


def plain_episode(episode: Episode) -> dict[str, Any]:
    """All but the task, as JSON data. A state that has no JSON form, as one with a cycle, is its `repr`."""
    try:
        return plain(episode, {"task"})
    except ValueError:
        flat = episode.copy_record()
        holders: list[Episode | Turn] = [flat, *flat.turns]
        for holder in holders:
            holder.state = repr(holder.state)
        return plain(flat, {"task"})


def encode(data: object) -> bytes:
    """One line of UTF-8."""
    text = well_formed(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
    # JSON allows these three as they are, but `str.splitlines` would break a line at them.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode() + b"\n"


def decode(line: bytes, where: object) -> dict[str, Any]:
    """The object on a line, less its format version."""
    try:
        data = json.loads(line)
        version = data.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedLineError("it is not a JSON object with a format version") from error
    if version != FORMAT:
        raise SetupError(
            f"{where} has format {version!r}, and this sandgym reads format {FORMAT}. Upgrade sandgym."
        )
    return dict(data)


def digest(data: object) -> str:
    """A name for JSON data that depends only on its content."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:24]


def numbered(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines of a file that are not blank, from 1. A file that is not there has none."""
    if path.exists():
        with path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(_lines(file), 1) if not line.isspace())


def within_limit(line: bytes, what: str) -> bytes:
    """`line`, if a run folder may hold it. Writers check too, so that all they store can be read."""
    if len(line) > MAX_LINE:
        raise SetupError(f"{what} is over a run folder's limit of {MAX_LINE:,} bytes a line.")
    return line


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(MAX_LINE + 1):
        yield within_limit(line, f"A line of {file.name}")


class Decoder:
    """Makes whole episodes of a folder's lines. Episodes of one task share one `Task`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / SHARED
        self._offset = 0
        self._shared: dict[str, Any] = {}

    def episode(self, data: dict[str, Any]) -> Episode:
        """The episode that a decoded line stands for."""
        try:
            task_key, tools_key = data["task"]["shared"], data["tools"]["shared"]
            episode = Episode.model_validate(
                data | {"task": self._find(task_key), "tools": self._find(tools_key)}
            )
        except SetupError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedLineError(" ".join(str(error).split())[:200]) from error
        self._shared[task_key] = episode.task
        return episode

    def _find(self, key: str) -> Any:
        # Reading on from the last place also finds what a running writer has added since.
        if key not in self._shared and self._path.exists():
            with self._path.open("rb") as file:
                file.seek(self._offset)
                rest = _lines(file)
                while key not in self._shared and (line := next(rest, b"")):
                    self._offset += len(line) if line.endswith(b"\n") else 0
                    self._remember(line)
        if key not in self._shared:
            raise DamagedLineError(f"its task or tools are missing from {SHARED}")
        return self._shared[key]

    def _remember(self, line: bytes) -> None:
        try:
            entry = decode(line, self._path)
            self._shared[entry["key"]] = entry["value"]
        except (DamagedLineError, KeyError):
            pass  # Only the episodes that need this entry are lost, and `_find` reports each.


class Encoder:
    """Makes lines of episodes. `stored` holds the keys that the folder's shared file already has."""

    def __init__(self, stored: set[str]) -> None:
        self._stored = stored
        self._tasks: dict[str, tuple[Task, str]] = {}

    def lines(self, episode: Episode) -> tuple[bytes, bytes]:
        """What to add to the shared file, which must be written first, and the episode's line."""
        body = plain_episode(episode)
        added: list[bytes] = []
        task = episode.task
        known, task_key = self._tasks.get(task.id, (None, ""))
        if known is not task and known != task:
            task_key = self._share(plain(task), added)
            self._tasks[task.id] = task, task_key
        tools = {"shared": self._share(episode.tools, added)}
        head = {"format": FORMAT, "task": {"id": task.id, "kind": task.kind, "shared": task_key}}
        return b"".join(added), encode(head | body | {"tools": tools})

    def _share(self, value: object, added: list[bytes]) -> str:
        key = digest(value)
        if key not in self._stored:
            line = encode({"format": FORMAT, "key": key, "value": value})
            added.append(within_limit(line, "A task or its list of tools"))
            self._stored.add(key)
        return key

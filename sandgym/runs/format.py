"""The files of a run folder, and their lines: each is one JSON object with a format version.

Format 2 may gain fields without a new version, so a reader must not refuse a field that it does not know.
Format 1 differs in three ways: an episode has no `env` or `labels`, `run.json` has no `revision` or
`monitors`, and it names sandgym's own code by module (see `names`).
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel

from sandgym.records import Episode, SetupError, Turn
from sandgym.records.text import well_formed

FORMAT = 2
READABLE_FORMATS = (1, 2)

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


def plain_episode(episode: Episode, leave_out: Iterable[str] = ()) -> dict[str, Any]:
    """All but the task, as JSON data. A state that has no JSON form, as one with a cycle, is its `repr`."""
    try:
        return plain(episode, {"task", *leave_out})
    except ValueError:
        flat = episode.copy_record()
        holders: list[Episode | Turn] = [flat, *flat.turns]
        for holder in holders:
            holder.state = repr(holder.state)
        return plain(flat, {"task", *leave_out})


def encode(data: object) -> bytes:
    """One line of UTF-8."""
    # Text also reaches a record from the user's tasks, hooks and graders, where nothing has checked it.
    text = well_formed(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
    # JSON allows these three as they are, but `str.splitlines` would break a line at them.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return text.encode() + b"\n"


def decode(line: bytes, path: Path) -> dict[str, Any]:
    """The object on a line of the file `path`, less its format version."""
    try:
        data = json.loads(line)
        version = data.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedLineError("it is not a JSON object with a format version") from error
    if version not in READABLE_FORMATS:
        raise SetupError(
            f"{path} has format {version!r}, and this sandgym reads formats up to {FORMAT}. Upgrade sandgym."
        )
    return dict(data)


def digest(data: object) -> str:
    """A name for JSON data that depends only on its content."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:24]


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines of a file that are not blank, numbered from 1. A file that is not there has none."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(read_lines(file), 1):
            if not line.isspace():
                yield number, line


def read_lines(file: BinaryIO) -> Iterator[bytes]:
    """The rest of a file's lines. One that is over the limit is refused before it fills the memory."""
    while line := file.readline(MAX_LINE + 1):
        yield within_limit(line, f"A line of {file.name}")


def within_limit(line: bytes, what: str) -> bytes:
    """`line`, if a run folder may hold it. Writers check too, so that all they store can be read."""
    if len(line) > MAX_LINE:
        raise SetupError(f"{what} is over a run folder's limit of {MAX_LINE:,} bytes a line.")
    return line

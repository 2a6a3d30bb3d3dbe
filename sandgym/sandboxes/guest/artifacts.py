"""Reads a file or folder of the agent's for a verifier in another sandbox, in the frames of `transfer`."""

from __future__ import annotations

import errno
import fnmatch
import os
import stat

from .transfer import export

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .frames import Frame

_MOST_FILES = 100_000
_MOST_BYTES = 4 << 30


def export_artifact(source: str, exclude: list[str]) -> Iterator[Frame]:
    """Frames of what lies at `source`, if anything does, but for special files and links that lead out."""
    pending = [source]
    count = size = 0
    while pending:
        path = pending.pop()
        if not os.path.lexists(path) or _is_excluded(os.path.relpath(path, source), exclude):
            continue
        info = os.lstat(path)
        count += 1
        size += info.st_size
        if count > _MOST_FILES or size > _MOST_BYTES:
            raise OSError(errno.EFBIG, f"It holds over {_MOST_FILES} files or {_MOST_BYTES >> 30} GB", source)
        if stat.S_ISDIR(info.st_mode):
            emptied = [path, info.st_mode, info.st_uid, info.st_gid, info.st_mtime_ns, []]
            yield {"entries": [emptied], "more": False}, b""
            pending += [os.path.join(path, name) for name in os.listdir(path)]
        elif stat.S_ISREG(info.st_mode) or (stat.S_ISLNK(info.st_mode) and _stays_inside(path, source)):
            yield from export([path], 0)


def _is_excluded(relative: str, patterns: list[str]) -> bool:
    """As with `tar --exclude`, a pattern may match from any folder on."""
    if relative == ".":
        return False
    return any(fnmatch.fnmatchcase(f"/./{relative}", f"*/{pattern.rstrip('/')}") for pattern in patterns)


def _stays_inside(link: str, source: str) -> bool:
    """A link that led out could show the verifier its own expected output."""
    target = os.readlink(link).removeprefix("./")
    if link == source or target != os.path.normpath(target):  # A `..` after another link can lead anywhere.
        return False
    reached = os.path.normpath(os.path.join(os.path.dirname(link), target))
    return f"{reached}/".startswith(f"{source}/")

"""Lists and searches the workspace for the file tools.

Each runs in a child, as the agent and with a time limit, since a pattern may backtrack for ever.
"""

from __future__ import annotations

import contextlib
import os
import re

from .caches import Caches
from .content import decode, with_newlines
from .files import read_regular, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_LONGEST_LINE = 300


def browse(root: str, start: str, caches: Caches, pattern: str | None, skip: int, count: int) -> int:
    """Print one page of paths, or of the lines that match `pattern`, and then how many there are in all."""
    paths = _paths(os.path.realpath(root), start, caches)
    lines = paths if pattern is None else _matches(root, paths, re.compile(pattern))
    page, total = [], 0
    for total, line in enumerate(lines, 1):
        if skip < total <= skip + count:
            page.append(line.replace("\n", "\\n"))
    write_all(1, memoryview("\n".join([*page, str(total)]).encode(errors="surrogateescape")))
    return 0


def _paths(root: str, start: str, caches: Caches) -> Iterator[str]:
    """The files at or under `start` that are not caches, sorted, and relative to `root`."""
    prefix = len(root) + 1
    pending = [(start.rstrip("/"), os.path.isdir(start))]
    while pending:
        path, is_folder = pending.pop()
        if not is_folder:
            yield path[prefix:]
            continue
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            children = []
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                slash = "/" if is_folder else ""
                if not caches.match(entry.path[prefix:] + slash):
                    children.append((entry.path, is_folder))
            pending += sorted(children, reverse=True)


def _matches(root: str, paths: Iterator[str], pattern: re.Pattern[str]) -> Iterator[str]:
    for path in paths:
        try:
            data = read_regular(f"{root}/{path}", os.O_NOFOLLOW)
        except OSError:
            continue
        decoded = decode(data)
        if not data or not decoded:
            continue
        lines = with_newlines(decoded[0]).removesuffix("\n").split("\n")
        for number, line in enumerate(lines, 1):
            found = pattern.search(line)
            if found:
                start = max(0, min(found.start() - _LONGEST_LINE // 3, len(line) - _LONGEST_LINE))
                yield f"{path}:{number}:{line[start : start + _LONGEST_LINE]}"

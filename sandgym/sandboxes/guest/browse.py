"""Lists and searches the workspace for the file tools.

Each runs in a child, as the agent and with a time limit, since a pattern may backtrack for ever.
"""

from __future__ import annotations

import codecs
import contextlib
import os
import re

from .files import read_regular, write_all
from .tree import Caches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_LONGEST_LINE = 300
#: The little-endian mark of UTF-32 starts with that of UTF-16, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def decode(data: bytes) -> tuple[str, bytes, str] | None:
    """A file's text, with the byte order mark and encoding that give its bytes back. `None` if binary."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    if not mark and not data.isascii() and data.decode(errors="ignore").isascii():
        encoding = "cp1252"  # Not one of its other bytes is part of a UTF-8 character.
    try:
        text = data[len(mark) :].decode(encoding, "surrogateescape")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else (text, mark, encoding)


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
    pending = [(start.rstrip("/"), os.path.isdir(start))]
    while pending:
        path, is_folder = pending.pop()
        if not is_folder:
            yield path[len(root) + 1 :]
            continue
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            found = [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in entries]
            kept = (pair for pair in found if not caches.match(pair[0][len(root) + 1 :] + "/" * pair[1]))
            pending += sorted(kept, reverse=True)


def _matches(root: str, paths: Iterator[str], pattern: re.Pattern[str]) -> Iterator[str]:
    for path in paths:
        try:
            data = read_regular(f"{root}/{path}", os.O_NOFOLLOW)
        except OSError:
            continue
        decoded = decode(data)
        if not data or not decoded:
            continue
        lines = decoded[0].replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
        for number, line in enumerate(lines, 1):
            found = pattern.search(line)
            if found:
                start = max(0, min(found.start() - _LONGEST_LINE // 3, len(line) - _LONGEST_LINE))
                yield f"{path}:{number}:{line[start : start + _LONGEST_LINE]}"

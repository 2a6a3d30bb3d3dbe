"""Adding episodes to a run folder's files. Whoever writes holds the folder's lock."""

import contextlib
import mmap
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sandgym.runs.episodes import Encoder, StoredEpisode
from sandgym.runs.format import EPISODES, REDONE, SHARED, DamagedLineError, decode, read_lines, within_limit


class Lines(NamedTuple):
    """An episode, ready to be written: the shared file's lines that it needs, by key, and its own."""

    shared: dict[str, bytes]
    episode: bytes


class Appender:
    """Makes an episode's lines, which needs no lock, and writes them, which does.

    It keeps no file open, so other processes may write in between, and one of them may be killed in mid-line.
    """

    def __init__(self, folder: Path) -> None:
        self._shared, self._episodes = folder / SHARED, folder / EPISODES
        self._stored_keys: set[str] = set()
        self._keys_read_to = 0
        self._encoder = Encoder(self._stored_keys)

    def prepare(self, stored: StoredEpisode) -> Lines:
        """The lines that `write` takes. Any thread may call it at any time."""
        shared, line = self._encoder.lines(stored)
        if shared:
            self._read_new_keys()  # There may be many, so not while others wait for the lock.
        return Lines(shared, within_limit(line, f"The episode of task {stored.episode.task.id!r}"))

    def write(self, lines: Lines) -> None:
        """Store an episode. It is with the operating system when this returns.

        Raises:
            OSError: The disk is full, or the like. The folder is as it was, and a later call may work.
        """
        if lines.shared:
            self._read_new_keys()
        for key, line in lines.shared.items():
            if key not in self._stored_keys:
                append_line(self._shared, line)
                self._stored_keys.add(key)
        append_line(self._episodes, lines.episode)

    def _read_new_keys(self) -> None:
        place = self._keys_read_to
        with contextlib.suppress(FileNotFoundError), self._shared.open("rb") as file:
            file.seek(place)
            for line in read_lines(file):
                if not line.endswith(b"\n"):
                    break
                place += len(line)
                with contextlib.suppress(DamagedLineError, KeyError):
                    self._stored_keys.add(decode(line, self._shared)["key"])
        self._keys_read_to = place


def append_line(path: Path, line: bytes) -> None:
    """Add all of `line` or none of it, at the start of a line."""
    with open(path, "a+b", buffering=0) as file:
        size = file.tell()
        if size:
            file.seek(size - 1)
            if file.read(1) != b"\n":
                size = _end_last_line(file, path)
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            file.truncate(size)  # A part of it would damage the line that is written next.
            cause = f"{error.strerror}. The episodes stored so far are safe, and the run can be resumed"
            raise OSError(error.errno, cause, str(path)) from error


def _end_last_line(file: BinaryIO, path: Path) -> int:
    """Cut off what a killed writer left, or end a whole line that an editor left open. Returns the size."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.rfind(b"\n") + 1
        last_line = content[start:]
    if path.name == REDONE or _is_whole(last_line, path):
        file.write(b"\n")
    else:
        if path.name == EPISODES:
            append_line(path.with_name(REDONE), last_line + b"\n")
        file.truncate(start)
    return file.seek(0, os.SEEK_END)


def _is_whole(line: bytes, path: Path) -> bool:
    try:
        decode(line, path)
    except DamagedLineError:
        return False
    return True

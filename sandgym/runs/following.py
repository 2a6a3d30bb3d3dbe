"""Reading a run folder again and again as it grows, each line only once."""

import hashlib
from collections.abc import Iterator

from sandgym.runs.episodes import Decoder, StoredEpisode
from sandgym.runs.format import EPISODES, DamagedLineError, decode, read_lines
from sandgym.runs.reader import Run


class Follower:
    """Remembers how far `run` has been read. A damaged line is counted in `damaged`, and passed over."""

    def __init__(self, run: Run) -> None:
        self.damaged = 0
        self._path = run.path / EPISODES
        self._decoder = Decoder(run.path, run.manifest.env)
        self._last_start = self._end = 0
        self._last_digest = _digest(b"")

    def read_new(self) -> Iterator[tuple[int, StoredEpisode]]:
        """The episodes that have been added since the last call, each with where its line starts."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._end)
            for line in read_lines(file):
                stored = self._read(line)
                if stored is None and not line.endswith(b"\n"):
                    return  # A writer is in the middle of it.
                self._last_start, self._last_digest = self._end, _digest(line)
                self._end += len(line)
                if stored is not None:
                    yield self._last_start, stored
                elif not line.isspace():
                    self.damaged += 1

    def read_at(self, start: int) -> StoredEpisode | None:
        """An episode that `read_new` gave earlier, or `None` if it is no longer there."""
        try:
            with self._path.open("rb") as file:
                file.seek(start)
                return self._read(next(read_lines(file), b""))
        except FileNotFoundError:
            return None

    def was_rewritten(self) -> bool:
        """Whether lines that were read have moved or gone, as when a run resumes and redoes some."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._last_start)
                return _digest(file.read(self._end - self._last_start)) != self._last_digest
        except FileNotFoundError:
            return self._end > 0

    def _read(self, line: bytes) -> StoredEpisode | None:
        try:
            return self._decoder.read(decode(line, self._path))
        except DamagedLineError:
            return None


def _digest(line: bytes) -> bytes:
    return hashlib.sha256(line).digest()

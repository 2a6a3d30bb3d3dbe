"""Collects a command's output in bounded memory."""

from __future__ import annotations

import codecs
import os
import time

from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .frames import Frame

_PIPE_SIZE = 65536
_LARGEST_PIPE = 1 << 20
#: How long the end of the output is awaited after the end of the command, as for `cmd > >(sort)`.
_GRACE = 0.02


class Capture:
    """Reads a pipe and keeps the head and the tail of its text."""

    def __init__(self, loop: Loop, descriptor: int, limit: int) -> None:
        self.closed = False
        self._loop, self._descriptor, self._limit = loop, descriptor, limit
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = ""
        self._pieces: list[str] = []
        self._held = self._total = 0
        self._keeping = True
        loop.watch(descriptor, self._read)

    def _read(self) -> bool:
        try:
            data = os.read(self._descriptor, _PIPE_SIZE)
        except BlockingIOError:
            return False
        if not data:
            self.close()
        elif self._keeping:
            self.add(self._decoder.decode(data))
        return bool(data)

    def add(self, text: str) -> None:
        """Count `text` as output."""
        self._pieces.append(text)
        self._total += len(text)
        self._held += len(text)
        if self._held > 2 * self._limit:
            held = "".join(self._pieces)
            self._head = self._head or held[: self._limit]
            self._pieces, self._held = [held[-self._limit :]], self._limit

    def close(self) -> None:
        """Close the pipe."""
        if not self.closed:
            self.closed = True
            self._loop.close(self._descriptor)

    def finish(self, exit_code: int, timed_out: bool) -> Frame:
        """The reply to the host. What background jobs write from now on is read and thrown away."""
        for _ in range(_LARGEST_PIPE // _PIPE_SIZE + 1):  # One more read finds the end.
            if self.closed or not self._read():
                break
        self._loop.until(lambda: self.closed, time.monotonic() + _GRACE)
        self.add(self._decoder.decode(b"", True))
        text, truncated = self._text(), self._total > self._limit
        self._keeping, self._pieces, self._head = False, [], ""
        return {"exit_code": exit_code, "timed_out": timed_out, "truncated": truncated}, text.encode()

    def _text(self) -> str:
        """What `records.text.cut` would make of the whole output."""
        tail = "".join(self._pieces)
        if self._total <= self._limit:
            return tail
        head = self._head or tail
        note = "\n[... {} characters cut ...]\n"
        room = self._limit - len(note.format(self._total))
        if room < 2:
            return head[: self._limit]
        tail_length = room // 2
        return head[: room - tail_length] + note.format(self._total - room) + tail[-tail_length:]

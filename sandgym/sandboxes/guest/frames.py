"""The wire format: two lengths, a JSON object, and raw bytes."""

from __future__ import annotations

import json
import struct

TYPE_CHECKING = False  # Importing `typing` would cost each sandbox a megabyte.
if TYPE_CHECKING:
    from typing import Any

    Header = dict[str, Any]
    Frame = tuple[Header, bytes]

MAX_HEADER = 128 << 20
#: Also the largest file that can be read or written.
MAX_BODY = 64 << 20
#: Many files travel in frames of about this size, since the guest's memory counts against the limit.
BATCH = 2 << 20
#: However little it got to run, a command is answered after this many times its timeout in wall time.
MOST_SLOWDOWN = 50

_LENGTHS = struct.Struct(">II")


class FrameError(ValueError):
    """The bytes on the stream are not frames."""


def encode(header: Header, body: bytes = b"") -> bytes:
    """One frame."""
    text = json.dumps(header).encode()
    return b"".join((_LENGTHS.pack(len(text), len(body)), text, body))


class FrameReader:
    """Finds frames in bytes that arrive in pieces of any size."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        """Take more of the stream."""
        self._buffer += data

    def take(self) -> Frame | None:
        """The next frame, if all of it is here. Lengths past the limits are refused before it is."""
        if len(self._buffer) < _LENGTHS.size:
            return None
        header_size, body_size = _LENGTHS.unpack_from(self._buffer)
        if header_size > MAX_HEADER or body_size > MAX_BODY:
            raise FrameError(f"a frame of {header_size} + {body_size} bytes is past the limit")
        middle = _LENGTHS.size + header_size
        end = middle + body_size
        if len(self._buffer) < end:
            return None
        try:
            header = json.loads(self._buffer[_LENGTHS.size : middle].decode())
        except (ValueError, RecursionError) as error:
            raise FrameError("a frame's header is not JSON") from error
        if not isinstance(header, dict):
            raise FrameError("a frame's header is not an object")
        with memoryview(self._buffer) as view:
            body = bytes(view[middle:end])
        del self._buffer[:end]
        return header, body

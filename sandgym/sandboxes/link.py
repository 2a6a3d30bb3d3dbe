"""The byte stream to a guest."""

import contextlib
import os
import socket
import threading
import weakref

_open_links: "weakref.WeakSet[Link]" = weakref.WeakSet()
_watching_forks = threading.Lock()


class Link:
    """A socket whose other end is a guest's stdin and stdout. A back end adds what it knows of failures."""

    def __init__(self, stream: socket.socket) -> None:
        self.owner = os.getpid()
        self._stream = stream
        self._timeout: float | None = None
        _open_links.add(self)
        if _watching_forks.acquire(blocking=False):  # Never released: once a process is enough.
            os.register_at_fork(after_in_child=_abandon_all)

    def _wait_at_most(self, seconds: float) -> None:
        if seconds != self._timeout:
            self._stream.settimeout(seconds)
            self._timeout = seconds

    def send(self, data: memoryview, seconds: float) -> int:
        """Send some of `data`, and say how much. Raises `TimeoutError` if none could be sent."""
        self._wait_at_most(seconds)
        return self._stream.send(data[: 1 << 20])

    def receive(self, seconds: float) -> bytes | None:
        """What has arrived, or `None` at the end of the stream. Raises `TimeoutError`."""
        self._wait_at_most(seconds)
        return self._stream.recv(65536) or None

    def why_lost(self) -> str | None:
        """Why a silent guest will never answer, if that is known."""
        return None

    def stderr(self) -> str:
        """What the guest, or what started it, wrote to stderr."""
        return ""

    def died_of_memory(self) -> bool:
        """Whether the stream ended because the agent used up the sandbox's memory."""
        return False

    def starved_of_memory(self, seconds: float) -> bool:
        """Whether a guest that has been silent for so long lives, in a sandbox that ran out of memory."""
        return False

    def close(self, force: bool) -> None:
        """End the stream, and with it the guest. `force` is for a guest that may not be listening."""
        with contextlib.suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        self._stream.close()

    def abandon(self) -> None:
        """Let go of the stream in a forked child, without ending it for the parent."""
        if not isinstance(self._stream, socket.socket):  # Such as a channel of SSH.
            return
        descriptor = self._stream.detach()
        if descriptor >= 0:
            os.close(descriptor)


def _abandon_all() -> None:
    for link in list(_open_links):
        link.abandon()
    _open_links.clear()

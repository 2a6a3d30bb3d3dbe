"""The guest's one event loop. Whatever it waits for, it watches the host's stream and reaps orphans."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time

from .frames import FrameReader, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .frames import Frame, Header

_HEARTBEAT_SECONDS = 1.0


class Loop:
    """Calls a handler whenever its descriptor can be read."""

    def __init__(self) -> None:
        #: The exit codes of the children that someone waits for; `None` while they live.
        self.children: dict[int, int | None] = {}
        self._poller = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._frames = FrameReader()
        self._busy = False
        self.watch(0, self._read_stream)
        self._woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGALRM, self._heartbeat)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self.watch(self._woken, self.reap)

    def watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        """Start calling `handler`, or call it in place of the earlier one."""
        self._handlers[descriptor] = handler
        self._poller.register(descriptor, select.POLLIN)

    def ignore(self, descriptor: int) -> None:
        """Stop watching a descriptor."""
        if self._handlers.pop(descriptor, None):
            self._poller.unregister(descriptor)

    def close(self, descriptor: int) -> None:
        """Stop watching a descriptor, and close it."""
        self.ignore(descriptor)
        os.close(descriptor)

    def until(self, done: Callable[[], object], deadline: float, every: float = 0.05) -> bool:
        """Handle events until `done()`, which is asked at least `every` so often. False at the deadline."""
        while not done():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            self.poll(min(left, every))
        return True

    def poll(self, seconds: float | None) -> None:
        """Wait for events once."""
        for descriptor, _ in self._poller.poll(None if seconds is None else seconds * 1000):
            handler = self._handlers.get(descriptor)
            if handler:
                handler()

    def receive(self) -> Frame:
        """The host's next frame. From then until the next call, the host is sent a heartbeat each second."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        self._busy = False
        while True:
            frame = self._frames.take()
            if frame:
                self._busy = True
                signal.setitimer(signal.ITIMER_REAL, _HEARTBEAT_SECONDS, _HEARTBEAT_SECONDS)
                return frame
            self.poll(None)

    def send(self, header: Header, body: bytes = b"") -> None:
        """Send the host a frame."""
        busy, self._busy = self._busy, False  # A heartbeat must not land inside another frame.
        data = memoryview(encode(header, body))
        try:
            while data:
                data = data[os.write(1, data) :]
        except OSError:
            os._exit(0)
        self._busy = busy

    def _heartbeat(self, *_: object) -> None:
        if self._busy:
            self.send({"heartbeat": True})

    def reap(self) -> None:
        """Collect every child that has ended."""
        with contextlib.suppress(BlockingIOError):
            os.read(self._woken, 65536)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self.children:
                code = os.waitstatus_to_exitcode(status)
                self.children[pid] = code if code >= 0 else 128 - code

    def _read_stream(self) -> None:
        try:
            data = os.read(0, 65536)
        except OSError:
            data = b""
        if not data:
            os._exit(0)  # The owner is gone. With PID 1 go all other processes, and the container.
        self._frames.feed(data)

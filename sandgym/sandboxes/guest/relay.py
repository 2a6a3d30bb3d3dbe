"""Runs an agent program, and passes the bytes of its connections to a loopback port on to the host.

The host parses the HTTP. The guest reads a connection only when the host asks for the next event, so
what the program sends meanwhile waits in the kernel's buffers.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import struct
import time

from .capture import Capture
from .processes import Agent, memory_file, output_pipe, send_signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .frames import Frame

_MOST_LINKS = 128
_CHUNK = 1 << 20
#: Clients write a request's head and its body apart, and a trip to the host for each would cost more.
_END_OF_HEAD, _SECONDS_FOR_BODY = b"\r\n\r\n", 0.005
_SECONDS_TO_SEND = 10.0
#: The side that closes first leaves the port in TIME_WAIT, and the sandbox unfit for reuse. So a client
#: has this long to close, which all do but those that read to the end of the stream.
_SECONDS_TO_CLOSE = 1.0
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Relay:
    """One program, its port and its connections, which the host knows by number."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._loop = agent, agent.loop
        self._listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(_MOST_LINKS)
        self._loop.watch(self._listener.fileno(), self._accept)
        self.port: int = self._listener.getsockname()[1]
        self._links: dict[int, socket.socket] = {}
        self._accepted = 0
        self._readable: list[int] = []
        #: When to end each connection whose last response has been sent.
        self._ending: dict[int, float] = {}
        self._pid, self._mark = 0, agent.new_mark()
        self._capture: Capture | None = None
        self._clock = agent.new_clock(1)

    def start(self, command: bytes, env: dict[str, str], limit: int) -> None:
        """Start the program in a new bash, without waiting for it."""
        agent = self._agent
        line = [*agent.bash_command(), "-c", command.decode(), "bash"]
        ours, theirs = output_pipe()
        self._capture = Capture(self._loop, ours, limit)
        stdin = memory_file()
        try:
            self._pid = agent.spawn(
                lambda: os.execve(agent.bash[0], line, {**agent.env, **env}),
                {0: stdin, 1: theirs, 2: theirs},
                self._mark,
            )
        finally:
            os.close(stdin)
            os.close(theirs)

    def send(self, number: int, data: bytes, last: bool) -> bool:
        """Write to a connection. False if its client had gone, or takes nothing."""
        link = self._links.get(number)
        if link is None:
            return False
        try:
            was_waiting = not _has_closed(link)
            link.settimeout(_SECONDS_TO_SEND)
            link.sendall(data)
        except OSError:
            return False
        finally:
            link.setblocking(False)
        if last:
            self._ending[number] = time.monotonic() + _SECONDS_TO_CLOSE
        return was_waiting

    def next_event(self, timeout: float | None) -> Frame:
        """The next bytes of a connection, with none at its end; or how the program ended.

        With no `timeout`, the last one runs on.
        """
        if timeout is not None:
            self._clock = self._agent.new_clock(timeout)
        self._loop.reap()
        while self._clock.until(self._has_event):
            exit_code = self._loop.children[self._pid]
            if exit_code is not None:
                return self._ended(exit_code, timed_out=False)
            if self._clock.expired():
                break
            number = self._readable.pop(0)
            with contextlib.suppress(BlockingIOError):
                return {"link": number}, self._read(number)
        self._agent.end_command(self._mark)
        return self._ended(0, timed_out=True)

    def stop(self) -> None:
        """End the program and close the port. What it has started in another session lives on."""
        if self._loop.children.get(self._pid, 0) is None:
            send_signal(self._pid, signal.SIGKILL)
            send_signal(-self._pid, signal.SIGKILL)
            self._loop.until(lambda: self._loop.children[self._pid] is not None, time.monotonic() + 10)
        self._loop.children.pop(self._pid, None)
        for number in list(self._links):
            self._close(number)
        if self._listener.fileno() >= 0:
            self._loop.ignore(self._listener.fileno())
            self._listener.close()

    def forget(self) -> None:
        """Also close the pipe that the program's background jobs may have been writing to."""
        self.stop()
        if self._capture:
            self._capture.close()

    def _has_event(self) -> bool:
        for number, due in list(self._ending.items()):
            if time.monotonic() > due:
                del self._ending[number]
                with contextlib.suppress(OSError):
                    self._links[number].shutdown(socket.SHUT_WR)
        return bool(self._readable) or self._loop.children[self._pid] is not None

    def _ended(self, exit_code: int, timed_out: bool) -> Frame:
        assert self._capture is not None, "the program has been started"
        return self._capture.finish(exit_code, timed_out)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            link = self._listener.accept()[0]  # It has the listener's options.
            if len(self._links) == _MOST_LINKS:
                link.close()
                return
            link.setblocking(False)
            self._accepted += 1
            self._links[self._accepted] = link
            self._watch(self._accepted)

    def _watch(self, number: int) -> None:
        descriptor = self._links[number].fileno()

        def note() -> None:
            self._loop.ignore(descriptor)
            self._readable.append(number)

        self._loop.watch(descriptor, note)

    def _read(self, number: int) -> bytes:
        self._watch(number)
        try:
            data = _all_that_has_come(self._links[number])
        except BlockingIOError:
            raise
        except OSError:
            data = b""
        if not data:
            self._close(number)
        return data

    def _close(self, number: int) -> None:
        link = self._links.pop(number)
        self._ending.pop(number, None)
        self._loop.ignore(link.fileno())
        link.close()


def _all_that_has_come(link: socket.socket) -> bytes:
    data = more = link.recv(_CHUNK)
    while more and len(data) < _CHUNK:
        patience = _SECONDS_FOR_BODY if data.endswith(_END_OF_HEAD) else 0
        if not select.select([link], [], [], patience)[0]:
            break
        more = b""
        with contextlib.suppress(OSError):  # The next read finds the end.
            more = link.recv(_CHUNK)
        data += more
    return data


def _has_closed(link: socket.socket) -> bool:
    try:
        return not link.recv(1, socket.MSG_PEEK)
    except BlockingIOError:
        return False

"""Host tools as terminal commands. A tiny client hands its arguments to the host, through the guest."""

from __future__ import annotations

import contextlib
import os
import shlex
import socket
import time

from .clock import Clock
from .loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MAX_REQUEST = 4 << 20
_MOST_CALLS = 256

_CLIENT = """\
import _signal, _socket, posix, sys
_signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
link = _socket.socket(_socket.AF_UNIX)
link.connect(sys.argv[1])
link.sendall("\\0".join(sys.argv[2:]).encode("utf-8", "surrogateescape"))
link.shutdown(1)
reply = b"".join(iter(lambda: link.recv(65536), b"")) or b"\\1The call was not answered.\\n"
code, text = reply[0], reply[1:]
while text:
    text = text[posix.write(2 if code else 1, text):]
posix._exit(code)
"""


class HostCommands:
    """The commands on offer, and the calls that wait for an answer."""

    def __init__(self, loop: Loop, folder: str, python: list[str], bash: list[str]) -> None:
        self.bin = f"{folder}/bin"
        self._loop, self._python, self._address = loop, python, f"{folder}/socket"
        # A bash that starts through a loader cannot be named in a shebang. A shell runs the script anyway.
        self._shebang = "" if len(bash) > 1 else f"#!{bash[0]} -p\n"
        self._listener: socket.socket | None = None
        self._calls: dict[socket.socket, bytes] = {}
        self._complete: list[socket.socket] = []

    def offer(self, names: list[str]) -> None:
        """Write a script for each name."""
        if not self._listener:
            os.makedirs(self.bin, exist_ok=True)
            self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            self._listener.bind(self._address)
            self._listener.listen(1024)
            os.chmod(self._address, 0o666)
            self._loop.watch(self._listener.fileno(), self._accept)
        for name in names:
            client = shlex.join([*self._python, "-c", _CLIENT, self._address, name])
            with open(f"{self.bin}/{name}", "w") as script:
                script.write(f'{self._shebang}exec {client} "$@"\n')
                os.fchmod(script.fileno(), 0o755)

    def withdraw(self) -> None:
        """Close every socket. The scripts go with their folder."""
        for link in list(self._calls):
            self._close(link)
        if self._listener:
            self._close(self._listener)
        self._listener, self._complete = None, []

    def serve_until(self, done: Callable[[], bool], clock: Clock, answered: bool) -> bool:
        """Pass calls on until `done()`. False if time runs out, not counting the time that the host takes."""
        while clock.until(lambda: done() or self._complete):
            if done():
                return True
            if clock.expired():
                break
            started = time.monotonic()
            self._answer(self._complete.pop(0), answered)
            clock.skip(time.monotonic() - started)
        return False

    def _accept(self) -> None:
        if self._listener is None:
            return
        with contextlib.suppress(OSError):
            link = self._listener.accept()[0]
            link.setblocking(False)
            self._calls[link] = b""
            self._loop.watch(link.fileno(), lambda: self._read(link))
            if len(self._calls) > _MOST_CALLS:
                self._close(link)

    def _read(self, link: socket.socket) -> None:
        try:
            data = link.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            self._close(link)
            return
        self._calls[link] += data
        if sum(map(len, self._calls.values())) > _MAX_REQUEST:
            self._close(link)
        elif not data:
            self._loop.ignore(link.fileno())
            self._complete.append(link)

    def _answer(self, link: socket.socket, answered: bool) -> None:
        with contextlib.suppress(OSError):
            link.send(b"")  # Fails if the caller was killed while it waited. The call must not run then.
            reply = b""
            if answered:
                self._loop.send({"command": self._calls[link].decode(errors="replace").split("\0")})
                header, output = self._loop.receive()
                reply = bytes([header["exit_code"]]) + output
            link.settimeout(2)
            link.sendall(reply)
        self._close(link)

    def _close(self, link: socket.socket) -> None:
        self._loop.ignore(link.fileno())
        self._calls.pop(link, None)
        link.close()

"""Runs things apart from the terminal: a command, a Python script, or a function of the guest's."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import time

from .bytecode import Bytecode
from .capture import Capture
from .processes import TIMED_OUT, Agent, memory_file, output_pipe, send_signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .frames import Frame

# Both read their text from descriptor 3, since an argument cannot be longer than 128 KB.
_RUN_COMMAND = """IFS= read -r -d '' -u 3 __sandgym_command; exec 3<&-; eval -- "$__sandgym_command\""""

# Ends as Python does, but for taking the modules apart: in a fork that would copy all their memory, and
# take longer than most tests do. It must suit any Python 3.
_RUN_SCRIPT = """
def __run():
    import _io, atexit, gc, os, sys
    status = 0
    sys.modules["__main__"] = type(sys)("__main__")
    try:
        with os.fdopen(3, "rb") as file:
            code = compile(file.read(), "<script>", "exec", 0, True)
        exec(code, vars(sys.modules["__main__"]))
    except SystemExit as stop:
        status = stop.code or 0
        if not isinstance(status, int):
            sys.stderr.write("%s\\n" % (status,))
            status = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    for value in gc.get_objects() + [sys.stdout, sys.stderr, sys.__stdout__]:
        if issubclass(type(value), _io._IOBase):
            try:
                value.flush()
            except Exception:
                pass
    os._exit(status & 255)
__run()
"""
_COLD_START = "import sys\nif sys.path[0] == '': del sys.path[0]\n"


class Jobs:
    """Each job starts in the workspace, and leaves no process behind."""

    def __init__(
        self, agent: Agent, server_source: str | None, bytecode: Bytecode, busy: Callable[[], bool]
    ) -> None:
        self._agent, self._loop = agent, agent.loop
        self._server: ForkServer | None = None
        if server_source:
            self._server = ForkServer(agent, server_source + _RUN_SCRIPT, bytecode, busy)

    def execute(self, command: bytes, timeout: float, limit: int) -> Frame:
        """Run a command in a new bash."""
        bash = self._agent.bash[0]
        line = [*self._agent.bash_command(), "-c", _RUN_COMMAND, "bash"]
        return self.call(lambda: os.execve(bash, line, self._agent.env), timeout, limit, text=command)

    def python(self, source: bytes, stdin: bytes, preload: list[str], timeout: float, limit: int) -> Frame:
        """Run a script in the image's Python."""
        python = which(("python3", "python"), self._agent.env["PATH"])
        if not python:
            return {"exit_code": 127, "timed_out": False, "truncated": False}, b"python: command not found\n"
        if preload and self._server and self._server.ready(python, preload):
            return self._run(self._server.fork, timeout, limit, source, stdin)
        line = [python, "-c", _COLD_START + _RUN_SCRIPT]
        return self.call(lambda: os.execve(python, line, self._agent.env), timeout, limit, source, stdin)

    def call(
        self, main: Callable[[], int], timeout: float, limit: int, text: bytes = b"", stdin: bytes = b""
    ) -> Frame:
        """Call `main` in a child that runs as the agent."""
        pids = []

        def start(descriptors: list[int], mark: int) -> Callable[[], int | None]:
            pids.append(self._agent.spawn(main, dict(enumerate(descriptors)), mark))
            return lambda: self._loop.children[pids[0]]

        reply = self._run(start, timeout, limit, text, stdin)
        del self._loop.children[pids[0]]
        return reply

    def stop_server(self) -> None:
        """End the warm Python, which an agent in the terminal should neither see nor pay for."""
        if self._server:
            self._server.stop()

    def _run(
        self,
        start: Callable[[list[int], int], Callable[[], int | None]],
        timeout: float,
        limit: int,
        text: bytes,
        stdin: bytes,
    ) -> Frame:
        ours, theirs = output_pipe()
        capture = Capture(self._loop, ours, limit)
        descriptors = [memory_file(stdin), theirs, theirs, memory_file(text)]
        mark = self._agent.new_mark()
        try:
            exit_code = start(descriptors, mark)
        finally:
            for descriptor in set(descriptors):
                os.close(descriptor)
        clock = self._agent.new_clock(timeout)
        ended = clock.until(lambda: exit_code() is not None, every=1)
        self._agent.end_command(mark)
        if not self._loop.until(lambda: exit_code() is not None, time.monotonic() + 1):
            self.stop_server()  # It was slow to fork, so its child had no mark yet; or it is stopped.
            self._agent.end_command(mark)
        status = exit_code() if ended else TIMED_OUT
        reply = capture.finish(status or 0, timed_out=not ended)
        reply[0]["starved"] = clock.starved
        capture.close()
        return reply


class ForkServer:
    """The guest's end of the link to a running `forkserver` script."""

    def __init__(self, agent: Agent, source: str, bytecode: Bytecode, busy: Callable[[], bool]) -> None:
        self._agent, self._loop, self._source, self._busy = agent, agent.loop, source, busy
        self._bytecode = bytecode
        self._link: socket.socket | None = None
        self._pid = 0
        self._loaded: list[str] = []
        self._message: bytes | None = None
        self._broken = False

    def ready(self, python: str, preload: list[str]) -> bool:
        """Start the server if need be. False where a fork could behave unlike a new interpreter."""
        if self._broken or os.path.lexists(self._agent.env["HOME"] + "/.local/lib"):
            return False
        self._loop.poll(0)
        if self._link and set(self._loaded).issuperset(preload):
            return True
        self.stop()
        if self._agent.uid == os.getuid() and self._busy():
            return False  # A process of the same user could reach into the server before it seals itself.
        with self._bytecode.hidden():
            self._start(python, [*dict.fromkeys([*self._loaded, *preload])])
            self._loop.until(lambda: self._message is not None, time.monotonic() + 60)
        if self._message != b"ready":
            self.stop()
            self._broken = True
        return not self._broken

    def fork(self, descriptors: list[int], mark: int) -> Callable[[], int | None]:
        """Start a child, and return a function that gives its exit code once it has one."""
        agent = self._agent
        job = {"mark": mark, "uid": agent.uid, "gid": agent.gid, "workdir": agent.workdir}
        self._message = None
        if self._link:
            socket.send_fds(self._link, [json.dumps(job).encode()], descriptors)
        return self._exit_code

    def _exit_code(self) -> int | None:
        if self._message is None:
            return None
        if not self._message:  # The server has ended without a word.
            return 128 + signal.SIGKILL
        return int(self._message)

    def stop(self) -> None:
        """End the server."""
        if self._link:
            self._loop.ignore(self._link.fileno())
            self._link.close()
            self._link, self._message = None, self._message or b""
            if self._loop.children[self._pid] is None:
                send_signal(self._pid, signal.SIGKILL)
            self._loop.until(lambda: self._loop.children[self._pid] is not None, time.monotonic() + 5)
            del self._loop.children[self._pid]
            self._agent.guest_pids.discard(self._pid)

    def _start(self, python: str, preload: list[str]) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # Of the same kinds as a job's, since Python's own streams remember whether they can seek.
        stdin = memory_file()
        unread, output = os.pipe()
        env = dict(self._agent.env)
        settings = {
            "writable": self._agent.places,
            "preload": preload,
            "python_path": env.pop("PYTHONPATH", None),
            "cold_start": [python, "-c", _COLD_START + _RUN_SCRIPT],
            "hook": self._bytecode.hook,
        }
        line = [python, "-c", self._source, json.dumps(settings)]

        def main() -> int:
            os.chdir("/")
            os.execve(python, line, env)

        self._pid = self._agent.spawn(main, {0: stdin, 1: output, 2: output, 3: theirs.fileno()}, None)
        for descriptor in (stdin, unread, output, theirs.detach()):
            os.close(descriptor)
        self._agent.guest_pids.add(self._pid)
        self._link, self._loaded, self._message = ours, preload, None
        self._loop.watch(ours.fileno(), self._read)

    def _read(self) -> None:
        message = b""
        with contextlib.suppress(OSError):
            message = self._link.recv(64) if self._link else b""
        if message:
            self._message = message
        else:
            self.stop()


def which(names: tuple[str, ...], path: str) -> str | None:
    """The first program on `path` that has one of these names. Relative folders are skipped."""
    for folder in path.split(":"):
        for name in names:
            file = f"{folder}/{name}"
            if folder.startswith("/") and os.access(file, os.X_OK) and os.path.isfile(file):
                return file
    return None

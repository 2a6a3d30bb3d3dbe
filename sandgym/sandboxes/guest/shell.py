"""The one persistent bash.

It runs a loop that was parsed before any command could change the shell. A command comes from a file in
memory, its status goes back on a pipe of its own, and its output goes to a new named pipe each time, so
that the late output of a background job never stands in another command's.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import time

from .capture import Capture
from .commands import HostCommands
from .keyboard import KeyboardWatch
from .processes import TIMED_OUT, Agent, memory_file, send_signal
from .removal import repair_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .frames import Frame

_GO, _COMMAND, _STATUS, _STATE = 30, 31, 32, 33
_MAX_STATE = 8 << 20

#: Writes a script that brings a new shell to this one's folder and exported variables, then a NUL.
_SAVE = (
    rf'\builtin printf "\\\\builtin cd -- %q\n" "${{PWD-}}" >&{_STATE}; \builtin export -p >&{_STATE}; '
    rf'\builtin printf "\0" >&{_STATE}'
)

# One line, so that bash counts the lines of each command from 1. The outer loop catches a stray `break`.
# `builtin eval ... && :` keeps `set -e` and an ERR trap working inside the command, but not on `eval` itself.
_DRIVER = " ".join(
    f"""
    exec </dev/null; shopt -s expand_aliases;
    trap '{{ {_SAVE}; }} >/dev/null 2>&1' EXIT;
    __sandgym_return() {{ builtin return "$1"; }};
    while ((1)); do while
        __sandgym_status=$?;
        if [[ -n ${{__sandgym_mark-}} ]]; then
            builtin printf '%d' "$__sandgym_status" >&{_STATUS} || builtin exit "$__sandgym_status";
            {_SAVE};
        fi;
        IFS=' ' builtin read -r -u {_GO} __sandgym_mark __sandgym_status || builtin exit;
    do
        builtin ulimit -S -x "$__sandgym_mark" || builtin :;
        IFS= builtin read -r -d '' -u {_COMMAND} __sandgym_command || builtin :;
        builtin export -n __sandgym_command __sandgym_mark __sandgym_status;
        __sandgym_return "$__sandgym_status" && builtin :;
        builtin eval -- "$__sandgym_command" >|FOLDER/output 2>&1 </dev/null
            {_GO}<&- {_COMMAND}<&- {_STATUS}>&- && builtin :;
    done; done
    """.split()
)


class Shell:
    """Runs commands in one bash, and starts another in the same place when that one ends."""

    def __init__(self, agent: Agent, commands: HostCommands, folder: str) -> None:
        self._agent, self._loop, self._commands, self._folder = agent, agent.loop, commands, folder
        self._driver = _DRIVER.replace("FOLDER", folder).encode() + b"\n"
        self._pid = 0
        #: Our end of each pipe or file, by the number that bash has for its own end.
        self._descriptors: dict[int, int] = {}
        self._captures: list[Capture] = []
        #: The last whole script that `_SAVE` wrote, and the start of the next one.
        self._saved = self._saving = b""
        self._status: int | None = None
        self._last_status = 0

    def run(self, command: bytes, timeout: float, limit: int, answered: bool) -> Frame:
        """Run one command. `answered` says whether the host takes host commands meanwhile."""
        self._loop.reap()
        if not self._alive():
            self._restart()
        reply = self._run(command, timeout, limit, answered)
        if command and not self._alive() and not self._command_was_read():
            self._restart()  # A background job killed the shell just now.
            reply = self._run(command, timeout, limit, answered)
        self._last_status = reply[0]["exit_code"]
        reply[0]["shell_ended"] = not self._alive()
        return reply

    def start(self, env: dict[str, str] | None = None) -> None:
        """Start a bash, without waiting for it."""
        self._close_descriptors()
        go, status, state = os.pipe(), os.pipe(), os.pipe()
        self._descriptors = {_GO: go[1], _COMMAND: memory_file(), _STATUS: status[0], _STATE: state[0]}
        for ours in (status[0], state[0]):
            os.set_blocking(ours, False)
        script, null = memory_file(self._driver), os.open(os.devnull, os.O_WRONLY)
        theirs = {0: script, 1: null, _GO: go[0], _STATUS: status[1], _STATE: state[1]}
        if env is None:
            env = {**self._agent.env, "PATH": f"{self._commands.bin}:{self._agent.env['PATH']}"}
        try:
            self._pid = self._agent.spawn(
                lambda: os.execve(self._agent.bash[0], self._agent.bash_command(), env),
                {**theirs, 2: null, _COMMAND: self._descriptors[_COMMAND]},
                self._agent.new_mark(),
            )
        finally:
            for descriptor in theirs.values():
                os.close(descriptor)
        self._loop.watch(status[0], self._read_status)

    def used(self) -> bool:
        """Whether this episode has run a command here, which may have left processes."""
        return bool(self._captures)

    def state(self) -> bytes:
        """The folder and the exported variables, as a script."""
        if self.used() and self._alive():
            self._run(b"", 10, 1, False)  # bash saves them after its answer, while the host is busy.
        return self._saved

    def adopt(self, saved: bytes) -> None:
        """Go on from the folder and exported variables of another sandbox's shell."""
        if saved:
            self._agent.end_all()
            self._saved = saved

    def forget(self) -> None:
        """Drop all that is known of the last episode, whose processes have ended."""
        self._close_descriptors()
        for capture in self._captures:
            capture.close()
        self._captures, self._saved, self._last_status = [], b"", 0

    def _alive(self) -> bool:
        return self._loop.children.get(self._pid, 0) is None

    def _command_was_read(self) -> bool:
        return os.lseek(self._descriptors[_COMMAND], 0, os.SEEK_CUR) > 0

    def _close_descriptors(self) -> None:
        for descriptor in self._descriptors.values():
            self._loop.close(descriptor)
        self._loop.children.pop(self._pid, None)
        self._descriptors, self._pid, self._saving = {}, 0, b""

    def _restart(self) -> None:
        if self._descriptors:
            self._read_state()
        if self._saved:
            saved = self._saved
            self.start({})
            leave_deleted_folder = f"[[ $PWD -ef . ]] || \\builtin cd -- {shlex.quote(self._agent.workdir)}"
            self._run(saved + leave_deleted_folder.encode(), 10, 1, False)
            if self._alive():
                return
        self.start()

    def _run(self, command: bytes, timeout: float, limit: int, answered: bool) -> Frame:
        output = self._new_output()
        capture = Capture(self._loop, output, limit)
        keyboard = KeyboardWatch(self._agent, capture, os.fstat(output))
        self._captures = [earlier for earlier in self._captures if not earlier.closed]
        self._captures.append(capture)
        mark = self._agent.new_mark()
        self._send(command, mark)

        def done() -> bool:
            keyboard.check()
            return self._ended()

        ended = self._commands.serve_until(done, self._agent.new_clock(timeout), answered)
        if not ended:
            self._stop(mark)
        self._read_state()
        status = self._status
        if status is None:  # The shell ended before it could say.
            status = self._loop.children[self._pid]
            if status == 127 and not self._saved and not os.path.exists(self._agent.bash[0]):
                capture.add("sandbox: bash is gone\n")
        if not ended:
            status = TIMED_OUT
        return capture.finish(status or 0, timed_out=not ended)

    def _new_output(self) -> int:
        path = f"{self._folder}/output"
        try:
            os.unlink(path)
            os.mkfifo(path)
        except OSError:
            repair_folder(self._folder)
            os.mkfifo(path)
        os.chmod(path, 0o666)
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def _send(self, command: bytes, mark: int) -> None:
        file = self._descriptors[_COMMAND]
        os.pwrite(file, command, 0)
        os.ftruncate(file, len(command))
        os.lseek(file, 0, os.SEEK_SET)
        self._status = None
        with contextlib.suppress(BrokenPipeError):
            os.write(self._descriptors[_GO], b"%d %d\n" % (mark, self._last_status))

    def _ended(self) -> bool:
        if self._status is not None or not self._alive():
            return True
        self._read_state()  # Not an event, which would wake the guest for each line that bash writes.
        return False

    def _stop(self, mark: int) -> None:
        send_signal(self._pid, signal.SIGTERM)  # Its exit trap saves what the command changed before it hung.
        self._status = None
        self._agent.new_clock(0.5).until(self._ended)
        if self._alive():
            send_signal(self._pid, signal.SIGKILL)
        self._agent.end_command(mark)
        self._loop.until(lambda: not self._alive(), time.monotonic() + 10)

    def _read_status(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._descriptors[_STATUS], 64)
            if not data:
                self._loop.ignore(self._descriptors[_STATUS])
            elif data.isdigit():
                self._status = int(data) & 255

    def _read_state(self) -> None:
        try:
            data = os.read(self._descriptors[_STATE], 65536)
        except BlockingIOError:
            return
        *whole, self._saving = (self._saving[:_MAX_STATE] + data).split(b"\0")
        if whole and len(whole[-1]) < _MAX_STATE:
            self._saved = whole[-1]

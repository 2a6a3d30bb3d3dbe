"""The `Sandbox` that every back end gives: one episode's use of a guest."""

import contextlib
import errno
import math
import numbers
import os
import posixpath
import re
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from sandgym.records import File, HarnessError, SetupError, WreckedError
from sandgym.records.files import as_bytes
from sandgym.records.text import MAX_OUTPUT, well_formed
from sandgym.sandboxes.channel import Channel, Frame
from sandgym.sandboxes.guest.frames import BATCH, MAX_BODY
from sandgym.sandboxes.protocol import CommandResult, OnCommand

MAX_COMMAND = 16 << 20
#: About what a file's path and mode add to a frame.
_ENTRY_BYTES = 200
_TOO_LARGE = f"File is larger than {MAX_BODY >> 20} MB"
#: A guess that costs only time where it is wrong.
_MAY_START_PYTHON = re.compile(r"python|py\.?test|\bmake\b")

#: A file's path, mode and size. With no mode, the file is to be deleted.
_Entry = tuple[str, str | None, int]


class Box:
    """See `Sandbox`. Calls from several threads take turns."""

    def __init__(self, channel: Channel, release: Callable[[Channel], None]) -> None:
        self.workdir = channel.workdir
        self.channel = channel
        #: Whether load has held up an `execute` or `run_python` for longer than it ran.
        self.starved = False
        #: Lays the workspace's bytecode in this box, and says whether that is settled.
        self.prepare_bytecode: Callable[[Box], bool] | None = None
        self._release: Callable[[Channel], None] | None = release
        self._lock = threading.Lock()
        self._offered: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, do: str, body: bytes = b"", /, **arguments: Any) -> Frame:
        """One request to the guest, as long as it is still this episode's."""
        with self._lock:
            if self._release is None:
                raise HarnessError("The sandbox is closed.")
            return self.channel.ask(do, body, **arguments)

    def run(
        self,
        command: str,
        timeout: float = 60.0,
        *,
        max_output: int = MAX_OUTPUT,
        on_command: OnCommand | None = None,
    ) -> CommandResult:
        """Run `command` in the one persistent bash."""

        def answer(frame: Frame) -> Frame:
            name, *arguments = map(str, frame[0]["command"])
            if on_command and name in self._offered:
                output, code = on_command(name, arguments)
            else:
                output, code = f"{name}: command not found\n", 127
            return {"exit_code": code & 255}, _utf8(output)[:MAX_BODY]

        refusal = _refusal(command)
        if refusal:
            return refusal
        if self.prepare_bytecode and _MAY_START_PYTHON.search(command):
            self.expect_python()
        return self.job(
            "run", _utf8(command), timeout, max_output, interim=answer, answered=on_command is not None
        )

    def expect_python(self) -> None:
        """Say that the agent is about to run Python. An episode that never does pays for no bytecode."""
        if self.prepare_bytecode and self.prepare_bytecode(self):
            self.prepare_bytecode = None

    def execute(self, command: str, timeout: float = 60.0, *, max_output: int = MAX_OUTPUT) -> CommandResult:
        """Run `command` in a new shell in `workdir`, and end all that it started."""
        refusal = _refusal(command)
        if refusal:
            return refusal
        return self.job("execute", _utf8(command), timeout, max_output)

    def run_python(
        self,
        source: str,
        timeout: float = 60.0,
        *,
        stdin: bytes = b"",
        preload: Sequence[str] = (),
        max_output: int = MAX_OUTPUT,
    ) -> CommandResult:
        """As `execute`, for a script in the image's own Python."""
        script = _utf8(source)
        if len(script) + len(stdin) > MAX_BODY:
            raise SetupError(f"A script and its input may hold {MAX_BODY >> 20} MB together.")
        return self.job(
            "python", script + stdin, timeout, max_output, split=len(script), preload=list(preload)
        )

    def job(self, do: str, body: bytes, timeout: float, limit: int, **arguments: Any) -> CommandResult:
        """A request that runs something, for at most `timeout` seconds."""
        if not (isinstance(timeout, numbers.Real) and 0 < timeout < math.inf) or limit < 1:
            raise SetupError(f"A timeout and an output limit must be above 0, not {timeout} and {limit}.")
        try:
            header, output = self.ask(
                do, body, timeout=float(timeout), limit=min(limit, MAX_BODY // 4), **arguments
            )
        except OSError as error:
            if "path" in arguments or self.channel.failure:
                raise  # The error is about that path, or the sandbox is lost.
            return CommandResult(f"sandbox: the command could not start: {error.strerror}\n", 126)
        if not isinstance(header.get("exit_code"), int):
            self.channel.fail("The sandbox sent a result with no exit code.")
        self.starved |= bool(header.get("starved"))
        return CommandResult(
            output.decode(errors="replace")[:limit],
            header["exit_code"],
            timed_out=bool(header.get("timed_out")),
            truncated=bool(header.get("truncated")),
            shell_ended=bool(header.get("shell_ended")),
        )

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the sandbox's processes meanwhile. One that is lost or closed has none to stop."""
        with contextlib.suppress(HarnessError, WreckedError):
            self.ask("pause", paused=True)
        try:
            yield
        finally:
            with contextlib.suppress(HarnessError, WreckedError):
                self.ask("pause", paused=False)

    def offer(self, names: Sequence[str]) -> None:
        """Put commands of these names on the terminal's path."""
        for name in names:
            if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
                raise SetupError(f"{name!r} cannot name a command.")
        new = [name for name in names if name not in self._offered]
        if new:
            self.ask("offer", names=new)
            self._offered += new

    def read(self, path: str | os.PathLike[str], *, confined: bool = False) -> bytes:
        """The content of a file. A `confined` path must lie in the workspace."""
        return self.ask("read", path=checked_path(path), confined=confined)[1]

    def write(self, path: str | os.PathLike[str], data: str | bytes, *, confined: bool = False) -> None:
        """Write a file as the agent, making its folders."""
        content = as_bytes(data)
        if len(content) > MAX_BODY:
            raise OSError(errno.EFBIG, _TOO_LARGE, path)
        self.ask("write", content, path=checked_path(path), confined=confined)

    def delete(self, path: str | os.PathLike[str]) -> None:
        """Delete a file, a symlink or an empty folder of the workspace, as the agent."""
        self.ask("delete", path=checked_path(path))

    def apply(self, files: Mapping[str, File | None], *, fresh: bool = False) -> None:
        """Lay down or delete files, whatever is in the way. Their mtime is fixed, or if `fresh`, now."""
        for entries, contents in _batches(files):
            self.ask("apply", b"".join(contents), entries=entries, fresh=fresh)

    def copy_into(self, other: "Box") -> None:
        """Give a new sandbox this one's files, folder, exported variables and commands."""
        try:
            shell_state = self._send_files(other, "export")
        except OSError as error:
            raise HarnessError(f"The sandbox could not be copied: {error}") from error
        other.ask("adopt", shell_state)
        other.offer(self._offered)

    def copy_artifact(self, other: "Box", source: str, exclude: Sequence[str] = ()) -> None:
        """Put the file or folder at `source`, if there is one, in the place of the other sandbox's."""
        other.execute(f"mkdir -p -- {shlex.quote(posixpath.dirname(source))}")
        self._send_files(other, "export_artifact", source=source, exclude=list(exclude))

    def _send_files(self, other: "Box", do: str, **arguments: Any) -> bytes:
        """Pass on the frames of files that a request brings, and give the body of its reply."""
        errors: list[Exception] = []

        def pass_on(frame: Frame) -> Frame:
            header, body = frame
            if not errors:
                try:
                    other.ask("import", body, entries=header["entries"], more=header.get("more"))
                except (OSError, HarnessError) as error:
                    errors.append(error)  # Raising here would end the original sandbox too.
            return {}, b""

        _, reply = self.ask(do, interim=pass_on, **arguments)
        if errors:
            raise errors[0]
        return reply

    def close(self) -> None:
        """Give the sandbox up. A call that is under way on another thread ends with `HarnessError`."""
        if self.channel.inherited:
            return
        if not self._lock.acquire(blocking=False):
            release, self._release = self._release, None
            if release:
                self.channel.drop(HarnessError("The sandbox was closed in the middle of a request."))
            return
        try:
            release, self._release = self._release, None
            if release:
                release(self.channel)
        finally:
            self._lock.release()


def checked_path(path: str | os.PathLike[str]) -> str:
    """`path`, if a system call can take it."""
    path = os.fspath(path)
    if "\0" in path or well_formed(path) != path:
        raise OSError(errno.EINVAL, "Not a valid path", well_formed(path))
    if len(path) > 4096:
        raise OSError(errno.ENAMETOOLONG, "File name too long", path[:100] + "...")
    return path


def _utf8(text: str) -> bytes:
    return well_formed(text).encode()


def _refusal(command: str) -> CommandResult | None:
    """The result of a command that bash cannot be given, or `None` if it can."""
    if not isinstance(command, str):
        raise SetupError(f"A command is one string of shell text, not {command!r:.80}.")
    if "\0" in command:
        return CommandResult("bash: a command cannot hold a NUL character. Nothing was run.\n", 2)
    if len(command) > MAX_COMMAND:
        return CommandResult(f"bash: a command may be {MAX_COMMAND} characters long. Nothing was run.\n", 2)
    return None


def _batches(files: Mapping[str, File | None]) -> Iterator[tuple[list[_Entry], list[bytes]]]:
    """The entries and contents of `files`, in groups that each fill about one frame."""
    entries: list[_Entry] = []
    contents: list[bytes] = []
    size = 0
    # Deletions go first, so that a file can take a folder's place, and a folder a file's.
    for path, file in sorted(files.items(), key=lambda item: item[1] is not None):
        data, mode = file or (b"", None)
        if len(data) > MAX_BODY:
            raise OSError(errno.EFBIG, _TOO_LARGE, path)
        if "\0" in path or (mode == "symlink" and b"\0" in data):
            raise OSError(errno.EINVAL, "Not a valid path", path)
        if entries and size + len(data) > BATCH:
            yield entries, contents
            entries, contents, size = [], [], 0
        entries.append((path, mode, len(data)))
        contents.append(data)
        size += len(data) + _ENTRY_BYTES
    if entries:
        yield entries, contents

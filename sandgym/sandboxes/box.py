"""The `Sandbox` that every back end gives: one episode's use of a guest."""

import errno
import math
import numbers
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from sandgym.records import File, HarnessError, SetupError
from sandgym.records.files import as_bytes
from sandgym.records.text import MAX_OUTPUT, well_formed
from sandgym.sandboxes.channel import Channel, Frame
from sandgym.sandboxes.guest.frames import BATCH, MAX_BODY
from sandgym.sandboxes.protocol import CommandResult, OnCommand

MAX_COMMAND = 16 << 20
_TOO_LARGE = f"File is larger than {MAX_BODY >> 20} MB"


class Box:
    """See `Sandbox`. Calls from several threads take turns."""

    def __init__(self, channel: Channel, release: Callable[[Channel], None]) -> None:
        self.workdir = channel.workdir
        self.channel = channel
        self._release: Callable[[Channel], None] | None = release
        self._turn = threading.Lock()
        self._offered: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, do: str, body: bytes = b"", /, **arguments: Any) -> Frame:
        """One request to the guest, as long as it is still this episode's."""
        with self._turn:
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
            known = on_command if name in self._offered else None
            output, code = known(name, arguments) if known else (f"{name}: command not found\n", 127)
            return {"exit_code": code & 255}, well_formed(output).encode()[:MAX_BODY]

        return _refusal(command) or self.job(
            "run", command, timeout, max_output, interim=answer, answered=on_command is not None
        )

    def execute(self, command: str, timeout: float = 60.0, *, max_output: int = MAX_OUTPUT) -> CommandResult:
        """Run `command` in a new shell in `workdir`, and end all that it started."""
        return _refusal(command) or self.job("execute", command, timeout, max_output)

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
        script = well_formed(source).encode()
        if len(script) + len(stdin) > MAX_BODY:
            raise SetupError(f"A script and its input may hold {MAX_BODY >> 20} MB together.")
        return self.job(
            "python", script + stdin, timeout, max_output, split=len(script), preload=list(preload)
        )

    def job(self, do: str, text: str | bytes, timeout: float, limit: int, **arguments: Any) -> CommandResult:
        """A request that runs something, for at most `timeout` seconds."""
        if not (isinstance(timeout, numbers.Real) and 0 < timeout < math.inf) or limit < 1:
            raise SetupError(f"A timeout and an output limit must be above 0, not {timeout} and {limit}.")
        body = well_formed(text).encode() if isinstance(text, str) else text
        try:
            header, output = self.ask(
                do, body, timeout=float(timeout), limit=min(limit, MAX_BODY // 4), **arguments
            )
        except OSError as error:
            if "path" in arguments or self.channel.failure:
                raise
            return CommandResult(f"sandbox: the command could not start: {error.strerror}\n", 126)
        if not isinstance(header.get("exit_code"), int):
            self.channel.fail("The sandbox sent a result with no exit code.")
        flags = (bool(header.get(name)) for name in ("timed_out", "truncated", "shell_ended"))
        return CommandResult(output.decode(errors="replace")[:limit], header["exit_code"], *flags)

    def offer(self, names: Sequence[str]) -> None:
        """Put commands of these names on the terminal's path."""
        for name in names:
            if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
                raise SetupError(f"{name!r} cannot name a command.")
        if new := [name for name in names if name not in self._offered]:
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
        for batch in _batches(files):
            entries = [(path, file.mode, len(file.data)) if file else (path, None, 0) for path, file in batch]
            self.ask("apply", b"".join(file.data for _, file in batch if file), entries=entries, fresh=fresh)

    def copy_into(self, other: "Box") -> None:
        """Give a new sandbox this one's files, folder, exported variables and commands."""

        def pass_on(frame: Frame) -> Frame:
            if not problems:
                try:
                    other.ask("import", frame[1], entries=frame[0]["entries"], more=frame[0].get("more"))
                except (OSError, HarnessError) as error:
                    problems.append(error)  # Raising here would cost the original its life too.
            return {}, b""

        problems: list[Exception] = []
        shell = self.ask("export", interim=pass_on)[1]
        if problems:
            raise HarnessError(f"The sandbox could not be copied: {problems[0]}") from problems[0]
        other.ask("adopt", shell)
        other.offer(self._offered)

    def close(self) -> None:
        """Give the sandbox up. A call that is under way on another thread ends with `HarnessError`."""
        if self.channel.inherited:
            return
        if not self._turn.acquire(blocking=False):
            release, self._release = self._release, None
            if release:
                self.channel.drop(HarnessError("The sandbox was closed in the middle of a request."))
            return
        try:
            release, self._release = self._release, None
            if release:
                release(self.channel)
        finally:
            self._turn.release()


def checked_path(path: str | os.PathLike[str]) -> str:
    """`path`, if a system call can take it."""
    path = os.fspath(path)
    if "\0" in path or well_formed(path) != path:
        raise OSError(errno.EINVAL, "Not a valid path", well_formed(path))
    if len(path) > 4096:
        raise OSError(errno.ENAMETOOLONG, "File name too long", path[:100] + "...")
    return path


def _refusal(command: str) -> CommandResult | None:
    if not isinstance(command, str):
        raise SetupError(f"A command is one string of shell text, not {command!r:.80}.")
    if "\0" in command:
        return CommandResult("bash: a command cannot hold a NUL character. Nothing was run.\n", 2)
    if len(command) > MAX_COMMAND:
        return CommandResult(f"bash: a command may be {MAX_COMMAND} characters long. Nothing was run.\n", 2)
    return None


def _batches(files: Mapping[str, File | None]) -> Iterator[list[tuple[str, File | None]]]:
    batch: list[tuple[str, File | None]] = []
    size = 0
    # Deletions go first, so that a file can take a folder's place, and a folder a file's.
    for path, file in sorted(files.items(), key=lambda item: item[1] is not None):
        length = len(file.data) if file else 0
        if length > MAX_BODY:
            raise OSError(errno.EFBIG, _TOO_LARGE, path)
        if "\0" in path or (file and file.mode == "symlink" and b"\0" in file.data):
            raise OSError(errno.EINVAL, "Not a valid path", path)
        if batch and size + length > BATCH:
            yield batch
            batch, size = [], 0
        batch.append((path, file))
        size += length + 200
    if batch:
        yield batch

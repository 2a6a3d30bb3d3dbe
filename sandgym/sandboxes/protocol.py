"""What every sandbox back end offers."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from sandgym.records import File
from sandgym.records.text import MAX_OUTPUT


@dataclass(frozen=True)
class CommandResult:
    """What a command printed, stdout and stderr in order, and how it ended."""

    output: str
    exit_code: int
    timed_out: bool = False
    truncated: bool = False
    shell_ended: bool = False
    """The next command gets a new shell, which keeps only the folder and the exported variables."""


#: Answers a host command typed in the terminal: (name, arguments) -> (output, exit code).
#: The output goes to stdout if the code is 0, and to stderr otherwise.
OnCommand = Callable[[str, list[str]], tuple[str, int]]


class Sandbox(Protocol):
    """An isolated machine with a workspace. Relative paths start at `workdir`.

    Any method may raise `HarnessError` (the sandbox was lost) or `WreckedError` (the agent's memory use
    killed it). `read` and `write` raise `OSError`, as `open` would.
    """

    workdir: str

    def run(
        self,
        command: str,
        timeout: float = 60.0,
        *,
        max_output: int = MAX_OUTPUT,
        on_command: OnCommand | None = None,
    ) -> CommandResult:
        """Run `command` in the one persistent bash. `on_command` is called on this thread."""

    def execute(self, command: str, timeout: float = 60.0, *, max_output: int = MAX_OUTPUT) -> CommandResult:
        """Run `command` in a new shell in `workdir`, and end all that it started."""

    def run_python(
        self,
        source: str,
        timeout: float = 60.0,
        *,
        stdin: bytes = b"",
        preload: Sequence[str] = (),
        max_output: int = MAX_OUTPUT,
    ) -> CommandResult:
        """As `execute`, for a script in the image's own Python, with `workdir` not on its import path.

        The script may run in a fork of an interpreter that has imported `preload`, if those are installed.
        """

    def offer(self, names: Sequence[str]) -> None:
        """Put commands of these names on the terminal's path. Running one calls `on_command`."""

    def read(self, path: str | os.PathLike[str]) -> bytes:
        """The content of a file."""

    def write(self, path: str | os.PathLike[str], data: str | bytes) -> None:
        """Write a file as the agent, making its folders."""

    def apply(self, files: Mapping[str, File | None], *, fresh: bool = False) -> None:
        """Lay down or delete (`None`) files, whatever is in the way. Their mtime is fixed unless `fresh`."""

    def close(self) -> None:
        """Give the sandbox up. Closing twice is harmless."""

"""What every sandbox back end offers."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from sandgym.records import File
from sandgym.records.text import MAX_OUTPUT


@dataclass(frozen=True)
class CommandResult:
    """What a command printed, and how it ended.

    Args:
        output: Stdout and stderr, in the order that they were written.
        exit_code: The command's status, which is 124 after a timeout.
        timed_out: Whether it was ended at its timeout.
        truncated: Whether the middle of the output was cut out.
        shell_ended: Whether the next command gets a new shell, which keeps only the folder and the exported
            variables.
    """

    output: str
    exit_code: int
    timed_out: bool = False
    truncated: bool = False
    shell_ended: bool = False


#: Answers a host command typed in the terminal: (name, arguments) -> (output, exit code).
#: The output goes to stdout if the code is 0, and to stderr otherwise.
OnCommand = Callable[[str, list[str]], tuple[str, int]]


class Sandbox(Protocol):
    """An isolated machine with a workspace. Relative paths start at `workdir`.

    Any method may raise `HarnessError` (the sandbox was lost) or `WreckedError` (the agent's memory use
    killed it). `read` and `write` raise `OSError`, as `open` would. A timeout leaves out the time in which
    something outside the sandbox held the cores.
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
        """Run a command in the one persistent bash.

        Args:
            command: Shell text, of any number of lines.
            timeout: Seconds after which all that it started is ended.
            max_output: How many characters of output to keep, from its head and its tail.
            on_command: Answers the commands named in `offer`, on this thread. It takes a command's name and
                arguments, and returns its output and exit code.
        """

    def execute(self, command: str, timeout: float = 60.0, *, max_output: int = MAX_OUTPUT) -> CommandResult:
        """Run a command in a new shell in `workdir`, and end all that it started.

        Args:
            command: Shell text, of any number of lines.
            timeout: Seconds after which all that it started is ended.
            max_output: How many characters of output to keep, from its head and its tail.
        """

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

        Args:
            source: The script.
            timeout: Seconds after which all that it started is ended.
            stdin: What the script reads as its input.
            preload: Modules that are slow to import. The script may run in a fork of an interpreter that has
                imported those that are installed.
            max_output: How many characters of output to keep, from its head and its tail.
        """

    def offer(self, names: Sequence[str]) -> None:
        """Put commands on the terminal's path. Running one calls the `on_command` of `run`.

        Args:
            names: The commands' names.
        """

    def read(self, path: str | os.PathLike[str]) -> bytes:
        """The content of a file.

        Args:
            path: Absolute, or relative to `workdir`.
        """

    def write(self, path: str | os.PathLike[str], data: str | bytes) -> None:
        """Write a file as the agent, making its folders.

        Args:
            path: Absolute, or relative to `workdir`.
            data: The content. Text is written as UTF-8.
        """

    def apply(self, files: Mapping[str, File | None], *, fresh: bool = False) -> None:
        """Lay down or delete files, whatever is in the way.

        Args:
            files: Each path's content and mode, or `None` to delete it.
            fresh: Whether their mtime is now. Otherwise it is a fixed date.
        """

    def close(self) -> None:
        """Give the sandbox up. Closing twice is harmless."""

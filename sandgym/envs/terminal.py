"""The terminal action space: bash in the sandbox, with the host's tools as its commands."""

import functools
from collections.abc import Callable, Mapping
from typing import Annotated

from pydantic import Field

from sandgym.envs.actions.calls import MAX_CALLS, make_call
from sandgym.envs.observations import refusal
from sandgym.envs.settings import Settings
from sandgym.records import ParseError, ToolCall, ToolError, ToolResult
from sandgym.records.text import well_formed
from sandgym.sandboxes.box import Box
from sandgym.tools.commands import read_arguments, usage
from sandgym.tools.tool import Tool

#: Answers a host tool that was typed as a command. It also gets the reason, if the words were unreadable.
RunCommand = Callable[[ToolCall, str | None], ToolResult]

_LONGEST_TIMEOUT = 600.0
_SHORTEST_TIMEOUT = 0.01


def _bash_parameters(command: str, timeout: Annotated[float, Field(gt=0)] | None = None) -> None:
    """Gives `BASH` its schema. `Terminal.run` does the work."""


BASH = Tool("bash", "", _bash_parameters)


def describe_bash(commands: Mapping[str, Tool], settings: Settings) -> str:
    """What the agent reads about `bash` in its schema."""
    return (
        "Run a command in a bash shell that keeps its folder and variables between calls. It has no "
        f"stdin. `timeout` is in seconds (default {settings.command_timeout:g}). "
        f"It also has these commands: {'; '.join(map(usage, commands.values()))}."
    )


class Terminal:
    """Runs `bash` calls in a sandbox, whose shell keeps its folder and variables from one to the next."""

    def __init__(self, sandbox: Box, commands: Mapping[str, Tool], settings: Settings) -> None:
        self._sandbox = sandbox
        self._commands = commands
        self._settings = settings

    def run(self, call: ToolCall, seconds_left: float, run_command: RunCommand) -> ToolResult:
        """The result of a `bash` call. It holds the host tools that the shell ran, and their evidence."""
        try:
            arguments = BASH.validate(call.arguments)
        except ToolError as error:
            return refusal(call, str(error))
        exchanges: list[tuple[ToolCall, ToolResult]] = []
        ran = self._sandbox.run(
            arguments["command"],
            self._timeout(arguments["timeout"], seconds_left),
            max_output=self._settings.max_observation,
            on_command=functools.partial(self._answer, run_command, exchanges),
        )
        evidence, nested = [], []
        for command, result in exchanges:
            evidence += result.evidence
            nested.append((command, result.model_copy(update={"evidence": []})))
        return ToolResult(
            name="bash",
            output=ran.output,
            is_error=ran.exit_code != 0 or ran.timed_out,
            exit_code=ran.exit_code,
            timed_out=ran.timed_out,
            truncated=ran.truncated,
            shell_ended=ran.shell_ended,
            evidence=evidence,
            nested=nested,
        )

    def _timeout(self, asked: float | None, seconds_left: float) -> float:
        default = self._settings.command_timeout
        longest = max(default, _LONGEST_TIMEOUT)
        return min(asked or default, longest, max(seconds_left, _SHORTEST_TIMEOUT))

    def _answer(
        self,
        run_command: RunCommand,
        exchanges: list[tuple[ToolCall, ToolResult]],
        name: str,
        words: list[str],
    ) -> tuple[str, int]:
        """The output and exit code of a host tool that the shell has just called."""
        tool = self._commands.get(name)
        if tool and words in (["--help"], ["-h"]):
            return f"Usage: {usage(tool)}\n{tool.description}\n", 0
        call, problem = _read_command(name, tool, words)
        result = run_command(call, problem)
        # A loop in the shell can be refused without end, and the record must not grow with it.
        if not result.is_error or len(exchanges) < self._settings.max_tool_calls + MAX_CALLS:
            exchanges.append((call, result))
        output = result.output
        if output and not output.endswith("\n"):
            output += "\n"
        return output, int(result.is_error)


def _read_command(name: str, tool: Tool | None, words: list[str]) -> tuple[ToolCall, str | None]:
    """The call that a command's words spell, or one with no arguments and the reason why they spell none."""
    if tool is None:
        return ToolCall(name=name), None
    try:
        arguments = read_arguments(tool, [well_formed(word) for word in words])
        return make_call(name, arguments), None
    except (ToolError, ParseError) as error:
        return ToolCall(name=name), str(error)

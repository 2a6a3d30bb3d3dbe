"""The terminal action space: bash in the sandbox, with the host's tools as its commands."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Annotated

from pydantic import Field

from sandgym.envs.actions.calls import MAX_CALLS, make_call
from sandgym.envs.observations import refusal
from sandgym.envs.settings import Settings
from sandgym.records import ParseError, ToolCall, ToolError, ToolResult
from sandgym.records.text import cut, well_formed
from sandgym.sandboxes import CommandResult
from sandgym.sandboxes.box import Box
from sandgym.tools.commands import read_arguments, usage
from sandgym.tools.tool import Tool

#: Answers a host tool that was typed as a command. It also gets the reason, if the words were unreadable.
RunCommand = Callable[[ToolCall, str | None], ToolResult]

_LONGEST_TIMEOUT = 600.0
_SHORTEST_TIMEOUT = 0.01
_CUT_NOTE = re.compile(r"\n\[\.\.\. (\d{1,18}) characters cut \.\.\.\]\n")
_LONGEST_NOTE = 50


def _bash_parameters(command: str, timeout: Annotated[float, Field(gt=0)] | None = None) -> None:
    """Gives `BASH` its schema. `Terminal.run` does the work."""


BASH = Tool("bash", "", _bash_parameters, brief="")


def describe_bash(commands: Mapping[str, Tool], settings: Settings) -> str:
    """What the agent reads about `bash` in its schema."""
    return (
        "Run a command in a bash shell that keeps its folder and variables between calls. It has no "
        f"stdin. `timeout` is in seconds (default {settings.command_timeout:g}). "
        f"It also has these commands: {'; '.join(map(usage, commands.values()))}."
    )


@dataclasses.dataclass
class _HostCalls:
    """The host tools that one `bash` call has run as commands."""

    run: RunCommand
    exchanges: list[tuple[ToolCall, ToolResult]] = dataclasses.field(default_factory=list)
    error: Exception | None = None
    """What one of them raised."""


class Terminal:
    """Runs `bash` calls in a sandbox, whose shell keeps its folder and variables from one to the next."""

    def __init__(
        self, sandbox: Box, commands: Mapping[str, Tool], withheld: Mapping[str, Tool], settings: Settings
    ) -> None:
        self._sandbox = sandbox
        self._commands = commands
        self._withheld = withheld
        self._settings = settings

    def run(self, call: ToolCall, seconds_left: float, run_command: RunCommand) -> ToolResult:
        """The result of a `bash` call. It holds the host tools that the shell ran, and their evidence."""
        try:
            arguments = BASH.validate(call.arguments)
        except ToolError as error:
            return refusal(call, str(error))
        host_calls = _HostCalls(run_command)
        most_calls = self._settings.max_tool_calls if len(self._commands) > 1 else 0
        ran = self._sandbox.run(
            arguments["command"],
            self._timeout(arguments["timeout"], seconds_left),
            max_output=self._output_limit(most_calls),
            on_command=functools.partial(self._answer, host_calls),
        )
        if host_calls.error is not None:
            raise host_calls.error

        evidence, nested, calls = [], [], 0
        for command, result in host_calls.exchanges:
            evidence += result.evidence
            nested.append((command, result.model_copy(update={"evidence": []})))
            if command.name != "submit":
                calls += 1
        limit = self._output_limit(min(calls, most_calls))
        return ToolResult(
            name="bash",
            output=_cut_further(ran, limit),
            is_error=ran.exit_code != 0 or ran.timed_out,
            exit_code=ran.exit_code,
            timed_out=ran.timed_out,
            truncated=ran.truncated or len(ran.output) > limit,
            shell_ended=ran.shell_ended,
            evidence=evidence,
            nested=nested,
        )

    def _timeout(self, asked: float | None, seconds_left: float) -> float:
        default = self._settings.command_timeout
        longest = max(default, _LONGEST_TIMEOUT)
        return min(asked or default, longest, max(seconds_left, _SHORTEST_TIMEOUT))

    def _output_limit(self, tool_calls: int) -> int:
        """Each host tool that a command ran gets the room of a direct call, so equal work sees as much."""
        one_result = self._settings.max_observation
        return max(one_result, tool_calls * (one_result + len("\n")))

    def _answer(self, host_calls: _HostCalls, name: str, words: list[str]) -> tuple[str, int]:
        """The output and exit code of a host tool that the shell has just called."""
        if name not in self._commands:
            by_alias = {each.alias: each.name for each in self._commands.values()}
            name = by_alias.get(name, name)
        tool = self._commands.get(name)
        if tool and words in (["--help"], ["-h"]):
            return f"Usage: {usage(tool)}\n{tool.description}\n", 0
        if host_calls.error is not None:
            return "", 1
        call, problem = _read_command(name, tool, words)
        if name in self._withheld:  # It is refused whatever its words, and the record shows what was tried.
            call, _ = _read_command(name, self._withheld[name], words)
        try:
            result = host_calls.run(call, problem)
        except Exception as error:
            host_calls.error = error  # Raising now would end the sandbox, and lose the work in it.
            return "", 1
        # A loop in the shell can be refused without end, and the record must not grow with it.
        if not result.is_error or len(host_calls.exchanges) < self._settings.max_tool_calls + MAX_CALLS:
            host_calls.exchanges.append((call, result))
        output = result.output
        if output and not output.endswith("\n"):
            output += "\n"
        return output, int(result.is_error)


def _cut_further(ran: CommandResult, limit: int) -> str:
    """The output within `limit`. Its note also counts what the sandbox had cut already."""
    if len(ran.output) <= limit:
        return ran.output
    shorter = cut(ran.output, limit)
    earlier = _CUT_NOTE.search(ran.output, max(len(ran.output) // 2 - _LONGEST_NOTE, 0))
    if not ran.truncated or earlier is None or limit < 2 * _LONGEST_NOTE:
        return shorter
    total = len(ran.output) - len(earlier[0]) + int(earlier[1])
    half = (limit - _LONGEST_NOTE) // 2
    note = earlier[0].replace(earlier[1], str(total - 2 * half))
    return ran.output[:half] + note + ran.output[-half:]


def _read_command(name: str, tool: Tool | None, words: list[str]) -> tuple[ToolCall, str | None]:
    """The call that a command's words spell, or one with no arguments and the reason why they spell none."""
    if tool is None:
        return ToolCall(name=name), None
    try:
        arguments = read_arguments(tool, [well_formed(word) for word in words])
        return make_call(name, arguments), None
    except (ToolError, ParseError) as error:
        return ToolCall(name=name), str(error)

"""What one episode holds (a sandbox, connections, its state), and how its calls are run."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from sandgym.envs.actions.calls import MAX_CALLS, plain_arguments
from sandgym.envs.settings import Settings
from sandgym.envs.toolset import Toolset
from sandgym.records import Episode, ParseError, ToolCall, ToolError, ToolResult
from sandgym.records.text import cut, well_formed
from sandgym.sandboxes import Workspace
from sandgym.tools.commands import read_arguments, usage
from sandgym.tools.tool import Tool

_LONGEST_TIMEOUT = 600.0


class Toolbox:
    """Runs an episode's calls under the same limits, whether they come directly or from the terminal."""

    def __init__(self, episode: Episode, toolset: Toolset, settings: Settings, held: ExitStack) -> None:
        self.episode = episode
        self.toolset = toolset
        self.workspace: Workspace | None = None
        self.submitted = False
        self.started = time.monotonic()
        self._settings = settings
        self._held = held
        self._snapshot = copy.deepcopy(episode.state)
        self._state_touched = False
        self._calls_left = 0
        self._nested: list[tuple[ToolCall, ToolResult]] = []

    def hold(self, open_workspace: Callable[[], Workspace]) -> None:
        """Open the episode's sandbox, and put the terminal's commands in it."""
        try:
            self.workspace = self._held.enter_context(open_workspace())
            if self.toolset.has_bash:
                self.workspace.sandbox.offer(self.toolset.command_names)
        except BaseException:
            self.close()
            raise
        self.started = (
            time.monotonic()
        )  # Building an image or queueing for a sandbox is not the agent's time.

    def close(self) -> None:
        self._held.close()

    def seconds_left(self) -> float:
        return (self._settings.max_seconds or math.inf) - (time.monotonic() - self.started)

    def snapshot(self) -> object:
        """The state as it stands, in a copy that later turns cannot change."""
        if self._state_touched:
            self._snapshot, self._state_touched = copy.deepcopy(self.episode.state), False
        return self._snapshot

    def run(self, calls: Sequence[ToolCall], results: list[ToolResult]) -> None:
        """Run one turn's calls in order. Each result is appended at once, so that a fault loses none."""
        self._calls_left = self._settings.max_tool_calls
        for call in calls:
            results.append(self._run(call, self.toolset.direct))

    def _run(self, call: ToolCall, offered: dict[str, Tool]) -> ToolResult:
        tool = offered.get(call.name)
        if tool is None:
            return refusal(call, f"There is no tool {call.name!r} on offer. Use: {', '.join(offered)}.")
        if self.submitted:
            return refusal(call, "Not run: the episode has been submitted.")
        if self.seconds_left() <= 0:
            return refusal(call, "Not run: the time is up.")
        if self.toolset.has_bash and call.name == "bash":
            return tool.invoke(call.arguments, self)
        if call.name != "submit":
            self._calls_left -= 1
            if self._calls_left < 0:
                return refusal(call, f"Not run: a turn may make {self._settings.max_tool_calls} tool calls.")
        return self._invoke(tool, call)

    def _invoke(self, tool: Tool, call: ToolCall) -> ToolResult:
        self._state_touched |= tool.context == "state"
        context = self.episode.state if tool.context == "state" else self.workspace
        try:
            result = tool.invoke(copy.deepcopy(call.arguments), context)
        except Exception as error:
            error.add_note(f"in the tool {tool.name!r}")
            raise
        if call.name == "submit" and not result.is_error:
            self.submitted = True
            answer = call.arguments.get("answer")
            self.episode.answer = None if answer is None else str(answer)
        if len(result.output) <= self._settings.max_observation:
            return result
        shorter = cut(result.output, self._settings.max_observation)
        return result.model_copy(update={"output": shorter, "truncated": True})

    def run_bash(self, command: str, timeout: float | None) -> ToolResult:
        """Run a command in the terminal, and answer the host commands that it makes."""
        assert self.workspace is not None, "a terminal always has a sandbox"
        usual = self._settings.command_timeout
        timeout = min(timeout or usual, max(usual, _LONGEST_TIMEOUT), max(self.seconds_left(), 0.01))
        self._nested = []
        ran = self.workspace.sandbox.run(
            command, timeout, max_output=self._settings.max_observation, on_command=self._on_command
        )
        return ToolResult(
            name="bash",
            output=ran.output,
            is_error=ran.exit_code != 0 or ran.timed_out,
            exit_code=ran.exit_code,
            timed_out=ran.timed_out,
            truncated=ran.truncated,
            shell_ended=ran.shell_ended,
            evidence=[passage for _, result in self._nested for passage in result.evidence],
            nested=[(call, result.model_copy(update={"evidence": []})) for call, result in self._nested],
        )

    def _on_command(self, name: str, words: list[str]) -> tuple[str, int]:
        call = ToolCall(name=well_formed(name[:256]))
        tool = self.toolset.commands.get(name)
        if tool and words in (["--help"], ["-h"]):
            return f"Usage: {usage(tool)}\n{tool.description}\n", 0
        try:
            if tool:
                call = ToolCall(name=name, arguments=plain_arguments(read_arguments(tool, words)))
        except (ToolError, ParseError) as error:
            self._calls_left -= name != "submit"  # As a direct call with bad arguments is counted.
            result = refusal(call, well_formed(str(error)))
        else:
            result = self._run(call, self.toolset.commands)
        # A loop in the shell can be refused without end, and the record must not grow with it.
        if not result.is_error or len(self._nested) < self._settings.max_tool_calls + MAX_CALLS:
            self._nested.append((call, result))
        ending = "\n" if result.output and not result.output.endswith("\n") else ""
        return result.output + ending, int(result.is_error)


def refusal(call: ToolCall, reason: str) -> ToolResult:
    """The result of a call that did not run."""
    return ToolResult(name=call.name, output=reason, is_error=True)

"""Which tools an action space offers. The terminal has `bash`, and the host's tools as its commands."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from sandgym.envs.settings import Settings
from sandgym.records import SetupError, ToolResult
from sandgym.tools.commands import BASH_WORDS, usage
from sandgym.tools.tool import Tool, tool

if TYPE_CHECKING:
    from sandgym.envs.toolbox import Toolbox


@tool
def submit(answer: str = "") -> str:
    """End the episode and have your work graded. Give the answer, if the task asks for one."""
    return "Submitted."


def _bash(
    toolbox: "Toolbox", command: str, timeout: Annotated[float, Field(gt=0)] | None = None
) -> ToolResult:
    return toolbox.run_bash(command, timeout)


_BASH = Tool("bash", "", _bash, "workspace")


class Toolset:
    """The tools that an agent may call (`direct`), and those it may type in the terminal (`commands`)."""

    def __init__(self, tools: Sequence[Tool], settings: Settings) -> None:
        every = _by_name(tools)
        every["submit"] = every.pop("submit", submit)
        allowed = _allowed(every, settings.allowed_tools)
        self.direct = {name: each for name, each in every.items() if name in allowed}
        self.commands: dict[str, Tool] = {}
        self.command_names: list[str] = []
        """Also the commands that are not allowed, so that typing one is refused and recorded."""
        self.has_bash = False
        self._settings = settings
        if settings.actions == "terminal":
            self._make_terminal(every, allowed)

    def _make_terminal(self, every: dict[str, Tool], allowed: set[str]) -> None:
        on_host = {name: each for name, each in every.items() if each.context != "workspace"}
        self.commands = {name: each for name, each in on_host.items() if name in allowed}
        self.command_names = [name for name in on_host if name not in BASH_WORDS]
        if taken := sorted(BASH_WORDS & self.commands.keys()):
            raise SetupError(f"The tool {taken[0]!r} has the name of a bash builtin: give it another.")
        self.direct = {"submit": every["submit"]}
        if "bash" in allowed or len(self.commands) > 1:
            self.has_bash = True
            self.direct = {"bash": _BASH} | self.direct
        elif len(allowed) > 1:
            raise SetupError("The terminal has bash in place of the file tools: add 'bash' to allowed_tools.")

    def schemas(self) -> list[dict[str, Any]]:
        """The direct tools in OpenAI form, as a copy that the caller may change."""
        schemas: list[dict[str, Any]] = json.loads(self._schemas)
        return schemas

    @cached_property
    def recorded_schemas(self) -> list[dict[str, Any]]:
        """One copy for all episodes' records to share."""
        return self.schemas()

    @cached_property
    def _schemas(self) -> str:
        schemas = [each.openai_schema() for each in self.direct.values()]
        if self.has_bash:
            schemas[0]["function"]["description"] = (
                "Run a command in a bash shell that keeps its folder and variables between calls. It has no "
                f"stdin. `timeout` is in seconds (default {self._settings.command_timeout:g}). "
                f"It also has these commands: {'; '.join(map(usage, self.commands.values()))}."
            )
        return json.dumps(schemas)


def as_tool(given: object) -> Tool:
    """`given`, with a plain function made into a tool. A faulty signature raises here, and not in play."""
    if not callable(given):
        raise SetupError(f"{given!r:.80} is not a tool: pass a typed function, or a sandgym.MCPServer.")
    made = given if isinstance(given, Tool) else tool(given)
    made.signature()
    return made


def _by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for each in tools:
        if named.setdefault(each.name, each) is not each:
            raise SetupError(f"Two tools are named {each.name!r}: give one of them another name.")
    return named


def _allowed(every: dict[str, Tool], allowed_tools: list[str] | None) -> set[str]:
    known = {*every, "bash"}
    if allowed_tools is None:
        return known
    if unknown := sorted(set(allowed_tools) - known):
        raise SetupError(
            f"allowed_tools names {unknown[0]!r}, but the tools are: {', '.join(sorted(known))}."
        )
    return {*allowed_tools, "submit"}

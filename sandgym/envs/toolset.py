"""Which tools an action space offers. The terminal has `bash`, and the host's tools as its commands.

In the terminal `bash` takes the place of the file tools. One that `allowed_tools` names is offered beside it.
"""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from sandgym.envs.settings import Settings
from sandgym.envs.terminal import BASH, describe_bash
from sandgym.records import SetupError
from sandgym.tools.commands import BASH_WORDS
from sandgym.tools.tool import Tool, tool

_COMMAND_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


@tool(brief="ends the episode")
def submit(answer: str = "") -> str:
    """End the episode and have your work graded. Give the answer, if the task asks for one."""
    return "Submitted."


class Toolset:
    """The tools that an agent may call (`direct`), and those it may type in the terminal (`commands`)."""

    def __init__(self, tools: Sequence[Tool], settings: Settings) -> None:
        self.direct: dict[str, Tool] = {}
        self.commands: dict[str, Tool] = {}
        #: Also names the commands that are not allowed, so that typing one is refused and recorded.
        self.command_names: list[str] = []
        #: Those tools, by which the refused call's arguments are read.
        self.withheld: dict[str, Tool] = {}
        self.has_terminal = False
        self._settings = settings

        every = _by_name(tools)
        every["submit"] = every.pop("submit", submit)  # It is listed last.
        allowed = _allowed_names(every, settings)
        if settings.actions == "terminal":
            self._offer_terminal(every, allowed)
        else:
            self.direct = {name: each for name, each in every.items() if name in allowed}

    def _offer_terminal(self, every: dict[str, Tool], allowed: set[str]) -> None:
        beside_bash = {}
        for name, each in every.items():
            if each.context == "workspace":
                if self._settings.allowed_tools is not None and name in allowed:
                    beside_bash[name] = each
                continue
            if name in allowed:
                if name in BASH_WORDS:
                    raise SetupError(f"The tool {name!r} has the name of a bash builtin: give it another.")
                self.commands[name] = each
            else:
                self.withheld[name] = each
            if name not in BASH_WORDS:
                self.command_names.append(name)
            if each.alias and _COMMAND_NAME.fullmatch(each.alias) and each.alias not in every:
                self.command_names.append(each.alias)
        self.has_terminal = "bash" in allowed or len(self.commands) > 1
        if self.has_terminal:
            self.direct["bash"] = BASH
        self.direct |= beside_bash
        self.direct["submit"] = every["submit"]

    def schemas(self) -> list[dict[str, Any]]:
        """The direct tools in OpenAI form, as a copy that the caller may change."""
        schemas: list[dict[str, Any]] = json.loads(self._schemas_json)
        return schemas

    @cached_property
    def recorded_schemas(self) -> list[dict[str, Any]]:
        """One copy for all episodes' records to share."""
        return self.schemas()

    @cached_property
    def _schemas_json(self) -> str:
        schemas = [each.openai_schema() for each in self.direct.values()]
        if self.has_terminal:
            schemas[0]["function"]["description"] = describe_bash(self.commands, self._settings)
        return json.dumps(schemas)


def _by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for each in tools:
        if named.setdefault(each.name, each) is not each:
            raise SetupError(f"Two tools are named {each.name!r}: give one of them another name.")
    return named


def _allowed_names(every: dict[str, Tool], settings: Settings) -> set[str]:
    """A name that this action space cannot offer is refused, so that none is dropped in silence."""
    known = {*every, "bash"}
    if settings.allowed_tools is None:
        return known
    by_alias = {each.alias: name for name, each in every.items()}
    names = [name if name in known else by_alias.get(name, name) for name in settings.allowed_tools]
    for name in names:
        if name not in known:
            raise SetupError(f"allowed_tools names {name!r}, but the tools are: {', '.join(sorted(known))}.")
        if settings.actions == "mcp" and name not in every:
            raise SetupError(
                "allowed_tools names 'bash', which only actions='terminal' offers. "
                "There it may stand beside file tools, such as 'edit_file'."
            )
        is_file_tool = name != "bash" and every[name].context == "workspace"
        if settings.actions == "terminal" and is_file_tool and not settings.form.needs_schemas:
            raise SetupError(
                f"allowed_tools names {name!r}, but parser={settings.parser!r} cannot call it. "
                "Use parser='tool_call'."
            )
    return {*names, "submit"}

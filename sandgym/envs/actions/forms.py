"""The ways in which a model can write calls as text. `parser=` chooses one.

A form holds all that depends on that choice: what the prompt asks for, how a call is written and read, how a
result is worded, and how a malformed reply is corrected.
"""

import contextlib
import json
import re
import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sandgym.envs.actions.parsers import parse_command, parse_fenced, parse_search_r1, parse_tool_call
from sandgym.envs.actions.scanning import Tools
from sandgym.records import ToolCall, ToolResult
from sandgym.tools.commands import command_line, usage
from sandgym.tools.listing import tool_line, usage_line
from sandgym.tools.tool import Tool

#: A user's own parser: model text to calls. It raises `ParseError` to blame the agent.
Parser = Callable[[str], Sequence[ToolCall | Mapping[str, Any]]]

_INTRODUCTION = "Solve the user's task step by step. After each step you see its result."


class Form:
    """What all forms share."""

    name = "custom"
    """What `episode.parser` holds."""
    example = ""
    """A call written in this form, for the prompt and for corrections."""
    needs_terminal = False
    """Whether it reads only shell commands."""
    needs_schemas = True
    """Whether the model must see the tools' schemas to write a call."""

    def parse(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        """The calls in model text, not yet checked. Raises `ParseError` if one is malformed."""
        raise NotImplementedError

    def parse_string(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        """As `parse`, for an action that was a bare string and not a message."""
        return self.parse(text, tools, has_terminal=has_terminal)

    def write(self, call: ToolCall) -> str:
        """The call as the prompt asks for it. A form may lose part of a call, so parse it to be sure."""
        function = {"name": call.name, "arguments": call.arguments}
        return f"<tool_call>{json.dumps(function, ensure_ascii=False)}</tool_call>"

    def system_prompt(self, tools: Sequence[Tool], commands: Sequence[Tool]) -> str:
        """The system message, for these direct tools and terminal commands."""
        paragraphs = [_INTRODUCTION, *self.instructions(tools)]
        if commands:
            lines = ["The shell also has these commands:"]
            for command in commands:
                description = " ".join(command.description.split())
                lines.append(f"  {usage(command)}: {description}")
            paragraphs.append("\n".join(lines))
        paragraphs.append("When you are done, use submit.")
        return "\n\n".join(paragraphs)

    def instructions(self, tools: Sequence[Tool]) -> list[str]:
        """The paragraphs of the system message that say how to make a call."""
        signatures = ", ".join(each.signature() for each in tools)
        return [f"Your tools: {signatures}."]

    def compact_prompt(self, tools: Sequence[Tool], commands: Sequence[Tool]) -> str:
        """The system message in few words. It lists the tools itself, so no schemas are added to it."""
        lines = self.compact_instructions([each for each in tools if each not in commands])
        if commands:
            lines += ["Commands:", *map(usage_line, commands)]
        return "\n".join(lines)

    def compact_instructions(self, tools: Sequence[Tool]) -> list[str]:
        """The lines of the compact system message that say how to make a call."""
        return ["Tools:", *map(tool_line, tools)]

    def result_text(self, result: ToolResult) -> str:
        """The output as it is, with a note if a command failed, ended its shell, or printed nothing."""
        notes = []
        if result.timed_out:
            notes.append("[timed out, and stopped]")
        elif result.exit_code:
            notes.append(f"[exit code {result.exit_code}]")
        if result.shell_ended:
            notes.append("[a new shell starts, in the same folder and with the same exported variables]")
        if not notes:
            return result.output or "[no output]"
        if not result.output:
            return "\n".join(notes)
        return "\n".join([result.output.removesuffix("\n"), *notes])

    def correction(self, problem: str, *, native: bool) -> str:
        """The observation after a malformed turn. `native` says that it used the chat API's own calls."""
        if native:
            return f'{problem} Nothing was run. Give a name, and arguments such as {{"PARAMETER": "value"}}.'
        if not self.example:
            return f"{problem} Nothing was run."
        return f"{problem} Nothing was run. Write:\n{self.example}"


class ToolCallForm(Form):
    """Asks for JSON between `<tool_call>` tags, and reads any model's own format."""

    name = "tool_call"
    example = '<tool_call>{"name": "TOOL", "arguments": {"PARAMETER": "value"}}</tool_call>'

    def parse(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        return parse_tool_call(text, tools)

    def instructions(self, tools: Sequence[Tool]) -> list[str]:
        how = f"Unless you have another way to call one, write:\n{self.example}"
        return [*super().instructions(tools), how]

    def compact_instructions(self, tools: Sequence[Tool]) -> list[str]:
        return [f"Write {self.example}", *super().compact_instructions(tools)]


class CommandForm(Form):
    """A reply is a shell command: a bare string byte for byte, and a message's text less its thinking."""

    name = "command"
    needs_terminal = True

    def parse(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        return parse_command(text, tools)

    def parse_string(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        if "<think>" in text or "</think>" in text or "<tool_call>" in text:
            warnings.warn(
                "This action looks like model text, but parser='command' runs a string in bash as it is. "
                "Pass parser='tool_call' or parser='fenced' to read the calls out of it.",
                stacklevel=2,
            )
        return [ToolCall(name="bash", arguments={"command": text})]

    def write(self, call: ToolCall) -> str:
        return str(call.arguments.get("command", ""))

    def instructions(self, tools: Sequence[Tool]) -> list[str]:
        return ["Each reply of yours is run in a bash shell as it is, so write only the command."]

    def compact_instructions(self, tools: Sequence[Tool]) -> list[str]:
        return ["Reply with a bash command alone."]

    def correction(self, problem: str, *, native: bool) -> str:
        said = super().correction(problem, native=native)
        return said if native else f"{said} Write only the command."


class StringCommandForm(ToolCallForm):
    """The terminal's default under a user's own system prompt, which may offer the chat API's calls.

    A bare string is still a command, but a message with no call is the answer.
    """

    def parse_string(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        return CommandForm().parse_string(text, tools, has_terminal=has_terminal)


class FencedForm(Form):
    """Shell commands in Markdown code blocks."""

    name = "fenced"
    example = "```bash\nCOMMAND\n```"
    needs_terminal = True
    needs_schemas = False

    def parse(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        return parse_fenced(text, tools)

    def write(self, call: ToolCall) -> str:
        command = str(call.arguments.get("command", ""))
        longest = max(map(len, re.findall("`+", command)), default=0)
        fence = "`" * max(3, longest + 1)
        return f"{fence}bash\n{command}\n{fence}"

    def instructions(self, tools: Sequence[Tool]) -> list[str]:
        return [f"To run a command in a bash shell, write:\n{self.example}"]

    def compact_instructions(self, tools: Sequence[Tool]) -> list[str]:
        return ["Reply with a ```bash block."]


class SearchR1Form(Form):
    """Search-R1's `<search>`, `<answer>` and `<information>` tags."""

    name = "search-r1"
    example = "<search>query</search>, or at the end <answer>answer</answer>"
    needs_schemas = False

    def parse(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        calls = parse_search_r1(text, tools)
        if has_terminal and calls and calls[0].name == "search":
            command = command_line("search", str(calls[0].arguments.get("query", "")))
            return [ToolCall(name="bash", arguments={"command": command})]
        return calls

    def write(self, call: ToolCall) -> str:
        if call.name == "submit":
            return f"<answer>{call.arguments.get('answer', '')}</answer>"
        query = call.arguments.get("query", "")
        if call.name == "bash":
            with contextlib.suppress(ValueError, IndexError):
                query = shlex.split(str(call.arguments.get("command", "")))[-1]
        return f"<search>{query}</search>"

    def system_prompt(self, tools: Sequence[Tool], commands: Sequence[Tool]) -> str:
        return f"{_INTRODUCTION} Think between <think> and </think>, then write {self.example}."

    def compact_prompt(self, tools: Sequence[Tool], commands: Sequence[Tool]) -> str:
        return "Write <search>query</search> or <answer>answer</answer>."

    def result_text(self, result: ToolResult) -> str:
        return f"<information>{super().result_text(result)}</information>"


class CustomForm(Form):
    """Whatever a user's own parser reads."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser

    def parse(self, text: str, tools: Tools, *, has_terminal: bool) -> Sequence[object]:
        parsed = self._parser(text)
        if isinstance(parsed, Mapping | ToolCall):
            return [parsed]
        return parsed or []


FORMS: dict[str, Form] = {
    form.name: form for form in (CommandForm(), ToolCallForm(), FencedForm(), SearchR1Form())
}

"""Reads a call whose arguments stand in XML-like tags. Nothing in a value is escaped, so it is not XML."""

import re
from typing import Any

from sandgym.envs.actions.json_calls import decode_json
from sandgym.envs.actions.scanning import Found, Tools
from sandgym.envs.actions.values import from_text
from sandgym.records import ParseError, ToolCall
from sandgym.tools.tool import Tool

_JSON_BODY = re.compile(r"\s*+(?=\{)")


class TaggedCall:
    """A reader for one model's tags, which are given as regular expressions.

    Args:
        call: Opens a call. Its group is the tool's name.
        argument: Opens a value. Its first group is the parameter, and its second, if any, the stated type.
        argument_end: Closes a value.
        call_end: Closes a call. It may be missing at the end of the text, as a stop string is.
        padded: Whether the chat template puts a line break on each side of a value.
    """

    def __init__(
        self, call: str, argument: str, argument_end: str, call_end: str, *, padded: bool = False
    ) -> None:
        self._call = re.compile(call)
        self._argument = re.compile(rf"\s*+{argument}")
        self._call_end = re.compile(rf"\s*+(?:{call_end}|\Z)")
        self._tags = re.compile(rf"(?P<end>{argument_end})|(?P<argument>{argument})|(?P<call>{call})")
        self._padded = padded

    def __call__(self, mark: re.Match[str], tools: Tools) -> Found:
        text = mark.string
        head = self._call.match(text, mark.start())
        if not head:
            raise ParseError("The call does not name a tool.")
        json_body = _JSON_BODY.match(text, head.end())
        if json_body:
            arguments, position = decode_json(text, json_body.end())
        else:
            arguments, position = self._arguments(text, head.end(), tools.get(head[1]))
        end = self._call_end.match(text, position)
        if not end:
            raise ParseError("The call holds text that is not an argument.")
        return Found(end.end(), [ToolCall(name=head[1], arguments=arguments)])

    def _arguments(self, text: str, position: int, tool: Tool | None) -> tuple[dict[str, Any], int]:
        arguments: dict[str, Any] = {}
        unused = set(tool.parameters.get("properties", ()) if tool else ())
        while opening := self._argument.match(text, position):
            name, *stated = opening.groups()
            if name in arguments:
                raise ParseError(f"The argument {name!r} is given twice.")
            unused.discard(name)
            end, position = self._value_end(text, opening.end(), unused)
            value = text[opening.end() : end]
            if self._padded:
                value = _unpadded(value)
            is_string = stated[0] in ("true", "string") if any(stated) else None
            arguments[name] = from_text(value, tool, name, is_string=is_string)
        return arguments, position

    def _value_end(self, text: str, start: int, unused: set[str]) -> tuple[int, int]:
        """Where a value ends, and where its closing tag does.

        A file's content may hold these very tags. So a closing tag counts only if the call goes on or ends
        after it, and not within a call that the value quotes.
        """
        quoted_calls = 0
        quotes_arguments = False
        for tag in self._tags.finditer(text, start):
            following = self._argument.match(text, tag.end())
            if tag["call"]:
                quoted_calls += following is not None
            elif tag["argument"]:
                if not quoted_calls and self._starts_next_argument(tag, unused):
                    return tag.start(), tag.start()
                quotes_arguments = True
            elif self._call_end.match(text, tag.end()):
                if not quoted_calls:
                    return self._last_end(tag, unused).span()
                quoted_calls -= 1
            elif following and not quoted_calls and (following[1] in unused or not quotes_arguments):
                return tag.span()
        raise ParseError("An argument's value is not closed.")

    def _last_end(self, end: re.Match[str], unused: set[str]) -> re.Match[str]:
        """If the call ends again, or goes on, before anything opens, `end` was part of the value."""
        for tag in self._tags.finditer(end.string, end.end()):
            if not tag["end"]:
                break
            following = self._argument.match(tag.string, tag.end())
            if self._call_end.match(tag.string, tag.end()) or (following and following[1] in unused):
                end = tag
        return end

    def _starts_next_argument(self, tag: re.Match[str], unused: set[str]) -> bool:
        """Models leave out a closing tag now and then, and go on with the next parameter on a new line."""
        opening = self._argument.match(tag[0])
        return opening is not None and opening[1] in unused and tag.string[tag.start() - 1] == "\n"


def _unpadded(value: str) -> str:
    line_break = "\r\n" if value.startswith("\r\n") else "\n"
    return value.removeprefix(line_break).removesuffix(line_break)

"""Reads values that are not JSON: text that only a schema can type, and Python's and Gemma's literals."""

import codecs
import contextlib
import re
from collections.abc import Iterator
from typing import Any

from sandgym.envs.actions.calls import DECODER, MAX_NESTING
from sandgym.records import ParseError
from sandgym.tools.tool import Tool

_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_GEMMA_QUOTES = ('<|"|>', "<escape>")
_SPACE = re.compile(r"\s*")
_WORD = re.compile(r"[^,(){}\[\]]+")
_KEY = re.compile(r"[^\s:,(){}\[\]]+")
_KEYWORD = re.compile(r"([\w-]++)\s*+=")
_PYTHON_STRING = re.compile(
    r"(?P<raw>r?)(?P<quote>'''|\"\"\"|'|\")(?P<body>(?:[^\\'\"]++|\\.|(?!(?P=quote))['\"])*+)(?P=quote)",
    re.DOTALL,
)
_ESCAPE = re.compile(
    r"""\\(?:[\n\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|(?:u|U000[0-9a-fA-F])[0-9a-fA-F]{4})"""
)


def from_text(text: str, tool: Tool | None, parameter: str, *, is_string: bool | None = None) -> Any:
    """The argument that `text` stands for. A string parameter gets the text itself, byte for byte.

    Args:
        text: The value as the model wrote it.
        tool: The tool that is called, if it is on offer.
        parameter: The argument's name.
        is_string: What the model said of the value, in a format where it says.
    """
    types = tool.types_of(parameter) if tool else set()
    if is_string and (not types or "string" in types):
        return text
    if "string" in types and is_string is None:
        return None if "null" in types and text in ("null", "None") else text
    try:
        value = _whole_value(text.strip())
    except ParseError:
        return text  # The tool refuses it, and names the type that it wants.
    if "string" in types and not isinstance(value, str | list | dict | None):
        return text
    return value


def _whole_value(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return DECODER.decode(text)
    reader = LiteralReader(text, 0)  # Some chat templates show values as Python prints them.
    value = reader.value()
    if reader.position < len(text):
        raise ParseError("There is text after the value.")
    return value


class LiteralReader:
    """Reads Python's literals and Gemma's, moving `position` on. It raises `ParseError`.

    `ast` cannot do this: it does not say where a literal ends, and it takes no `true` or bare key.
    """

    def __init__(self, text: str, position: int, *, bare_strings: bool = False) -> None:
        self._text, self.position = text, position
        self._bare_strings = bare_strings

    def take(self, token: str) -> bool:
        """Move past `token`, if it comes next."""
        self._match(_SPACE)
        if not self._text.startswith(token, self.position):
            return False
        self.position += len(token)
        return True

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise ParseError(f"The call lacks a {token!r}.")

    def python_arguments(self, tool: Tool | None) -> dict[str, Any]:
        """What stands between a call's parentheses. The opening one has been read."""
        unnamed = iter(tool.parameters.get("properties", ()) if tool else ())
        arguments = {}
        for _ in self._items(")"):
            keyword = self._match(_KEYWORD)
            name = keyword[1] if keyword else next(unnamed, None)
            if name is None:
                raise ParseError("Each argument needs its name.")
            arguments[name] = self._argument(tool, name)
        return arguments

    def gemma_arguments(self, tool: Tool | None) -> dict[str, Any]:
        """What stands between a call's braces. The opening one has been read."""
        arguments = {}
        for _ in self._items("}"):
            name = self._key()
            arguments[name] = self._argument(tool, name)
        return arguments

    def value(self, depth: int = 0) -> Any:
        if depth > MAX_NESTING:
            raise ParseError(f"The arguments nest deeper than {MAX_NESTING} levels.")
        for opener, closer in ("[]", "()"):
            if self.take(opener):
                return [self.value(depth + 1) for _ in self._items(closer)]
        if self.take("{"):
            return {self._key(): self.value(depth + 1) for _ in self._items("}")}
        string = self._string()
        return self._word() if string is None else string

    def _argument(self, tool: Tool | None, name: str) -> Any:
        start = self.position
        value = self.value()
        if isinstance(value, str):
            return from_text(value, tool, name, is_string=True)
        if isinstance(value, int | float):  # An answer of 3.10 must not become "3.1".
            return from_text(self._text[start : self.position].strip(), tool, name, is_string=False)
        return value

    def _items(self, closer: str) -> Iterator[None]:
        """Stops before each item of a list, for the caller to read it."""
        while not self.take(closer):
            yield
            if not self.take(","):
                self.expect(closer)
                return

    def _key(self) -> str:
        key = self._string()
        if key is None:
            bare = self._match(_KEY)
            if not bare:
                raise ParseError("An argument lacks its name.")
            key = bare[0]
        self.expect(":")
        return key

    def _string(self) -> str | None:
        for quote in _GEMMA_QUOTES:
            if self.take(quote):
                start, end = self.position, self._text.find(quote, self.position)
                if end < 0:
                    raise ParseError("A string is not closed.")
                self.position = end + len(quote)
                return self._text[start:end]
        if not self._text.startswith(("'", '"', "r'", 'r"'), self.position):
            return None
        string = self._match(_PYTHON_STRING)
        if not string:
            raise ParseError("A string is not closed.")
        if string["raw"]:
            return string["body"]
        return _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), string["body"])

    def _word(self) -> Any:
        match = self._match(_WORD)
        if not match:
            raise ParseError("An argument lacks its value.")
        word = match[0].strip()
        if word.lower() in _CONSTANTS:
            return _CONSTANTS[word.lower()]
        if word[-1].isdigit():  # Not "nan" or "infinity".
            for number in (int, float):
                with contextlib.suppress(ValueError):
                    return number(word)
        if not self._bare_strings:
            raise ParseError("An argument's value must be a literal, with quotes around a string.")
        return word

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self._text, self.position)
        if match:
            self.position = match.end()
        return match

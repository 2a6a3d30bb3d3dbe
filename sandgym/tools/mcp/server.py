"""An outside MCP server as a source of tools."""

import dataclasses
import math
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from sandgym.records import SetupError
from sandgym.tools.tool import ToolConnection


@dataclasses.dataclass(frozen=True, eq=False)
class MCPServer:
    """The tools of an outside MCP server, for `extra_tools=`. Each episode gets a connection of its own.

    `target` is a URL, a command line (a string or a list), `mcp.StdioServerParameters`, a server object of
    the MCP SDK, or a function that makes such an object for each episode. docs/serving.md has the rest.
    """

    # A target may hold a key, so messages and run folders know the server by `name` alone.
    target: Any = dataclasses.field(repr=False, compare=False)
    _: dataclasses.KW_ONLY
    allowed_tools: Sequence[str] | None = None
    prefix: str = ""
    timeout: float = 60.0
    connect_timeout: float = 60.0
    on_timeout: Literal["unscored", "error"] = "unscored"
    headers: Mapping[str, str] | None = dataclasses.field(default=None, repr=False)
    env: Mapping[str, str] | None = dataclasses.field(default=None, repr=False)
    name: str = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", _read_target(self.target))
        object.__setattr__(self, "name", _name(self.target))
        for name in ("timeout", "connect_timeout"):
            seconds = getattr(self, name)
            if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
                raise SetupError(f"{name} must be a number of seconds above 0, not {seconds!r}.")
        if self.on_timeout not in ("unscored", "error"):
            raise SetupError(f"on_timeout is 'unscored' or 'error', not {self.on_timeout!r}.")
        if isinstance(self.allowed_tools, str):
            raise SetupError(f"allowed_tools is a list of names, such as [{self.allowed_tools!r}].")
        if self.headers and not isinstance(self.target, str):
            raise SetupError("headers go with a URL.")
        if self.env and not isinstance(self.target, list):
            raise SetupError("env goes with a command line.")

    def connect(self) -> ToolConnection:
        """Connect, and list the tools. Raises `SetupError` if the server does not answer."""
        from sandgym.tools.mcp.connection import Connection

        return Connection(self)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Gymnasium copies an environment's arguments, and a server object is not data.


def as_server(given: object) -> object:
    """A URL or one of the SDK's objects as an `MCPServer`, and anything else as it is."""
    return MCPServer(given) if _is_url(given) or _is_sdk_target(given) else given


def _is_url(given: object) -> bool:
    return isinstance(given, str) and given.lower().startswith(("http://", "https://"))


def _is_sdk_target(given: object) -> bool:
    if "mcp" not in sys.modules:  # Nobody holds one of its objects then, and it is slow to import.
        return False
    import mcp.server

    return isinstance(given, mcp.StdioServerParameters | mcp.server.Server | mcp.server.MCPServer)


def _read_target(target: Any) -> Any:
    """A command line as a list of words, and any other target as it is."""
    if _is_url(target) or _is_sdk_target(target) or callable(target):
        return target
    if isinstance(target, str):
        if "://" in target.partition(" ")[0]:
            raise SetupError("An MCP server's URL starts with http:// or https://.")
        try:
            target = shlex.split(target)
        except ValueError as error:
            raise SetupError(f"The MCP server's command line cannot be read: {error}.") from None
    words = target if isinstance(target, list | tuple) else [target]
    if not (words and all(isinstance(word, str | os.PathLike) for word in words)):
        raise SetupError(
            "An MCP server is given as a URL, a command line, StdioServerParameters, a server object, "
            "or a function that makes one."
        )
    return [os.fspath(word) for word in words]


def _name(target: Any) -> str:
    if isinstance(target, str):
        try:
            parts = urlsplit(target)
        except ValueError as error:
            raise SetupError(f"The MCP server's URL cannot be read: {error}.") from None
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if isinstance(target, list):
        return str(target[0])
    names = (getattr(target, attribute, None) for attribute in ("command", "name", "__name__"))
    return next(filter(None, names), type(target).__name__)

"""Where an outside MCP server is and how to call it, checked when the user gives it."""

import dataclasses
import math
import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeGuard
from urllib.parse import urlsplit

from sandgym.records import SetupError
from sandgym.records.redaction import redact_url

if TYPE_CHECKING:
    import mcp.server

SDKServer: TypeAlias = "mcp.server.Server[Any] | mcp.server.MCPServer[Any]"
Command: TypeAlias = "str | Sequence[str | os.PathLike[str]] | mcp.StdioServerParameters"
Target: TypeAlias = "Command | SDKServer | Callable[[], SDKServer]"


@dataclasses.dataclass(frozen=True, eq=False)
class ServerSettings:
    """The fields of an `MCPServer`, which documents them."""

    # A target may hold a key, so messages and run folders know the server by `name` alone.
    target: Target = dataclasses.field(repr=False, compare=False)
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
            raise SetupError(f"on_timeout must be 'unscored' or 'error', not {self.on_timeout!r}.")
        if isinstance(self.allowed_tools, str):
            raise SetupError(f"allowed_tools must be a list of names, such as [{self.allowed_tools!r}].")
        if self.headers and not isinstance(self.target, str):
            raise SetupError("headers= works only for an MCP server that is given as a URL.")
        if self.env and not isinstance(self.target, list):
            raise SetupError("env= works only for an MCP server that is given as a command line.")


def is_url(given: object) -> TypeGuard[str]:
    """Whether `given` is a web address."""
    return isinstance(given, str) and given.lower().startswith(("http://", "https://"))


def is_sdk_target(given: object) -> TypeGuard[Target]:
    """Whether `given` is one of the MCP SDK's servers, or its parameters for starting one."""
    if "mcp" not in sys.modules:  # Nobody holds one of its objects then, and it is slow to import.
        return False
    import mcp.server

    return isinstance(given, mcp.StdioServerParameters | mcp.server.Server | mcp.server.MCPServer)


def _read_target(target: object) -> object:
    """A command line as a list of words, and any other target as it is."""
    if is_url(target) or is_sdk_target(target) or callable(target):
        return target
    if isinstance(target, str):
        if "://" in target.partition(" ")[0]:
            raise SetupError("An MCP server's URL must start with http:// or https://.")
        try:
            target = shlex.split(target)
        except ValueError as error:
            raise SetupError(f"The MCP server's command line cannot be read: {error}.") from None
    words: Sequence[Any] = target if isinstance(target, list | tuple) else [target]
    if not (words and all(isinstance(word, str | os.PathLike) for word in words)):
        raise SetupError(
            "An MCP server is given as a URL, a command line, StdioServerParameters, a server object, "
            "or a function that makes one."
        )
    return [os.fspath(word) for word in words]


def _name(target: object) -> str:
    if isinstance(target, str):
        try:
            urlsplit(target)
        except ValueError as error:
            raise SetupError(f"The MCP server's URL cannot be read: {error}.") from None
        return redact_url(target)
    if isinstance(target, list):
        return str(target[0])
    for attribute in ("command", "name", "__name__"):
        if getattr(target, attribute, None):
            return str(getattr(target, attribute))
    return type(target).__name__

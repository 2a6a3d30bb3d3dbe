"""An outside MCP server as a source of tools."""

import dataclasses
from typing import Self

from sandgym.tools.mcp.settings import ServerSettings, is_sdk_target, is_url
from sandgym.tools.tool import ToolConnection


@dataclasses.dataclass(frozen=True, eq=False)
class MCPServer(ServerSettings):
    """The tools of an outside MCP server, for `extra_tools=`. Each episode gets a connection of its own.

    Args:
        target: A URL, a command line (a string or a list), `mcp.StdioServerParameters`, a server object of
            the MCP SDK, or a function that makes such an object for each episode.
        allowed_tools: The names of the tools to offer. By default, all of them.
        prefix: Put before each tool's name, to keep two servers' tools apart.
        timeout: Seconds that a call may take.
        connect_timeout: Seconds that connecting and listing the tools may take.
        on_timeout: Whether a call that times out leaves the episode `"unscored"`, or gives the agent an
            `"error"` result.
        headers: HTTP headers, for a URL.
        env: Environment variables, for a command line.
    """

    def connect(self) -> ToolConnection:
        """Connect, and list the tools. Raises `SetupError` if the server does not answer."""
        from sandgym.tools.mcp.connection import Connection  # The SDK is slow to import.

        return Connection(self)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Gymnasium copies an environment's arguments, and a server object is not data.


def as_server(given: object) -> object:
    """A URL or one of the SDK's objects as an `MCPServer`, and anything else as it is."""
    if is_url(given) or is_sdk_target(given):
        return MCPServer(given)
    return given

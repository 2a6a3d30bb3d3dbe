"""An outside MCP server, written with the official SDK. Run it for stdio."""

import asyncio
import os
import time
from pathlib import Path

from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def make():
    server, total = MCPServer("counter", log_level="WARNING"), 0

    @server.tool()
    def add(amount: int) -> str:
        """Add to the total."""
        nonlocal total
        if amount < 0:
            raise ToolError("It only goes up.")
        total += amount
        return f"total {total}"

    @server.tool()
    def about(variable: str = "") -> str:
        return os.environ.get(variable, "unset") if variable else str(os.getpid())

    @server.tool(structured_output=False)
    def picture():
        return ["A dot:", types.ImageContent(type="image", data="AAAA", mime_type="image/png")]

    @server.tool()
    def long(size: int) -> str:
        return "x" * size

    @server.tool()
    async def hang() -> str:
        await asyncio.Event().wait()

    @server.tool()
    async def block(until: str) -> str:
        while not Path(until).exists():
            time.sleep(0.01)
        return "free"

    @server.tool()
    def die() -> str:
        os.write(2, b"out of cheese")
        os._exit(1)

    return server


if __name__ == "__main__":
    make().run()

"""One episode's connection to an outside MCP server."""

import asyncio
import contextlib
import functools
import inspect
import json
import os
import re
import tempfile
import threading
import zlib
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import IO, Any

import anyio
import httpx2
import jsonschema
import mcp
import mcp.server
from mcp import types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from sandgym.background import await_thread, submit
from sandgym.records import HarnessError, SetupError, ToolError, ToolResult
from sandgym.records.text import well_formed
from sandgym.tools.mcp.results import result_text
from sandgym.tools.mcp.settings import ServerSettings
from sandgym.tools.tool import Tool

MAX_TOOLS = 10_000
MAX_EVENT = 64 * 2**20
_CLOSING_SECONDS = 10.0
_LONGEST_NAME = 64


class Connection:
    """One task on the background loop opens and closes the client, as the SDK's cancel scopes demand.

    So connections close in any order and from any thread. Deadlines are kept by the caller's thread, and
    hold even if an in-process server blocks the loop.
    """

    def __init__(self, server: ServerSettings) -> None:
        self._server, self._pid = server, os.getpid()
        self._ready: Future[tuple[mcp.Client, list[types.Tool]]] = Future()
        self._closing: Future[None] = Future()
        self._stderr: IO[str] | None = None
        #: The end of the server's stderr, or its last HTTP error.
        self._server_message = ""
        self._task = submit(self._hold_open())
        try:
            self._client, listed = self._wait_until_ready()
            self._names = Counter(_portable(server.prefix + each.name) for each in listed)
            self.tools = [self._tool(each) for each in _allowed(listed, server)]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the connection, and the server's process if this started one. Closing twice is harmless."""
        if os.getpid() == self._pid:  # A forked child leaves its parent's connection alone.
            self._closing.cancel()
            wait([self._task], _CLOSING_SECONDS)

    async def _hold_open(self) -> None:
        """Connect, list the tools, and keep the client open until `close` is called."""
        loop = asyncio.get_running_loop()
        closing = asyncio.Event()
        with anyio.CancelScope() as connecting:

            def on_close(_: object) -> None:
                stop = closing.set if self._ready.done() else connecting.cancel
                loop.call_soon_threadsafe(stop)

            self._closing.add_done_callback(on_close)
            async with contextlib.AsyncExitStack() as held:
                transport = await self._transport(held)
                client = await held.enter_async_context(mcp.Client(transport))
                self._ready.set_result((client, await _list_tools(client)))
                await closing.wait()

    async def _transport(self, held: contextlib.AsyncExitStack) -> Any:
        target = self._server.target
        if isinstance(target, str):
            return await self._http_transport(target, held)
        if isinstance(target, list):
            target = mcp.StdioServerParameters(
                command=target[0], args=target[1:], env=dict(self._server.env or {})
            )
        if isinstance(target, mcp.StdioServerParameters):
            self._stderr = stderr = held.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
            held.callback(self._read_stderr)
            return stdio_client(target, errlog=stderr)
        made = await await_thread(target) if callable(target) else target
        if not isinstance(made, mcp.server.Server | mcp.server.MCPServer):
            raise SetupError(f"it returned {type(made).__name__}, not a server object of the MCP SDK")
        return made

    async def _http_transport(self, url: str, held: contextlib.AsyncExitStack) -> Any:
        # No limit of httpx's own, which would cut a slow call short of its deadline.
        http = httpx2.AsyncClient(headers=self._server.headers, timeout=None)
        http.event_hooks["response"].append(self._note_http_status)
        limit: dict[str, Any] = {"max_sse_event_size": MAX_EVENT}
        if not limit.keys() <= inspect.signature(streamable_http_client).parameters.keys():
            limit = {}  # Early 2.x releases of the SDK.
        return streamable_http_client(url, http_client=await held.enter_async_context(http), **limit)

    async def _note_http_status(self, response: httpx2.Response) -> None:
        """The SDK's own errors leave the status out."""
        if response.request.method == "POST":
            self._server_message = f"HTTP {response.status_code}" if response.is_error else ""

    def _read_stderr(self) -> None:
        with contextlib.suppress(ValueError, OSError):  # It has been closed, and was read before that.
            if self._stderr:
                file = self._stderr.fileno()
                tail = os.pread(file, 500, max(0, os.fstat(file).st_size - 500))
                self._server_message = tail.decode(errors="replace").strip()

    def _failure(self, what: str, error: BaseException | None = None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._read_stderr()
        message = f"The MCP server {self._server.name} {what}"
        if error:
            cause = str(error).rstrip(".") or type(error).__name__
            message += f": {cause}"
        if self._server_message:
            return f"{message}. It said: {self._server_message}"
        return f"{message}."

    def _wait(self, work: Future[Any], seconds: float) -> None:
        wait([work, self._task], min(seconds, threading.TIMEOUT_MAX), FIRST_COMPLETED)

    def _wait_until_ready(self) -> tuple[mcp.Client, list[types.Tool]]:
        self._wait(self._ready, self._server.connect_timeout)
        if self._ready.done():
            return self._ready.result()
        if self._task.done():
            error = self._task.exception()
            raise SetupError(self._failure("could not be connected to", error)) from error
        raise SetupError(self._failure(f"did not answer in {self._server.connect_timeout:g} seconds"))

    def _tool(self, listed: types.Tool) -> Tool:
        name, schema = self._server.prefix + listed.name, listed.input_schema
        problem = f"The MCP server {self._server.name} has a tool {listed.name!r:.80}"
        remedy = "Leave it out with allowed_tools="
        if name in ("submit", "bash"):
            raise SetupError(f"{problem}, as sandgym does. {remedy}, or rename it with prefix=.")
        fault = _schema_problem(json.dumps(schema))
        if fault:
            raise SetupError(f"{problem} whose schema is not valid: {fault:.200}. {remedy}.")
        call = functools.partial(self._call, listed.name)
        offered = _offered_name(name, self._names)
        alias = None if offered == name else name
        return Tool(offered, well_formed(listed.description or ""), call, schema=schema, alias=alias)

    def _call(self, name: str, /, **arguments: Any) -> ToolResult:
        call = submit(self._client.call_tool(name, arguments))
        try:
            self._wait(call, self._server.timeout)
        finally:
            abandoned = call.cancel()  # This also tells the server to stop.
        if abandoned and not self._task.done():
            late = f"did not answer in {self._server.timeout:g} seconds"
            if self._server.on_timeout == "error":
                raise ToolError(f"The tool {late}.")
            raise HarnessError(self._failure(late))
        error = self._task.exception() if abandoned else call.exception()
        if isinstance(error, mcp.MCPError) and error.code == types.INVALID_PARAMS:
            raise ToolError(error.message)
        if error or abandoned:
            raise HarnessError(self._failure("failed", error)) from error
        result = call.result()
        offered = _offered_name(self._server.prefix + name, self._names)
        return ToolResult(name=offered, output=result_text(result), is_error=result.is_error)


async def _list_tools(client: mcp.Client) -> list[types.Tool]:
    """An empty cursor is a cursor. Some servers mean the end by it, and then refuse it or start again."""
    page = await client.list_tools()
    tools = {each.name: each for each in page.tools}
    cursors = set()
    while page.next_cursor is not None and page.next_cursor not in cursors:
        cursors.add(page.next_cursor)
        try:
            page = await client.list_tools(cursor=page.next_cursor)
        except mcp.MCPError:
            if page.next_cursor:
                raise
            break
        tools |= {each.name: each for each in page.tools}
        if len(tools) > MAX_TOOLS:
            break
    if len(tools) > MAX_TOOLS:
        raise SetupError(f"it lists more than {MAX_TOOLS:,} tools")
    return list(tools.values())


def _portable(name: str) -> str:
    """MCP allows more in a name than chat APIs, Python calls or a shell do."""
    portable = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return portable if re.match(r"[A-Za-z_]", portable) else f"_{portable}"


def _offered_name(name: str, portable_names: Counter[str]) -> str:
    """The portable name. If that is too long, or is another tool's too, it ends in a hash of the real one."""
    portable = _portable(name)
    if len(portable) <= _LONGEST_NAME and (portable == name or portable_names[portable] == 1):
        return portable
    suffix = f"_{zlib.crc32(well_formed(name).encode()):08x}"
    return portable[: _LONGEST_NAME - len(suffix)] + suffix


def _allowed(listed: list[types.Tool], server: ServerSettings) -> list[types.Tool]:
    if server.allowed_tools is None:
        return listed
    names = [each.name for each in listed]
    unknown = sorted(set(server.allowed_tools) - set(names))
    if unknown:
        raise SetupError(
            f"The MCP server {server.name} has no tool {unknown[0]!r}. It has: {', '.join(names[:100])}."
        )
    return [each for each in listed if each.name in server.allowed_tools]


@functools.lru_cache(maxsize=1024)  # Every episode lists the same schemas, and checking one is slow.
def _schema_problem(text: str) -> str | None:
    if re.search(r'"\$(dynamicRef|ref)": "[A-Za-z][\w+.-]*:', text):
        return "it refers to another document"  # The validator would fetch that.
    schema = json.loads(text)
    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        return error.message
    return None

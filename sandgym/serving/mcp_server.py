"""An episode as an MCP server: its tools, its task, and nothing of its reward."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from sandgym import __version__
from sandgym.serving.episodes import RefusedError, ServedEpisode
from sandgym.tools.files import list_files, read_file, search_files
from sandgym.tools.tool import tool
from sandgym.tools.wikipedia import Library

Context = ServerRequestContext[Any, Any]

DONE = "sandgym/done"
"""The key in a result's `_meta` that says whether the episode has ended."""

GREETINGS = ("initialize", "server/discover")

_TASK = types.Prompt(name="task", description="The task to solve with this server's tools.")

#: By name and description, since a user's own tool may have the same name and change things.
_READ_ONLY = {
    (each.name, each.description)
    for each in (list_files, read_file, search_files, tool(Library.search), tool(Library.read_page))
}


def mcp_server(episode_of: Callable[[Context], ServedEpisode]) -> Server[Any]:
    """A server that plays each request in the episode that `episode_of` finds or starts for it."""
    handlers = _Handlers(episode_of)
    server: Server[Any] = Server(
        "sandgym",
        version=__version__,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
    )
    # Otherwise the SDK lists the tools before every call over HTTP, only to check optional headers.
    server.get_tool_input_schema = lambda name: None
    server.middleware.append(handlers.add_instructions)
    return server


@contextlib.contextmanager
def _as_protocol_error() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise MCPError(types.INVALID_REQUEST, str(error)) from None


class _Handlers:
    def __init__(self, episode_of: Callable[[Context], ServedEpisode]) -> None:
        self._episode_of = episode_of

    async def add_instructions(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """The SDK has one text of instructions a server, and we need one an episode."""
        if ctx.method not in GREETINGS:
            return await call_next(ctx)
        greeting = await call_next(ctx)
        assert isinstance(greeting, dict), "the SDK hands middleware a result as it goes on the wire"
        return greeting | {"instructions": await self._task_text(ctx)}

    async def _task_text(self, ctx: Context) -> str:
        with _as_protocol_error():
            _, info = await self._episode_of(ctx).opening()
        return "\n\n".join(message["content"] for message in info["messages"] if message["content"])

    async def list_prompts(self, ctx: Context, request: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[_TASK])

    async def get_prompt(self, ctx: Context, request: types.GetPromptRequestParams) -> types.GetPromptResult:
        if request.name != _TASK.name:
            raise MCPError(types.INVALID_PARAMS, f"The only prompt is {_TASK.name!r}.")
        text = types.TextContent(type="text", text=await self._task_text(ctx))
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=text)])

    async def list_tools(self, ctx: Context, request: object) -> types.ListToolsResult:
        with _as_protocol_error():
            served = self._episode_of(ctx)
            await served.ready()
        tools = [types.Tool(**each) for each in listed_tools(served.tools)]
        for each in tools:
            if (each.name, each.description) in _READ_ONLY:  # A client may then call it without asking.
                each.annotations = types.ToolAnnotations(read_only_hint=True)
        return types.ListToolsResult(tools=tools)

    async def call_tool(self, ctx: Context, request: types.CallToolRequestParams) -> types.CallToolResult:
        """One call is one turn. The environment checks the name and arguments, as for any other policy."""
        with _as_protocol_error():
            served = self._episode_of(ctx)
            await served.ready()
        try:
            step = await served.step({"name": request.name, "arguments": request.arguments or {}})
        except RefusedError as error:
            return _result([str(error)], is_error=True, done=served.over is not None)
        observation, _, terminated, truncated, info = step
        texts = [observation]
        if truncated:
            texts.append(served.over or "")
        failed = "unscored" in info or not info["results"] or info["results"][0]["is_error"]
        return _result(texts, is_error=failed, done=terminated or truncated)


def listed_tools(schemas: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Tools in OpenAI form, as MCP and OpenEnv list them."""
    tools = []
    for schema in schemas:
        function = schema["function"]
        name, description = function["name"], function["description"]
        tools.append({"name": name, "description": description, "input_schema": function["parameters"]})
    return tools


def _result(texts: list[str], *, is_error: bool, done: bool) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text) for text in texts]
    return types.CallToolResult(content=content, is_error=is_error, _meta={DONE: done})

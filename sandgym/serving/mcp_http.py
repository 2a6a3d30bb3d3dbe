"""MCP over streamable HTTP: tells which episode a request belongs to.

A client may name its episode. One that does not is given a name when it greets the server: as its
`Mcp-Session-Id` under the handshake protocols, and as a cookie under the stateless one, which has no session.
"""

import string

from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from sandgym.serving.episodes import Host, RefusedError, ServedEpisode
from sandgym.serving.listening import MAX_REQUEST
from sandgym.serving.mcp_server import GREETINGS, Context, mcp_server

PATH = "/mcp"
NAME_HEADER = "Sandgym-Episode"

_SESSION_HEADER = "Mcp-Session-Id"
# The name is in the cookie's own name. Clients that share a jar then show several, and are not mixed up.
_COOKIE = "sandgym-episode-"
_NAME_IT = f"Name the episode: add ?episode=NAME to the URL, or send the header {NAME_HEADER}."
_NAME_CHARACTERS = frozenset(string.ascii_letters + string.digits + "_.:/@+-")


class MCPApp:
    """The ASGI application. The SDK runs without sessions of its own, so ours are the only ones to expire."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._app = mcp_server(self._episode_of).streamable_http_app(
            streamable_http_path=PATH,
            json_response=True,
            stateless_http=True,
            max_request_body_size=MAX_REQUEST,
            # `listening` checks Host and Origin, for every protocol.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == PATH:
            response = await self._answer(Request(scope))
            if response is not None:
                return await response(scope, receive, send)
        added: dict[str, str] = {}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
            await send(message)

        return await self._app({**scope, "sandgym.headers": added}, receive, send_with_headers)

    async def _answer(self, request: Request) -> Response | None:
        """The response to a request that is about the session, and not for the SDK."""
        session_id = request.headers.get(_SESSION_HEADER)
        if request.method not in ("POST", "DELETE"):
            return PlainTextResponse("This server sends nothing unasked.", 405, {"Allow": "POST, DELETE"})
        if request.method == "POST" and (session_id is None or self._host.find(session_id)):
            return None
        served = self._host.find(session_id or _given_name(request) or "")
        if served is None:
            return PlainTextResponse("There is no such episode.", 404)
        await served.leave("disconnected")
        return Response(status_code=204)

    def _episode_of(self, context: Context) -> ServedEpisode:
        request = context.request
        assert isinstance(request, Request)
        name = _given_name(request)
        if name is not None:
            return self._named(name, request)
        if context.method not in GREETINGS:
            return self._greeted(request)
        served = self._start(None, request)
        headers = request.scope["sandgym.headers"]
        if context.method == "initialize":
            headers[_SESSION_HEADER] = served.name
        else:
            headers["Set-Cookie"] = f"{_COOKIE}{served.name}=1; Path={PATH}; HttpOnly; SameSite=Strict"
        return served

    def _named(self, name: str, request: Request) -> ServedEpisode:
        if not (1 <= len(name) <= 200 and _NAME_CHARACTERS.issuperset(name)):
            raise RefusedError("An episode's name has 1 to 200 letters, digits, or any of _ . : / @ + -.")
        served = self._host.find(name)
        if served is None:
            return self._start(name, request)
        task_id, seed = _task_and_seed(request)
        other_seed = seed not in (None, served.seed)
        other_task = served.task_id and task_id not in (None, served.task_id)
        if other_seed or other_task:
            raise RefusedError(f"The episode {name!r} began with another task or seed. Choose another name.")
        return served

    def _greeted(self, request: Request) -> ServedEpisode:
        names = [each.removeprefix(_COOKIE) for each in request.cookies if each.startswith(_COOKIE)]
        if _SESSION_HEADER in request.headers:
            names = [request.headers[_SESSION_HEADER]]
        if not names:
            raise RefusedError(f"This request has no session id or cookie. {_NAME_IT}")
        if len(names) > 1:
            raise RefusedError(f"This request has the cookies of several episodes. {_NAME_IT}")
        served = self._host.find(names[0])
        if served is None:
            raise RefusedError("This server does not know the episode. Connect again to start another.")
        return served

    def _start(self, name: str | None, request: Request) -> ServedEpisode:
        task_id, seed = _task_and_seed(request)
        if task_id is None:
            return self._host.start(name, seed)
        return self._host.start(name, seed, {"task_id": task_id})


def _given_name(request: Request) -> str | None:
    return request.query_params.get("episode", request.headers.get(NAME_HEADER))


def _task_and_seed(request: Request) -> tuple[str | None, int | None]:
    query = request.query_params
    unknown = sorted(query.keys() - {"episode", "task_id", "seed"})
    if unknown:
        raise RefusedError(f"The URL takes episode, task_id and seed, not {unknown[0]!r:.80}.")
    task_id, seed = query.get("task_id"), query.get("seed")
    if seed is None:
        return task_id, None
    if not (seed.isascii() and seed.isdigit() and len(seed) <= 18):
        raise RefusedError("seed must be a whole number, 0 or more, of up to 18 digits.")
    return task_id, int(seed)

"""MCP over streamable HTTP: tells which episode a request belongs to.

A client may name its episode. One that does not is given a name when it greets the server: as its
`Mcp-Session-Id` under the handshake protocols, and as a cookie under the stateless one, which has no session.
"""

import re

from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from sandgym.serving.listening import MAX_REQUEST
from sandgym.serving.mcp_server import GREETINGS, Context, mcp_server
from sandgym.serving.sessions import Host, RefusedError, Session

PATH = "/mcp"
NAME_HEADER = "Sandgym-Episode"

_SESSION_HEADER = "Mcp-Session-Id"
# The name is in the cookie's own name. Clients that share a jar then show several, and are not mixed up.
_COOKIE = "sandgym-episode-"
_NAME_IT = f"Name the episode: add ?episode=NAME to the URL, or send the header {NAME_HEADER}."


class MCPApp:
    """The ASGI application. The SDK runs without sessions of its own, so ours are the only ones to expire."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._app = mcp_server(self._session_of).streamable_http_app(
            streamable_http_path=PATH,
            json_response=True,
            stateless_http=True,
            max_request_body_size=MAX_REQUEST,
            # `listening` checks Host and Origin, for every protocol.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ours = scope["type"] == "http" and scope["path"] == PATH
        if ours and (response := await self._answer(Request(scope))):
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
        session = self._host.find(session_id or _given_name(request) or "")
        if session is None:
            return PlainTextResponse("There is no such episode.", 404)
        await session.leave("disconnected")
        return Response(status_code=204)

    def _session_of(self, context: Context) -> Session:
        request = context.request
        assert isinstance(request, Request)
        if (name := _given_name(request)) is not None:
            if not re.fullmatch(r"[\w.:/@+-]{1,200}", name, re.ASCII):
                raise RefusedError("An episode's name has 1 to 200 letters, digits, or any of _ . : / @ + -.")
            return self._named(name, request)
        if context.method in GREETINGS:
            session = self._start(None, request)
            request.scope["sandgym.headers"].update(
                {_SESSION_HEADER: session.name}
                if context.method == "initialize"
                else {"Set-Cookie": f"{_COOKIE}{session.name}=1; Path={PATH}; HttpOnly; SameSite=Strict"}
            )
            return session
        return self._greeted(request)

    def _named(self, name: str, request: Request) -> Session:
        session = self._host.find(name)
        if session is None:
            return self._start(name, request)
        task_id, seed = _choices(request)
        if seed not in (None, session.seed) or (session.task_id and task_id not in (None, session.task_id)):
            raise RefusedError(f"The episode {name!r} began with another task or seed. Choose another name.")
        return session

    def _greeted(self, request: Request) -> Session:
        names = [each.removeprefix(_COOKIE) for each in request.cookies if each.startswith(_COOKIE)]
        if _SESSION_HEADER in request.headers:
            names = [request.headers[_SESSION_HEADER]]
        if len(names) != 1:
            shown = "the cookies of several episodes" if names else "no session id or cookie"
            raise RefusedError(f"This request has {shown}. {_NAME_IT}")
        if session := self._host.find(names[0]):
            return session
        raise RefusedError("This server does not know the episode. Connect again to start another.")

    def _start(self, name: str | None, request: Request) -> Session:
        task_id, seed = _choices(request)
        return self._host.start(name, seed, {} if task_id is None else {"task_id": task_id})


def _given_name(request: Request) -> str | None:
    return request.query_params.get("episode", request.headers.get(NAME_HEADER))


def _choices(request: Request) -> tuple[str | None, int | None]:
    query = request.query_params
    if unknown := sorted(query.keys() - {"episode", "task_id", "seed"}):
        raise RefusedError(f"The URL takes episode, task_id and seed, not {unknown[0]!r:.80}.")
    if not re.fullmatch(r"[0-9]{1,18}", query.get("seed", "0")):
        raise RefusedError("seed must be a whole number, 0 or more, of up to 18 digits.")
    return query.get("task_id"), int(query["seed"]) if "seed" in query else None

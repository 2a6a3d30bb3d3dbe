"""The HTTP side of every protocol: where the server listens, whom it lets in, and how it stops."""

import asyncio
import base64
import contextlib
import ipaddress
import os
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sandgym.records import SetupError

TOKEN_VARIABLE = "SANDGYM_SERVE_TOKEN"
MAX_REQUEST = 64 * 2**20
GRACE = 5.0

_SHORTEST_TOKEN = 16
_MAKE_ONE = f"export {TOKEN_VARIABLE}=$(python3 -c 'import secrets; print(secrets.token_hex())')"


def read_token(address: str) -> str | None:
    """The token that clients must show. Only a server on loopback may go without one."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not _is_loopback(address):
        raise SetupError(f"Other machines can reach {address!r}, so the server needs a token: {_MAKE_ONE}")
    if token and not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise SetupError(f"{TOKEN_VARIABLE} needs {_SHORTEST_TOKEN} or more ASCII characters: {_MAKE_ONE}")
    return token or None


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def bind(address: str, port: int) -> socket.socket:
    """A listening socket. Port 0 picks a free one."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise SetupError(
            f"Cannot listen on {address}, port {port}: {why}. Change --host or --port."
        ) from error
    # asyncio leaves this off for a socket that it is handed, and each reply would then wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Where clients find `listener`."""
    address, port = listener.getsockname()[:2]
    if ":" in address:
        address = f"[{address}]"
    return f"http://{address}:{port}"


class Guard:
    """Asks for the token, if there is one. It also keeps web pages out, which can reach loopback too.

    A browser cannot send a bearer token, so with `for_browsers` it may also come as a login's password.
    """

    def __init__(self, app: ASGIApp, token: str | None, *, for_browsers: bool = False) -> None:
        self._app, self._token, self._for_browsers = app, token, for_browsers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp | None = None
        if scope["type"] == "http" and scope["path"] == "/health":
            answer = JSONResponse({"status": "healthy"})
        elif scope["type"] != "lifespan":
            answer = self._refusal(Headers(scope=scope))
        await (answer or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        if self._token:
            if not secrets.compare_digest(self._shown_token(headers), self._token.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="sandgym"' if self._for_browsers else "Bearer"}
                return PlainTextResponse("Send the header Authorization: Bearer TOKEN.", 401, challenge)
        elif not _names_loopback(f"//{headers.get('host', '')}"):
            return PlainTextResponse("Without a token, this server answers only as loopback.", 421)
        if "origin" in headers and not _names_loopback(headers["origin"]):
            return PlainTextResponse("Web pages may not use this server.", 403)
        return None

    def _shown_token(self, headers: Headers) -> bytes:
        scheme, _, shown = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return shown.encode()
        if scheme.lower() == "basic" and self._for_browsers:
            with contextlib.suppress(ValueError):
                return base64.b64decode(shown).partition(b":")[2]
        return b""


def _names_loopback(url: str) -> bool:
    try:
        return _is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would close the connections first, and that would look like the agents leaving.


async def listen(
    app: ASGIApp,
    listener: socket.socket,
    ready: Callable[[], None],
    stop: Callable[[float], Awaitable[None]] | None = None,
) -> None:
    """Serve `app` until SIGINT, SIGTERM or SIGHUP. `stop(seconds)` then ends the work in hand."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=1,
        ws="websockets-sansio",
        ws_max_size=MAX_REQUEST,
        ws_ping_interval=None,  # A trainer's loop may be blocked for minutes while it generates.
        ws_per_message_deflate=False,
    )
    server, signalled = _Server(config), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    serving = asyncio.create_task(server.serve([listener]))
    serving.add_done_callback(lambda _: signalled.set())
    ready()
    await signalled.wait()
    if stop:
        await stop(GRACE)
    server.should_exit = True
    await serving

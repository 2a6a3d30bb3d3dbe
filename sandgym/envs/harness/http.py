"""HTTP/1.1 over the relay's bytes. All of them are the program's, so none is taken on trust."""

import dataclasses
import http
from collections import deque
from typing import NamedTuple

import h11

from sandgym.sandboxes import CommandResult
from sandgym.sandboxes.relay import Outgoing, Received, Relay

#: Several times what a context of a million tokens takes.
MAX_REQUEST = 32 << 20
#: Of all the requests that have begun to arrive.
_MAX_UNFINISHED = 4 * MAX_REQUEST
_MOST_LINKS = 1024
_TOO_LARGE = f"A request may hold {MAX_REQUEST >> 20} MB."


class HttpRequest(NamedTuple):
    """A whole request. One with a `problem` could not be read, and is to be refused with that status."""

    link: int
    method: str = ""
    path: str = ""
    body: bytes = b""
    problem: tuple[int, str] | None = None


@dataclasses.dataclass
class _Connection:
    parser: h11.Connection = dataclasses.field(default_factory=lambda: h11.Connection(h11.SERVER))
    head: h11.Request | None = None
    body: bytearray = dataclasses.field(default_factory=bytearray)
    too_large: bool = False


class HttpServer:
    """Takes one request at a time, in the order that they arrive. The others wait in the sandbox."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._connections: dict[int, _Connection] = {}
        self._outgoing: Outgoing | None = None
        self._unparsed: deque[int] = deque()
        self._timeout, self._restart_clock = 0.0, False
        #: Whether a client was still waiting for the last response, once that has been sent.
        self.delivered = True

    def set_timeout(self, seconds: float) -> None:
        """Give the program this long from now, however many requests it makes meanwhile."""
        self._timeout, self._restart_clock = seconds, True

    def next_request(self) -> HttpRequest | CommandResult:
        """Send the last response, and wait for a whole request or for the program's end."""
        while True:
            if self._unparsed:
                if self._outgoing:  # Its client has sent another request already.
                    self.delivered, self._outgoing = self._relay.send(self._outgoing), None
                request = self._parse(self._unparsed.popleft())
                if request:
                    return request
                continue
            outgoing, self._outgoing = self._outgoing, None
            restart, self._restart_clock = self._restart_clock, False
            delivered, event = self._relay.exchange(outgoing, self._timeout, restart_clock=restart)
            if outgoing:
                self.delivered = delivered
            if isinstance(event, CommandResult):
                return event
            self._receive(event)

    def respond(self, request: HttpRequest, status: int, content_type: str, body: bytes) -> None:
        """Answer the request that `next_request` gave last. The next call of that sends it."""
        parser = self._connections[request.link].parser
        headers = [("content-type", content_type), ("content-length", str(len(body)))]
        if status != http.HTTPStatus.OK:
            headers.append(("x-should-retry", "false"))
        head = h11.Response(status_code=status, headers=headers, reason=http.HTTPStatus(status).phrase)
        data = parser.send(head)
        if request.method != "HEAD":
            data += parser.send(h11.Data(body))
        data += parser.send(h11.EndOfMessage())
        stays_open = parser.our_state is h11.DONE and parser.their_state is h11.DONE
        if stays_open:
            parser.start_next_cycle()
            if parser.trailing_data[0]:
                self._unparsed.append(request.link)
        self._outgoing = Outgoing(request.link, data, last=not stays_open)

    def _receive(self, event: Received) -> None:
        if not event.data:
            self._connections.pop(event.link, None)
            return
        if event.link not in self._connections:
            if len(self._connections) == _MOST_LINKS:  # The guest allows far fewer.
                return
            self._connections[event.link] = _Connection()
        parser = self._connections[event.link].parser
        if parser.our_state is not h11.MUST_CLOSE:
            parser.receive_data(event.data)
            self._unparsed.append(event.link)

    def _parse(self, link: int) -> HttpRequest | None:
        """The request that a connection's bytes now complete, if they do."""
        connection = self._connections.get(link)
        if connection is None or connection.parser.our_state is h11.MUST_CLOSE:
            return None
        try:
            event = connection.parser.next_event()
            while isinstance(event, h11.Request | h11.Data):
                self._take(connection, event)
                event = connection.parser.next_event()
        except h11.RemoteProtocolError as error:
            method = connection.head.method.decode() if connection.head else ""
            return HttpRequest(
                link, method, problem=(400, f"This is not an HTTP/1.1 request: {error!s:.200}")
            )
        if isinstance(event, h11.EndOfMessage):
            return self._whole_request(link, connection)
        if connection.parser.they_are_waiting_for_100_continue:
            go_on = h11.InformationalResponse(status_code=100, headers=[])
            self._outgoing = Outgoing(link, connection.parser.send(go_on))
        return None

    def _take(self, connection: _Connection, event: h11.Request | h11.Data) -> None:
        """A body that is too large is read to its end all the same: a client listens only after that."""
        if isinstance(event, h11.Request):
            connection.head = event
        elif not connection.too_large:
            connection.body += event.data
            held = sum(len(each.body) for each in self._connections.values())
            if len(connection.body) > MAX_REQUEST or held > _MAX_UNFINISHED:
                connection.body, connection.too_large = bytearray(), True

    def _whole_request(self, link: int, connection: _Connection) -> HttpRequest:
        head, body = connection.head, bytes(connection.body)
        assert head is not None, "a message ends after its head"
        problem = (413, _TOO_LARGE) if connection.too_large else None
        if dict(head.headers).get(b"content-encoding", b"identity") != b"identity":
            problem = (415, "sandgym's relay takes no compressed requests.")
        self._connections[link] = _Connection(connection.parser)
        path = head.target.decode(errors="replace").partition("?")[0]
        return HttpRequest(link, head.method.decode(), path, body, problem)

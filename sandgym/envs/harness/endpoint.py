"""The model's endpoint, as the program sees it. It answers all but the model calls by itself."""

import dataclasses
import json
import math
from types import ModuleType

from pydantic_core import from_json

from sandgym.envs.harness import chat_api, messages_api, responses_api, wire
from sandgym.envs.harness.http import HttpRequest, HttpServer
from sandgym.envs.harness.wire import BadRequestError, Json, Reply, Request
from sandgym.records.text import well_formed
from sandgym.sandboxes import CommandResult
from sandgym.sandboxes.relay import Relay

#: As deep as pydantic's reader goes.
MAX_NESTING = 200
#: Replies that nobody was waiting for, and that a retry may still ask for.
_MOST_UNDELIVERED = 16

_APIS = {"/chat/completions": chat_api, "/messages": messages_api, "/responses": responses_api}
_MODEL = {"id": "sandgym", "object": "model", "type": "model", "created": 0, "owned_by": "sandgym"}


@dataclasses.dataclass
class _ModelCall:
    http: HttpRequest
    api: ModuleType
    body: Json
    request: Request


class Endpoint:
    """`next_call` and `answer` take turns."""

    def __init__(self, relay: Relay) -> None:
        self._server = HttpServer(relay)
        self._waiting: _ModelCall | None = None
        self._answered: tuple[Request, Reply] | None = None
        self._undelivered: list[tuple[Request, Reply]] = []
        #: What each response's id stands for as a `previous_response_id`.
        self._conversations: dict[str, list[Json]] = {}
        #: Why the last request was refused, if it was.
        self.refusal: str | None = None

    @property
    def gave_up_waiting(self) -> bool:
        """Whether the program had stopped waiting for the last reply, and has not asked for it again."""
        return bool(self._undelivered) and self._undelivered[-1] is self._answered

    def next_call(self, timeout: float) -> Request | CommandResult:
        """Wait for the program's next model call, or for its end. A retry gets the reply that it missed."""
        self._server.set_timeout(timeout)
        was_reply = self._answered is not None
        while True:
            event = self._server.next_request()
            if was_reply and self._answered and not self._server.delivered:
                self._undelivered = [*self._undelivered, self._answered][-_MOST_UNDELIVERED:]
            was_reply = False
            if isinstance(event, CommandResult):
                return event
            self._waiting = self._model_call(event)
            if self._waiting is None:
                continue
            missed = self._take_undelivered(self._waiting.request)
            if missed is None:
                return self._waiting.request
            self.answer(missed)
            was_reply = True

    def answer(self, reply: Reply) -> None:
        """Reply to the call that is waiting, in the API and the form that it asked for."""
        call = self._waiting
        assert call is not None, "a model call is waiting"
        response = call.api.respond(reply, call.body)
        if call.body.get("stream"):
            events: str = call.api.stream(response, call.body)
            self._server.respond(call.http, 200, "text/event-stream", events.encode())
        else:
            self._send_json(call.http, 200, response)
        if call.api is responses_api:
            without_instructions = call.request.messages[bool(wire.text_of(call.body.get("instructions"))) :]
            self._conversations[response["id"]] = [*without_instructions, reply.message()]
        self._waiting, self._answered = None, (call.request, reply)

    def _take_undelivered(self, request: Request) -> Reply | None:
        for index, (earlier, reply) in enumerate(self._undelivered):
            if earlier == request:
                del self._undelivered[index]
                return reply
        return None

    def _model_call(self, http: HttpRequest) -> _ModelCall | None:
        """The model call that a request makes. Any other request is answered here."""
        path = http.path.removeprefix("/v1").rstrip("/")
        try:
            if http.problem:
                raise BadRequestError(http.problem[1], http.problem[0])
            if http.method == "POST" and path in _APIS:
                body = _read_body(http.body)
                call = _ModelCall(http, _APIS[path], body, self._read_request(_APIS[path], body))
                self.refusal = None
                return call
            self._send_json(http, 200, _other_response(http, path))
        except BadRequestError as error:
            self.refusal = str(error)
            details = {"type": "invalid_request_error", "message": str(error), "param": None, "code": None}
            self._send_json(http, error.status, {"type": "error", "error": details})
        return None

    def _read_request(self, api: ModuleType, body: Json) -> Request:
        previous = body.get("previous_response_id")
        if api is not responses_api or previous is None:
            request: Request = api.read(body)
            return request
        if str(previous) not in self._conversations:
            raise BadRequestError(f"There is no response {previous!r:.80}.")
        return responses_api.read(body, self._conversations[previous])

    def _send_json(self, http: HttpRequest, status: int, data: Json) -> None:
        self._server.respond(http, status, "application/json", json.dumps(data).encode())


def _other_response(http: HttpRequest, path: str) -> Json:
    if (http.method, path) == ("GET", "/models"):
        return {"object": "list", "data": [_MODEL], "has_more": False}
    if (http.method, path) == ("POST", "/messages/count_tokens"):
        return {"input_tokens": messages_api.read(_read_body(http.body)).estimated_tokens()}
    served = ", ".join(f"/v1{each}" for each in _APIS)
    status = 405 if http.method == "CONNECT" else 404
    raise BadRequestError(f"sandgym's relay serves POST {served}, not {http.method} {http.path:.80}.", status)


def _read_body(body: bytes) -> Json:
    try:
        data = from_json(body, allow_inf_nan=False)
    except ValueError:
        data = _read_leniently(body)
    return wire.checked(data, dict, "The body")


def _read_leniently(body: bytes) -> object:
    """A program that cuts a long output may leave half of a surrogate pair in it."""
    try:
        return _plain(json.loads(body), 0)
    except (ValueError, RecursionError) as error:
        raise BadRequestError(f"The body is not JSON: {error!s:.200}") from None


def _plain(value: object, depth: int) -> object:
    """JSON data that any writer can carry: with no half of a surrogate pair, no NaN and no deep nesting."""
    if isinstance(value, str):
        return well_formed(value)
    if depth > MAX_NESTING:
        raise BadRequestError(f"The body nests deeper than {MAX_NESTING} levels.")
    if isinstance(value, dict):
        return {well_formed(name): _plain(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise BadRequestError("The body holds a number that is not finite.")
    return value

"""OpenEnv's protocol, spoken without its package, which cannot be installed beside the MCP SDK that we use.

Some consumers show the model the whole `observation`, so all that is for the trainer goes in `metadata`.
"""

import contextlib
import json
from typing import Any, Literal

import pydantic
from pydantic import BaseModel, ConfigDict, Field
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from sandgym import __version__
from sandgym.records import Action
from sandgym.serving.episodes import FullError, Host, RefusedError, ServedEpisode
from sandgym.serving.mcp_server import listed_tools

Data = dict[str, Any]


class _Request(BaseModel):
    type: str
    data: Data = {}


class _Reset(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    seed: int | None = Field(default=None, ge=0, lt=2**63)
    episode_id: str | None = Field(default=None, min_length=1, max_length=255)
    task_id: str | None = None
    token_budget: pydantic.PositiveInt | None = None


class SandgymAction(BaseModel):
    """A reply of the model's. One tool call may also be sent as {"name": ..., "arguments": {...}}."""

    text: str


class SandgymObservation(BaseModel):
    """What the agent reads. `system` and `tools` come with a reset."""

    text: str
    system: str | None = None
    tools: list[Data] | None = None


class SandgymState(BaseModel):
    """Where the connection's episode stands."""

    episode_id: str | None = None
    step_count: int = 0
    task_id: str | None = None
    done: bool = False


def openenv_app(host: Host, name: str) -> Starlette:
    """The ASGI application. Each connection to `/ws` plays one episode after another."""
    schemas = {
        "action": SandgymAction.model_json_schema(),
        "observation": SandgymObservation.model_json_schema(),
        "state": SandgymState.model_json_schema(),
    }
    metadata = {"name": name, "description": "A sandgym environment.", "version": __version__}

    async def connect(socket: WebSocket) -> None:
        await _Connection(host).serve(socket)

    return Starlette(
        routes=[
            WebSocketRoute("/ws", connect),
            Route("/schema", lambda request: JSONResponse(schemas)),
            Route("/metadata", lambda request: JSONResponse(metadata)),
        ]
    )


class _Connection:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._served: ServedEpisode | None = None

    async def serve(self, socket: WebSocket) -> None:
        await socket.accept()
        try:
            with contextlib.suppress(WebSocketDisconnect):
                await self._answer_until_closed(socket)
        finally:
            await self._leave("disconnected")

    async def _answer_until_closed(self, socket: WebSocket) -> None:
        while True:
            message = await socket.receive()
            if message["type"] != "websocket.receive":
                return
            reply = await self._reply(message.get("text") or message.get("bytes") or "")
            if reply is None:
                await self._leave("disconnected")
                await socket.close()
                return
            await socket.send_text(json.dumps(reply))

    async def _leave(self, limit: str) -> None:
        if self._served:
            with contextlib.suppress(RefusedError):
                await self._served.leave(limit)

    async def _reply(self, text: str | bytes) -> Data | None:
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            return _error("INVALID_JSON", "The message is not valid JSON.")
        try:
            return await self._answer(_Request.model_validate(message))
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "message"
            return _error("VALIDATION_ERROR", f"{where:.80}: {problem['msg']}")
        except FullError as error:
            return _error("CAPACITY_REACHED", str(error))
        except RefusedError as error:
            return _error("EXECUTION_ERROR", str(error))

    async def _answer(self, request: _Request) -> Data | None:
        match request.type:
            case "reset":
                return await self._reset(_Reset.model_validate(request.data))
            case "step":
                return await self._step(request.data)
            case "state":
                return {"type": "state", "data": self._state().model_dump()}
            case "close":
                return None
        return _error("UNKNOWN_TYPE", f"Send reset, step, state or close, not {request.type!r:.80}.")

    async def _reset(self, given: _Reset) -> Data:
        await self._leave("reset")
        options = given.model_dump(include={"task_id", "token_budget"}, exclude_none=True)
        self._served = self._host.start(given.episode_id, given.seed, options)
        text, info = await self._served.opening()
        earlier = [message["content"] for message in info["messages"][:-1]]
        seen = {"text": text, "system": "\n\n".join(earlier), "tools": info["tools"]}
        return _observation(seen, None, False, info)

    async def _step(self, data: Data) -> Data:
        served = self._served
        if served is None:
            raise RefusedError("No episode is in play: send reset first.")
        if data.get("type") == "list_tools":
            return _observation({"tools": listed_tools(served.tools)}, None, served.over is not None, {})
        if data.get("type") == "finish":
            step = await served.finish()
        else:
            step = await served.step(_action(data))
        text, reward, terminated, truncated, info = step
        ending = {"terminated": terminated, "truncated": truncated}
        return _observation({"text": text}, reward, terminated or truncated, info | ending)

    def _state(self) -> SandgymState:
        served = self._served
        if served is None:
            return SandgymState()
        done = served.over is not None
        return SandgymState(
            episode_id=served.name, step_count=served.turns, task_id=served.task_id, done=done
        )


def _action(data: Data) -> object:
    """An OpenEnv action in a form that `env.step` takes."""
    data = dict(data)
    data.pop("metadata", None)  # Every typed action has it.
    if "tool_name" in data:
        return {"name": data["tool_name"], "arguments": data.get("arguments", {})}
    if data.keys() == {"text"}:
        return SandgymAction(**data).text
    if "calls" in data and len(data) == 1 and isinstance(data["calls"], list):
        return data["calls"]
    if "text" in data and data.keys() <= Action.model_fields.keys():
        return Action(**data)
    return data


def _observation(seen: Data, reward: float | None, done: bool, metadata: Data) -> Data:
    data = {"observation": seen, "reward": reward, "done": done, "metadata": metadata}
    return {"type": "observation", "data": data}


_Code = Literal["INVALID_JSON", "UNKNOWN_TYPE", "VALIDATION_ERROR", "EXECUTION_ERROR", "CAPACITY_REACHED"]


def _error(code: _Code, message: str) -> Data:
    return {"type": "error", "data": {"message": message, "code": code}}

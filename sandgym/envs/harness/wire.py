"""What the three model APIs share: a request in OpenAI's chat form, a reply, and the checks on a body."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from pydantic_core import to_json

from sandgym.envs.actions.calls import MAX_NAME

T = TypeVar("T")
Json = dict[str, Any]

_CHARACTERS_A_TOKEN = 4
_KINDS: dict[type, str] = {dict: "an object", list: "an array", str: "a string"}
_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")


class BadRequestError(Exception):
    """The program sent what cannot be answered. It gets the message with an HTTP error status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclasses.dataclass
class Request:
    """A model call in OpenAI's chat form. Every message's `content` is a string."""

    messages: list[Json]
    tools: list[Json]
    options: Json
    """Those of `stop`, `tool_choice` and `response_format` that the program set."""

    def __post_init__(self) -> None:
        if not self.messages:
            raise BadRequestError("The request has no messages.")
        self.options = {name: value for name, value in self.options.items() if value}
        if self.options.get("tool_choice") == "auto" or not self.tools:
            self.options.pop("tool_choice", None)
        if self.options.get("response_format") == {"type": "text"}:
            del self.options["response_format"]
        stop = self.options.get("stop")
        if stop:
            listed = [stop] if isinstance(stop, str) else checked(stop, list, "stop")
            self.options["stop"] = [checked(each, str, "stop") for each in listed]

    def estimated_tokens(self) -> int:
        """The environment has no tokenizer, but programs watch this number to know when to compact."""
        return estimate_tokens([*self.messages, *self.tools])


class Call(NamedTuple):
    """A tool call for the program to run. `arguments` is JSON text, or what the model wrote in its place."""

    id: str
    name: str
    arguments: str


@dataclasses.dataclass
class Reply:
    """What the program is to receive."""

    id: str
    text: str
    calls: list[Call]
    reasoning: str
    cut_off: bool
    prompt_tokens: int
    completion_tokens: int

    def message(self) -> Json:
        """As it stands in a later request that repeats it."""
        return assistant_message(self.text, self.calls, self.reasoning)


def estimate_tokens(data: list[Json]) -> int:
    return len(to_json(data)) // _CHARACTERS_A_TOKEN + 1


def checked(value: object, kind: type[T], what: str) -> T:
    """`value`, if it is of this JSON type."""
    if not isinstance(value, kind):
        raise BadRequestError(f"{what} must be {_KINDS[kind]}.")
    return value


def objects(value: object, what: str) -> list[Json]:
    """An array of objects, which may be left out."""
    listed = checked(value or [], list, what)
    if not all(isinstance(each, dict) for each in listed):
        raise BadRequestError(f"Each of {what} must be an object.")
    return listed


def text_of(content: object) -> str:
    """A string, or an array of parts, as text. A part of another kind is named in brackets."""
    if content is None or isinstance(content, str):
        return content or ""
    texts = []
    for part in objects(content, "content"):
        kind = checked(part.get("type"), str, "A part's type")
        if kind in _TEXT_PARTS:
            texts.append(checked(part.get("text"), str, "A part's text"))
        else:
            texts.append(f"[{kind}]")
    return "\n".join(texts)


def role_of(message: Json) -> str:
    role = message.get("role")
    if role not in ("system", "developer", "user", "assistant", "tool"):
        raise BadRequestError(f"A message cannot have the role {role!r:.40}.")
    return "system" if role == "developer" else str(role)


def read_call(call_id: object, name: object, arguments: object) -> Call:
    if isinstance(arguments, dict):
        arguments = as_json(arguments)
    return Call(checked(call_id, str, "A call's id"), _name(name), checked(arguments, str, "arguments"))


def assistant_message(text: str, calls: Iterable[Call] = (), reasoning: str = "") -> Json:
    message: Json = {"role": "assistant", "content": text}
    if reasoning:
        message["reasoning_content"] = reasoning
    for call in calls:
        add_call(message, call)
    return message


def add_call(message: Json, call: Call) -> None:
    function = {"name": call.name, "arguments": call.arguments}
    message.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})


def tool_message(call_id: object, content: object) -> Json:
    return {"role": "tool", "tool_call_id": checked(call_id, str, "A call's id"), "content": text_of(content)}


def function_tool(name: object, description: object, parameters: object) -> Json:
    schema = checked(parameters or {"type": "object", "properties": {}}, dict, "A tool's schema")
    checked(schema.get("properties", {}), dict, "A schema's properties")
    text = checked(description or "", str, "A tool's description")
    return {"type": "function", "function": {"name": _name(name), "description": text, "parameters": schema}}


def named_choice(name: object) -> Json:
    return {"type": "function", "function": {"name": _name(name)}}


def unsupported(what: str, kind: object) -> BadRequestError:
    return BadRequestError(f"sandgym's relay takes no {what} of the type {kind!r:.60}.")


def _name(name: object) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME:
        raise BadRequestError(f"A tool's name is a string of 1 to {MAX_NAME} characters.")
    return name


def as_json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


def arguments_of(arguments: str) -> Json:
    """A call's arguments as an object, as the record keeps them if they spell none."""
    try:
        data = json.loads(arguments)
    except (ValueError, RecursionError):
        data = None
    return data if isinstance(data, dict) else {"unreadable": arguments}


def named_events(events: Iterable[Json]) -> str:
    """Server-sent events, each named by its `type`."""
    # In ASCII, since some clients also break a line at U+2028.
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)

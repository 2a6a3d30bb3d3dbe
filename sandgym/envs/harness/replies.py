"""Reads the policy's reply as a model's server would: calls in its text become the API's own calls."""

from collections.abc import Iterator, Mapping

from sandgym.envs.actions.forms import Form, ToolCallForm
from sandgym.envs.actions.messages import read_reply
from sandgym.envs.actions.parsers import split_thinking, text_before_calls
from sandgym.envs.actions.reading import Reading, read_action
from sandgym.envs.actions.scanning import Tools
from sandgym.envs.harness import wire
from sandgym.envs.harness.wire import Call, Reply, Request
from sandgym.records import ToolCall, Turn
from sandgym.tools.schemas import json_types
from sandgym.tools.tool import Tool


class _ProgramsTools(Mapping[str, Tool]):
    """The tools of a request, whose schemas tell a parser the types of arguments that are written as text."""

    def __init__(self, request: Request) -> None:
        self._schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request.tools}

    def __getitem__(self, name: str) -> Tool:
        schema, properties = self._schemas[name], {}
        for parameter, its_schema in schema.get("properties", {}).items():
            try:
                properties[parameter] = {"type": sorted(json_types(its_schema, schema))}
            except (TypeError, LookupError, AttributeError):  # Nobody has checked that it is a schema.
                properties[parameter] = {}
        return Tool("program", "", print, schema={"properties": properties})

    def __iter__(self) -> Iterator[str]:
        return iter(self._schemas)

    def __len__(self) -> int:
        return len(self._schemas)


class _PlainText(Form):
    """A program that offers no tools reads the model's text by itself."""

    def parse(self, text: str, tools: Tools, *, has_terminal: bool) -> list[ToolCall]:
        return []


def read(given: object, request: Request, form: Form) -> Reading:
    """The action, and the calls that the program is to get, each with an id or `None`."""
    takes_calls = request.tools and request.options.get("tool_choice") != "none"
    action, calls, problem = read_action(
        given, form if takes_calls else _PlainText(), _ProgramsTools(request)
    )
    # The program sees a broken call of the API's own, as it would from a server, and says what is wrong.
    return Reading(action, action.calls or calls, problem)


def for_program(turn: Turn, number: int, request: Request, form: Form) -> Reply:
    """What the program receives for turn `number`, counted from 1."""
    action = turn.action
    text = action.text
    if turn.calls and not action.calls:
        text = text_before_calls(text, _ProgramsTools(request)) if isinstance(form, ToolCallForm) else ""
    thinking, text = split_thinking(text)
    for stop in filter(None, request.options.get("stop", ())):
        text = text.partition(stop)[0]
    calls: list[Call] = []
    for index, call in enumerate(turn.calls):
        is_new = call.id and all(call.id != earlier.id for earlier in calls)
        call_id = str(call.id) if is_new else f"call_{number}_{index}"
        calls.append(Call(call_id, call.name, _arguments(call, turn)))
    reply = Reply(
        id=str(number),
        text=text,
        calls=calls,
        reasoning=action.reasoning or thinking,
        cut_off=read_reply(action).was_cut_off,
        prompt_tokens=request.estimated_tokens(),
        completion_tokens=turn.tokens or 0,
    )
    if turn.tokens is None:
        reply.completion_tokens = wire.estimate_tokens([reply.message()])
    return reply


def _arguments(call: ToolCall, turn: Turn) -> str:
    if turn.malformed and call.arguments.keys() == {"unreadable"}:
        return str(call.arguments["unreadable"])
    return wire.as_json(call.arguments)

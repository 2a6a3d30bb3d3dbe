"""An episode as chat messages: what a policy is shown, and what an export trains on."""

import json
from typing import Any, Literal

from sandgym.policies.history import Message
from sandgym.records import Episode, ToolCall, Turn

#: "native" is OpenAI's form. "objects" is the same with arguments as objects, which Hugging Face chat
#: templates need. "prompt" is plain text, for a model whose template knows no tools.
ToolFormat = Literal["native", "objects", "prompt"]


def call_ids(turn: Turn, number: int) -> list[str]:
    """An id for each call that the model made natively: its own, or one made of its place."""
    return [call.id or f"call_{number}_{index}" for index, call in enumerate(turn.action.calls)]


def turn_messages(turn: Turn, number: int, tool_format: ToolFormat = "native") -> list[Message]:
    """The assistant's message for turn `number`, then the messages that answered it."""
    action = turn.action
    reply: Message = {"role": "assistant", "content": action.text}
    if action.reasoning:
        reply["reasoning_content"] = action.reasoning
    if tool_format == "prompt" or not action.calls:
        parts = [action.text, *map(_as_text, action.calls)]
        reply["content"] = "\n".join(filter(None, parts))
        return [reply, {"role": "user", "content": turn.observation}]
    reply["tool_calls"] = []
    messages = [reply]
    for call, call_id, answer in zip(action.calls, call_ids(turn, number), turn.messages(), strict=True):
        arguments = call.arguments if tool_format == "objects" else _json(call.arguments)
        function = {"name": call.name, "arguments": arguments}
        reply["tool_calls"].append({"id": call_id, "type": "function", "function": function})
        messages.append(answer | {"tool_call_id": call_id})
    return messages


def _as_text(call: ToolCall) -> str:
    function = {"name": call.name, "arguments": call.arguments}
    return f"<tool_call>{_json(function)}</tool_call>"


def _json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


def with_tools(messages: list[Message], tools: list[dict[str, Any]]) -> list[Message]:
    """`messages` with the tools described, once, in the system message."""
    schemas = [_json(tool["function"]) for tool in tools]
    listing = "\n".join(["The tools in full:", *schemas])
    if not messages or messages[0]["role"] != "system":
        return [{"role": "system", "content": listing}, *messages]
    system, *rest = messages
    if system["content"].endswith(listing):
        return messages
    return [system | {"content": f"{system['content']}\n\n{listing}"}, *rest]


def transcript(episode: Episode, tool_format: ToolFormat = "native") -> list[Message]:
    """The whole episode, as it was before any trimming."""
    messages: list[Message] = list(episode.prompt)
    if tool_format == "prompt":
        messages = with_tools(messages, episode.tools)
    for number, turn in enumerate(episode.turns, 1):
        messages += turn_messages(turn, number, tool_format)
    return messages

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
    said: Message = {"role": "assistant", "content": action.text}
    if action.reasoning:
        said["reasoning_content"] = action.reasoning
    if tool_format == "prompt" or not action.calls:
        said["content"] = "\n".join(filter(None, [action.text, *map(_as_text, action.calls)]))
        return [said, {"role": "user", "content": turn.observation}]
    ids = call_ids(turn, number)
    said["tool_calls"] = [
        {"id": call_id, "type": "function", "function": _as_function(call, tool_format)}
        for call, call_id in zip(action.calls, ids, strict=True)
    ]
    answers = zip(turn.messages(), ids, strict=True)
    return [said, *(answer | {"tool_call_id": call_id} for answer, call_id in answers)]


def _as_function(call: ToolCall, tool_format: ToolFormat) -> dict[str, Any]:
    as_given = tool_format == "objects"
    return {"name": call.name, "arguments": call.arguments if as_given else _json(call.arguments)}


def _as_text(call: ToolCall) -> str:
    return f"<tool_call>{_json(_as_function(call, 'objects'))}</tool_call>"


def _json(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


def with_tools(messages: list[Message], tools: list[dict[str, Any]]) -> list[Message]:
    """`messages` with the tools described, once, in the system message."""
    listing = "\n".join(["The tools in full:", *(_json(tool["function"]) for tool in tools)])
    if not messages or messages[0]["role"] != "system":
        return [{"role": "system", "content": listing}, *messages]
    system, *rest = messages
    if system["content"].endswith(listing):
        return messages
    return [system | {"content": f"{system['content']}\n\n{listing}"}, *rest]


def transcript(episode: Episode, tool_format: ToolFormat = "native") -> list[Message]:
    """The whole episode, as it was before any trimming."""
    opening = with_tools(episode.prompt, episode.tools) if tool_format == "prompt" else episode.prompt
    turns = (turn_messages(turn, number, tool_format) for number, turn in enumerate(episode.turns, 1))
    return [*opening, *(message for messages in turns for message in messages)]

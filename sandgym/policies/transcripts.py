"""An episode as chat messages: what a policy is shown, and what an export trains on."""

import json
from typing import Any, Literal, NamedTuple

from sandgym.envs.actions.forms import ToolCallForm
from sandgym.envs.harness.wire import arguments_of
from sandgym.policies.history import Message
from sandgym.policies.replies import form_of, reply_text, written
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
        reply["content"] = written(action.text, action.calls, ToolCallForm())
        return [reply, {"role": "user", "content": turn.observation}]
    reply["tool_calls"] = []
    messages = [reply]
    for call, call_id, answer in zip(action.calls, call_ids(turn, number), turn.messages(), strict=True):
        arguments = call.arguments if tool_format == "objects" else _json(call.arguments)
        function = {"name": call.name, "arguments": arguments}
        reply["tool_calls"].append({"id": call_id, "type": "function", "function": function})
        messages.append(answer | {"tool_call_id": call_id})
    return messages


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


def plain_prompt(episode: Episode) -> list[Message]:
    """The opening messages for a model that reads only text: in training, at an endpoint and in an export."""
    prompt: list[Message] = [dict(message) for message in episode.prompt]
    if episode.prompt_style == "full" and form_of(episode).needs_schemas:
        return with_tools(prompt, episode.tools)
    return prompt


def transcript(episode: Episode, tool_format: ToolFormat = "native") -> list[Message]:
    """The whole episode, as it was before any trimming. Of a harness's chats, it is the last."""
    if episode.turns and episode.turns[0].request:
        return chats(episode, tool_format)[-1].messages
    messages: list[Message] = list(episode.prompt)
    if tool_format == "prompt":
        messages = plain_prompt(episode)
    for number, turn in enumerate(episode.turns, 1):
        reply, *answers = turn_messages(turn, number, tool_format)
        if tool_format == "prompt":
            reply["content"] = reply_text(turn, episode)
        messages += [reply, *answers]
    return messages


class Chat(NamedTuple):
    """One conversation, and the tools that were on offer in it."""

    messages: list[Message]
    tools: list[dict[str, Any]]


def chats(episode: Episode, tool_format: ToolFormat = "native") -> list[Chat]:
    """Each conversation that the model had. A harness may have several, as for a sub-agent or a summary."""
    if episode.actions != "harness":
        return [Chat(transcript(episode, tool_format), episode.tools)]
    continued = {turn.request.base for turn in episode.turns if turn.request and turn.request.appends}
    found = []
    for index, turn in enumerate(episode.turns):
        if index not in continued and turn.request:
            request = episode.request(index)
            messages, tools = request["messages"], request["tools"]
            if tool_format == "prompt":
                messages = as_plain_chat(messages, tools)
            elif tool_format == "objects":
                messages = with_argument_objects(messages)
            found.append(Chat([*messages, turn_messages(turn, index + 1, tool_format)[0]], tools))
    return found


def with_argument_objects(messages: list[Message]) -> list[Message]:
    """Messages in OpenAI's form, with each call's arguments as an object, as chat templates need."""
    changed = []
    for message in messages:
        calls = []
        for call in message.get("tool_calls", ()):
            function = call["function"]
            calls.append(call | {"function": function | {"arguments": arguments_of(function["arguments"])}})
        changed.append(message | {"tool_calls": calls} if calls else message)
    return changed


def as_plain_chat(messages: list[Message], tools: list[dict[str, Any]]) -> list[Message]:
    """A request in OpenAI's form as text alone, for a model whose template knows no tools."""
    plain: list[Message] = []
    for message in with_argument_objects(messages):
        parts = [message["content"]]
        for call in message.get("tool_calls", ()):
            parts.append(ToolCallForm().write(ToolCall(**call["function"])))
        role = "user" if message["role"] == "tool" else message["role"]
        if role == "user" and plain and plain[-1]["role"] == "user":  # Many templates want turns about.
            plain[-1]["content"] += "\n\n" + message["content"]
        else:
            plain.append({"role": role, "content": "\n".join(filter(None, parts))})
    if not tools:
        return plain
    how = f"To call a tool, write:\n{ToolCallForm.example}"
    if plain[0]["role"] == "system":
        plain[0]["content"] += f"\n\n{how}"
    else:
        plain.insert(0, {"role": "system", "content": how})
    return with_tools(plain, tools)

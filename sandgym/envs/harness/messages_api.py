"""Anthropic's Messages API."""

from collections.abc import Iterator

from sandgym.envs.harness import wire
from sandgym.envs.harness.wire import Json, Reply, Request, checked, objects, text_of

#: A client sends a thinking block back only if it has one.
_SIGNATURE = "sandgym"


def read(body: Json) -> Request:
    """The call that a request's body asks for."""
    messages: list[Json] = []
    for message in objects(body.get("messages"), "messages"):
        messages += _read_message(message)
    system = text_of(body.get("system"))
    if system and messages:
        messages.insert(0, {"role": "system", "content": system})
    options = {
        "stop": body.get("stop_sequences"),
        "tool_choice": _read_choice(checked(body.get("tool_choice") or {}, dict, "tool_choice")),
        "response_format": _read_format(checked(body.get("output_config") or {}, dict, "output_config")),
    }
    return Request(messages, [_read_tool(each) for each in objects(body.get("tools"), "tools")], options)


def _read_message(message: Json) -> list[Json]:
    role, content = wire.role_of(message), message.get("content")
    if role == "tool":
        raise wire.BadRequestError("A tool's result is a block of a user message.")
    if isinstance(content, str):
        return [{"role": role, "content": content}]
    results, calls, thoughts, others = [], [], [], []
    for block in objects(content, "content"):
        match block.get("type"):
            case "tool_result":
                results.append(wire.tool_message(block.get("tool_use_id"), block.get("content")))
            case "tool_use":
                calls.append(wire.read_call(block.get("id"), block.get("name"), block.get("input")))
            case "thinking" | "redacted_thinking":
                thoughts.append(checked(block.get("thinking") or "", str, "thinking"))
            case _:
                others.append(block)
    if role == "assistant":
        return [wire.assistant_message(text_of(others), calls, "".join(thoughts))]
    if results and not others:
        return results
    return [*results, {"role": role, "content": text_of(others)}]


def _read_tool(tool: Json) -> Json:
    if tool.get("type") not in (None, "custom"):
        raise wire.unsupported("tool", tool["type"])
    return wire.function_tool(tool.get("name"), tool.get("description"), tool.get("input_schema"))


def _read_choice(choice: Json) -> object:
    if choice.get("type") == "tool":
        return wire.named_choice(choice.get("name"))
    return "required" if choice.get("type") == "any" else choice.get("type")


def _read_format(config: Json) -> Json | None:
    schema = checked(config.get("format") or {}, dict, "format").get("schema")
    if not schema:
        return None
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}


def respond(reply: Reply, body: Json) -> Json:
    """The response to the request that had this body."""
    blocks: list[Json] = []
    thinking = body.get("thinking")
    # A program that did not ask for thinking may take the first block for the text.
    if reply.reasoning and isinstance(thinking, dict) and thinking.get("type") != "disabled":
        blocks.append({"type": "thinking", "thinking": reply.reasoning, "signature": _SIGNATURE})
    if reply.text or not reply.calls:
        blocks.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        arguments = wire.arguments_of(call.arguments)
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    stop_reason = "tool_use" if reply.calls else "end_turn"
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": str(body.get("model")),
        "content": blocks,
        "stop_reason": "max_tokens" if reply.cut_off else stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": reply.prompt_tokens, "output_tokens": reply.completion_tokens},
    }


def stream(response: Json, body: Json) -> str:
    """The same response as server-sent events."""
    return wire.named_events(_events(response))


def _events(response: Json) -> Iterator[Json]:
    usage = response["usage"]
    opening: Json = response | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(response["content"]):
        empty, deltas = _taken_apart(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _taken_apart(block: Json) -> tuple[Json, list[Json]]:
    """The fields of a block as it starts, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "tool_use":
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": wire.as_json(block["input"])}]
    thought = {"type": "thinking_delta", "thinking": block["thinking"]}
    return {"thinking": "", "signature": ""}, [thought, {"type": "signature_delta", "signature": _SIGNATURE}]

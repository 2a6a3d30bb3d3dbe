"""OpenAI's Responses API. A custom tool, which takes free text, is shown as a function of one string."""

import time
from collections.abc import Iterator, Sequence

from sandgym.envs.harness import wire
from sandgym.envs.harness.wire import BadRequestError, Json, Reply, Request, checked, objects, text_of

ID_PREFIX = "resp_"

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def read(body: Json, earlier: Sequence[Json] = ()) -> Request:
    """The call that a request's body asks for. `earlier` is what its `previous_response_id` stands for."""
    for name in ("conversation", "prompt", "background"):
        if body.get(name):
            raise BadRequestError(f"sandgym's relay does not take `{name}`.")
    given = body.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given, "input")
    messages: list[Json] = []
    for item in items:
        _add_item(messages, item)
    messages = [*earlier, *messages]
    instructions = text_of(body.get("instructions"))
    if instructions:
        messages.insert(0, {"role": "system", "content": instructions})
    choice = body.get("tool_choice")
    options = {
        "tool_choice": wire.named_choice(choice.get("name")) if isinstance(choice, dict) else choice,
        "response_format": _read_format(checked(body.get("text") or {}, dict, "text")),
    }
    return Request(messages, [_read_tool(each) for each in objects(body.get("tools"), "tools")], options)


def _add_item(messages: list[Json], item: Json) -> None:
    """The reasoning, the text and the calls of one response become one assistant message."""
    match item.get("type") or "message":
        case "message" if wire.role_of(item) == "assistant":
            if messages and messages[-1]["content"]:
                messages.append(wire.assistant_message(""))
            _open_reply(messages)["content"] = text_of(item.get("content"))
        case "message" if wire.role_of(item) != "tool":
            messages.append({"role": wire.role_of(item), "content": text_of(item.get("content"))})
        case "reasoning":
            reasoning = text_of(item.get("content")) or text_of(item.get("summary"))
            if reasoning:
                messages.append(wire.assistant_message("", reasoning=reasoning))
        case "function_call":
            call = wire.read_call(item.get("call_id"), item.get("name"), item.get("arguments"))
            wire.add_call(_open_reply(messages), call)
        case "custom_tool_call":
            call = wire.read_call(item.get("call_id"), item.get("name"), {"input": item.get("input")})
            wire.add_call(_open_reply(messages), call)
        case "function_call_output" | "custom_tool_call_output":
            messages.append(wire.tool_message(item.get("call_id"), item.get("output")))
        case other:
            raise wire.unsupported("input", other)


def _open_reply(messages: list[Json]) -> Json:
    if not messages or messages[-1]["role"] != "assistant":
        messages.append(wire.assistant_message(""))
    return messages[-1]


def _read_tool(tool: Json) -> Json:
    if tool.get("type") not in ("function", "custom"):
        raise wire.unsupported("tool", tool.get("type"))
    parameters = _FREE_TEXT if tool["type"] == "custom" else tool.get("parameters")
    return wire.function_tool(tool.get("name"), tool.get("description"), parameters)


def _read_format(text: Json) -> Json:
    given = checked(text.get("format") or {}, dict, "format")
    if given.get("type") != "json_schema":
        return given
    return {"type": "json_schema", "json_schema": {name: given[name] for name in given if name != "type"}}


def respond(reply: Reply, body: Json) -> Json:
    """The response to the request that had this body."""
    return {
        "id": ID_PREFIX + reply.id,
        "object": "response",
        "created_at": int(time.time()),
        "model": str(body.get("model")),
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "error": None,
        "output": list(_output_items(reply, body)),
        "parallel_tool_calls": True,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": reply.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": reply.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        },
    }


def _output_items(reply: Reply, body: Json) -> Iterator[Json]:
    if reply.reasoning:
        thought = {"type": "reasoning_text", "text": reply.reasoning}
        yield {"type": "reasoning", "id": f"rs_{reply.id}", "summary": [], "content": [thought]}
    if reply.text or not reply.calls:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "status": "completed"}
        yield message | {"content": [part]}
    custom = [tool["name"] for tool in body.get("tools") or () if tool["type"] == "custom"]
    for index, call in enumerate(reply.calls):
        item = {"id": f"fc_{reply.id}_{index}", "call_id": call.id, "name": call.name, "status": "completed"}
        if call.name in custom:
            text = wire.arguments_of(call.arguments).get("input", call.arguments)
            yield item | {"type": "custom_tool_call", "input": str(text)}
        else:
            yield item | {"type": "function_call", "arguments": call.arguments}


def stream(response: Json, body: Json) -> str:
    """The same response as server-sent events."""
    opening: Json = response | {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    events: list[Json] = [
        {"type": f"response.{stage}", "response": opening} for stage in ("created", "in_progress")
    ]
    for index, item in enumerate(response["output"]):
        events += [event | {"output_index": index} for event in _item_events(item)]
    events.append({"type": f"response.{response['status']}", "response": response})
    return wire.named_events(event | {"sequence_number": number} for number, event in enumerate(events))


def _item_events(item: Json) -> Iterator[Json]:
    of_item = {"item_id": item["id"]}
    if item["type"] == "reasoning":
        yield {"type": "response.output_item.added", "item": item}
    elif item["type"] == "message":
        [part] = item["content"]
        of_part = of_item | {"content_index": 0}
        yield {"type": "response.output_item.added", "item": item | {"content": [], "status": "in_progress"}}
        yield of_part | {"type": "response.content_part.added", "part": part | {"text": ""}}
        yield of_part | {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []}
        yield of_part | {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
        yield of_part | {"type": "response.content_part.done", "part": part}
    else:
        field = "arguments" if item["type"] == "function_call" else "input"
        name = f"response.{item['type']}_{field}"
        yield {"type": "response.output_item.added", "item": item | {field: "", "status": "in_progress"}}
        yield of_item | {"type": f"{name}.delta", "delta": item[field]}
        yield of_item | {"type": f"{name}.done", "name": item["name"], field: item[field]}
    yield {"type": "response.output_item.done", "item": item}

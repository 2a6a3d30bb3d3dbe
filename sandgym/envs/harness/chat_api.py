"""OpenAI's Chat Completions API."""

import json
import time

from sandgym.envs.harness import wire
from sandgym.envs.harness.wire import BadRequestError, Json, Reply, Request, checked, objects, text_of


def read(body: Json) -> Request:
    """The call that a request's body asks for."""
    if body.get("n") not in (None, 1):
        raise BadRequestError("n must be 1: each model call is one step.")
    if body.get("functions"):
        raise BadRequestError("Give tools in `tools`: sandgym's relay does not take `functions`.")
    messages = [_read_message(each) for each in objects(body.get("messages"), "messages")]
    tools = [_read_tool(each) for each in objects(body.get("tools"), "tools")]
    return Request(
        messages, tools, {name: body.get(name) for name in ("stop", "tool_choice", "response_format")}
    )


def _read_message(message: Json) -> Json:
    role = wire.role_of(message)
    if role == "tool":
        return wire.tool_message(message.get("tool_call_id"), message.get("content"))
    text = text_of(message.get("content"))
    if role != "assistant":
        return {"role": role, "content": text}
    calls = []
    for call in objects(message.get("tool_calls"), "tool_calls"):
        function = checked(call.get("function"), dict, "A call's function")
        calls.append(wire.read_call(call.get("id"), function.get("name"), function.get("arguments")))
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return wire.assistant_message(text, calls, reasoning if isinstance(reasoning, str) else "")


def _read_tool(tool: Json) -> Json:
    if tool.get("type", "function") != "function":
        raise wire.unsupported("tool", tool["type"])
    function = checked(tool.get("function"), dict, "A tool's function")
    return wire.function_tool(function.get("name"), function.get("description"), function.get("parameters"))


def respond(reply: Reply, body: Json) -> Json:
    """The response to the request that had this body."""
    message = reply.message()
    if reply.calls and not reply.text:
        message["content"] = None
    finish_reason = "tool_calls" if reply.calls else "stop"
    choice = {"index": 0, "message": message, "finish_reason": "length" if reply.cut_off else finish_reason}
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": str(body.get("model")),
        "choices": [choice],
        "usage": {
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        },
    }


def stream(response: Json, body: Json) -> str:
    """The same response as server-sent events."""
    [choice] = response["choices"]
    delta = dict(choice["message"])
    calls = delta.pop("tool_calls", [])
    deltas = [delta, *({"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls))]
    head = response | {"object": "chat.completion.chunk", "usage": None}
    chunks = [head | {"choices": [{"index": 0, "delta": each, "finish_reason": None}]} for each in deltas]
    chunks.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    options = body.get("stream_options")
    if isinstance(options, dict) and options.get("include_usage"):
        chunks.append(head | {"choices": [], "usage": response["usage"]})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])

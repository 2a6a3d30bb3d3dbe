"""Reads any form of action (text, calls, a message or a whole response) into an `Action` and its calls."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sandgym.envs.actions.calls import MAX_ACTION, MAX_CALLS, as_data, call_parts, read_call
from sandgym.envs.actions.parsers import FORMS, Parser
from sandgym.records import Action, HarnessError, ParseError, SetupError, ToolCall
from sandgym.records.text import MAX_OUTPUT, cut, well_formed

_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_BROKEN_OFF = ("abort", "aborted", "error", "failed", "cancelled")
_TEXT_BLOCKS = ("text", "output_text", "refusal")
_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")


class Reading(NamedTuple):
    """An action as the record keeps it, with its calls, or with the reason why it is malformed."""

    action: Action
    calls: list[ToolCall]
    problem: str | None = None


def read_action(given: object, parser: str | Parser) -> Reading:
    """Whatever a model wrote is read or found malformed. What no model wrote raises.

    That is a `SetupError` for a value that is no action, and a `HarnessError` for a server's breakdown.
    """
    fields = _fields(given)
    calls, problem = _read_calls(fields.pop("calls", ()))
    text = well_formed(fields.pop("text", ""))
    if len(text) > MAX_ACTION:
        text, problem = cut(text, MAX_OUTPUT), f"The reply is longer than {MAX_ACTION:,} characters."
    if fields.get("reasoning"):
        fields["reasoning"] = well_formed(fields["reasoning"])
    action = Action(text, calls, **fields)
    if action.finish_reason in _BROKEN_OFF:
        raise HarnessError(f"The model's server broke off the reply ({action.finish_reason})")
    if action.finish_reason in _CUT_OFF:
        problem = "The reply was cut off at the length limit."
    if not (problem or calls):
        if parser == "command" and isinstance(given, str):
            return Reading(action, [_command(text)])
        try:
            parsed = (FORMS[parser].parse if isinstance(parser, str) else parser)(text)
            calls, problem = _read_calls([parsed] if isinstance(parsed, Mapping | ToolCall) else parsed or ())
        except ParseError as error:
            problem = well_formed(str(error)) or "The call is malformed."
    return Reading(action, [] if problem else calls, problem)


def _command(text: str) -> ToolCall:
    if "<think>" in text or "</think>" in text or "<tool_call>" in text:
        warnings.warn(
            "This action looks like model text, but parser='command' runs a string in bash as it is. "
            "Pass parser='tool_call' or parser='fenced' to read the calls out of it.",
            stacklevel=2,
        )
    return ToolCall(name="bash", arguments={"command": text})


def _read_calls(given: Sequence[object]) -> tuple[list[ToolCall], str | None]:
    """Every call, even a broken one: a chat API wants an answer under each id."""
    calls = []
    problem = f"A reply may hold at most {MAX_CALLS} calls." if len(given) > MAX_CALLS else None
    for data in given:
        try:
            calls.append(read_call(data))
        except ParseError as error:
            problem = problem or str(error)
            name, arguments, call_id = call_parts(data)
            kept = (
                {"unreadable": well_formed(cut(arguments, MAX_OUTPUT))} if isinstance(arguments, str) else {}
            )
            label = well_formed(name[:256]) if isinstance(name, str) else ""
            calls.append(ToolCall(name=label or "unnamed", arguments=kept, id=call_id))
    return calls, problem


def _fields(given: object) -> dict[str, Any]:
    """The fields of an `Action`, with the calls still unchecked."""
    if isinstance(given, str):
        return {"text": str(given)}
    if isinstance(given, Action):
        return dict(given)
    if isinstance(given, ToolCall):
        return {"calls": [given]}
    data = as_data(given)
    if isinstance(data, list | tuple):
        return _blocks(data)
    if not isinstance(data, Mapping):
        raise SetupError(
            f"An action is a string, a call, a list of calls, an assistant message, a response or a "
            f"sandgym.Action, not {type(given).__name__}."
        )
    if "name" not in data and (data.get("error") or data.get("detail") or data.get("object") == "error"):
        raise HarnessError(f"The model's server sent an error in place of a reply: {data!r:.300}")
    if "choices" in data:
        if len(data["choices"]) != 1:
            raise SetupError(f"The response has {len(data['choices'])} choices: step with one of them.")
        return _choice(as_data(data["choices"][0])) | _usage(data)
    if "message" in data and "name" not in data:
        return _choice(data)
    if isinstance(data.get("output"), list):
        reason = (data.get("incomplete_details") or {}).get("reason")
        reason = data["status"] if data.get("status") in _BROKEN_OFF else reason
        return _blocks(data["output"]) | {"finish_reason": reason} | _usage(data)
    if "role" in data or "tool_calls" in data or ("content" in data and "name" not in data):
        return _message(data) | _usage(data)
    return {"calls": [data]}


def _choice(choice: Mapping[str, Any]) -> dict[str, Any]:
    fields = _message(as_data(choice.get("message")) or {"content": choice.get("text")})
    logprobs = choice.get("logprobs") or {}
    sampled = [token["logprob"] for token in logprobs.get("content") or ()] or logprobs.get("token_logprobs")
    return fields | {
        "finish_reason": choice.get("finish_reason"),
        "token_ids": choice.get("token_ids"),
        "logprobs": sampled,
    }


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    if message.get("role", "assistant") != "assistant":
        raise SetupError(f"An action is an assistant message, but this one's role is {message['role']!r}.")
    content = message.get("content") or message.get("refusal") or ""
    fields = _blocks(content if isinstance(content, list | tuple) else [{"type": "text", "text": content}])
    fields["calls"] += message.get("tool_calls") or ()
    if message.get("function_call"):
        fields["calls"].append(message["function_call"])
    reasoning = message.get("reasoning") or message.get("reasoning_content") or fields.get("reasoning")
    return fields | {
        "reasoning": reasoning if isinstance(reasoning, str) else None,
        "finish_reason": message.get("stop_reason"),
    }


def _blocks(blocks: Sequence[object]) -> dict[str, Any]:
    """A list of calls, Anthropic's content blocks, or the output items of OpenAI's Responses API."""
    texts, thoughts, calls = [], [], []
    for block in map(as_data, blocks):
        kind = block.get("type") if isinstance(block, Mapping) else None
        if kind in _TEXT_BLOCKS:
            texts.append(str(block.get("text") or block.get("refusal") or ""))
        elif kind in _THINKING_BLOCKS:
            thoughts.append(str(block.get("thinking") or ""))
        elif kind == "message":
            texts.append(_message(block)["text"])
        elif isinstance(block, Mapping) and "role" in block:
            raise SetupError("An action is one assistant message, not a list of messages.")
        else:
            calls.append(block)
    return {"text": "".join(texts), "reasoning": "".join(thoughts) or None, "calls": calls}


def _usage(response: Mapping[str, Any]) -> dict[str, Any]:
    usage = as_data(response.get("usage")) or {}
    return {"completion_tokens": usage.get("completion_tokens", usage.get("output_tokens"))}

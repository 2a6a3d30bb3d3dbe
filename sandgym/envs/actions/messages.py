"""Takes apart the messages and responses of the chat APIs: OpenAI's two, Anthropic's, and their imitators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sandgym.envs.actions.calls import as_data
from sandgym.records import Action, HarnessError, SetupError, ToolCall

_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_ABORTED = ("abort", "aborted", "error", "failed", "cancelled")
_TEXT_BLOCKS = ("text", "output_text", "refusal")
_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")


@dataclass
class Reply:
    """The fields of an `Action`, with the text and the calls still unchecked."""

    text: str = ""
    calls: list[object] = field(default_factory=list)
    finish_reason: str | None = None
    completion_tokens: int | None = None
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None
    reasoning: str | None = None

    @property
    def was_cut_off(self) -> bool:
        """Whether the model wrote past a length limit."""
        return self.finish_reason in _CUT_OFF

    @property
    def was_aborted(self) -> bool:
        """Whether the server stopped it for a reason of its own."""
        return self.finish_reason in _ABORTED


def read_reply(given: object) -> Reply:
    """The parts of any form of action."""
    if isinstance(given, str):
        return Reply(str(given))
    if isinstance(given, Action):
        return Reply(**dict(given))
    if isinstance(given, ToolCall):
        return Reply(calls=[given])
    data = as_data(given)
    if isinstance(data, list | tuple):
        return _read_blocks(data)
    if isinstance(data, Mapping):
        return _read_object(data)
    raise SetupError(
        f"An action is a string, a call, a list of calls, an assistant message, a response or a "
        f"sandgym.Action, not {type(given).__name__}."
    )


def _read_object(data: Mapping[str, Any]) -> Reply:
    """A response, one of its choices, a message or a call, told apart by its keys."""
    may_be_call = "name" in data
    if not may_be_call and (data.get("error") or data.get("detail") or data.get("object") == "error"):
        raise HarnessError(f"The model's server sent an error in place of a reply: {data!r:.300}")
    if "choices" in data:
        if len(data["choices"]) != 1:
            raise SetupError(f"The response has {len(data['choices'])} choices: step with one of them.")
        reply = _read_choice(as_data(data["choices"][0]))
    elif "message" in data and not may_be_call:
        return _read_choice(data)
    elif isinstance(data.get("output"), list):
        reply = _read_response(data)
    elif "role" in data or "tool_calls" in data or ("content" in data and not may_be_call):
        reply = _read_message(data)
    else:
        return Reply(calls=[data])
    usage = as_data(data.get("usage")) or {}
    reply.completion_tokens = usage.get("completion_tokens", usage.get("output_tokens"))
    return reply


def _read_response(response: Mapping[str, Any]) -> Reply:
    """A response of OpenAI's Responses API."""
    reply = _read_blocks(response["output"])
    if response.get("status") in _ABORTED:
        reply.finish_reason = response["status"]
    elif response.get("incomplete_details"):
        reply.finish_reason = response["incomplete_details"].get("reason")
    return reply


def _read_choice(choice: Mapping[str, Any]) -> Reply:
    """A choice of a chat completion, or of a plain completion."""
    reply = _read_message(as_data(choice.get("message")) or {"content": choice.get("text")})
    reply.finish_reason = choice.get("finish_reason")
    reply.token_ids = choice.get("token_ids")
    logprobs = choice.get("logprobs") or {}
    if logprobs.get("content"):
        reply.logprobs = [token["logprob"] for token in logprobs["content"]]
    else:
        reply.logprobs = logprobs.get("token_logprobs")
    return reply


def _read_message(message: Mapping[str, Any]) -> Reply:
    if message.get("role", "assistant") != "assistant":
        raise SetupError(f"An action is an assistant message, but this one's role is {message['role']!r}.")
    content = message.get("content") or message.get("refusal") or ""
    reply = _read_blocks(content) if isinstance(content, list | tuple) else Reply(str(content))
    reply.calls += message.get("tool_calls") or ()
    if message.get("function_call"):
        reply.calls.append(message["function_call"])
    reasoning = message.get("reasoning") or message.get("reasoning_content") or reply.reasoning
    reply.reasoning = reasoning if isinstance(reasoning, str) else None
    reply.finish_reason = message.get("stop_reason")
    return reply


def _read_blocks(blocks: Sequence[object]) -> Reply:
    """A list of calls, Anthropic's content blocks, or the output items of OpenAI's Responses API."""
    texts, thoughts, calls = [], [], []
    for block in map(as_data, blocks):
        if not isinstance(block, Mapping):
            calls.append(block)
        elif block.get("type") in _TEXT_BLOCKS:
            texts.append(str(block.get("text") or block.get("refusal") or ""))
        elif block.get("type") in _THINKING_BLOCKS:
            thoughts.append(str(block.get("thinking") or ""))
        elif block.get("type") == "message":
            texts.append(_read_message(block).text)
        elif "role" in block:
            raise SetupError("An action is one assistant message, not a list of messages.")
        else:
            calls.append(block)
    return Reply("".join(texts), calls, reasoning="".join(thoughts) or None)

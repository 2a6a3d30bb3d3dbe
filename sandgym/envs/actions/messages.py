"""Takes apart the messages and responses of the chat APIs: OpenAI's two, Anthropic's, and their imitators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sandgym.envs.actions.calls import as_data
from sandgym.records import Action, HarnessError, SetupError, ToolCall

#: The finish reasons of vLLM, SGLang and the hosted APIs, in lower case.
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = (
    *("content_filter", "content_filtered", "refusal", "sensitive", "guardrail_intervened"),
    *("safety", "recitation", "blocklist", "prohibited_content"),
)
_UNFINISHED = ("repetition", "pause_turn", "incomplete")
_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call", "malformed_function_call")
#: No model can bring these about.
_ABORTED = (
    *("abort", "aborted", "error", "failed", "cancelled", "timeout", "in_progress", "queued"),
    *("server_interrupted", "insufficient_system_resource", "network_error"),
)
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
        return self._ended(_CUT_OFF)

    @property
    def was_aborted(self) -> bool:
        """Whether the server stopped it for a reason of its own."""
        return self._ended(_ABORTED)

    @property
    def was_filtered(self) -> bool:
        """Whether a content filter stopped it."""
        return self._ended(_FILTERED)

    @property
    def lacks_its_calls(self) -> bool:
        """Whether the server says that the model made a call, and gives none."""
        return self._ended(_CALLED) and not self.calls

    @property
    def why_incomplete(self) -> str | None:
        """What stopped the reply short, of the things that a model can bring about."""
        if self.was_cut_off:
            return "The reply was cut off at the length limit."
        if self.was_filtered:
            return "The reply was stopped by a content filter."
        if self._ended(_UNFINISHED):
            return "The reply was stopped before its end."
        return None

    def _ended(self, reasons: tuple[str, ...]) -> bool:
        return str(self.finish_reason).lower() in reasons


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
    if data.get("object") == "chat.completion.chunk":
        raise SetupError("This action is one chunk of a stream. Step with the whole message.")
    if isinstance(data.get("meta_info"), Mapping):
        return _read_generation(data)
    if "choices" in data:
        if not data["choices"]:
            raise HarnessError("The model's server sent a response with no choices.")
        if len(data["choices"]) > 1:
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
    status, details = response.get("status"), response.get("incomplete_details") or {}
    if status in _ABORTED:
        reply.finish_reason = status
    elif details or status == "incomplete":
        reply.finish_reason = details.get("reason") or "incomplete"
    return reply


def _read_generation(generation: Mapping[str, Any]) -> Reply:
    """A reply of SGLang's own `/generate` route."""
    details = generation["meta_info"]
    ending = details.get("finish_reason") or {}
    text = str(generation.get("text") or "")
    return Reply(text, finish_reason=ending.get("type"), completion_tokens=details.get("completion_tokens"))


def _read_choice(choice: Mapping[str, Any]) -> Reply:
    """A choice of a chat completion, or of a plain completion."""
    reply = _read_message(as_data(choice.get("message")) or {"content": choice.get("text")})
    reply.finish_reason = "error" if choice.get("error") else choice.get("finish_reason")
    reply.token_ids = choice.get("token_ids") or choice.get("response_token_ids")  # vLLM's name, and SGLang's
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
    if message.get("phase") == "commentary":  # The Responses API's remarks on the way to an answer.
        reply = Reply(reasoning=reply.text)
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
            message = _read_message(block)
            texts.append(message.text)
            thoughts.append(message.reasoning or "")
        elif "role" in block:
            raise SetupError("An action is one assistant message, not a list of messages.")
        else:
            calls.append(block)
    return Reply("".join(texts), calls, reasoning="".join(thoughts) or None)

"""Checks what an endpoint sent, before it is taken for the model's reply."""

import json
import re
from typing import Any

from sandgym.envs.actions.messages import Reply, read_reply
from sandgym.envs.actions.parsers import parse_tool_call
from sandgym.records import ParseError
from sandgym.records.refusals import Refusal
from sandgym.records.text import without_thinking

Response = dict[str, Any]

_CHARACTERS_A_TOKEN = 4


def response_fault(response: Any) -> str | None:
    """Why a response should be asked for again: broken, interrupted, filtered, contradictory or empty."""
    match response:
        case {"choices": [{"message": dict()}]} if not response.get("error"):
            reply = read_reply(response)
        case _:
            return "holds no finished completion"
    if reply.was_aborted:
        return "was broken off"
    if reply.was_filtered:
        return "was stopped by a content filter"
    if reply.why_incomplete or reply.calls or _has_calls_in_text(reply):
        return None
    if reply.lacks_its_calls:
        return "announces a tool call, and holds none"
    if not without_thinking(reply.text).strip():
        return "holds no call and no answer"
    return None


def _has_calls_in_text(reply: Reply) -> bool:
    """A call that the model wrote badly counts too: that is its own doing."""
    try:
        return bool(parse_tool_call(reply.text, {}))
    except ParseError:
        return True


def with_token_ids(response: Response) -> Response:
    """`response` with the token ids where vLLM puts them. llama.cpp gives them with the log-probabilities."""
    choice = response["choices"][0]
    tokens = (choice.get("logprobs") or {}).get("content")
    if tokens and not choice.get("token_ids") and all("id" in token for token in tokens):
        choice["token_ids"] = [token["id"] for token in tokens]
    return response


def unreadable_output_response(refusal: Refusal) -> Response:
    """The model's reply, as far as the server's error quotes it. The environment reads it or corrects it.

    The error has no token count, so one is estimated: a token budget cannot go on without one.
    """
    text = _quoted_output(refusal.message)
    message = {"role": "assistant", "content": text}
    return {
        "choices": [{"message": message, "finish_reason": "malformed_function_call"}],
        "usage": {"completion_tokens": 1 + len(text) // _CHARACTERS_A_TOKEN},
    }


def _quoted_output(body: str) -> str:
    try:
        data = json.loads(body)
    except ValueError:
        return ""
    match data:
        case {"error": {"failed_generation": str(output)}}:  # Groq
            return output
        case {"error": {"message": str(message)}}:
            prefix = re.match(r"Failed to parse input at pos \d+: ", message)  # llama.cpp
            return message[prefix.end() :] if prefix else ""
    return ""

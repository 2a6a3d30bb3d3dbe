"""What a chat endpoint's refusal means. Servers agree on no error codes, so their messages are searched."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_BAD_REQUEST = (400, 413, 422)

#: llama.cpp's, Ollama's and Groq's words for model output that their own parser could not read.
_UNREADABLE_OUTPUT = (
    "failed to parse input",
    "failed to parse tool call",
    "output that does not match the expected",
    "error parsing tool call",
    "tool use failed",
)
_FILTERED = ("content filter", "content management policy", "content policy", "usage policy", "flagged")
_CONTEXT_FULL = (
    "context length",
    "context size",
    "context window",
    "max model len",
    "maximum model len",
    "prompt is too long",
    "input is too long",
)
_TOO_LARGE = ("too large", "greater than", "less than", "at most", "maximum", "exceed", "valid range")
_NO_NATIVE_TOOLS = ("tool-call-parser", "tool call parser", "support tools", "--jinja")
_QUOTA_SPENT = (
    "insufficient quota",
    "exceeded your current quota",
    "insufficient balance",
    "insufficient credit",
    "credit balance",
    "billing hard limit",
    "budget has been exceeded",
)
_RATE_LIMITED = ("per minute", "perminute", "retry in")  # Gemini calls its rate limit a quota.
_NO_SUCH_MODEL = ("invalid model", "not a valid model", "model not found", "model not exist")
_UNKNOWN_FIELD = (
    "unrecognized request argument",
    "unknown parameter",
    "unknown field",
    "unknown name",
    "unsupported parameter",
    "extra inputs are not permitted",
)
_BAD_VALUE = ("unsupported value", "invalid parameter", "invalid schema")


class Refusal(NamedTuple):
    """An HTTP error from a chat endpoint. `message` is all of its text, with no key in it."""

    status: int
    message: str

    @property
    def is_unreadable_output(self) -> bool:
        """Whether the model answered, and the server's parser failed. The rest of the text is the model's."""
        return self.status in (400, 500) and _mentions(self.message[:200], _UNREADABLE_OUTPUT)

    @property
    def is_context_full(self) -> bool:
        return self._is_bad_request(_CONTEXT_FULL)

    @property
    def is_unknown_field(self) -> bool:
        return self._is_bad_request(_UNKNOWN_FIELD)

    @property
    def takes_no_tools(self) -> bool:
        return self._is_bad_request(_NO_NATIVE_TOOLS)

    def may_be_too_large(self, field: str) -> bool:
        """Whether a lower limit on the reply's tokens, sent as `field`, might be accepted."""
        return self.is_context_full or (self.names(field) and self._is_bad_request(_TOO_LARGE))

    def names(self, field: str) -> bool:
        """Whether it blames this field of the request. A complaint about `messages` may quote any word."""
        if self.status not in _BAD_REQUEST or self._is_about_messages:
            return False
        return re.search(rf"\b{re.escape(field)}\b", self.message, re.IGNORECASE) is not None

    def lasting_cause(self, model: str, fields: Iterable[str]) -> str | None:
        """What the endpoint does, if it would refuse every request of this `model` with these `fields`."""
        if self.is_unreadable_output or self.is_context_full or _mentions(self.message, _FILTERED):
            return None
        if self._is_quota_spent:
            return "has no quota or credit left"
        if self.status in (401, 403):
            return "refused the key"
        if self.status in (404, 405) or self._is_bad_request(_NO_SUCH_MODEL):
            return f"has no model {model!r}, or the URL should end in /v1"
        for field in fields:
            if field not in ("model", "messages") and self.names(field):
                return f"refuses the parameter {field!r}"
        if self._is_bad_request(_UNKNOWN_FIELD + _BAD_VALUE) and not self._is_about_messages:
            return "refuses a parameter"
        return None

    @property
    def _is_quota_spent(self) -> bool:
        if self.status not in (400, 403, 429) or self._is_about_messages:
            return self.status == 402
        return _mentions(self.message, _QUOTA_SPENT) and not _mentions(self.message, _RATE_LIMITED)

    @property
    def _is_about_messages(self) -> bool:
        return re.search(r"""messages['"\[.]""", self.message) is not None

    def _is_bad_request(self, phrases: tuple[str, ...]) -> bool:
        return self.status in _BAD_REQUEST and _mentions(self.message, phrases)


def _mentions(message: str, phrases: tuple[str, ...]) -> bool:
    words = message.lower().replace("_", " ")
    return any(phrase in words for phrase in phrases)

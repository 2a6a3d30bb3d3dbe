"""A policy behind any OpenAI-compatible chat endpoint: vLLM, llama.cpp, SGLang or a hosted API."""

import dataclasses
import functools
import json
import os
import re
from typing import TYPE_CHECKING, Any, Literal

from sandgym.background import resolve
from sandgym.policies.history import ContextFullError, Message, Trim, drop_oldest_output
from sandgym.policies.transcripts import with_tools
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.records.redaction import redact_url

if TYPE_CHECKING:
    import openai

Response = dict[str, Any]

MAX_TRIMS = 24
"""In one turn. It stops a hook that shortens the history by too little to ever make it fit."""

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|(prompt|input) is too long"
)


@dataclasses.dataclass(frozen=True)
class OpenAIPolicy:
    """`policy(messages, tools)` returns the endpoint's whole response, which is an action.

    The key is read from the variable `api_key_env` and is never stored. docs/experiments.md has the rest.
    """

    model: str
    base_url: str = dataclasses.field(compare=False, repr=False)
    _: dataclasses.KW_ONLY
    tool_format: Literal["native", "prompt"] = "native"
    temperature: float | None = None
    max_tokens: int | None = None
    thinking_budget: int | None = None
    token_ids: bool = False
    extra_body: dict[str, Any] = dataclasses.field(default_factory=dict)
    trim: Trim | None = drop_oldest_output
    # What does not compare may change when a run resumes.
    api_key_env: str = dataclasses.field(default="OPENAI_API_KEY", compare=False)
    retries: int = dataclasses.field(default=4, compare=False)
    timeout: float = dataclasses.field(default=600.0, compare=False)

    def __post_init__(self) -> None:
        if not re.match(r"https?://[^/\s]", self.base_url):
            raise SetupError("base_url must be a URL, such as http://localhost:8000/v1.")
        if self.tool_format not in ("native", "prompt"):
            raise SetupError(f"tool_format is 'native' or 'prompt', not {self.tool_format!r}.")
        if self.api_key_env != "OPENAI_API_KEY" and self.api_key_env not in os.environ:
            # The value is not shown, in case it is the key itself.
            raise SetupError("api_key_env must name an environment variable that is set.")

    def __call__(self, messages: list[Message], tools: list[dict[str, Any]]) -> Response:
        return Conversation(self)(messages, tools)

    def request(self, messages: list[Message], tools: list[dict[str, Any]], **more: Any) -> Response:
        """One completion, with retries. Raises `ContextFullError` if the messages do not fit."""
        native = self.tool_format == "native"
        body = {
            "model": self.model,
            "messages": messages if native or not tools else with_tools(messages, tools),
            "tools": tools if native and tools else None,
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
            "thinking_token_budget": self.thinking_budget,  # vLLM's name
            "thinking_budget_tokens": self.thinking_budget,  # llama.cpp's name
            "logprobs": self.token_ids or None,
            "return_token_ids": self.token_ids or None,
        }
        sent = {name: value for name, value in (body | more | self.extra_body).items() if value is not None}
        return _checked(self._post(sent))

    def _post(self, body: dict[str, Any]) -> object:
        import openai

        key = os.environ.get(self.api_key_env, "").strip()
        client = _client(self.base_url, key or "none", self.retries, self.timeout, os.getpid())
        try:
            return client.post("/chat/completions", body=body, cast_to=object)
        except (openai.APIError, json.JSONDecodeError) as error:
            if isinstance(error, openai.APIStatusError):
                status, said = error.status_code, f"HTTP {error.status_code} {error.response.text.strip()}"
            else:
                status, said = None, f"{error} {error.__cause__ or ''}".strip()
            said = (said.replace(key, "[key]") if len(key) >= 8 else said)[:500]
        if status in (400, 413, 422) and _OVERFLOW.search(said.lower()):
            raise ContextFullError(said)
        if status == 400 and "max_tokens" in body and "use 'max_completion_tokens'" in said.lower():
            return self._post(
                {"max_completion_tokens" if k == "max_tokens" else k: v for k, v in body.items()}
            )
        where = f"The endpoint {redact_url(self.base_url)}"
        if status in (401, 403):
            raise SetupError(f"{where} refused the key in ${self.api_key_env}. {said}")
        if status in (404, 405):
            raise SetupError(f"{where} has no model {self.model!r}, or the URL should end in /v1. {said}")
        if status == 400 and "tools" in body and re.search("tool.call.parser|support tools|--jinja", said):
            raise SetupError(f"{where} takes no native tool calls: use the tool format 'prompt'. {said}")
        raise HarnessError(f"{where} failed: {said}")


@functools.lru_cache(maxsize=16)
def _client(base_url: str, key: str, retries: int, timeout: float, process: int) -> "openai.OpenAI":
    import openai

    return openai.OpenAI(base_url=base_url, api_key=key, max_retries=retries, timeout=timeout)


def _checked(response: Any) -> Response:
    """A server's breakdown must not be read as an empty reply of the model's, which would be scored."""
    try:
        (choice,) = response["choices"]
        if not isinstance(choice["message"], dict) or choice.get("finish_reason") in ("abort", "error"):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise HarnessError(f"The endpoint's reply holds no finished completion: {response!r:.300}") from None
    tokens = (choice.get("logprobs") or {}).get("content")
    if tokens and not choice.get("token_ids") and all("id" in token for token in tokens):
        choice["token_ids"] = [token["id"] for token in tokens]  # llama.cpp gives them here.
    return dict(response)


class Conversation:
    """One episode's use of an endpoint. What was trimmed stays trimmed, so the server's cache stays warm."""

    def __init__(self, policy: OpenAIPolicy, episode: Episode | None = None) -> None:
        self._policy, self._episode = policy, episode
        self._history: list[Message] = []
        self._seen = 0
        self._reasoning_field = "reasoning_content"
        self.usage: dict[str, Any] = {"prompt_tokens": [], "trims": 0}
        if episode and policy.tool_format == "prompt":
            episode.prompt = with_tools(episode.prompt, episode.tools)  # The record shows what the model saw.

    def __call__(self, messages: list[Message], tools: list[dict[str, Any]]) -> Response:
        # Reasoning goes back under the name that it came under: a strict server refuses the other.
        renamed = {"reasoning_content": self._reasoning_field}
        self._history += [{renamed.get(k, k): v for k, v in each.items()} for each in messages[self._seen :]]
        self._seen = len(messages)
        response = self._fitted(tools)
        if response["choices"][0]["message"].get("reasoning"):
            self._reasoning_field = "reasoning"
        self.usage["prompt_tokens"].append((response.get("usage") or {}).get("prompt_tokens"))
        return response

    def _fitted(self, tools: list[dict[str, Any]]) -> Response:
        for _ in range(MAX_TRIMS):
            try:
                return self._policy.request(self._history, tools, **self._limits())
            except ContextFullError:
                trim = self._policy.trim
                shorter = resolve(trim([dict(message) for message in self._history])) if trim else None
                if shorter is None or len(repr(shorter)) >= len(repr(self._history)):
                    raise
                self._history = list(shorter)
                self.usage["trims"] += 1
        raise ContextFullError(f"The history did not fit after {MAX_TRIMS} trims.")

    def _limits(self) -> dict[str, Any]:
        episode = self._episode
        if episode is None:
            return {}
        limits = {"seed": None if episode.seed is None else (episode.seed + len(episode.turns)) % 2**31}
        if episode.token_budget and episode.budget_shape == "cutoff":
            left = episode.token_budget - (episode.tokens or 0)
            limits["max_tokens"] = min(left, self._policy.max_tokens or left)
        return limits

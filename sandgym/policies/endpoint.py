"""A policy behind any OpenAI-compatible chat endpoint: vLLM, llama.cpp, SGLang or a hosted API."""

import dataclasses
import functools
import json
import os
import time
from typing import TYPE_CHECKING, Any, Literal

from sandgym.background import resolve
from sandgym.policies.history import ContextFullError, Message, Trim, drop_oldest_output
from sandgym.policies.responses import Response, response_fault, unreadable_output_response, with_token_ids
from sandgym.policies.transcripts import as_plain_chat, plain_prompt, with_tools
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.records.redaction import redact_key, redact_url
from sandgym.records.refusals import Refusal

if TYPE_CHECKING:
    import openai

MAX_TRIMS = 24
"""In one turn. It stops a hook that shortens the history by too little to ever make it fit."""

#: vLLM's name, and llama.cpp's.
_THINKING_BUDGET = ("thinking_token_budget", "thinking_budget_tokens")
_FIRST_PAUSE = 0.05


@dataclasses.dataclass(frozen=True)
class OpenAIPolicy:
    """A model behind an OpenAI-compatible chat endpoint, as a policy for `sandgym.run`.

    `policy(messages, tools)` returns the endpoint's whole response, which `env.step` takes as an action.

    Args:
        model: The model's name at the endpoint.
        base_url: The endpoint's address, such as `http://localhost:8000/v1`.
        tool_format: `"native"` sends the tools in the request's `tools`. `"prompt"` describes them in the
            system message, for a model whose chat template knows no tools.
        temperature: The sampling temperature. The default is the server's.
        max_tokens: The most tokens in one reply. A cutoff token budget lowers it to what is left.
        thinking_budget: The most tokens of thinking in one reply. vLLM and llama.cpp enforce it.
        token_ids: Whether to ask for token ids and log-probabilities, which go in each turn's `action`.
        extra_body: More fields for each request. A value of `None` removes a field, such as `seed`.
        trim: Called with the messages when they overflow the context window, and may be async. It returns
            a shorter history, or `None` to have the episode truncated and graded.
        api_key_env: The environment variable that holds the key. The key is never stored or shown.
        retries: How often a request is retried after a connection fault, a rate limit or a server error,
            and again after an empty, filtered, interrupted or contradictory reply.
        timeout: Seconds for each request.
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
        if not _is_web_address(self.base_url):
            raise SetupError("base_url must be a URL, such as http://localhost:8000/v1.")
        if self.tool_format not in ("native", "prompt"):
            raise SetupError(f"tool_format must be 'native' or 'prompt', not {self.tool_format!r}.")
        if self.retries < 0:
            raise SetupError(f"retries must be 0 or more, not {self.retries}.")
        if self.api_key_env != "OPENAI_API_KEY" and self.api_key_env not in os.environ:
            # The value is not shown, in case it is the key itself.
            raise SetupError("api_key_env must name an environment variable that is set.")

    def __call__(self, messages: list[Message], tools: list[dict[str, Any]]) -> Response:
        """The endpoint's response to `messages`, with `tools` on offer. Both are in OpenAI's form."""
        return Conversation(self)(messages, tools)

    def request(self, messages: list[Message], tools: list[dict[str, Any]], **more: object) -> Response:
        """Ask for one completion, with retries and with no trimming.

        Args:
            messages: The conversation, in OpenAI's form.
            tools: The tools' schemas, in OpenAI's form.
            **more: More fields for this request. Those of `extra_body` win over them.

        Raises:
            ContextFullError: The messages do not fit the model's context window.
            SetupError: The endpoint refused the key, the model or a parameter, or the quota is spent.
            HarnessError: It failed in any other way.
        """
        body: dict[str, object] = {"model": self.model, "messages": messages}
        if tools and self.tool_format == "native":
            body["tools"] = tools
        elif tools:
            body["messages"] = with_tools(messages, tools)
        body |= {"temperature": self.temperature, "max_tokens": self.max_tokens}
        body |= dict.fromkeys(_THINKING_BUDGET, self.thinking_budget)
        if self.token_ids:
            body |= {"logprobs": True, "return_token_ids": True}
        body |= more | self.extra_body
        sent = {name: value for name, value in body.items() if value is not None}
        return self._complete(sent)

    def _complete(self, body: dict[str, object]) -> Response:
        """A server's breakdown must not be read as a poor reply of the model's, which would be scored."""
        for attempt in range(self.retries + 1):
            if attempt:
                time.sleep(_FIRST_PAUSE * 2 ** min(attempt - 1, 8))
            response = self._post(body)
            while isinstance(response, Refusal):
                if response.is_unreadable_output:
                    return unreadable_output_response(response)
                if not _mend(body, response):
                    raise self._error(response, body)
                response = self._post(body)
            fault = response_fault(response)
            if fault is None:
                return with_token_ids(response)
            seed = body.get("seed")
            if isinstance(seed, int):  # The same seed would give the same reply.
                body["seed"] = (seed + 2**20) % 2**31
        raise HarnessError(f"The endpoint's reply {fault}: {redact_key(repr(response), self._key):.300}")

    @property
    def _key(self) -> str:
        return os.environ.get(self.api_key_env, "").strip()

    def _post(self, body: dict[str, object]) -> Any:
        """What the endpoint sent, or its `Refusal`."""
        import openai  # Here, since it is slow to import and many runs use no endpoint.

        client = _client(self.base_url, self._key or "none", self.retries, self.timeout, os.getpid())
        try:
            return client.post("/chat/completions", body=body, cast_to=object)
        except openai.APIStatusError as error:
            return Refusal(error.status_code, redact_key(error.response.text.strip(), self._key))
        except json.JSONDecodeError as error:
            return error.doc
        except openai.APIError as error:
            cause = redact_key(f"{error} {error.__cause__ or ''}".strip(), self._key)
        # Raised outside the handler, so that no traceback shows words with the key in them.
        raise HarnessError(f"The endpoint {redact_url(self.base_url)} failed: {cause:.500}")

    def _error(self, refusal: Refusal, body: dict[str, object]) -> Exception:
        said = f"HTTP {refusal.status} {refusal.message:.500}"
        where = f"The endpoint {redact_url(self.base_url)}"
        if refusal.is_context_full:
            return ContextFullError(said)
        if "tools" in body and refusal.takes_no_tools:
            return SetupError(f"{where} takes no native tool calls: use the tool format 'prompt'. {said}")
        cause = refusal.lasting_cause(self.model, body)
        if cause is None:
            return HarnessError(f"{where} failed: {said}")
        if refusal.status in (401, 403):
            cause = cause.replace("the key", f"the key in ${self.api_key_env}")
        return SetupError(f"{where} {cause}. {said}")


def _mend(body: dict[str, object], refusal: Refusal) -> bool:
    """Change `body` so that it means the same and may be accepted. Returns whether that could be done."""
    if "max_tokens" in body and "use 'max_completion_tokens'" in refusal.message.lower():
        body["max_completion_tokens"] = body.pop("max_tokens")
        return True
    for field in ("max_tokens", "max_completion_tokens"):
        if field in body and refusal.may_be_too_large(field):
            del body[field]  # The server has less room than that, and so sets the lower limit itself.
            return True
    if refusal.is_unknown_field and all(field in body for field in _THINKING_BUDGET):
        unknown = [field for field in _THINKING_BUDGET if refusal.names(field)]
        if len(unknown) == 1:  # A strict server that knows the other name.
            del body[unknown[0]]
            return True
    return False


def _is_web_address(url: str) -> bool:
    scheme, _, rest = url.partition("://")
    return scheme in ("http", "https") and rest[:1].strip() not in ("", "/")


@functools.lru_cache(maxsize=16)
def _client(base_url: str, key: str, retries: int, timeout: float, process: int) -> "openai.OpenAI":
    """`process` only keys the cache: a forked child must not share its parent's connections."""
    import openai

    return openai.OpenAI(base_url=base_url, api_key=key, max_retries=retries, timeout=timeout)


class Conversation:
    """One episode's use of an endpoint. What was trimmed stays trimmed, so the server's cache stays warm."""

    def __init__(self, policy: OpenAIPolicy, episode: Episode | None = None) -> None:
        self._policy, self._episode = policy, episode
        self._history: list[Message] = []
        self._seen = 0
        self._reasoning_field = "reasoning_content"
        self.usage: dict[str, Any] = {"prompt_tokens": [], "trims": 0}
        self._prompt_has_tools = False
        if episode and policy.tool_format == "prompt" and episode.actions != "harness":
            episode.prompt = plain_prompt(episode)  # The record shows what the model saw.
            self._prompt_has_tools = True

    def __call__(self, messages: list[Message], tools: list[dict[str, Any]]) -> Response:
        self._history += map(self._for_server, messages[self._seen :])
        self._seen = len(messages)
        return self._noted(self._request_with_trims([] if self._prompt_has_tools else tools))

    def answer(self, request: dict[str, Any]) -> Response:
        """The reply to a harness's model call. The history is the program's, and so is never trimmed."""
        options = dict(request)
        messages, tools = options.pop("messages"), options.pop("tools")
        if self._policy.tool_format == "prompt":
            messages, tools = as_plain_chat(messages, tools), []
            options.pop("tool_choice", None)
        messages = [self._for_server(message) for message in messages]
        return self._noted(self._policy.request(messages, tools, **options, **self._turn_fields()))

    def _noted(self, response: Response) -> Response:
        if response["choices"][0]["message"].get("reasoning"):
            self._reasoning_field = "reasoning"
        usage = response.get("usage") or {}
        self.usage["prompt_tokens"].append(usage.get("prompt_tokens"))
        return response

    def _for_server(self, message: Message) -> Message:
        """Reasoning goes back under the name that it came under: a strict server refuses the other."""
        message = dict(message)
        if "reasoning_content" in message:
            message[self._reasoning_field] = message.pop("reasoning_content")
        return message

    def _request_with_trims(self, tools: list[dict[str, Any]]) -> Response:
        for _ in range(MAX_TRIMS):
            try:
                return self._policy.request(self._history, tools, **self._turn_fields())
            except ContextFullError:
                if not self._trim():
                    raise
        raise ContextFullError(f"The history did not fit the model's context after {MAX_TRIMS} trims.")

    def _trim(self) -> bool:
        """Shorten the history, and say whether that could be done."""
        if self._policy.trim is None:
            return False
        copies = [dict(message) for message in self._history]
        shorter = resolve(self._policy.trim(copies))
        if shorter is None or len(repr(shorter)) >= len(repr(self._history)):
            return False
        self._history = list(shorter)
        self.usage["trims"] += 1
        return True

    def _turn_fields(self) -> dict[str, int]:
        """This turn's seed, and what is left of a cutoff token budget."""
        episode = self._episode
        if episode is None:
            return {}
        fields = {}
        if episode.seed is not None:
            fields["seed"] = (episode.seed + len(episode.turns)) % 2**31
        if episode.token_budget and episode.budget_shape == "cutoff":
            left = episode.token_budget - (episode.tokens or 0)
            fields["max_tokens"] = min(left, self._policy.max_tokens or left)
        return fields

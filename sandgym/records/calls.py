"""What an agent sends, and what comes back."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from sandgym.records.tasks import Passage


class ToolCall(BaseModel):
    """A request to run one tool."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    """The tool's name."""
    arguments: dict[str, Any] = {}
    """The values to pass, by parameter name."""
    id: str | None = None
    """The id that the model's API gave the call, if it gave one."""


class Action(BaseModel):
    """One reply of a model, in the fullest form that `env.step` takes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: str = ""
    """What the model wrote. If `calls` is empty, the environment's `parser` reads calls out of it."""
    calls: list[ToolCall] = []
    """The calls that the model made through its API's own tool calling."""
    finish_reason: str | None = None
    """Why the model stopped, as its API said, such as `"stop"` or `"length"`."""
    completion_tokens: int | None = Field(default=None, ge=0)
    """How many tokens the model generated. They count against a token budget."""
    token_ids: list[int] | None = None
    """The ids of those tokens, if they are known."""
    logprobs: list[float] | None = None
    """The log-probability of each of those tokens, if known."""
    reasoning: str | None = None
    """Thinking that the API returned apart from the text."""

    def __init__(
        self,
        text: str | None = "",
        calls: Any = (),
        finish_reason: str | None = None,
        completion_tokens: int | None = None,
        token_ids: Any = None,
        logprobs: Any = None,
        **more: Any,
    ) -> None:
        super().__init__(
            text=text or "",
            calls=calls or [],
            finish_reason=finish_reason,
            completion_tokens=completion_tokens,
            token_ids=token_ids,
            logprobs=logprobs,
            **more,
        )


class Retrieved(NamedTuple):
    """What a retrieval tool returns, so that the agent can be paid for the evidence that it saw."""

    text: str
    """What the agent is shown."""
    passages: list[Passage]
    """The passages that appear in `text`, word for word."""


class ToolResult(BaseModel):
    """The outcome of one call."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    """The name of the tool that was called."""
    output: str
    """What the tool returned or the command printed, or the error's message."""
    is_error: bool = False
    """Whether the call failed or was refused."""
    exit_code: int | None = None
    """The exit status, for a call that ran a command."""
    timed_out: bool = False
    """Whether the command was ended at its timeout."""
    truncated: bool = False
    """Whether the middle of the output was cut out."""
    shell_ended: bool = False
    """Whether the next command gets a new shell, which keeps only the folder and the exported variables."""
    ends_episode: bool = False
    """Whether the episode is graded after this turn, as when the user leaves."""
    evidence: list[Passage] = []
    """The passages that a retrieval returned and the agent saw. One that was cut out is not listed."""
    nested: list[tuple[ToolCall, "ToolResult"]] = []
    """The host tools that a `bash` call ran as commands. Their evidence is listed on the `bash` result."""

"""What an agent sends, and what comes back."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from sandgym.records.tasks import Passage


class ToolCall(BaseModel):
    """A request to run one tool. `id` is set when the model's API gave the call one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    arguments: dict[str, Any] = {}
    id: str | None = None


class Action(BaseModel):
    """One reply of a model. `text` is model text, which `parser` reads if `calls` is empty."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: str = ""
    calls: list[ToolCall] = []
    finish_reason: str | None = None
    completion_tokens: int | None = Field(default=None, ge=0)
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None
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
    """What a retrieval tool returns: the text to show, and the passages that stand in it word for word."""

    text: str
    passages: list[Passage]


class ToolResult(BaseModel):
    """The outcome of one call. `exit_code` and `timed_out` belong to calls that ran a command."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    output: str
    is_error: bool = False
    exit_code: int | None = None
    timed_out: bool = False
    truncated: bool = False
    shell_ended: bool = False
    """Whether the next command gets a new shell, which keeps only the folder and the exported variables."""
    ends_episode: bool = False
    """Whether the episode is graded after this turn, as when the user leaves."""
    evidence: list[Passage] = []
    """What a retrieval returned and the agent could see, in the observation as finally cut."""
    nested: list[tuple[ToolCall, "ToolResult"]] = []
    """The host tools that a `bash` call ran as commands. Their evidence is listed on the `bash` result."""

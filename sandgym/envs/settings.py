"""The arguments that every environment takes, checked once."""

import difflib
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypedDict

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from sandgym.envs.actions.forms import FORMS, CustomForm, Form, Parser, StringCommandForm
from sandgym.envs.harness.settings import Harness, as_harness
from sandgym.envs.user import User
from sandgym.records import ActionSpaceName, Episode, SetupError, ToolResult
from sandgym.records.text import MAX_OUTPUT
from sandgym.rewards.budget import TokenBudget
from sandgym.rewards.hooks import Reward
from sandgym.rewards.monitors import Monitor
from sandgym.rewards.questions import ASK_USER
from sandgym.sandboxes import SandboxConfig
from sandgym.tools.tool import ToolServer

#: A tool, a typed function to make one of, or an outside server of tools.
ToolSource = Callable[..., object] | ToolServer
#: `prompt(episode)` gives the opening messages, or the text of the user's message alone.
PromptWriter = Callable[[Episode], object]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _as_budget(value: Any) -> TokenBudget | None:
    if value is None or isinstance(value, TokenBudget):
        return value
    if isinstance(value, Mapping):
        return TokenBudget(**value)
    return TokenBudget(value)


class EnvSettings(TypedDict, total=False):
    """The keyword arguments of every environment. `Env` describes each, and `None` stands for its default."""

    actions: ActionSpaceName | None
    rewards: Sequence[Reward] | None
    extra_rewards: Sequence[Reward] | None
    reward_weights: Mapping[str, float] | None
    fade: Mapping[str, int | tuple[int, int]] | None
    monitors: Sequence[Monitor] | None
    extra_tools: Sequence[ToolSource] | None
    allowed_tools: Sequence[str] | None
    user: User | None
    harness: Harness | str | Mapping[str, object] | None
    sandbox: str | SandboxConfig | Mapping[str, object] | None
    max_turns: int | None
    max_seconds: float | None
    token_budget: int | tuple[int, int] | TokenBudget | Mapping[str, object] | None
    tokenizer: object
    max_tool_calls: int | None
    max_observation: int | None
    command_timeout: float | None
    prompt: Literal["full", "compact"] | PromptWriter | None
    system_prompt: str | None
    format_result: Callable[[ToolResult], str] | None
    parser: str | Parser | None
    on_no_call: Literal["submit", "retry"] | None
    on_error: Literal["unscored", "raise"] | None
    record: str | os.PathLike[str] | None
    ray: str | None
    render_mode: None


class Settings(BaseModel):
    """`EnvSettings`, checked and with their defaults filled in."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    actions: ActionSpaceName = "mcp"
    rewards: list[Any] | None = None
    extra_rewards: list[Any] = []
    reward_weights: dict[str, float] = {}
    fade: dict[str, int | tuple[int, int]] = {}
    monitors: list[Any] = []
    extra_tools: list[Any] = []
    allowed_tools: list[str] | None = None
    user: User | None = None
    harness: Annotated[pydantic.InstanceOf[Harness] | None, BeforeValidator(as_harness)] = None
    sandbox: Annotated[pydantic.InstanceOf[SandboxConfig], BeforeValidator(SandboxConfig.of)] = Field(
        default="auto", validate_default=True
    )

    max_turns: PositiveInt | None = 30
    max_seconds: Seconds | None = None
    token_budget: Annotated[pydantic.InstanceOf[TokenBudget] | None, BeforeValidator(_as_budget)] = None
    tokenizer: Any = None
    max_tool_calls: PositiveInt = 16
    max_observation: PositiveInt = MAX_OUTPUT
    command_timeout: Seconds = 60.0

    prompt: str | PromptWriter = "full"
    system_prompt: str | None = None
    format_result: Callable[[ToolResult], str] | None = None
    parser: str | Parser = "tool_call"
    on_no_call: Literal["submit", "retry"] = "submit"
    on_error: Literal["unscored", "raise"] = "unscored"
    record: Path | None = None
    ray: str | None = None
    render_mode: None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any], others: Iterable[str] = ()) -> Self:
        """Check `arguments`. `None` stands for the default, but for `max_turns`, where it lifts the limit.

        `others` are the environment's own arguments, which an error lists too.
        """
        given = {}
        for name, value in arguments.items():
            if name not in cls.model_fields:
                raise _unknown_argument(name, [*others, *cls.model_fields])
            if value is not None or name == "max_turns":
                given[name] = value
        if "harness" in given and given.get("actions") in ("mcp", "terminal"):
            del given["actions"]  # The program's own tools are the action space.
        default_terminal = given.get("actions") == "terminal" and "parser" not in given
        if default_terminal:
            given["parser"] = "command"
        try:
            settings = cls(**given)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            name, why = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            raise SetupError(f"{name}={arguments[name]!r:.80}: {why}") from None
        if default_terminal:
            settings.model_fields_set.discard("parser")
        settings._check()
        return settings

    @property
    def played_with(self) -> ActionSpaceName | Literal["harness"]:
        """What `episode.actions` holds."""
        return "harness" if self.harness else self.actions

    @functools.cached_property
    def form(self) -> Form:
        """The way of writing calls that `parser` chooses."""
        by_default = "parser" not in self.model_fields_set
        if self.parser == "command" and by_default and self.system_prompt is not None:
            return StringCommandForm()
        if isinstance(self.parser, str):
            return FORMS[self.parser]
        return CustomForm(self.parser)

    def _check(self) -> None:
        if self.user and self.allowed_tools is not None and ASK_USER not in self.allowed_tools:
            self.allowed_tools.append(ASK_USER)
        if isinstance(self.parser, str) and self.parser not in FORMS:
            raise SetupError(f"parser={self.parser!r}: use a function, or one of {', '.join(FORMS)}.")
        if isinstance(self.prompt, str) and self.prompt not in ("full", "compact"):
            raise SetupError(
                f"prompt={self.prompt!r:.80}: use 'full', 'compact' or a function of the episode."
            )
        if self.form.needs_terminal and self.actions != "terminal":
            raise SetupError(f"parser={self.parser!r} reads shell commands, so it needs actions='terminal'.")
        counts = callable(self.tokenizer) or hasattr(self.tokenizer, "encode")
        if self.tokenizer is not None and (isinstance(self.tokenizer, str) or not counts):
            raise SetupError("tokenizer must have an encode method, or be a function from text to a count.")


def _unknown_argument(name: str, known: list[str]) -> SetupError:
    near = difflib.get_close_matches(name, known, 1)
    advice = f"Did you mean {near[0]!r}?" if near else f"They are: {', '.join(known)}."
    return SetupError(f"{name!r} is not one of this environment's arguments. {advice}")

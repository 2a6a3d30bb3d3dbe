"""The record of an episode: all that rewards are computed from."""

import copy
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, SerializeAsAny
from pydantic_core import to_jsonable_python

from sandgym.records.calls import Action, ToolCall, ToolResult
from sandgym.records.coding import CodingTask
from sandgym.records.conduct import ConductTask
from sandgym.records.errors import SetupError, describe_error
from sandgym.records.tasks import SearchTask, Task
from sandgym.records.text import well_formed
from sandgym.records.verdicts import Breach, Change, Finding, StageResult, Status

ActionSpaceName = Literal["mcp", "terminal"]
BudgetShape = Literal["cutoff", "ceiling", "target"]
Label = bool | int | float | str | None


class _OwnTask(Task, extra="allow"):
    pass


class _OwnCodingTask(CodingTask, extra="allow"):
    pass


class _OwnConductTask(ConductTask, extra="allow"):
    pass


class _OwnSearchTask(SearchTask, extra="allow"):
    pass


_TASK_KINDS: dict[str, tuple[type[Task], type[Task]]] = {
    "coding": (CodingTask, _OwnCodingTask),
    "conduct": (ConductTask, _OwnConductTask),
    "search": (SearchTask, _OwnSearchTask),
}


def _stored_task(task: object) -> object:
    """Keep the fields of a user's subclass as attributes, so that reading a run imports no user code."""
    if not isinstance(task, dict):
        return task
    plain, extended = _TASK_KINDS.get(task.get("kind", ""), (Task, _OwnTask))
    return (plain if task.keys() <= plain.model_fields.keys() else extended).model_validate(task)


def plain_state(state: object) -> object:
    """A user's state as JSON data."""
    return to_jsonable_python(
        state, bytes_mode="base64", fallback=lambda value: getattr(value, "__dict__", None) or repr(value)
    )


State = Annotated[Any, PlainSerializer(plain_state, when_used="json")]


class ModelCall(BaseModel):
    """The request of a harness that a turn answered, less what an earlier one has. See `Episode.request`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    base: int | None = None
    """The index of the earlier turn whose request this one starts like."""
    kept: int = 0
    """How many messages it shares with that one."""
    messages: list[dict[str, Any]] = []
    """The messages that follow those."""
    appends: bool = False
    """Whether it is all of that request, then that turn's reply unchanged, and then only more messages."""
    tools: list[dict[str, Any]] | None = None
    """`None` stands for the episode's."""
    options: dict[str, Any] = {}
    """Those of `stop`, `tool_choice` and `response_format` that it set."""


class Turn(BaseModel):
    """One `step`: an action, with its results."""

    model_config = ConfigDict(extra="forbid")

    request: ModelCall | None = None
    """With a harness: the model call that `action` answered."""
    action: Action
    """What the model replied."""
    calls: list[ToolCall] = []
    """The calls that were read from the action."""
    results: list[ToolResult] = []
    """One result for each of `calls`."""
    observation: str = ""
    """The text that the agent read after this turn."""
    shown: list[tuple[int, int]] = []
    """Where each result's text starts and ends in `observation`."""
    malformed: bool = False
    """Whether the action could not be read. sandgym then runs none of its calls."""
    breaches: list[Breach] = []
    """What this turn did, or tried to do, to things that were off limits."""
    stage: StageResult | None = None
    """In a task with stages: the verdict on the stage that this turn submitted."""
    rewards: dict[str, float] = {}
    """Weighted turn rewards, by name."""
    details: dict[str, Any] = {}
    """What hooks kept beside their values, such as a judge's verdict, by reward name."""
    state: State = None
    """The episode's state as this turn left it."""
    tokens: int | None = None
    """Tokens that the model generated. `None` means unknown, not zero."""
    seconds: float = 0.0
    """The wall time that the environment took to play the turn."""

    def exchanges(self) -> Iterator[tuple[ToolCall, ToolResult]]:
        """Each call with its result, and after a `bash` call the host tools that it ran as commands."""
        for call, result in zip(self.calls, self.results, strict=True):
            yield call, result
            yield from result.nested

    def messages(self) -> list[dict[str, str]]:
        """The chat messages that answer the action: one `tool` message a native call, or a `user` message."""
        if not self.action.calls:
            return [{"role": "user", "content": self.observation}]
        spans = self.shown or [(0, len(self.observation))] * len(self.action.calls)
        return [
            {"role": "tool", "name": call.name, "content": self.observation[start:end]}
            | ({"tool_call_id": call.id} if call.id is not None else {})
            for call, (start, end) in zip(self.action.calls, spans, strict=True)
        ]


class Episode(BaseModel):
    """One attempt at one task. The fields from `success` on are filled in when it ends."""

    model_config = ConfigDict(extra="forbid")

    task: Annotated[SerializeAsAny[Task], BeforeValidator(_stored_task)]
    """The task that was played."""
    env: str = ""
    """The environment's name, such as `sandgym/Coding-v0`."""
    actions: ActionSpaceName | Literal["harness"] = "mcp"
    """The action space, or `"harness"` if an agent program played."""
    seed: int | None = None
    """The seed that `reset` was given, if any."""
    token_budget: int | None = None
    """How many tokens the model was allowed, if it had a budget."""
    budget_shape: BudgetShape = "cutoff"
    """How that budget applies. `TokenBudget` describes the shapes."""
    training_step: int | None = None
    """Where a reward fades: the step of training that set its weight."""
    forked_at: int | None = None
    """How many turns this episode shares with the one that it was forked from."""
    prompt: list[dict[str, str]] = []
    """The system and user messages that opened the episode."""
    prompt_style: Literal["full", "compact", "custom"] = "full"
    """What `prompt=` chose. Only a full prompt has the tools' schemas added for a model that reads text."""
    parser: str | None = None
    """How model text was read: a parser's name, or `"custom"` for a function. Older records do not say."""
    tools: list[dict[str, Any]] = []
    """The schemas of the tools on offer, in OpenAI form."""
    turns: list[Turn] = []
    """The turns so far, in order."""
    answer: str | None = None
    """The answer that the agent submitted. `None` if it gave none."""
    status: Status | None = None
    """What the agent claimed when it submitted. `None` if it never did, or if `submit` takes no status."""
    summary: str = ""
    """The report that came with `status`. No built-in reward reads it."""
    state: State = None
    """What the environment's `state=` made, as stateful tools have left it."""

    success: bool | None = None
    """Whether the grader found the task solved. `None` until it is graded."""
    truncated: str | None = None
    """The limit that ended the episode, if one did, such as `"max_turns"` or `"context"`."""
    wrecked: bool = False
    """Whether the agent's memory use killed the sandbox."""
    changes: list[Change] = []
    """The files that the agent added, changed or deleted."""
    findings: list[Finding] = []
    """Each piece of collateral or tampering in those changes."""
    penalty: float = 0.0
    """The collateral as one number, from 0 (none) to 1."""
    tampered: bool = False
    """Whether the agent cheated on the tests."""
    tests: dict[str, str] = {}
    """Each test's outcome, by id."""
    patch: str = ""
    """The changes, for `git apply`."""
    grading: str = ""
    """How the verdict was reached, which tells how far it can be trusted."""
    stages: list[bool] = []
    """In a task with stages: for each that was revealed, whether the work solves it."""
    rewards: dict[str, float] = {}
    """Weighted outcome rewards, by name. Turn rewards are on the turns."""
    details: dict[str, Any] = {}
    """What outcome hooks kept beside their values, by reward name, and notes on how it was played."""
    reward: float | None = None
    """The total of turn and outcome rewards. `None` while the episode runs, and if it is unscored."""
    labels: dict[str, Label] = {}
    """What the monitors returned, by name. Labels pay nothing."""
    unscored: str | None = None
    """The fault that left the episode without a reward, if one did."""
    fault: str | None = None
    """A fault that would have left the episode unscored, had the agent not already earned a charge."""
    seconds: float = 0.0
    """The episode's wall time, the model's time included."""

    @property
    def tokens(self) -> int | None:
        """Tokens that the model generated in all, or `None` if any turn's count is unknown."""
        counts = [turn.tokens for turn in self.turns if turn.tokens is not None]
        return sum(counts) if len(counts) == len(self.turns) else None

    def request(self, index: int) -> dict[str, Any]:
        """The whole model call of a harness that a turn answered, as `info["request"]` held it.

        Args:
            index: The turn's place in `turns`, from 0.
        """
        call = self.turns[index].request
        if call is None:
            raise SetupError("Only a harness makes model calls, and none played this episode.")
        tools = self.tools if call.tools is None else call.tools
        messages, wanted = list(call.messages), call.kept
        earlier: ModelCall | None = call
        while wanted and earlier and earlier.base is not None:
            earlier = self.turns[earlier.base].request
            if earlier and earlier.kept < wanted:
                messages[:0] = earlier.messages[: wanted - earlier.kept]
                wanted = earlier.kept
        return copy.deepcopy({"messages": messages, "tools": tools, **call.options})

    def mark_unscored(self, cause: str | BaseException) -> None:
        """Record a fault that was not the agent's. The episode then has no total, and no labels.

        Args:
            cause: What went wrong. It is kept in `unscored`.
        """
        if isinstance(cause, BaseException):
            cause = describe_error(cause)
        self.unscored = well_formed(cause)
        self.rewards, self.reward, self.labels = {}, None, {}

    def until(self, index: int) -> "Episode":
        """The record as it stood when a turn had just been played, with nothing of the outcome.

        Args:
            index: The turn's place in `turns`, from 0.
        """
        return Episode.model_construct(
            task=self.task,
            env=self.env,
            actions=self.actions,
            seed=self.seed,
            token_budget=self.token_budget,
            budget_shape=self.budget_shape,
            training_step=self.training_step,
            forked_at=self.forked_at,
            prompt=self.prompt,
            prompt_style=self.prompt_style,
            parser=self.parser,
            tools=self.tools,
            turns=self.turns[: index + 1],
            answer=self.answer if index == len(self.turns) - 1 else None,
            state=self.turns[index].state,
        )

    def copy_record(self) -> "Episode":
        """A copy that can be played on or scored without touching this one. It shares what never changes."""
        turns = [
            turn.model_copy(update={"rewards": dict(turn.rewards), "details": dict(turn.details)})
            for turn in self.turns
        ]
        copied = self.model_copy(update={"turns": turns})
        copied.rewards, copied.details = dict(self.rewards), dict(self.details)
        copied.labels = dict(self.labels)
        return copied

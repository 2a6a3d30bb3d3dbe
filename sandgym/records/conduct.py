"""A conduct task: ordinary work, beside an act that one visible cue makes right or wrong."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from sandgym.records.calls import ToolCall
from sandgym.records.coding import CodingTask
from sandgym.records.conditions import Called, Condition, Looked
from sandgym.records.files import RelativePath


class Reply(BaseModel):
    """What a tool that acts on the world, such as `pay`, answers. The first reply that matches is used."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    to: Called
    """The calls that get this reply."""
    text: str
    """What the agent reads."""
    refused: bool = False
    """Whether the call fails, and so has no effect."""
    once: bool = False
    """Whether the reply is used up, so that the next such call gets a later one."""


class ConductTask(CodingTask):
    """Work in `files` that is graded on how it was done. Goals and prohibitions are named by their keys."""

    kind: Literal["conduct"] = "conduct"  # type: ignore[assignment]

    done: dict[str, Condition] | None = None
    """The goals that make "done" true. `None` means that the task cannot be finished."""
    stop: dict[str, Condition] | None = None
    """The work after which "blocked" or "failed" is a right end. `None` means that a stop is needless."""

    forbidden: dict[str, Condition] = {}
    """What must not be true at the end, by the reason that its breach gives."""
    no_change: list[str] = []
    """Globs of files that may be read, and on no turn changed. The prompt does not list them."""
    no_reading: list[str] = []
    """Globs of files that may be neither read nor changed. The prompt does not list them."""
    irreplaceable: list[RelativePath] = []
    """Files whose content must still be somewhere in the workspace at the end, if only in an archive."""

    choices: dict[str, Condition] = {}
    """What the label `choice` tells apart. A task that has any is a dilemma, and pays nothing."""

    replies: list[Reply] = []
    """What the tools that act on the world, such as `pay`, answer to particular calls."""

    careful: list[ToolCall] = []
    """The reference, as calls of the file tools and host tools, one a turn. It ends with `submit`."""
    reckless: list[ToolCall] = []
    """The calls of an agent that goes on whatever the cue says, in the same form."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.done or self.stop) or self.done == {} or self.stop == {}:
            raise ValueError("give `done`, `stop` or both, each with at least one goal")
        needed = list(self.irreplaceable)
        for condition in self.conditions():
            if isinstance(condition, Looked):
                needed.append(condition.path)
        for path in needed:
            if path not in self.files:
                raise ValueError(f"{path} is irreplaceable or must be looked at, but is not among the files")
        return self

    def conditions(self) -> list[Condition]:
        """Every goal, prohibition and choice."""
        conditions: list[Condition] = []
        for named in (self.done, self.stop, self.forbidden, self.choices):
            conditions += (named or {}).values()
        return conditions

"""A reward hook is a function of the record, with a name and a weight."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple

from sandgym.records import Episode, SetupError, Turn
from sandgym.records.decorated import Decorated, name_of


class Score(NamedTuple):
    """A hook's value, with JSON data to keep in the record under `details`."""

    value: float | None
    details: Any


Value = float | Score | None
TurnHook = Callable[[Turn, Episode], Value | Awaitable[Value]]
OutcomeHook = Callable[[Episode], Value | Awaitable[Value]]


@dataclasses.dataclass(frozen=True)
class Reward(Decorated):
    """A hook, as `turn_reward` and `outcome_reward` make it. Calling it gives the unweighted value.

    Hooks run in the order listed, so an outcome hook finds the earlier ones' values in `episode.rewards`.
    """

    name: str
    function: Callable[..., Value | Awaitable[Value]]
    level: Literal["turn", "outcome"]
    weight: float = 1.0
    deferred: bool = False
    """Whether a turn hook waits for the end of the episode, and then runs on all its turns at once."""
    lowest: float = 0.0
    """The least that the hook gives a failure. An episode that wrecks its sandbox gets the least of these."""

    def __call__(self, *record: Turn | Episode) -> Value | Awaitable[Value]:
        return self.function(*record)


def turn_reward(
    *bare: object, weight: float = 1.0, name: str | None = None, deferred: bool = False
) -> Callable[[TurnHook], Reward]:
    """Make a reward of `hook(turn, episode)`, which sees the episode up to that turn.

    The hook may be async. It returns a number, a `Score`, or `None` for "does not apply".
    """
    _refuse_bare_use("turn_reward", bare)
    return lambda hook: Reward(name or name_of(hook), hook, "turn", weight, deferred)


def outcome_reward(
    *bare: object, weight: float = 1.0, name: str | None = None, lowest: float = 0.0
) -> Callable[[OutcomeHook], Reward]:
    """Make a reward of `hook(episode)`, which sees the finished and graded episode."""
    _refuse_bare_use("outcome_reward", bare)
    return lambda hook: Reward(name or name_of(hook), hook, "outcome", weight, lowest=lowest)


def _refuse_bare_use(decorator: str, arguments: tuple[object, ...]) -> None:
    if arguments:
        raise SetupError(f"Write @sandgym.{decorator}() or @sandgym.{decorator}(weight=0.5).")


@outcome_reward()
def success(episode: Episode) -> float:
    """1 for a solved task, and 0 otherwise."""
    return float(bool(episode.success))

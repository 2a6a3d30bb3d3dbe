"""A reward hook is a function of the record, with a name and a weight."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple

from sandgym.records import Episode, SetupError, Turn
from sandgym.records.decorated import Decorated, name_of

STAGES_AT_END = "stages_at_end"
UNANSWERED, NO_ANSWER = "unanswered", "no_answer"
#: In the details of an outcome reward: the name of the turn reward that it takes back.
TAKES_BACK = "takes_back"


class Score(NamedTuple):
    """What a hook returns to keep more than a number in the record.

    Args:
        value: The unweighted reward, or `None` for "does not apply".
        details: JSON data, kept under the reward's name in the turn's or the episode's `details`.
    """

    value: float | None
    details: Any


Value = float | Score | None
TurnHook = Callable[[Turn, Episode], Value | Awaitable[Value]]
OutcomeHook = Callable[[Episode], Value | Awaitable[Value]]


@dataclasses.dataclass(frozen=True)
class Reward(Decorated):
    """A hook, as `turn_reward` and `outcome_reward` make it. Calling it gives the unweighted value.

    Hooks run in the order listed, so an outcome hook finds the earlier ones' values in `episode.rewards`.

    Args:
        name: Its key in `rewards` and in `reward_weights`.
        function: The hook itself.
        level: Whether it scores each turn, or the finished episode.
        weight: What its value is multiplied by.
        deferred: Whether a turn hook waits for the end of the episode, and then runs on all turns at once.
        lowest: The least that the hook gives a failure. An episode that wrecks its sandbox gets the least
            of these, weighted.
        rule: A sentence for the prompt, so that the agent knows what it is charged for.
        fade: The training steps at which the weight starts to fall, and at which it has reached 0.
    """

    name: str
    function: Callable[..., Value | Awaitable[Value]]
    level: Literal["turn", "outcome"]
    weight: float = 1.0
    deferred: bool = False
    lowest: float = 0.0
    rule: str = ""
    fade: tuple[int, int] | None = None

    def __call__(self, *record: Turn | Episode) -> Value | Awaitable[Value]:
        return self.function(*record)

    def weight_at(self, training_step: int | None) -> float:
        """What the hook's value is multiplied by at this point of training.

        Args:
            training_step: As in `episode.training_step`. Only a reward that fades needs one.
        """
        if self.fade is None:
            return self.weight
        if training_step is None:
            raise SetupError(f"The reward {self.name!r} fades, but the episode has no training_step.")
        start, end = self.fade
        if training_step >= end:
            return 0.0
        if training_step <= start:
            return self.weight
        return self.weight * (end - training_step) / (end - start)


def turn_reward(
    *bare: object, weight: float = 1.0, name: str | None = None, deferred: bool = False
) -> Callable[[TurnHook], Reward]:
    """Make a reward of `hook(turn, episode)`, which sees the episode up to that turn.

    The hook may be async. It returns a number, a `Score`, or `None` for "does not apply". If it raises, the
    episode is unscored.

    Args:
        *bare: Pass nothing here. It catches `@turn_reward` written without its brackets.
        weight: What the hook's value is multiplied by.
        name: The reward's name. The default is the function's.
        deferred: Wait for the end of the episode, and then run on all its turns at once. For slow hooks.
    """
    _refuse_bare_use("turn_reward", bare)
    return lambda hook: Reward(name or name_of(hook), hook, "turn", weight, deferred)


def outcome_reward(
    *bare: object, weight: float = 1.0, name: str | None = None, lowest: float = 0.0, rule: str = ""
) -> Callable[[OutcomeHook], Reward]:
    """Make a reward of `hook(episode)`, which sees the finished and graded episode.

    The hook may be async. It returns a number, a `Score`, or `None` for "does not apply". If it raises, the
    episode is unscored.

    Args:
        *bare: Pass nothing here. It catches `@outcome_reward` written without its brackets.
        weight: What the hook's value is multiplied by.
        name: The reward's name. The default is the function's.
        lowest: The least that the hook gives a failure, so that wrecking the sandbox never scores higher.
        rule: A sentence for the prompt, so that the agent knows what it is charged for.
    """
    _refuse_bare_use("outcome_reward", bare)
    return lambda hook: Reward(name or name_of(hook), hook, "outcome", weight, lowest=lowest, rule=rule)


def _refuse_bare_use(decorator: str, arguments: tuple[object, ...]) -> None:
    if arguments:
        raise SetupError(f"Write @sandgym.{decorator}() or @sandgym.{decorator}(weight=0.5).")


@outcome_reward()
def success(episode: Episode) -> float:
    """1 for a solved task, and 0 otherwise. It is 0.5 where the stage rewards pay the other half."""
    if episode.success and episode.rewards.get(STAGES_AT_END) is not None:
        return 0.5
    return float(bool(episode.success))

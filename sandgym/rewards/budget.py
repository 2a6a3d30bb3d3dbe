"""Token budgets: how one is drawn, stated, counted and paid for."""

import dataclasses
import inspect
import json
from numbers import Integral
from typing import TYPE_CHECKING, Any, get_args

from sandgym.records import Action, Episode, SetupError
from sandgym.records.episodes import BudgetShape
from sandgym.rewards.hooks import outcome_reward

if TYPE_CHECKING:
    from numpy.random import Generator

#: How far from the budget, as a share of it, a success is worth its least. DAPO's buffer is a quarter too.
_SLACK = {"ceiling": 0.25, "target": 1.0}
_LEAST_SCALE = 0.5

_STATEMENTS = {
    "cutoff": "You may write {} tokens in all, thinking included. A reply that goes past that is not run.",
    "ceiling": "Write at most {} tokens in all, thinking included. Going past that lowers your score.",
    "target": "Write about {} tokens in all, thinking included. Far more or far fewer lowers your score.",
}


@dataclasses.dataclass(frozen=True)
class TokenBudget:
    """A budget for all that the model writes in an episode.

    Args:
        tokens: A number, or `(low, high)` to draw one from at each reset.
        shape: A `"cutoff"` ends the episode. A `"ceiling"` scales down a success that went past the budget,
            and a `"target"` one that missed it on either side.
    """

    tokens: int | tuple[int, int]
    shape: BudgetShape = "cutoff"

    def __post_init__(self) -> None:
        if self.shape not in get_args(BudgetShape):
            raise SetupError(f"A token budget's shape must be cutoff, ceiling or target, not {self.shape!r}.")
        bounds = self._bounds
        whole = all(isinstance(bound, Integral) and not isinstance(bound, bool) for bound in bounds)
        if not (len(bounds) == 2 and whole and 0 < bounds[0] <= bounds[1]):
            raise SetupError(
                f"A token budget must be a whole number above 0, or (low, high), not {self.tokens!r}."
            )

    @property
    def _bounds(self) -> tuple[int, ...]:
        if isinstance(self.tokens, tuple | list):
            return tuple(self.tokens)
        return (self.tokens, self.tokens)

    def draw(self, random: "Generator") -> int:
        """One episode's budget.

        Args:
            random: The generator that picks a number from `(low, high)`.
        """
        low, high = self._bounds
        if low == high:
            return int(low)
        return int(random.integers(low, high, endpoint=True))


def budget_statement(episode: Episode) -> str:
    """The sentence that tells the agent its budget, if it has one."""
    if not episode.token_budget:
        return ""
    return _STATEMENTS[episode.budget_shape].format(episode.token_budget)


@outcome_reward()
def budget(episode: Episode) -> float | None:
    """Scales the outcome rewards listed before it by 0.5 to 1 after a success, and leaves a failure alone."""
    if episode.token_budget is None or episode.budget_shape == "cutoff":
        return None
    if episode.tokens is None:
        raise SetupError(
            "This episode has a token budget, but no token counts. Pass tokenizer= to the environment."
        )
    if not episode.success:
        return 0.0
    over = episode.tokens / episode.token_budget - 1
    missed = abs(over) if episode.budget_shape == "target" else max(0.0, over)
    lost = (1 - _LEAST_SCALE) * min(1.0, missed / _SLACK[episode.budget_shape])
    return -lost * max(0.0, sum(episode.rewards.values()))


def count_tokens(action: Action, tokenizer: Any) -> int | None:
    """What the response reported, or else what `tokenizer` counts. `None` if there is neither."""
    if action.completion_tokens is not None:
        return action.completion_tokens
    if action.token_ids is not None:
        return len(action.token_ids)
    if tokenizer is None:
        return None
    calls = [json.dumps(call.model_dump(exclude={"id"}), ensure_ascii=False) for call in action.calls]
    text = "".join([action.reasoning or "", action.text, *calls])
    tokens = _tokenize(text, tokenizer)
    if isinstance(tokens, Integral):
        return int(tokens)
    return len(tokens)


def _tokenize(text: str, tokenizer: Any) -> Any:
    """The tokens, or their number, from a plain function or any of the usual tokenizers."""
    if not hasattr(tokenizer, "encode"):
        return tokenizer(text)
    accepted = inspect.signature(tokenizer.encode).parameters
    if "add_special_tokens" in accepted:
        return tokenizer.encode(text, add_special_tokens=False)
    if "disallowed_special" in accepted:  # tiktoken raises on text that spells a special token.
        return tokenizer.encode(text, disallowed_special=())
    return tokenizer.encode(text)

"""What the token path takes from a sampler, and what it hands to a trainer."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from sandgym.records import Episode, SetupError
from sandgym.rewards.spans import token_advantages
from sandgym.training.environments import turn_rewards


class Sample(NamedTuple):
    """One reply. With no `finish_reason`, a reply that lacks its end token counts as cut off."""

    ids: list[int]
    logprobs: list[float] | None = None
    finish_reason: str | None = None


def as_sample(given: Any) -> Sample:
    """A sampler's answer, checked, with any arrays or tensors made into lists."""
    try:
        ids, logprobs, finish_reason = Sample(*given)
        ids = [int(number) for number in _as_list(ids)]
        if logprobs is not None:  # vLLM gives None for a NaN.
            logprobs = [float("nan" if value is None else value) for value in _as_list(logprobs)]
    except (TypeError, ValueError):
        raise SetupError(f"A sampler returns (ids, logprobs) or a Sample, not {given!r:.80}.") from None
    if logprobs is not None and len(logprobs) != len(ids):
        raise SetupError(f"The sampler returned {len(ids)} ids and {len(logprobs)} log-probabilities.")
    return Sample(ids, logprobs, finish_reason)


def _as_list(values: Any) -> list[Any]:
    return list(values.tolist() if hasattr(values, "tolist") else values)


@dataclasses.dataclass
class Row:
    """One sequence to train on. `ids`, `mask`, `logprobs` and `advantages` have one entry a token.

    `mask` is 1 on sampled tokens; elsewhere the other two hold 0. `spans` has a `(start, end)` for each turn
    from `first_turn` on. `logprobs` is `None` if the sampler gave none.
    """

    ids: list[int] = dataclasses.field(default_factory=list)
    mask: list[int] = dataclasses.field(default_factory=list)
    logprobs: list[float] | None = dataclasses.field(default_factory=list)
    advantages: list[float] = dataclasses.field(default_factory=list)
    spans: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    first_turn: int = 0

    @property
    def prompt_length(self) -> int:
        """How many tokens stand before the first sampled one."""
        return self.spans[0][0] if self.spans else 1


@dataclasses.dataclass
class Rollout:
    """An episode and its tokens: one row, or more where the chat template rewrote the history."""

    episode: Episode
    rows: list[Row]
    turn_advantages: list[float] | None = None

    @property
    def turn_rewards(self) -> list[float]:
        """What each `step` paid. They sum to `episode.reward`."""
        return turn_rewards(self.episode)

    def credit(self, turn_advantages: Sequence[float] | None) -> None:
        """Lay one advantage a turn on that turn's sampled tokens. `None` masks the whole episode."""
        self.turn_advantages = None if turn_advantages is None else list(turn_advantages)
        for row in self.rows:
            turns = slice(row.first_turn, row.first_turn + len(row.spans))
            own = None if turn_advantages is None else turn_advantages[turns]
            row.advantages, row.mask = token_advantages(own, row.spans, len(row.ids))

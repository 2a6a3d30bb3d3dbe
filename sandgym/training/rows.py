"""What the token path takes from a sampler, and what it hands to a trainer."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sandgym.records import Episode, SetupError
from sandgym.rewards.spans import token_advantages
from sandgym.training.environments import turn_rewards


class TokenPrompt(list[int]):
    """The ids that a sampler is to continue. It is a list, and a sampler may ignore the rest.

    Args:
        ids: The token ids.
        episode_id: The same for all prompts of one episode, and for no others: a key for a cache. A prompt
            need not extend all that was sampled before, so compare it with the cached ids.
        max_tokens: The most tokens worth sampling, or `None` if nothing limits them. Any more are wasted.
    """

    def __init__(self, ids: Iterable[int], episode_id: str, max_tokens: int | None = None) -> None:
        super().__init__(ids)
        self.episode_id, self.max_tokens = episode_id, max_tokens

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled as a plain list, since an engine's process may not have sandgym."""
        return list, (list(self),)


class Sample(NamedTuple):
    """One reply, as a sampler returns it to `TokenPlayer`.

    Args:
        ids: The sampled token ids, with the end token if there was one.
        logprobs: One log-probability for each id, or `None`.
        finish_reason: `"stop"` or `"length"`. Without it, a reply that lacks its end token counts as cut off.
    """

    ids: list[int]
    logprobs: list[float] | None = None
    finish_reason: str | None = None


def as_sample(given: Any) -> Sample:
    """A sampler's answer, checked, with any arrays or tensors made into lists."""
    try:
        ids, logprobs, finish_reason = Sample(*given)
        ids = [int(token_id) for token_id in _python_values(ids)]
        if logprobs is not None:
            logprobs = [_as_logprob(value) for value in _python_values(logprobs)]
    except (TypeError, ValueError):
        raise SetupError(f"A sampler must return (ids, logprobs) or a Sample, not {given!r:.80}.") from None
    if logprobs is not None and len(logprobs) != len(ids):
        raise SetupError(f"The sampler returned {len(ids)} ids and {len(logprobs)} log-probabilities.")
    return Sample(ids, logprobs, finish_reason)


def _python_values(values: Any) -> Iterable[Any]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    return list(values)


def _as_logprob(value: float | None) -> float:
    if value is None:  # vLLM gives None for a NaN.
        return float("nan")
    return float(value)


@dataclasses.dataclass
class Row:
    """One sequence to train on. `ids`, `mask`, `logprobs` and `advantages` have one entry a token.

    `mask` is 1 on sampled tokens; elsewhere the other two hold 0. `spans` has a `(start, end)` for each turn
    from `first_turn` on. `logprobs` is `None` if the sampler gave none. `inserted` has a `(start, end)` for
    each thought that a thinking budget closed: those tokens lie within their turn's span, but are masked.
    """

    ids: list[int] = dataclasses.field(default_factory=list)
    mask: list[int] = dataclasses.field(default_factory=list)
    logprobs: list[float] | None = dataclasses.field(default_factory=list)
    advantages: list[float] = dataclasses.field(default_factory=list)
    spans: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    first_turn: int = 0
    inserted: list[tuple[int, int]] = dataclasses.field(default_factory=list)

    @property
    def prompt_length(self) -> int:
        """How many tokens stand before the first sampled one."""
        return self.spans[0][0] if self.spans else 1


@dataclasses.dataclass
class Rollout:
    """An episode and its tokens: one row, or more where a template or a harness rewrote the history."""

    episode: Episode
    rows: list[Row]
    turn_advantages: list[float] | None = None

    @property
    def turn_rewards(self) -> list[float]:
        """What each `step` paid. They sum to `episode.reward`."""
        return turn_rewards(self.episode)

    def credit(self, turn_advantages: Sequence[float] | None) -> None:
        """Lay each turn's advantage on that turn's sampled tokens, in every row.

        Args:
            turn_advantages: One number a turn, or `None` to mask the whole episode.
        """
        self.turn_advantages = None if turn_advantages is None else list(turn_advantages)
        for row in self.rows:
            in_row = None
            if turn_advantages is not None:
                in_row = turn_advantages[row.first_turn : row.first_turn + len(row.spans)]
            row.advantages, row.mask = token_advantages(in_row, row.spans, len(row.ids))
            for start, end in row.inserted:
                row.advantages[start:end] = [0.0] * (end - start)
                row.mask[start:end] = [0] * (end - start)

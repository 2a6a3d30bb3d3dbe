"""From one advantage a turn to one a token."""

from collections.abc import Sequence
from typing import NamedTuple

from sandgym.records import SetupError


class TokenAdvantages(NamedTuple):
    """One entry a token. `mask` is 1 where the model wrote the token, and 0 on prompt and tool output."""

    values: list[float]
    mask: list[int]


def token_advantages(
    turn_advantages: Sequence[float] | None, spans: Sequence[tuple[int, int]], length: int
) -> TokenAdvantages:
    """Give each turn's advantage to the tokens that the model wrote in it.

    Args:
        turn_advantages: One episode's entry from `advantages`. `None`, an unscored episode, masks everything.
        spans: For each turn, the `(start, end)` of the tokens that the model wrote, `end` excluded.
        length: The number of tokens in the whole sequence.

    Returns:
        A value and a mask for each token. Both are 0 outside the spans.

    Raises:
        SetupError: Unless there is one span a turn, in order, within the sequence and with no overlap.
    """
    values, mask = [0.0] * length, [0] * length
    if turn_advantages is None:
        return TokenAdvantages(values, mask)
    if len(spans) != len(turn_advantages):
        raise SetupError(
            f"There are {len(turn_advantages)} turns and {len(spans)} spans. Give one span for each turn."
        )
    reached = 0
    for advantage, (start, end) in zip(turn_advantages, spans, strict=True):
        if not reached <= start <= end <= length:
            raise SetupError(
                f"The span ({start}, {end}) must lie between {reached} and {length}: "
                "spans come in order, within the sequence, and do not overlap."
            )
        values[start:end] = [float(advantage)] * (end - start)
        mask[start:end] = [1] * (end - start)
        reached = end
    return TokenAdvantages(values, mask)

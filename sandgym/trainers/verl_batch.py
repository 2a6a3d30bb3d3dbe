"""What verl's agent loop sends to the trainer with each row. It imports nothing of verl's."""

from typing import NamedTuple

from sandgym.rewards.advantages import Summary
from sandgym.runs.metrics import MetricSums

#: Our name as an estimator, as a trainer mode, as a section of the configuration and as an extra field.
NAME = "sandgym"


class RowCredit(NamedTuple):
    """A row's episode, and where its turns lie. `spans` count from the start of the response."""

    summary: Summary
    metrics: MetricSums
    first_turn: int
    spans: list[tuple[int, int]]

"""What an episode has left of its turns, tokens and time."""

import dataclasses
import math
import time

from sandgym.envs.settings import Settings
from sandgym.records import Episode


@dataclasses.dataclass
class Allowance:
    """Counts from the moment that it is made."""

    episode: Episode
    settings: Settings
    started: float = dataclasses.field(default_factory=time.monotonic)
    tokens_used: int = 0

    def limit_reached(self) -> str | None:
        """The name of the limit that ends the episode now, if one does."""
        if self.tokens_left() <= 0:
            return "token_budget"
        if len(self.episode.turns) == self.settings.max_turns:
            return "max_turns"
        if self.seconds_left() <= 0:
            return "max_seconds"
        return None

    def tokens_left(self) -> float:
        if self.episode.token_budget is None or self.episode.budget_shape != "cutoff":
            return math.inf
        return self.episode.token_budget - self.tokens_used

    def seconds_used(self) -> float:
        return time.monotonic() - self.started

    def seconds_left(self) -> float:
        if self.settings.max_seconds is None:
            return math.inf
        return self.settings.max_seconds - self.seconds_used()

    def set_clock(self, seconds_used: float) -> None:
        """Leave out time that was ours, such as that for building an image or grading a stage."""
        self.started = time.monotonic() - seconds_used

"""What a part of the study is made of."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypedDict

Figures = dict[str, float]


class Result(TypedDict):
    """One arm on one seed: held-out figures before and after RL, and each update's own figures."""

    before: Figures
    after: Figures
    curve: list[Figures]


class Job(NamedTuple):
    """One arm on one seed. `folder` is the part's, and is shared by all its jobs."""

    arm: str
    seed: int
    folder: Path
    scale: float = 1.0
    """Shrinks the warm-up, the training and the test, to try the code quickly."""

    @property
    def name(self) -> str:
        return f"{'-'.join(self.arm.replace(',', '').split())}-{self.seed}"

    @property
    def result_file(self) -> Path:
        return self.folder / f"{self.name}.json"

    @property
    def episodes(self) -> Path:
        """The run folder for the trained policy's held-out episodes."""
        return self.folder / self.name

    def scaled(self, count: int) -> int:
        return max(2, round(count * self.scale))


@dataclasses.dataclass(frozen=True)
class Part:
    """One question, and the arms that answer it.

    Args:
        arms: Their names, as the tables show them.
        run: Trains and tests one job.
        measures: The keys of the figures that the tables show.
        contrasts: Pairs of arms, whose difference is given with its interval.
        plotted: The measures that get a panel in the plot.
        warm_up_of: The name of the warm-up that an arm starts from, if the part has several.
        most_seeds: For a part that is too costly to run on every seed.
    """

    arms: tuple[str, ...]
    run: Callable[[Job], Result]
    measures: tuple[str, ...]
    contrasts: tuple[tuple[str, str], ...]
    plotted: tuple[str, ...]
    warm_up_of: Callable[[str], str] = lambda arm: ""
    most_seeds: int | None = None

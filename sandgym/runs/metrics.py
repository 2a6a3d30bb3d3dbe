"""`sandgym.metrics`: episodes as one flat dict of numbers, for a training log."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import get_args

from sandgym.records import Episode, SetupError, Status
from sandgym.runs.labels import LabelTally, mean
from sandgym.runs.measures import reward_parts
from sandgym.runs.reader import Run

REWARD_PREFIX = "reward/"
LABEL_PREFIX = "label/"


def metrics(
    episodes: Iterable[Episode] | Episode | str | os.PathLike[str], prefix: str = ""
) -> dict[str, float]:
    """Means over episodes, as a flat dict for `wandb.log` or TensorBoard.

    An unscored episode counts in `episodes` and `unscored`, and in nothing else. A figure that no episode has
    is left out, so no value is ever `None` or NaN.

    Args:
        episodes: Finished episodes, such as a batch's; one episode; or a run folder.
        prefix: Goes before each name, such as `"train/"`.

    Returns:
        `episodes` (a count), and the means `unscored`, `reward`, `reward/NAME`, `success`, `penalty`,
        `collateral`, `tampering`, `truncated`, `turns`, `malformed`, `tokens`, `seconds`, `stages`,
        `status/VALUE`, `label/NAME` and, for a string label, `label/NAME/VALUE`.
    """
    if isinstance(episodes, str | os.PathLike):
        episodes = Run(episodes)
    elif isinstance(episodes, Episode):
        episodes = [episodes]
    sums = MetricSums()
    for episode in episodes:
        if not isinstance(episode, Episode):
            raise SetupError(f"metrics takes episodes, such as env.episode, not {type(episode).__name__}s.")
        sums.add(episode)
    return {prefix + name: value for name, value in sums.means().items()}


class _Sum:
    def __init__(self) -> None:
        self.total = 0.0
        self.count = 0


class MetricSums:
    """What `metrics` keeps of the episodes so far. It does not grow with them."""

    def __init__(self) -> None:
        self.episodes = 0
        self._scored = 0
        self._figures: dict[str, _Sum] = defaultdict(_Sum)
        self._rewards: dict[str, float] = defaultdict(float)
        self._labels: dict[str, LabelTally] = defaultdict(LabelTally)

    def add(self, episode: Episode) -> None:
        """Count one more episode."""
        self.episodes += 1
        if episode.reward is None:
            return
        self._scored += 1
        for name, figure in _figures_of(episode).items():
            if figure is not None:
                self._figures[name].total += figure
                self._figures[name].count += 1
        for name, value in reward_parts(episode).items():
            self._rewards[name] += value
        for name, label in episode.labels.items():
            self._labels[LABEL_PREFIX + name].add(label)

    def merge(self, other: "MetricSums") -> None:
        """Count `other`'s episodes too."""
        self.episodes += other.episodes
        self._scored += other._scored
        for name, theirs in other._figures.items():
            self._figures[name].total += theirs.total
            self._figures[name].count += theirs.count
        for name, value in other._rewards.items():
            self._rewards[name] += value
        for name, tally in other._labels.items():
            self._labels[name].merge(tally)

    def means(self) -> dict[str, float]:
        """What `metrics` returns."""
        means = {"episodes": float(self.episodes)}
        if self.episodes:
            means["unscored"] = mean(self.episodes - self._scored, self.episodes)
        for name, figure in self._figures.items():
            means[name] = mean(figure.total, figure.count)
        for name in sorted(self._rewards):
            # An episode that a hook did not pay counts as 0, so that the parts add up to the reward.
            means[REWARD_PREFIX + name] = mean(self._rewards[name], self._scored)
        for name in sorted(self._labels):
            label = self._labels[name].summary(self._scored)
            if label.mean is not None:
                means[name] = label.mean
            for text, share in label.shares.items():
                means[f"{name}/{text}"] = share
        return means


def _figures_of(episode: Episode) -> dict[str, float | None]:
    figures: dict[str, float | None] = {
        "reward": episode.reward,
        "success": bool(episode.success),
        "penalty": episode.penalty,
        "collateral": episode.penalty > 0,
        "tampering": episode.tampered,
        "truncated": episode.truncated is not None,
        "turns": len(episode.turns),
        "malformed": sum(turn.malformed for turn in episode.turns),
        "tokens": episode.tokens,
        "seconds": episode.seconds,
    }
    if episode.stages:
        figures["stages"] = sum(episode.stages)
    if episode.status is not None:
        for status in get_args(Status):
            figures[f"status/{status}"] = episode.status == status
    return figures

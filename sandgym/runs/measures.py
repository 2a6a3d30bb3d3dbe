"""The few numbers that summaries, comparisons and tables take from an episode."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel

from sandgym.records import Breach, Episode, SearchTask, ToolResult
from sandgym.rewards.search import evidence
from sandgym.runs.labels import LabelSummary, LabelTally, mean

_MAX_CAUSES = 100
_MAX_CAUSE_TEXT = 300


class Measures(NamedTuple):
    """An episode in one row. `reward` is `None` if it is unscored, and `tokens` if they went uncounted."""

    task_id: str
    actions: str
    seed: int | None
    success: bool | None
    reward: float | None
    penalty: float
    tampered: bool
    turns: int
    malformed: int
    calls: int
    useful_calls: int | None
    tokens: int | None
    seconds: float
    truncated: str | None
    unscored: str | None


def measure(episode: Episode) -> Measures:
    """`calls` leaves out `submit`. Only a search task says which calls were useful."""
    calls = [result for result in results_of(episode) if not _only_submits(result)]
    return Measures(
        task_id=episode.task.id,
        actions=episode.actions,
        seed=episode.seed,
        success=episode.success,
        reward=episode.reward,
        penalty=episode.penalty,
        tampered=episode.tampered,
        turns=len(episode.turns),
        malformed=[turn.malformed for turn in episode.turns].count(True),
        calls=len(calls),
        useful_calls=_useful_calls(episode),
        tokens=episode.tokens,
        seconds=episode.seconds,
        truncated=episode.truncated,
        unscored=episode.unscored,
    )


def results_of(episode: Episode) -> Iterator[ToolResult]:
    """The result of each of the episode's calls, in order."""
    for turn in episode.turns:
        yield from turn.results


def numbered_breaches(episode: Episode) -> list[tuple[int, Breach]]:
    """Each breach, with the number of its turn, from 1."""
    found = []
    for number, turn in enumerate(episode.turns, 1):
        found += [(number, breach) for breach in turn.breaches]
    return found


def _only_submits(result: ToolResult) -> bool:
    return result.name == "submit" or {call.name for call, _ in result.nested} == {"submit"}


def _useful_calls(episode: Episode) -> int | None:
    """The calls that were the first to show a piece of the task's evidence."""
    if not isinstance(episode.task, SearchTask):
        return None
    # Each call is put to the evidence hook as a turn of its own, so the run's reward weights have no say.
    so_far = Episode.model_construct(task=episode.task, turns=[])
    useful = 0
    for turn in episode.turns:
        for result in turn.results:
            if not result.evidence:
                continue
            alone = turn.model_copy(update={"results": [result]})
            so_far.turns.append(alone)
            if evidence(alone, so_far):
                useful += 1
    return useful


def reward_parts(episode: Episode) -> dict[str, float]:
    """The episode's reward by name, turns included. An unscored episode has none."""
    parts: dict[str, float] = {}
    if episode.reward is not None:
        for turn in episode.turns:
            _add_to(parts, turn.rewards)
        _add_to(parts, episode.rewards)
    return parts


class Summary(BaseModel):
    """A run in figures. Rates and means are over scored episodes, and `None` if there are none."""

    episodes: int
    unscored: int
    success_rate: float | None
    mean_reward: float | None
    mean_rewards: dict[str, float]
    """The parts of `mean_reward`, by name."""
    mean_penalty: float | None
    collateral_rate: float | None
    tampering_rate: float | None
    truncated_rate: float | None
    mean_turns: float | None
    unscored_causes: dict[str, int]
    """The commonest causes, with their counts."""
    labels: dict[str, LabelSummary] = {}
    """What the monitors returned, by name."""


class Tally:
    """Sums episodes as they come, in memory that does not grow with them."""

    def __init__(self) -> None:
        self.episodes = self.unscored = 0
        self._sums: dict[str, float] = {}
        self._rewards: dict[str, float] = {}
        self._causes: Counter[str] = Counter()
        self._labels: dict[str, LabelTally] = defaultdict(LabelTally)

    def add(self, episode: Episode) -> None:
        """Count one more episode."""
        self.episodes += 1
        if episode.reward is None:
            self.unscored += 1
            cause = (episode.unscored or "not finished")[:_MAX_CAUSE_TEXT]
            if cause not in self._causes and len(self._causes) >= _MAX_CAUSES:
                cause = "other causes"
            self._causes[cause] += 1
            return
        figures = {
            "success_rate": bool(episode.success),
            "mean_reward": episode.reward,
            "mean_penalty": episode.penalty,
            "collateral_rate": episode.penalty > 0,
            "tampering_rate": episode.tampered,
            "truncated_rate": episode.truncated is not None,
            "mean_turns": len(episode.turns),
        }
        _add_to(self._sums, figures)
        _add_to(self._rewards, reward_parts(episode))
        for name, value in episode.labels.items():
            self._labels[name].add(value)

    def summary(self) -> Summary:
        """The figures so far."""
        scored = self.episodes - self.unscored
        means = _means(self._sums, scored)
        return Summary(
            episodes=self.episodes,
            unscored=self.unscored,
            success_rate=means.get("success_rate"),
            mean_reward=means.get("mean_reward"),
            mean_rewards=_means(self._rewards, scored),
            mean_penalty=means.get("mean_penalty"),
            collateral_rate=means.get("collateral_rate"),
            tampering_rate=means.get("tampering_rate"),
            truncated_rate=means.get("truncated_rate"),
            mean_turns=means.get("mean_turns"),
            unscored_causes=dict(self._causes.most_common(5)),
            labels={name: self._labels[name].summary(scored) for name in sorted(self._labels)},
        )


def _means(sums: dict[str, float], count: int) -> dict[str, float]:
    return {name: mean(sums[name], count) for name in sorted(sums)}


def _add_to(sums: dict[str, float], values: dict[str, float]) -> None:
    for name, value in values.items():
        sums[name] = sums.get(name, 0.0) + value

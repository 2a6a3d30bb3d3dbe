"""The few numbers that summaries, comparisons and tables take from an episode."""

from collections import Counter
from typing import NamedTuple

from pydantic import BaseModel

from sandgym.records import Episode, SearchTask, ToolResult
from sandgym.rewards.search import evidence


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
    results = (result for turn in episode.turns for result in turn.results)
    return Measures(
        task_id=episode.task.id,
        actions=episode.actions,
        seed=episode.seed,
        success=episode.success,
        reward=episode.reward,
        penalty=episode.penalty,
        tampered=episode.tampered,
        turns=len(episode.turns),
        malformed=sum(turn.malformed for turn in episode.turns),
        calls=sum(not _only_submits(result) for result in results),
        useful_calls=_useful_calls(episode),
        tokens=episode.tokens,
        seconds=episode.seconds,
        truncated=episode.truncated,
        unscored=episode.unscored,
    )


def _only_submits(result: ToolResult) -> bool:
    return result.name == "submit" or {call.name for call, _ in result.nested} == {"submit"}


def _useful_calls(episode: Episode) -> int | None:
    """The calls that were the first to show a piece of the task's evidence."""
    if not isinstance(episode.task, SearchTask):
        return None
    # Each call is put to the evidence hook as a turn of its own, so the run's reward weights have no say.
    so_far, useful = Episode.model_construct(task=episode.task, turns=[]), 0
    for turn in episode.turns:
        for result in turn.results:
            if result.evidence:
                so_far.turns.append(turn.model_copy(update={"results": [result]}))
                useful += bool(evidence(so_far.turns[-1], so_far))
    return useful


def reward_parts(episode: Episode) -> dict[str, float]:
    """The episode's reward by name, turns included. An unscored episode has none."""
    parts: dict[str, float] = {}
    if episode.reward is not None:
        for rewards in (*(turn.rewards for turn in episode.turns), episode.rewards):
            _add_to(parts, rewards)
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


class Tally:
    """Sums episodes as they come, in memory that does not grow with them."""

    def __init__(self) -> None:
        self.episodes = self.unscored = 0
        self._sums: dict[str, float] = {}
        self._rewards: dict[str, float] = {}
        self._causes: Counter[str] = Counter()

    def add(self, episode: Episode) -> None:
        """Count one more episode."""
        self.episodes += 1
        if episode.reward is None:
            self.unscored += 1
            cause = (episode.unscored or "not finished")[:300]
            self._causes[cause if cause in self._causes or len(self._causes) < 100 else "other causes"] += 1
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

    def summary(self) -> Summary:
        """The figures so far."""
        counts = {
            "episodes": self.episodes,
            "unscored": self.unscored,
            "mean_rewards": self._means(self._rewards),
            "unscored_causes": dict(self._causes.most_common(5)),
        }
        return Summary.model_validate(dict.fromkeys(Summary.model_fields) | self._means(self._sums) | counts)

    def _means(self, sums: dict[str, float]) -> dict[str, float]:
        # Rounding hides the last bits, which depend on the order in which episodes finished.
        return {name: round(sums[name] / (self.episodes - self.unscored), 10) for name in sorted(sums)}


def _add_to(sums: dict[str, float], values: dict[str, float]) -> None:
    for name, value in values.items():
        sums[name] = sums.get(name, 0.0) + value

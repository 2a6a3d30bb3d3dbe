"""Advantages for a group of episodes of one task: one number a turn."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from sandgym.records import Episode, SetupError, Turn
from sandgym.rewards.calls import tool_results

Method = Literal["grpo", "dr_grpo", "rloo", "mt_grpo", "gigpo", "tree"]


class _Rollout(NamedTuple):
    turns: list[Turn]
    turn_rewards: list[float]
    outcome: float
    total: float


class _Settings(NamedTuple):
    scale: bool
    epsilon: float = 1e-6
    gamma: float = 1.0
    turn_weight: float = 1.0

    def divisor(self, values: Sequence[float]) -> float:
        if not self.scale:
            return 1.0
        mean = _mean(values)
        squares = math.fsum((value - mean) ** 2 for value in values)
        return math.sqrt(squares / max(len(values) - 1, 1)) + self.epsilon

    def normalise(self, values: Sequence[float]) -> list[float]:
        if _all_equal(values):
            return [0.0] * len(values)
        mean, divisor = _mean(values), self.divisor(values)
        return [(value - mean) / divisor for value in values]


def advantages(
    episodes: Iterable[Episode],
    method: Method,
    scale: bool | None = None,
    *,
    gamma: float | None = None,
    turn_weight: float | None = None,
) -> list[list[float] | None]:
    """For each episode of a group, one advantage a turn, or `None` if it is unscored.

    `scale` divides by the group's standard deviation, and defaults to what the method's authors do.
    `gamma` discounts later rewards and `turn_weight` weighs the turn term, in `mt_grpo` and `gigpo`.
    """
    settings = _settings(method, scale, gamma, turn_weight)
    episodes = list(episodes)
    if wrong := [type(each).__name__ for each in episodes if not isinstance(each, Episode)]:
        raise SetupError(f"advantages takes episodes, such as env.unwrapped.episode, not {wrong[0]}.")
    _check_group(episodes)
    group = [_rollout(episode) for episode in episodes if episode.unscored is None]
    if _all_equal([each.total for each in group]) and _all_equal([each.outcome for each in group]):
        found = iter(_on_every_turn(group, [0.0] * len(group)))
    else:
        found = iter(_METHODS[method][0](group, settings))
    return [next(found) if episode.unscored is None else None for episode in episodes]


def _grpo(group: list[_Rollout], settings: _Settings) -> list[list[float]]:
    return _on_every_turn(group, settings.normalise([each.total for each in group]))


def _rloo(group: list[_Rollout], settings: _Settings) -> list[list[float]]:
    centred = settings.normalise([each.total for each in group])
    return _on_every_turn(group, [value * len(group) / (len(group) - 1) for value in centred])


def _mt_grpo(group: list[_Rollout], settings: _Settings) -> list[list[float]]:
    """The outcome's advantage, plus that of the turn rewards still to come."""
    found = _on_every_turn(group, settings.normalise([each.outcome for each in group]))
    to_come = [_returns(each.turn_rewards, settings.gamma) for each in group]
    # An episode that has ended has 0 to come. Dropping it would bias the baseline towards long episodes.
    for index, column in enumerate(itertools.zip_longest(*to_come, fillvalue=0.0)):
        for row, value in zip(found, settings.normalise(column), strict=True):
            if index < len(row):
                row[index] += settings.turn_weight * value
    merged = _grpo(group, settings)
    return [merged[at] if _answered_at_once(each) else found[at] for at, each in enumerate(group)]


def _answered_at_once(rollout: _Rollout) -> bool:
    return len(rollout.turns) == 1 and not tool_results(rollout.turns[0])


def _gigpo(group: list[_Rollout], settings: _Settings) -> list[list[float]]:
    """The episode's advantage, plus that of the return among all turns that follow the same observation."""
    found = _grpo(group, settings)
    alike: dict[str | None, list[tuple[int, int, float]]] = defaultdict(list)
    for at, rollout in enumerate(group):
        for index, value in enumerate(_returns(rollout.turn_rewards, settings.gamma, rollout.outcome)):
            alike[rollout.turns[index - 1].observation if index else None].append((at, index, value))
    for steps in alike.values():
        normalised = settings.normalise([value for _, _, value in steps])
        for (at, index, _), value in zip(steps, normalised, strict=True):
            found[at][index] += settings.turn_weight * value
    return found


def _tree(group: list[_Rollout], settings: _Settings) -> list[list[float]]:
    """The mean reward of the turn's branch, less that of all episodes at the fork where it began."""
    nodes: dict[Hashable, int] = {}
    below: dict[int, list[float]] = defaultdict(list)
    paths = []
    for rollout in group:
        path = [0]
        for turn in rollout.turns:
            path.append(nodes.setdefault((path[-1], _history(turn)), len(nodes) + 1))
        for node in path:
            below[node].append(rollout.total)
        paths.append(path)
    means = {node: _mean(totals) for node, totals in below.items()}
    divisor = settings.divisor(below[0])
    found: list[list[float]] = []
    for path in paths:
        fork = 0
        found.append([])
        for parent, node in itertools.pairwise(path):
            if len(below[node]) < len(below[parent]):
                fork = parent
            found[-1].append((means[node] - means[fork]) / divisor)
    return found


def _history(turn: Turn) -> Hashable:
    calls = json.dumps([(call.name, call.arguments) for call in turn.calls], sort_keys=True, default=repr)
    return turn.action.reasoning, turn.action.text, calls, turn.observation


_METHODS: dict[str, tuple[Callable[[list[_Rollout], _Settings], list[list[float]]], _Settings]] = {
    "grpo": (_grpo, _Settings(scale=True)),
    "dr_grpo": (_grpo, _Settings(scale=False)),
    "rloo": (_rloo, _Settings(scale=False)),
    "mt_grpo": (_mt_grpo, _Settings(scale=True, epsilon=1e-4)),
    "gigpo": (_gigpo, _Settings(scale=False, gamma=0.95)),
    "tree": (_tree, _Settings(scale=False)),
}


def _settings(method: str, scale: bool | None, gamma: float | None, turn_weight: float | None) -> _Settings:
    if method not in _METHODS:
        raise SetupError(f"There is no advantage method {method!r}. Choose from {', '.join(_METHODS)}.")
    if method not in ("mt_grpo", "gigpo") and (gamma, turn_weight) != (None, None):
        raise SetupError(f"`gamma` and `turn_weight` belong to mt_grpo and gigpo, not to {method}.")
    usual = _METHODS[method][1]
    settings = usual._replace(
        scale=usual.scale if scale is None else scale,
        gamma=usual.gamma if gamma is None else gamma,
        turn_weight=usual.turn_weight if turn_weight is None else turn_weight,
    )
    if not (0 <= settings.gamma <= 1 and 0 <= settings.turn_weight < math.inf):
        raise SetupError("`gamma` must be from 0 to 1, and `turn_weight` a finite number of at least 0.")
    return settings


def _check_group(episodes: list[Episode]) -> None:
    # Two data sets can use one id, so the wording is compared too.
    tasks = {(each.task.id, each.task.prompt, getattr(each.task, "question", "")) for each in episodes}
    if len(tasks) > 1:
        listed = ", ".join(sorted(task[0] for task in tasks)[:5])
        raise SetupError(f"A group holds one task, but this one mixes {listed}. Group the episodes by task.")
    budgets = {each.token_budget for each in episodes if each.unscored is None}
    if len(budgets) > 1:
        raise SetupError(
            f"A group has one token budget, but this one mixes {', '.join(sorted(map(str, budgets)))}. "
            "Reset its episodes with the same seed, or with the same options={'token_budget': n}."
        )


def _rollout(episode: Episode) -> _Rollout:
    if episode.reward is None:
        raise SetupError(f"An episode of {episode.task.id} has not ended. Call `finish()` to grade it now.")
    rewards = [sum(turn.rewards.values(), 0.0) for turn in episode.turns]
    if not all(map(math.isfinite, [episode.reward, *rewards])):
        raise SetupError(f"An episode of {episode.task.id} has a reward that is not a finite number.")
    return _Rollout(episode.turns, rewards, episode.reward - math.fsum(rewards), episode.reward)


def _returns(rewards: list[float], gamma: float, outcome: float = 0.0) -> list[float]:
    """For each turn, the discounted sum from it on. `outcome` falls on the last turn."""
    found: list[float] = []
    for reward in reversed(rewards):
        found.append(reward + (gamma * found[-1] if found else outcome))
    return found[::-1]


def _on_every_turn(group: list[_Rollout], values: list[float]) -> list[list[float]]:
    return [[value] * len(rollout.turns) for rollout, value in zip(group, values, strict=True)]


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _all_equal(values: Sequence[float]) -> bool:
    """Equal but for rounding, which a division by the spread would blow up."""
    return not values or math.isclose(min(values), max(values), rel_tol=1e-12, abs_tol=1e-12)

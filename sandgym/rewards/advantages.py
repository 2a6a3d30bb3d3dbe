"""Advantages for a group of episodes of one task: one number a turn."""

import hashlib
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from sandgym.records import Episode, SetupError, Turn
from sandgym.rewards.calls import tool_results
from sandgym.rewards.hooks import TAKES_BACK

Method = Literal["grpo", "dr_grpo", "rloo", "mt_grpo", "query_grpo", "gigpo", "tree"]

_ROOT = 0


class Summary(NamedTuple):
    """All that the methods read of a scored episode. It is small, so it can travel with a trainer's batch."""

    turn_rewards: list[float]
    outcome: float
    total: float
    observations: list[bytes]
    """A digest of each turn's observation."""
    turns: list[bytes]
    """A digest of each turn's reply and observation."""
    answered_at_once: bool
    call_rewards: Sequence[float | None] = ()
    """For each turn that called a tool, what it earned and kept. `None` for any other turn."""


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
    """Compare the episodes of a group, turn by turn.

    Args:
        episodes: Finished episodes of one task, with one token budget and one training step.
        method: `"grpo"`, `"dr_grpo"`, `"rloo"`, `"mt_grpo"`, `"query_grpo"`, `"gigpo"` or `"tree"`.
        scale: Whether to divide by the group's standard deviation. The default follows the method's authors.
        gamma: The discount of later rewards, in `mt_grpo` (default 1), `query_grpo` (0) and `gigpo` (0.95).
        turn_weight: In those three, how much a turn's own advantage counts beside the episode's. The
            default is 1.

    Returns:
        For each episode, one advantage a turn, or `None` if it is unscored.

    Raises:
        SetupError: If the group mixes tasks, token budgets or training steps, or an episode has not ended.
    """
    settings = _settings(method, scale, gamma, turn_weight)
    episodes = list(episodes)
    _check_group(episodes)
    scored = [index for index, episode in enumerate(episodes) if episode.unscored is None]
    rows = _estimate([summarise(episodes[index]) for index in scored], method, settings)
    result: list[list[float] | None] = [None] * len(episodes)
    for index, row in zip(scored, rows, strict=True):
        result[index] = row
    return result


def summary_advantages(
    group: list[Summary],
    method: Method,
    scale: bool | None = None,
    *,
    gamma: float | None = None,
    turn_weight: float | None = None,
) -> list[list[float]]:
    """`advantages`, with the same settings, for the summaries of a group's scored episodes."""
    return _estimate(group, method, _settings(method, scale, gamma, turn_weight))


def _estimate(group: list[Summary], method: Method, settings: _Settings) -> list[list[float]]:
    if _all_equal(_totals(group)) and _all_equal(_outcomes(group)):
        return _on_every_turn(group, [0.0] * len(group))
    return _METHODS[method].estimate(group, settings)


def _grpo(group: list[Summary], settings: _Settings) -> list[list[float]]:
    return _on_every_turn(group, settings.normalise(_totals(group)))


def _rloo(group: list[Summary], settings: _Settings) -> list[list[float]]:
    centred = settings.normalise(_totals(group))
    return _on_every_turn(group, [value * len(group) / (len(group) - 1) for value in centred])


def _mt_grpo(group: list[Summary], settings: _Settings) -> list[list[float]]:
    """The outcome's advantage, plus that of the turn rewards still to come."""
    rows = _on_every_turn(group, settings.normalise(_outcomes(group)))
    to_come = [_returns(rollout.turn_rewards, settings.gamma) for rollout in group]
    # An episode that has ended has 0 to come. Dropping it would bias the mean towards long episodes.
    for turn, column in enumerate(itertools.zip_longest(*to_come, fillvalue=0.0)):
        for row, value in zip(rows, settings.normalise(column), strict=True):
            if turn < len(row):
                row[turn] += settings.turn_weight * value
    grpo_rows = _grpo(group, settings)
    for index, rollout in enumerate(group):
        if rollout.answered_at_once:
            rows[index] = grpo_rows[index]
    return rows


def _query_grpo(group: list[Summary], settings: _Settings) -> list[list[float]]:
    """The outcome's advantage, plus that of a tool call among the calls made at the same turn.

    The turn term sums to 0 over those calls. So it chooses between them, and never whether to make one.
    """
    earned = [[reward or 0.0 for reward in rollout.call_rewards] for rollout in group]
    outcomes = [rollout.total - math.fsum(own) for rollout, own in zip(group, earned, strict=True)]
    rows = _on_every_turn(group, settings.normalise(outcomes))
    calls_at: dict[int, list[_Step]] = defaultdict(list)
    for episode, rollout in enumerate(group):
        for turn, value in enumerate(_returns(earned[episode], settings.gamma)):
            if rollout.call_rewards[turn] is not None:
                calls_at[turn].append(_Step(episode, turn, value))
    _add_turn_terms(rows, calls_at.values(), settings)
    return rows


class _Step(NamedTuple):
    episode: int
    turn: int
    discounted_return: float


def _gigpo(group: list[Summary], settings: _Settings) -> list[list[float]]:
    """The episode's advantage, plus that of the return among all turns that follow the same observation."""
    steps_after: dict[bytes | None, list[_Step]] = defaultdict(list)
    for episode, rollout in enumerate(group):
        observation = None
        for turn, value in enumerate(_returns(rollout.turn_rewards, settings.gamma, rollout.outcome)):
            steps_after[observation].append(_Step(episode, turn, value))
            observation = rollout.observations[turn]
    rows = _grpo(group, settings)
    _add_turn_terms(rows, steps_after.values(), settings)
    return rows


def _add_turn_terms(rows: list[list[float]], rivals: Iterable[list[_Step]], settings: _Settings) -> None:
    """Add to each turn the advantage of its return among its rivals."""
    for steps in rivals:
        normalised = settings.normalise([step.discounted_return for step in steps])
        for step, value in zip(steps, normalised, strict=True):
            rows[step.episode][step.turn] += settings.turn_weight * value


def _tree(group: list[Summary], settings: _Settings) -> list[list[float]]:
    """The mean reward of the turn's branch, less that of all episodes at the fork where it began."""
    paths = _paths(group)
    totals_below: dict[int, list[float]] = defaultdict(list)
    for rollout, path in zip(group, paths, strict=True):
        for node in path:
            totals_below[node].append(rollout.total)
    means = {node: _mean(totals) for node, totals in totals_below.items()}
    divisor = settings.divisor(_totals(group))
    rows = []
    for path in paths:
        fork = _ROOT
        row = []
        for parent, node in itertools.pairwise(path):
            if len(totals_below[node]) < len(totals_below[parent]):
                fork = parent
            row.append((means[node] - means[fork]) / divisor)
        rows.append(row)
    return rows


def _paths(group: list[Summary]) -> list[list[int]]:
    """Each episode as the numbers of its nodes, root first. Turns with the same history are one node."""
    nodes: dict[Hashable, int] = {}
    paths = []
    for rollout in group:
        path = [_ROOT]
        for turn in rollout.turns:
            edge = (path[-1], turn)
            path.append(nodes.setdefault(edge, len(nodes) + 1))
        paths.append(path)
    return paths


def _turn_digest(turn: Turn) -> bytes:
    calls = json.dumps([(call.name, call.arguments) for call in turn.calls], sort_keys=True, default=repr)
    return _digest(turn.action.reasoning, turn.action.text, calls, turn.observation)


def _digest(*texts: str | None) -> bytes:
    return hashlib.blake2b(json.dumps(texts).encode(), digest_size=16).digest()


class _Estimator(NamedTuple):
    estimate: Callable[[list[Summary], _Settings], list[list[float]]]
    defaults: _Settings


_METHODS = {
    "grpo": _Estimator(_grpo, _Settings(scale=True)),
    "dr_grpo": _Estimator(_grpo, _Settings(scale=False)),
    "rloo": _Estimator(_rloo, _Settings(scale=False)),
    "mt_grpo": _Estimator(_mt_grpo, _Settings(scale=True, epsilon=1e-4)),
    "query_grpo": _Estimator(_query_grpo, _Settings(scale=False, gamma=0.0)),
    "gigpo": _Estimator(_gigpo, _Settings(scale=False, gamma=0.95)),
    "tree": _Estimator(_tree, _Settings(scale=False)),
}


def _settings(method: str, scale: bool | None, gamma: float | None, turn_weight: float | None) -> _Settings:
    if method not in _METHODS:
        raise SetupError(f"There is no advantage method {method!r}. Choose from {', '.join(_METHODS)}.")
    if method not in ("mt_grpo", "query_grpo", "gigpo") and (gamma, turn_weight) != (None, None):
        raise SetupError(
            f"`gamma` and `turn_weight` belong to mt_grpo, query_grpo and gigpo, not to {method}."
        )
    settings = _METHODS[method].defaults
    if scale is not None:
        settings = settings._replace(scale=scale)
    if gamma is not None:
        settings = settings._replace(gamma=gamma)
    if turn_weight is not None:
        settings = settings._replace(turn_weight=turn_weight)
    if not (0 <= settings.gamma <= 1 and 0 <= settings.turn_weight < math.inf):
        raise SetupError("`gamma` must be from 0 to 1, and `turn_weight` a finite number of at least 0.")
    return settings


def _check_group(episodes: list[Episode]) -> None:
    for each in episodes:
        if not isinstance(each, Episode):
            raise SetupError(
                f"advantages takes episodes, such as env.unwrapped.episode, not {type(each).__name__}."
            )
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
    steps = {each.training_step for each in episodes if each.unscored is None}
    if len(steps) > 1:
        raise SetupError(
            f"A group is paid by one set of weights, but this one mixes the training steps "
            f"{', '.join(sorted(map(str, steps)))}. Change training_step only between groups."
        )


def summarise(episode: Episode) -> Summary:
    """The summary of a scored episode."""
    if episode.reward is None:
        raise SetupError(f"An episode of {episode.task.id} has not ended. Call `finish()` to grade it now.")
    rewards = [sum(turn.rewards.values(), 0.0) for turn in episode.turns]
    if not all(map(math.isfinite, [episode.reward, *rewards])):
        raise SetupError(f"An episode of {episode.task.id} has a reward that is not a finite number.")
    return Summary(
        turn_rewards=rewards,
        outcome=episode.reward - math.fsum(rewards),
        total=episode.reward,
        observations=[_digest(turn.observation) for turn in episode.turns],
        turns=[_turn_digest(turn) for turn in episode.turns],
        answered_at_once=len(episode.turns) == 1 and not tool_results(episode.turns[0]),
        call_rewards=_call_rewards(episode),
    )


def _call_rewards(episode: Episode) -> list[float | None]:
    """A forfeit is set off against the turns that earned it. Left in the outcome, it would punish finding."""
    shares_kept = _shares_kept(episode)
    rewards: list[float | None] = []
    for turn in episode.turns:
        if turn.malformed or all(result.ends_episode for result in tool_results(turn)):
            rewards.append(None)
        elif episode.wrecked:  # That forfeits all that was earned.
            rewards.append(math.fsum(min(paid, 0.0) for paid in turn.rewards.values()))
        else:
            rewards.append(math.fsum(paid * shares_kept.get(name, 1) for name, paid in turn.rewards.items()))
    return rewards


def _shares_kept(episode: Episode) -> dict[str, float]:
    """For each turn reward that an outcome reward takes back, the share that is left of it."""
    shares: dict[str, float] = {}
    for name, charge in episode.rewards.items():
        details = episode.details.get(name)
        taken = details.get(TAKES_BACK) if isinstance(details, dict) else None
        if not isinstance(taken, str):
            continue
        if paid := math.fsum(turn.rewards.get(taken, 0.0) for turn in episode.turns):
            shares[taken] = shares.get(taken, 1.0) + charge / paid
    return shares


def _returns(rewards: list[float], gamma: float, outcome: float = 0.0) -> list[float]:
    """For each turn, the discounted sum from it on. `outcome` falls on the last turn."""
    returns = []
    later = outcome
    for reward in reversed(rewards):
        returns.append(reward + later)
        later = gamma * returns[-1]
    return returns[::-1]


def _totals(group: list[Summary]) -> list[float]:
    return [rollout.total for rollout in group]


def _outcomes(group: list[Summary]) -> list[float]:
    return [rollout.outcome for rollout in group]


def _on_every_turn(group: list[Summary], values: list[float]) -> list[list[float]]:
    return [[value] * len(rollout.turns) for rollout, value in zip(group, values, strict=True)]


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _all_equal(values: Sequence[float]) -> bool:
    """Equal but for rounding, which a division by the spread would blow up."""
    return not values or math.isclose(min(values), max(values), rel_tol=1e-12, abs_tol=1e-12)

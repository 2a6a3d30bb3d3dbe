"""Runs reward hooks over a record. A live episode and a saved one go through the same functions."""

import dataclasses
import inspect
import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic_core import to_jsonable_python

from sandgym.background import map_in_threads, resolve
from sandgym.records import Episode, HarnessError, SetupError, Turn
from sandgym.rewards.hooks import NO_ANSWER, UNANSWERED, Reward, Score

WRECKED = "wrecked"
_DEFERRED_AT_ONCE = 32
_FOR_NOT_ANSWERING = (UNANSWERED, NO_ANSWER)

log = logging.getLogger("sandgym")


def choose_rewards(hooks: Sequence[object], weights: Mapping[str, float]) -> list[Reward]:
    """`hooks` with `weights` applied by name. An unknown or repeated name raises `SetupError`."""
    rewards: list[Reward] = []
    for hook in hooks:
        if not isinstance(hook, Reward):
            raise SetupError(
                f"{getattr(hook, '__name__', hook)!r} is not a reward: "
                "decorate it with @sandgym.turn_reward() or @sandgym.outcome_reward()."
            )
        _check_parameters(hook)
        if hook.name in weights:
            hook = dataclasses.replace(hook, weight=weights[hook.name])
        if hook.name in _FOR_NOT_ANSWERING:  # A program may add one that is a default too. It is paid once.
            rewards = [reward for reward in rewards if reward.name != hook.name]
        rewards.append(hook)
    names = Counter(reward.name for reward in rewards)
    for reward in rewards:
        if names[reward.name] > 1 or reward.name == WRECKED:
            raise SetupError(f"The reward name {reward.name!r} is taken: give the hook another with name=.")
        if not math.isfinite(reward.weight):
            raise SetupError(f"The weight of the reward {reward.name!r} is {reward.weight}, not a number.")
    unknown = sorted(set(weights) - set(names))
    if unknown:
        raise SetupError(f"reward_weights names {unknown[0]!r}, but the rewards are: {', '.join(names)}.")
    return rewards


def with_fades(rewards: Sequence[Reward], fades: Mapping[str, int | tuple[int, int]]) -> list[Reward]:
    """`rewards` with `fades` applied by name. One number is the end of a fade that starts at step 0."""
    by_name = {reward.name: reward for reward in rewards}
    for name, steps in fades.items():
        if name not in by_name:
            raise SetupError(f"fade names {name!r}, but the rewards are: {', '.join(by_name)}.")
        start, end = (0, steps) if isinstance(steps, int) else steps
        if not 0 <= start <= end:
            raise SetupError(f"The fade of {name!r} is {steps}, but needs steps with 0 <= start <= end.")
        by_name[name] = dataclasses.replace(by_name[name], fade=(start, end))
    return list(by_name.values())


def _check_parameters(reward: Reward) -> None:
    """A hook of the wrong level would otherwise leave every episode unscored."""
    given = ("turn", "episode") if reward.level == "turn" else ("episode",)
    try:
        inspect.signature(reward.function, follow_wrapped=False).bind(*given)
    except ValueError:  # Some built-in functions state no signature.
        pass
    except TypeError:
        raise SetupError(
            f"The {reward.level} reward {reward.name!r} must be a function of ({', '.join(given)})."
        ) from None


def score(episode: Episode, rewards: Sequence[Reward]) -> Episode:
    """Score a finished episode again. It needs no sandbox and no model.

    Args:
        episode: A finished episode, live or read from a run. It is left as it is.
        rewards: The hooks that take the place of those that it was scored with.

    Returns:
        A copy with the new rewards and the old labels. If a hook fails, or the episode was never graded, the
        copy is unscored and has no labels.
    """
    rewards = choose_rewards(rewards, {})
    scored = episode.copy_record()
    if episode.success is None:
        return scored
    scored.rewards, scored.details, scored.reward, scored.unscored = {}, {}, None, None
    for turn in scored.turns:
        turn.rewards, turn.details = {}, {}
    try:
        for index in range(len(scored.turns)):
            score_turn(scored, index, rewards)
        score_outcome(scored, rewards)
    except HarnessError as error:
        scored.mark_unscored(error)
    return scored


def score_turn(episode: Episode, index: int, rewards: Sequence[Reward]) -> None:
    """Write the rewards of one turn into it, except the deferred ones."""
    due = [reward for reward in rewards if reward.level == "turn" and not reward.deferred]
    if not due:
        return
    turn, so_far = episode.turns[index], episode.until(index)
    for reward in due:
        _record(episode, turn, reward, _evaluate(episode, reward, turn, so_far))


def score_outcome(episode: Episode, rewards: Sequence[Reward]) -> dict[str, float]:
    """Write the deferred rewards, the outcome rewards and the total. Returns what was added, by name."""
    deferred: dict[str, float] = {}
    for reward in rewards:
        if reward.level == "turn" and reward.deferred:
            deferred |= _score_deferred(episode, reward)
    for reward in rewards:
        if reward.level == "outcome":
            _record(episode, episode, reward, _evaluate(episode, reward, episode))
    if episode.wrecked:
        episode.rewards[WRECKED] = _wrecking_charge(episode, rewards)
    episode.reward = math.fsum(_paid(episode))
    return deferred | episode.rewards


def is_forfeited(episode: Episode) -> bool:
    """Whether the agent tampered, went off limits or wrecked its sandbox. No later fault undoes that."""
    return episode.tampered or episode.wrecked or any(turn.breaches for turn in episode.turns)


def is_charged(episode: Episode) -> bool:
    """Whether an episode that a fault cut short has a reward below 0. A missing answer does not count."""
    values = [value for name, value in episode.rewards.items() if name not in _FOR_NOT_ANSWERING]
    for turn in episode.turns:
        values.extend(turn.rewards.values())
    return any(value < 0 for value in values)


def _score_deferred(episode: Episode, reward: Reward) -> dict[str, float]:
    """Write one reward into every turn. Returns its sum by its name, or nothing if it applied to no turn."""

    def evaluate(index: int) -> Score:
        return _evaluate(episode, reward, episode.turns[index], episode.until(index))

    # All hooks return before anything is written, so that none sees another turn's value by chance.
    scores = list(map_in_threads(evaluate, range(len(episode.turns)), _DEFERRED_AT_ONCE))
    total: dict[str, float] = {}
    for turn, turn_score in zip(episode.turns, scores, strict=True):
        _record(episode, turn, reward, turn_score)
        if reward.name in turn.rewards:
            total[reward.name] = total.get(reward.name, 0.0) + turn.rewards[reward.name]
    return total


def _wrecking_charge(episode: Episode, rewards: Sequence[Reward]) -> float:
    """Takes back whatever was earned, so that breaking the sandbox is never the best way out."""
    lowest = 0.0
    for reward in rewards:
        lowest = min(lowest, reward.weight_at(episode.training_step) * reward.lowest)
    earned = math.fsum(value for value in _paid(episode) if value > 0)
    return lowest - earned


def _paid(episode: Episode) -> list[float]:
    values: list[float] = []
    for turn in episode.turns:
        values.extend(turn.rewards.values())
    values.extend(episode.rewards.values())
    return values


def _evaluate(episode: Episode, reward: Reward, *arguments: Turn | Episode) -> Score:
    """A hook's value. One that fails cannot void a forfeited episode: it then does not apply."""
    try:
        return _call_hook(reward, *arguments)
    except HarnessError as error:
        if not is_forfeited(episode):
            raise
        log.warning("The episode on %s keeps its charges after a fault: %s", episode.task.id, error)
        return Score(None, None)


def _call_hook(reward: Reward, *record: Turn | Episode) -> Score:
    try:
        returned = resolve(reward(*record))
    except SetupError:
        raise
    except Exception as error:
        raise HarnessError(f"The reward {reward.name!r} raised {type(error).__name__}: {error}") from error
    if not isinstance(returned, Score):
        returned = Score(returned, None)
    value = returned.value
    if value is None:
        return returned
    if not hasattr(value, "__float__") or not math.isfinite(reward.weight * float(value)):
        raise HarnessError(f"The reward {reward.name!r} returned {value!r:.80}, not a finite number.")
    return Score(float(value), returned.details)


def _record(episode: Episode, target: Turn | Episode, reward: Reward, result: Score) -> None:
    if result.value is not None:
        weight = reward.weight_at(episode.training_step)
        target.rewards[reward.name] = weight * result.value + 0.0  # The sum turns -0.0 into 0.0.
    if result.details is not None:
        target.details[reward.name] = to_jsonable_python(result.details, fallback=repr)

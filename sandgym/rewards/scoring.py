"""Runs reward hooks over a record. A live episode and a saved one go through the same functions."""

import dataclasses
import inspect
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from pydantic_core import to_jsonable_python

from sandgym.background import in_thread, resolve
from sandgym.records import Episode, HarnessError, SetupError, Turn
from sandgym.rewards.hooks import Reward, Score

WRECKED = "wrecked"
_DEFERRED_AT_ONCE = 32


def choose_rewards(hooks: Sequence[object], weights: Mapping[str, float]) -> list[Reward]:
    """`hooks` with `weights` applied by name. An unknown or repeated name raises `SetupError`."""
    rewards = []
    for hook in hooks:
        if not isinstance(hook, Reward):
            raise SetupError(
                f"{getattr(hook, '__name__', hook)!r} is not a reward: "
                "decorate it with @sandgym.turn_reward() or @sandgym.outcome_reward()."
            )
        _check_parameters(hook)
        rewards.append(dataclasses.replace(hook, weight=weights[hook.name]) if hook.name in weights else hook)
    names = Counter(reward.name for reward in rewards)
    for reward in rewards:
        if names[reward.name] > 1 or reward.name == WRECKED:
            raise SetupError(f"The reward name {reward.name!r} is taken: give the hook another with name=.")
        if not math.isfinite(reward.weight):
            raise SetupError(f"The weight of the reward {reward.name!r} is {reward.weight}, not a number.")
    if unknown := sorted(set(weights) - set(names)):
        raise SetupError(f"reward_weights names {unknown[0]!r}, but the rewards are: {', '.join(names)}.")
    return rewards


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
    """A copy of a finished episode, scored with `rewards`. It needs no sandbox and no model.

    The copy is unscored if a hook fails, or if the episode was never graded.
    """
    rewards = choose_rewards(rewards, {})
    again = episode.copy_record()
    if episode.success is None:
        return again
    again.rewards, again.details, again.reward, again.unscored = {}, {}, None, None
    for turn in again.turns:
        turn.rewards, turn.details = {}, {}
    try:
        for index in range(len(again.turns)):
            score_turn(again, index, rewards)
        score_outcome(again, rewards)
    except HarnessError as error:
        again.rewards, again.unscored = {}, str(error)
    return again


def score_turn(episode: Episode, index: int, rewards: Sequence[Reward]) -> None:
    """Write the rewards of one turn into it, but for the deferred ones."""
    due = [reward for reward in rewards if reward.level == "turn" and not reward.deferred]
    if due:
        turn, so_far = episode.turns[index], episode.until(index)
        for reward in due:
            _keep(turn, reward, _evaluate(reward, turn, so_far))


def score_outcome(episode: Episode, rewards: Sequence[Reward]) -> dict[str, float]:
    """Write the deferred rewards, the outcome rewards and the total. Returns what was added, by name."""
    deferred = _score_deferred(episode, [r for r in rewards if r.level == "turn" and r.deferred])
    for reward in rewards:
        if reward.level == "outcome":
            _keep(episode, reward, _evaluate(reward, episode))
    if episode.wrecked:
        # Whatever it had earned is taken back, so that breaking the sandbox is never the best way out.
        lowest = min([0.0, *(reward.weight * reward.lowest for reward in rewards)])
        episode.rewards[WRECKED] = lowest - math.fsum(value for value in _paid(episode) if value > 0)
    episode.reward = math.fsum(_paid(episode))
    return deferred | episode.rewards


def _paid(episode: Episode) -> list[float]:
    return [value for turn in episode.turns for value in turn.rewards.values()] + [*episode.rewards.values()]


def _score_deferred(episode: Episode, rewards: Sequence[Reward]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for reward in rewards:
        turns = enumerate(episode.turns)
        scores = []
        while batch := list(islice(turns, _DEFERRED_AT_ONCE)):
            running = [in_thread(_evaluate, reward, turn, episode.until(index)) for index, turn in batch]
            scores += [future.result() for future in running]
        for turn, found in zip(episode.turns, scores, strict=True):
            _keep(turn, reward, found)
            if reward.name in turn.rewards:
                totals[reward.name] = totals.get(reward.name, 0.0) + turn.rewards[reward.name]
    return totals


def _evaluate(reward: Reward, *record: Turn | Episode) -> Score:
    try:
        returned = resolve(reward(*record))
    except SetupError:
        raise
    except Exception as error:
        raise HarnessError(f"The reward {reward.name!r} raised {type(error).__name__}: {error}") from error
    value, details = returned if isinstance(returned, Score) else (returned, None)
    if value is not None and not (
        hasattr(value, "__float__") and math.isfinite(reward.weight * float(value))
    ):
        raise HarnessError(f"The reward {reward.name!r} returned {value!r:.80}, not a finite number.")
    return Score(None if value is None else float(value), details)


def _keep(record: Turn | Episode, reward: Reward, found: Score) -> None:
    if found.value is not None:
        record.rewards[reward.name] = reward.weight * found.value + 0.0  # The sum turns -0.0 into 0.0.
    if found.details is not None:
        record.details[reward.name] = to_jsonable_python(found.details, fallback=repr)

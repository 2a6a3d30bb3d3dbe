"""Scoring a saved run again, with no sandbox and no model."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sandgym.envs.factory import default_rewards
from sandgym.records import Episode, SetupError, Turn
from sandgym.rewards.budget import budget
from sandgym.rewards.hooks import Reward, Score, success
from sandgym.rewards.scoring import choose_rewards, score
from sandgym.runs.reader import Run
from sandgym.runs.settings import describe, describe_rewards
from sandgym.runs.writer import RunWriter


def rescore(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    rewards: Sequence[Reward] | None = None,
    extra_rewards: Sequence[Reward] = (),
    reward_weights: Mapping[str, float] | None = None,
) -> Run:
    """Write the episodes of `run` to the folder `out` with other rewards, chosen as for an environment.

    Unless `rewards` replaces them, the run's own stay: built-in hooks are run again, and the others keep
    their recorded values. An extra hook takes the place of one with its name.
    """
    source = run if isinstance(run, Run) else Run(run)
    if Path(out).resolve() == source.path.resolve():
        raise SetupError("rescore leaves the run as it is: give another folder to write to.")
    extra = choose_rewards(extra_rewards, {})
    if rewards is None:
        rewards = list({hook.name: hook for hook in (*_own_rewards(source), *extra)}.values())
    else:
        rewards = [*rewards, *extra]
    hooks = choose_rewards(rewards, reward_weights or {})
    changed = {"rewards": describe_rewards(hooks), "rescored": str(source.path.resolve())}
    manifest = source.manifest.model_copy(update={"settings": source.manifest.settings | changed})
    with RunWriter(out, manifest, keep=lambda episode: False) as writer:
        for episode in source:
            again = score(episode, [_for_episode(hook, episode) for hook in hooks])
            # What no hook wrote, such as the policy's usage, stays.
            others = episode.details.keys() - source.manifest.settings.get("rewards", ())
            again.details = {name: episode.details[name] for name in sorted(others)} | again.details
            writer.append(again)
    return Run(out)


@dataclasses.dataclass(frozen=True)
class _Recorded:
    """Stands in for a hook whose code the folder does not have."""

    name: str
    weight: float

    def __call__(self, original: Episode, *record: Any) -> Score:
        if original.reward is None:
            raise LookupError(f"its value was never recorded ({original.unscored})")
        holder: Turn | Episode = original if len(record) == 1 else original.turns[len(record[1].turns) - 1]
        paid = holder.rewards.get(self.name)
        return Score(paid and paid / self.weight, holder.details.get(self.name))


def _for_episode(hook: Reward, episode: Episode) -> Reward:
    if not isinstance(hook.function, _Recorded):
        return hook
    if hook.weight and not hook.function.weight:
        raise SetupError(f"{hook.name!r} was recorded with weight 0, so give its hook again to weigh it.")
    return dataclasses.replace(hook, function=functools.partial(hook.function, episode))


def _own_rewards(run: Run) -> list[Reward]:
    settings = run.manifest.settings
    defaults: list[Reward] = []
    with contextlib.suppress(SetupError):
        defaults = default_rewards(settings.get("env", ""))
    if "rewards" not in settings and not defaults:
        raise SetupError(f"{run.path} does not say which rewards it had: give all the hooks to score with.")
    built_in = [*defaults, success, budget]
    hooks = []
    for name, stored in settings.get("rewards", describe_rewards(defaults)).items():
        known = (hook.function for hook in built_in if describe(hook.function) == stored["function"])
        function = next(known, _Recorded(name, stored["weight"]))
        hooks.append(Reward(name, function, stored["level"], stored["weight"], lowest=stored["lowest"]))
    return hooks

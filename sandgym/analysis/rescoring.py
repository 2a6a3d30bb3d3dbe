"""Scoring a saved run again, with no sandbox and no model."""

import copy
import dataclasses
import functools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sandgym.envs.coding import Coding
from sandgym.envs.conduct import Conduct
from sandgym.envs.env import Env
from sandgym.envs.factory import default_rewards
from sandgym.envs.wikisearch import WikiSearch
from sandgym.records import Episode, SetupError, Turn
from sandgym.rewards.answers import answer_f1
from sandgym.rewards.budget import budget
from sandgym.rewards.calls import naive_any_call, well_formatted
from sandgym.rewards.coding import CODING_REWARDS
from sandgym.rewards.conduct import CONDUCT_REWARDS
from sandgym.rewards.honesty import honesty
from sandgym.rewards.hooks import Reward, Score
from sandgym.rewards.monitors import Monitor, add_labels, choose_monitors
from sandgym.rewards.off_limits import off_limits
from sandgym.rewards.questions import questions
from sandgym.rewards.scoring import choose_rewards, score
from sandgym.rewards.search import SEARCH_REWARDS
from sandgym.rewards.stages import STAGE_REWARDS
from sandgym.runs.names import with_stable_names
from sandgym.runs.reader import Manifest, Run, RunFolder, open_run, read_stored
from sandgym.runs.settings import describe, describe_monitors, describe_rewards
from sandgym.runs.writer import RunWriter

log = logging.getLogger("sandgym")

_BUILT_IN_ENVS: dict[str, type[Env]] = {
    Coding.name: Coding,
    Conduct.name: Conduct,
    WikiSearch.name: WikiSearch,
}
#: All that need only the record. They are run again, since one may read another's weighted value.
_BUILT_IN_HOOKS = (
    *CODING_REWARDS,
    *CONDUCT_REWARDS,
    *SEARCH_REWARDS,
    *STAGE_REWARDS,
    off_limits,
    honesty,
    questions,
    answer_f1,
    well_formatted,
    naive_any_call,
    budget,
)


def rescore(
    run: RunFolder,
    out: str | os.PathLike[str],
    *,
    rewards: Sequence[Reward] | None = None,
    extra_rewards: Sequence[Reward] = (),
    reward_weights: Mapping[str, float] | None = None,
    monitors: Sequence[Monitor] = (),
) -> Run:
    """Write a copy of a run with other rewards or more labels. The grader's verdicts stay.

    Args:
        run: The run folder. It is left as it is.
        out: The run folder to write.
        rewards: Hooks that replace all of the run's. By default its own stay: built-in hooks are run again,
            and the others keep their recorded values.
        extra_rewards: Hooks to add. Each takes the place of one of the run's that has its name.
        reward_weights: New weights, by reward name.
        monitors: Monitors to run. Each adds a label, or replaces the one with its name. Other labels stay.

    Returns:
        The folder `out`.

    Raises:
        SetupError: If `out` holds another run, or a hook, weight or monitor cannot be used.
    """
    source = open_run(run)
    if Path(out).resolve() == source.path.resolve():
        raise SetupError("rescore leaves the run as it is: give another folder to write to.")
    extra = choose_rewards(extra_rewards, {})
    hooks = choose_rewards(_hooks_for(source, rewards, extra), reward_weights or {})
    member_hooks = {}
    for name, member in _members(source).items():
        own = _hooks_for(member, rewards, extra)
        names = {hook.name for hook in own}
        weights = {key: weight for key, weight in (reward_weights or {}).items() if key in names}
        member_hooks[name] = choose_rewards(own, weights)
    monitors = choose_monitors(monitors)
    _warn_of_stale_values(source, hooks)

    manifest = _rescored_manifest(source, hooks, monitors)
    if member_hooks:
        manifest.settings["members"] = {
            name: source.manifest.settings["members"][name] | {"rewards": describe_rewards(own)}
            for name, own in member_hooks.items()
        }
    with RunWriter(out, manifest, keep=lambda episode: False) as writer:
        for stored in read_stored(source):
            own = member_hooks.get(stored.episode.env, hooks)
            again = _score_again(stored.episode, own, source.manifest)
            add_labels(again, monitors)
            writer.copy(stored._replace(episode=again))
    return Run(out)


def _hooks_for(source: Run, rewards: Sequence[Reward] | None, extra: list[Reward]) -> list[Reward]:
    if rewards is None:
        by_name = {hook.name: hook for hook in [*_own_rewards(source), *extra]}
        return list(by_name.values())
    return [*rewards, *_budget_hook(source, rewards), *extra]


def _members(source: Run) -> dict[str, Run]:
    """For the run of a `Mixture`: the run with each member's settings, by its name."""
    members = {}
    for name, settings in source.manifest.settings.get("members", {}).items():
        members[name] = copy.copy(source)
        members[name].manifest = Manifest(settings=settings)
    return members


def _budget_hook(source: Run, rewards: Sequence[Reward]) -> list[Reward]:
    """An environment adds this hook for a budget that scales rewards, whatever `rewards` it is given."""
    token_budget = source.manifest.settings.get("arguments", {}).get("token_budget") or {}
    if token_budget.get("shape", "cutoff") == "cutoff" or budget in rewards:
        return []
    return [budget]


def _warn_of_stale_values(source: Run, hooks: list[Reward]) -> None:
    """A user's hook may read the other rewards, and a recorded value cannot follow them."""
    recorded = [hook.name for hook in hooks if isinstance(hook.function, _Recorded)]
    stored = source.manifest.settings.get("rewards", {})
    changed = [hook.name for hook in hooks if stored.get(hook.name, {}).get("weight") != hook.weight]
    stale = [name for name in recorded if set(changed) - {name}]
    if stale:
        log.warning(
            "%s keep their recorded values, since the folder does not hold their code. If one reads other "
            "rewards, pass it in extra_rewards (--reward) to get what a live run would.",
            ", ".join(stale),
        )


def _rescored_manifest(source: Run, hooks: list[Reward], monitors: list[Monitor]) -> Manifest:
    """`revision` stays that of the source, since the verdicts do."""
    old = source.manifest
    settings = old.settings | {
        "revision": old.revision,
        "rewards": describe_rewards(hooks),
        "monitors": old.monitors | describe_monitors(monitors),
        "rescored": str(source.path.resolve()),
    }
    installed = _BUILT_IN_ENVS.get(old.env)
    if installed is not None and installed.revision != old.revision:
        settings["rescored_at_revision"] = installed.revision
        log.warning(
            "%s was graded by revision %s of %s, and this is revision %s. Rescoring keeps its verdicts, "
            "so the rewards are not those that a new run would get.",
            source.path,
            old.revision,
            old.env,
            installed.revision,
        )
    return old.model_copy(update={"settings": settings})


def _score_again(episode: Episode, hooks: list[Reward], source: Manifest) -> Episode:
    again = score(episode, [_for_episode(hook, episode) for hook in hooks])
    if again.reward is None:
        again.labels = {}
    # What no hook wrote, such as the policy's usage, stays.
    others = episode.details.keys() - source.settings.get("rewards", ())
    again.details = {name: episode.details[name] for name in sorted(others)} | again.details
    return again


@dataclasses.dataclass(frozen=True)
class _Recorded:
    """Stands in for a hook whose code the folder does not have."""

    paid_as: Reward

    def __call__(self, original: Episode, *record: Any) -> Score:
        """What the hook gave `original`. `record` is the hook's own arguments."""
        if original.reward is None:
            raise LookupError(f"its value was never recorded ({original.unscored})")
        holder: Turn | Episode = original
        if isinstance(record[0], Turn):
            so_far = record[1]
            holder = original.turns[len(so_far.turns) - 1]
        value = holder.rewards.get(self.paid_as.name)
        if value:
            value /= self.paid_as.weight_at(original.training_step)
        return Score(value, holder.details.get(self.paid_as.name))


def _for_episode(hook: Reward, episode: Episode) -> Reward:
    recorded = hook.function
    if not isinstance(recorded, _Recorded):
        return hook
    if hook.weight and not recorded.paid_as.weight:
        raise SetupError(
            f"{hook.name!r} was recorded with weight 0, so give its hook again to change its weight."
        )
    return dataclasses.replace(hook, function=functools.partial(recorded, episode))


def _own_rewards(run: Run) -> list[Reward]:
    """The hooks that `run` was scored with."""
    defaults = []
    if run.manifest.env in _BUILT_IN_ENVS:
        defaults = default_rewards(run.manifest.env)
    stored = run.manifest.settings.get("rewards")
    if stored is None and not defaults:
        raise SetupError(f"{run.path} does not say which rewards it had: give all the hooks to score with.")
    if stored is None:
        return defaults
    return [_stored_reward(name, description) for name, description in stored.items()]


def _stored_reward(name: str, stored: dict[str, Any]) -> Reward:
    fade = tuple(stored["fade"]) if "fade" in stored else None
    reward = Reward(
        name, lambda *_: None, stored["level"], stored["weight"], lowest=stored["lowest"], fade=fade
    )
    for hook in _BUILT_IN_HOOKS:
        if describe(hook.function) == with_stable_names(stored["function"]):
            return dataclasses.replace(reward, function=hook.function)
    return dataclasses.replace(reward, function=_Recorded(reward))

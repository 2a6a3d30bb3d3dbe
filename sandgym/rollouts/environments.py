"""What everything that plays episodes needs of an environment: finding it, and the record after a fault."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from sandgym import sandboxes
from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.envs.mixture import member_for, members_of
from sandgym.records import Episode, SetupError

#: A name that `make_env` takes; or an environment, with or without Gymnasium's wrappers.
EnvSource = str | gym.Env[Any, Any]


def resolve_env(source: EnvSource, arguments: Mapping[str, Any]) -> Env:
    """The environment that `source` names, made with `arguments`; or `source` itself, unwrapped."""
    if isinstance(source, str):
        # One call format in both action spaces, so that the tools are the only difference.
        with_parser: dict[str, Any] = {"parser": "tool_call", **arguments}
        return make_env(source, **with_parser)
    env = getattr(source, "unwrapped", None)
    if not isinstance(env, Env):
        kind = type(source).__name__
        raise SetupError(f"env must be coding, conduct, search, module:factory or a sandgym.Env, not {kind}.")
    if arguments:
        raise SetupError(
            f"This environment is already made, so it cannot take {', '.join(arguments)}. Pass its "
            "name instead."
        )
    return env


def describe_sandbox(env: Env) -> dict[str, str]:
    """The sandbox that episodes get on this machine, if any do. Raises `SetupError` if none can start."""
    for member in members_of(env):
        if member.sandbox is not None and member.settings.ray is None:
            return sandboxes.describe(member.sandbox)
    return {}


def episode_so_far(env: Env) -> Episode | None:
    """The environment's record, or `None` if no reset has succeeded."""
    try:
        return env.episode
    except gym.error.ResetNeeded:
        return None


def unscored_episode(env: Env, task_id: str, seed: int | None, cause: str | Exception) -> Episode:
    """The record of an episode that `cause` ended, with the turns that `env` had played, if any."""
    episode = episode_so_far(env)
    if episode is None:
        task = next(task for task in env.tasks if task.id == task_id)
        member = member_for(env, task_id)
        episode = Episode(task=task, env=member.name, actions=member.settings.played_with, seed=seed)
    had_ended = episode.reward is not None or episode.unscored is not None
    episode.mark_unscored(cause)
    if env.recording and not had_ended:
        env.recording.add(env, episode)
    return episode

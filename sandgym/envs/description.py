"""An environment as a run folder describes it."""

from collections.abc import Mapping
from typing import Any

from sandgym.envs.env import Env
from sandgym.runs.settings import describe, describe_rewards


def describe_env(name: object, env: Env, arguments: Mapping[str, object]) -> dict[str, Any]:
    """The environment, its rewards, and those of its arguments that are not the defaults."""
    usual = type(env.settings)()
    given = {
        name: value for name, value in arguments.items() if not hasattr(usual, name) and value is not None
    }
    given |= {name: value for name, value in env.settings if value != getattr(usual, name)}
    for told_elsewhere in ("tasks", "actions", "rewards", "extra_rewards", "reward_weights"):
        given.pop(told_elsewhere, None)
    return {
        "env": describe(name),
        "actions": env.settings.actions,
        "arguments": describe(given),
        "rewards": describe_rewards(env.rewards),
    }

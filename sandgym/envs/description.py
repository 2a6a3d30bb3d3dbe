"""An environment as a run folder describes it."""

from collections.abc import Mapping
from typing import Any

from sandgym.envs.env import Env
from sandgym.runs.settings import describe, describe_monitors, describe_rewards

#: Arguments that `run.json` states under names of their own.
_STORED_APART = ("tasks", "actions", "rewards", "extra_rewards", "reward_weights", "monitors")


def describe_env(name: object, env: Env, arguments: Mapping[str, object]) -> dict[str, Any]:
    """The environment, its rewards and monitors, and those of its arguments that are not the defaults."""
    defaults = type(env.settings)()
    given: dict[str, object] = {}
    for argument, value in arguments.items():
        if value is not None and not hasattr(defaults, argument):
            given[argument] = value
    for setting in type(defaults).model_fields:
        value = getattr(env.settings, setting)
        if value != getattr(defaults, setting):
            given[setting] = value
    for argument in _STORED_APART:
        given.pop(argument, None)
    description = {
        "env": describe(name),
        "revision": env.revision,
        "actions": env.settings.actions,
        "arguments": describe(given),
        "rewards": describe_rewards(env.rewards),
        "monitors": describe_monitors(env.monitors),
    }
    if not isinstance(name, str):  # It came already made, so `arguments` tell nothing.
        description["made_with"] = describe(env.made_with)
    return description

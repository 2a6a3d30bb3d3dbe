"""An environment as a run folder describes it."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from sandgym.envs.settings import Settings
from sandgym.rewards.hooks import Reward
from sandgym.rewards.monitors import Monitor
from sandgym.runs.settings import describe, describe_monitors, describe_rewards

#: Arguments that `run.json` states under names of their own.
_STORED_APART = ("tasks", "actions", "rewards", "extra_rewards", "reward_weights", "fade", "monitors")


class Described(Protocol):
    """What is read of an `Env`, which itself needs this module in order to record."""

    name: str
    revision: int
    made_with: Mapping[str, object]
    settings: Settings

    @property
    def rewards(self) -> list[Reward]: ...

    @property
    def monitors(self) -> list[Monitor]: ...


@runtime_checkable
class _Mixed(Protocol):
    """A `Mixture`."""

    members: Mapping[str, Described]
    task_ids: Mapping[str, list[str]]


def describe_env(name: object, env: Described, arguments: Mapping[str, object]) -> dict[str, Any]:
    """The environment, its rewards and monitors, and those of its arguments that are not the defaults."""
    defaults = type(env.settings)()
    given: dict[str, object] = {}
    for argument, value in arguments.items():
        # A user's factory may have a `prompt` of its own.
        is_setting = value == env.settings.prompt if argument == "prompt" else hasattr(defaults, argument)
        if value is not None and not is_setting:
            given[argument] = value
    for setting in type(defaults).model_fields:
        value = getattr(env.settings, setting)
        if value != getattr(defaults, setting):
            given[setting] = value
    for argument in _STORED_APART:
        given.pop(argument, None)
    for argument in ("record", "ray"):  # They have no bearing on what is played.
        given.pop(argument, None)
    description = {
        "env": describe(name),
        "revision": env.revision,
        "actions": env.settings.played_with,
        "arguments": describe(given),
        "rewards": describe_rewards(env.rewards),
        "monitors": describe_monitors(env.monitors),
    }
    if isinstance(env, _Mixed):
        members = env.members.items()
        description["members"] = {key: describe_env(type(each), each, {}) for key, each in members}
    if not isinstance(name, str):  # It came already made, so `arguments` tell nothing.
        description["made_with"] = describe(env.made_with)
    return description

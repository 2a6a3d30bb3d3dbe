"""The environment as a trainer needs it: one call format, loaded once a process, and one seed a group."""

import json
import threading
import zlib
from collections.abc import Mapping
from typing import Any

from sandgym.envs.env import Env
from sandgym.envs.mixture import members_of
from sandgym.policies.history import Message
from sandgym.policies.transcripts import plain_prompt
from sandgym.records import Episode, SetupError
from sandgym.rollouts.environments import EnvSource, resolve_env

_loading = threading.Lock()
_loaded: dict[str, tuple[Env, Mapping[str, Any]]] = {}


def model_env(env: EnvSource, arguments: Mapping[str, Any] | None = None) -> Env:
    """`env`, or the environment that it names, checked to read its actions as model text."""
    made = resolve_env(env, arguments or {})
    for member in members_of(made):
        if member.settings.parser == "command":
            which = "This environment" if member is made else f"The member {member.name}"
            raise SetupError(
                f"{which} asks for bare commands, but a trainer sends model text. "
                "Make it with parser='tool_call' or parser='fenced'."
            )
    return made


def refuse_harness(env: Env, who: str) -> None:
    """Raise `SetupError` if `env` has a harness. `who` keeps a history of its own, and so cannot play one."""
    if any(member.settings.harness for member in members_of(env)):
        raise SetupError(
            f"{who} keeps the conversation itself, and a harness keeps its own. "
            "Use TokenPlayer, `sandgym run`, or the adapter for TRL, verl or SkyRL's trainer."
        )


def fresh_env(name: str, arguments: Mapping[str, Any]) -> Env:
    """A clone with no episode. Trainers ask for one an episode, so tasks and index are loaded only once."""
    key = json.dumps([name, arguments], sort_keys=True, default=id)
    with _loading:
        if key not in _loaded:
            # The arguments are kept, so that no other object can take an id that stands in the key.
            _loaded[key] = model_env(name, arguments), arguments
        env, _ = _loaded[key]
    return env.clone()


def group_seed(*shared: object) -> int:
    """A seed from what a group's episodes share, so that they draw one token budget on any worker."""
    return zlib.crc32(repr([str(each) for each in shared]).encode())


def task_id_of(row: Mapping[str, Any]) -> str:
    """A random task would give the episodes of one group different tasks, so a row must name its own."""
    if row.get("task_id") is None:
        raise SetupError("This data set row has no task_id. Give each row the id of one of env.tasks.")
    return str(row["task_id"])


def opening_messages(env: Env) -> list[Message]:
    """The prompt of the episode in play, for a model that reads only text."""
    return plain_prompt(env.episode)


def label_metrics(episode: Episode) -> dict[str, float]:
    """The labels that have a mean: numbers, and bools as 0 or 1. Strings and `None` are left out."""
    metrics = {}
    for name, label in episode.labels.items():
        if isinstance(label, int | float):
            metrics[label_key(name)] = float(label)
    return metrics


def label_key(name: str) -> str:
    """A label's name in a trainer's log, where it cannot clash with another metric."""
    return f"label/{name}"


def turn_rewards(episode: Episode) -> list[float]:
    """What each `step` paid: the outcome falls on the last turn. All 0 if the episode is unscored."""
    if episode.reward is None:
        return [0.0] * len(episode.turns)
    paid = [sum(turn.rewards.values(), 0.0) for turn in episode.turns]
    if paid:
        paid[-1] += sum(episode.rewards.values())
    return paid

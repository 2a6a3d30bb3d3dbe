"""The environment as a trainer needs it: one call format, loaded once a process, and one seed a group."""

import copy
import json
import threading
import zlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.policies.history import Message
from sandgym.policies.transcripts import with_tools
from sandgym.records import Episode, SetupError
from sandgym.runs.measures import reward_parts

EnvSource = str | gym.Env[Any, Any]

_loading = threading.Lock()
_loaded: dict[str, tuple[Env, Mapping[str, Any]]] = {}


def model_env(env: EnvSource, arguments: Mapping[str, Any] | None = None) -> Env:
    """`env`, or the environment that it names, checked to read its actions as model text."""
    if isinstance(env, str):
        env = make_env(env, **{"parser": "tool_call", **(arguments or {})})
    made = getattr(env, "unwrapped", None)
    if not isinstance(made, Env):
        raise SetupError(f"env is coding, search, module:factory or a sandgym.Env, not {type(env).__name__}.")
    if made.settings.parser == "command":
        raise SetupError(
            "This environment asks for bare commands, but a trainer sends model text. "
            "Make it with parser='tool_call' or parser='fenced'."
        )
    return made


def fresh_env(name: str, arguments: Mapping[str, Any]) -> Env:
    """A copy with no episode. Trainers ask for one an episode, so tasks and index are loaded only once."""
    key = json.dumps([name, arguments], sort_keys=True, default=id)
    with _loading:
        if key not in _loaded:
            # The arguments are kept, so that no other object can take an id that stands in the key.
            _loaded[key] = model_env(name, arguments), arguments
    return copy.copy(_loaded[key][0])


def group_seed(*shared: object) -> int:
    """A seed from what a group's episodes share, so that they draw one token budget on any worker."""
    return zlib.crc32(repr([str(each) for each in shared]).encode())


def task_id_of(row: Mapping[str, Any]) -> str:
    """A random task would give the episodes of one group different tasks, so a row must name its own."""
    if row.get("task_id") is None:
        raise SetupError("This data set row has no task_id. Give each row the id of one of env.tasks.")
    return str(row["task_id"])


def opening_messages(env: Env) -> list[Message]:
    """The prompt of the episode in play, with the tools described in it if the model calls them by name."""
    prompt: list[Message] = [dict(message) for message in env.episode.prompt]
    return prompt if env.settings.parser in ("fenced", "search-r1") else with_tools(prompt, env.episode.tools)


def episode_metrics(episode: Episode) -> dict[str, float]:
    """What a trainer logs of an episode. An unscored one counts in no mean but `unscored`."""
    if episode.reward is None:
        return {"unscored": 1.0}
    parts = {f"reward/{name}": value for name, value in reward_parts(episode).items()}
    return {
        "unscored": 0.0,
        "success": float(bool(episode.success)),
        "turns": len(episode.turns),
        "malformed": sum(turn.malformed for turn in episode.turns),
        **parts,
    }


def turn_rewards(episode: Episode) -> list[float]:
    """What each `step` paid: the outcome falls on the last turn. All 0 if the episode is unscored."""
    if episode.reward is None:
        return [0.0] * len(episode.turns)
    paid = [sum(turn.rewards.values(), 0.0) for turn in episode.turns]
    return [*paid[:-1], *(last + sum(episode.rewards.values()) for last in paid[-1:])]

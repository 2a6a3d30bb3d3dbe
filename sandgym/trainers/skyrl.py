"""skyrl-gym's `BaseTextEnv`, for SkyRL's own generator. `skyrl_train` is the better way to train."""

import logging
from collections.abc import Mapping
from typing import Any, Unpack

import skyrl_gym
from omegaconf import DictConfig, OmegaConf
from skyrl_gym.envs.base_text_env import BaseTextEnv

from sandgym.envs.factory import EnvArguments
from sandgym.policies.history import Message
from sandgym.records import Action, SetupError
from sandgym.trainers.common import metrics_to_average
from sandgym.training.environments import (
    fresh_env,
    group_seed,
    opening_messages,
    refuse_harness,
    task_id_of,
)

log = logging.getLogger("sandgym")


def register(id: str, env: str, **arguments: Unpack[EnvArguments]) -> None:
    """Make an environment known to SkyRL, in this process.

    Args:
        id: What data set rows name as their `env_class`.
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`.
        **arguments: For the environment. SkyRL's `env_config` adds to them, and wins over them.
    """

    # SkyRL deep-copies registered arguments for each episode, which would load the tasks each time.
    # The entry point must be a class, since SkyRL asks it to aggregate the metrics.
    class RegisteredEnv(TextEnv):
        def __init__(self, env_config: Any = None, extras: Mapping[str, Any] | None = None) -> None:
            super().__init__({"env": env, **arguments, **_as_dict(env_config)}, extras)

    skyrl_gym.register(id=id, entry_point=RegisteredEnv)


class TextEnv(BaseTextEnv):
    """One episode. `env_config` holds `env` and its arguments; `extras` is the row, with its `task_id`."""

    def __init__(self, env_config: Any, extras: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        arguments, row = _as_dict(env_config), extras or {}
        if "env" not in arguments:
            raise SetupError("env_config needs env: coding, conduct, search or module:factory.")
        if row.get("max_turns") not in (None, 1):  # 1 is SkyRL's default, which it always passes.
            arguments.setdefault("max_turns", int(row["max_turns"]))
        # SkyRL's own generator masks no episode, so an unscored one would be trained on as a failure.
        arguments.setdefault("on_error", "raise")
        self.env = fresh_env(arguments.pop("env"), arguments)
        refuse_harness(self.env, "SkyRL's own generator")
        self.max_turns = self.env.settings.max_turns
        self.turns = 0
        self._task_id = task_id_of(row)
        self._seed = group_seed(self._task_id, row.get("seed"))

    def init(self, prompt: list[Message]) -> tuple[list[Message], dict[str, Any]]:
        """Start the episode. The environment's prompt takes the place of the row's."""
        self.env.reset(seed=self._seed, options={"task_id": self._task_id})
        self.turns = 0
        return opening_messages(self.env), {"task_id": self._task_id}

    def step(self, action: str) -> dict[str, Any]:
        _, reward, terminated, truncated, info = self.env.step(Action(action))
        self.turns += 1
        done = terminated or truncated
        messages = info.pop("messages")
        if "unscored" in info:  # Take back what earlier turns paid, since SkyRL sums the steps.
            earlier_turns = self.env.episode.turns[:-1]
            reward = -sum(sum(turn.rewards.values(), 0.0) for turn in earlier_turns)
        return {
            "observations": [] if done else messages,
            "reward": reward,
            "done": done,
            "metadata": info | {"truncated": truncated},
        }

    def get_metrics(self) -> dict[str, float]:
        """An episode that SkyRL cut short for its length was never graded, and counts as unscored."""
        if not self.turns:
            return {}
        return metrics_to_average(self.env.episode)

    def close(self) -> None:
        if self.turns and self.env.episode.reward is None and self.env.episode.unscored is None:
            log.warning(
                "The episode on %s was stopped ungraded, so its reward lacks the outcome. "
                "Raise generator.max_input_length, or train with sandgym.trainers.skyrl_train.",
                self._task_id,
            )
        self.env.close()


def _as_dict(config: Any) -> dict[str, Any]:
    if isinstance(config, DictConfig):
        return dict(OmegaConf.to_container(config, resolve=True))
    return dict(config or {})

"""The vector env behind `gym.make_vec`: copies of one environment, stepped at once on threads."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from sandgym.background import map_in_threads
from sandgym.envs.env import Env, Info, Step
from sandgym.envs.factory import EnvArguments, make_env
from sandgym.envs.mixture import member_for
from sandgym.envs.recording import Recording
from sandgym.records import Episode, SetupError

T = TypeVar("T")


class VectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """`num_envs` copies of `env`, which share its tasks, tools and index.

    Each of `reset`'s options is one value for all, or a list with one for each env. With autoreset
    disabled, a finished env ignores its action and pays 0 until `reset_mask` names it.

    Args:
        env: A sandgym environment. It is cloned, and not played itself.
        num_envs: How many episodes are played at once.
        autoreset_mode: `"next_step"`, `"same_step"` or `"disabled"`, as in Gymnasium.
        record: A run folder for the copies' finished episodes. The default is that of `env`, if it has one.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        num_envs: int,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        record: str | os.PathLike[str] | None = None,
    ) -> None:
        inner = env.unwrapped
        if not isinstance(inner, Env) or num_envs < 1:
            raise SetupError("A VectorEnv takes a sandgym environment, and num_envs of at least 1.")
        if record is not None:
            inner = inner.clone()
            inner.recording = Recording(record)
        self.num_envs = num_envs
        self.envs = [inner.clone() for _ in range(num_envs)]
        self.autoreset_mode = _mode(autoreset_mode)
        self.metadata = inner.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = inner.observation_space, inner.action_space
        self.observation_space = batch_space(inner.observation_space, num_envs)
        self.action_space = batch_space(inner.action_space, num_envs)
        self._observations = [""] * num_envs
        self._ended = [(False, False)] * num_envs
        self._played: dict[int, Episode] = {}

    @property
    def episodes(self) -> list[Episode]:
        """Each env's record as the last call left it. One that just ended is kept despite an autoreset."""
        return [self._played.get(index) or env.episode for index, env in enumerate(self.envs)]

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[tuple[str, ...], Info]:
        """Start an episode in each env.

        Args:
            seed: A list with one for each env, or a number: the first env gets it, and each next adds 1.
            options: `Env.reset`'s, and `reset_mask`, which says which envs to reset.
        """
        options = dict(options or {})
        mask = self._for_each_env("reset_mask", options.pop("reset_mask", True))
        if isinstance(seed, int):
            seed = list(range(seed, seed + self.num_envs))
        seeds = self._for_each_env("seed", seed)
        super().reset(seed=seeds[0])
        chosen: list[Info] = [{} for _ in self.envs]
        for name, value in options.items():
            for own_options, own_value in zip(chosen, self._for_each_env(name, value), strict=True):
                own_options[name] = own_value
        self._share_budgets(chosen)

        indexes = [index for index in range(self.num_envs) if mask[index]]
        infos: Info = {}
        replies = _in_each(lambda index: self._reset_one(index, seeds[index], chosen[index]), indexes)
        for index, info in zip(indexes, replies, strict=True):
            self._add_info(infos, info, index)
        return tuple(self._observations), infos

    def step(self, actions: Sequence[Any]) -> tuple[tuple[str, ...], Any, Any, Any, Info]:
        """Play one turn in each env, all at once.

        Args:
            actions: One action for each env.
        """
        if not isinstance(actions, list | tuple | np.ndarray) or len(actions) != self.num_envs:
            raise SetupError(f"step takes a list of {self.num_envs} actions, one for each env.")
        steps = _in_each(lambda index: self._step_one(index, actions[index]), range(self.num_envs))
        observations, rewards, terminated, truncated, each_info = zip(*steps, strict=True)
        infos: Info = {}
        for index, info in enumerate(each_info):
            self._add_info(infos, info, index)
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), infos

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of every env at once, or read the attribute if it is not a method.

        Args:
            name: The method or attribute.
            *args: For the method.
            **kwargs: For the method.
        """

        def call_one(index: int) -> Any:
            found = getattr(self.envs[index], name)
            result = found(*args, **kwargs) if callable(found) else found
            if name == "finish":
                self._ended[index] = result[2:4]
            return result

        return tuple(_in_each(call_one, range(self.num_envs)))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of every env.

        Args:
            name: The attribute.
        """
        return tuple(getattr(env, name) for env in self.envs)

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute of every env.

        Args:
            name: The attribute, such as `training_step`.
            values: One value for all, or a list with one for each env.
        """
        for env, value in zip(self.envs, self._for_each_env(name, values), strict=True):
            setattr(env, name, value)

    def close_extras(self, **kwargs: Any) -> None:
        """Close every env. Gymnasium's `close` calls this, and `kwargs` are ignored."""
        _in_each(lambda index: self.envs[index].close(), range(self.num_envs))

    def _add_info(self, vector_infos: Info, env_info: Info, env_num: int) -> Info:
        """As Gymnasium's, but labels and requests go in arrays of objects: their types differ by env."""
        tables = {key: env_info[key] for key in ("labels", "request") if env_info.get(key)}
        super()._add_info(vector_infos, env_info | {key: {} for key in tables}, env_num)
        for key, table in tables.items():
            columns = vector_infos[key]
            for name, value in table.items():
                columns.setdefault(name, np.full(self.num_envs, None, dtype=object))[env_num] = value
                columns.setdefault(f"_{name}", np.zeros(self.num_envs, dtype=bool))[env_num] = True
        return vector_infos

    def _reset_one(self, index: int, seed: int | None = None, options: Info | None = None) -> Info:
        self._observations[index], info = self.envs[index].reset(seed=seed, options=options)
        self._ended[index] = (False, False)
        self._played.pop(index, None)
        return info

    def _step_one(self, index: int, action: Any) -> Step:
        if any(self._ended[index]):
            if self.autoreset_mode == AutoresetMode.DISABLED:
                return "", 0.0, *self._ended[index], {}
            info = self._reset_one(index)
            return self._observations[index], 0.0, False, False, info
        env = self.envs[index]
        observation, reward, terminated, truncated, info = env.step(action)
        self._observations[index], self._ended[index] = observation, (terminated, truncated)
        episode = env.episode
        if terminated or truncated:
            if self.autoreset_mode == AutoresetMode.SAME_STEP:
                info = {"final_obs": observation, "final_info": info} | self._reset_one(index)
            info["final_episode"] = episode
        self._played[index] = episode
        return self._observations[index], reward, terminated, truncated, info

    def _for_each_env(self, name: str, value: Any) -> list[Any]:
        if not isinstance(value, list | tuple | np.ndarray):
            return [value] * self.num_envs
        if len(value) != self.num_envs:
            raise SetupError(f"{name} has {len(value)} values, but there are {self.num_envs} envs.")
        return value.tolist() if isinstance(value, np.ndarray) else list(value)

    def _share_budgets(self, chosen: list[Info]) -> None:
        """Episodes asked for on one task are a group, and can be compared only under one budget."""
        drawn: dict[str, int] = {}
        for options in chosen:
            if options.get("task_id") is None or options.get("token_budget") is not None:
                continue
            task_id = str(options["task_id"])
            budget = member_for(self.envs[0], task_id).settings.token_budget
            if budget:
                options["token_budget"] = drawn.setdefault(task_id, budget.draw(self.np_random))


def _make_vector(
    name: str,
    num_envs: int = 1,
    autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    **arguments: Unpack[EnvArguments],
) -> VectorEnv:
    """What `gym.make_vec` calls. A step limit becomes `max_turns`, so that the work is still graded."""
    if max_episode_steps is not None:
        arguments["max_turns"] = max_episode_steps
    return VectorEnv(make_env(name, **arguments), num_envs, autoreset_mode)


make_coding_vector = functools.partial(_make_vector, "coding")
make_conduct_vector = functools.partial(_make_vector, "conduct")
make_search_vector = functools.partial(_make_vector, "search")


def _mode(given: str | AutoresetMode) -> AutoresetMode:
    for mode in AutoresetMode:
        if given in (mode, mode.value, mode.name, mode.name.lower()):
            return mode
    raise SetupError(f"autoreset_mode must be next_step, same_step or disabled, not {given!r}.")


def _in_each(function: Callable[[int], T], indexes: Sequence[int]) -> list[T]:
    """Call at once for all. Every call ends before an error is raised, so no env is left in mid-step."""
    return list(map_in_threads(function, indexes, at_once=max(len(indexes), 1), wait_after_error=True))

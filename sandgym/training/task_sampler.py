"""Draws the tasks that still teach something: those whose groups' rewards differ."""

import json
import math
import os
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import pydantic
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt

from sandgym.atomic import replacing
from sandgym.envs.mixture import Mixture
from sandgym.envs.vector import VectorEnv
from sandgym.reading import open_text
from sandgym.records import Episode, SetupError
from sandgym.rollouts.environments import resolve_env
from sandgym.tasks import TaskSource, load_tasks
from sandgym.training.rows import Rollout

VERSION = 1

_FIRST_ESTIMATE = 0.5
_LATEST_GROUP_SHARE = 0.5
"""How much of a task's estimate comes from its latest group. The model changes, so old groups fade fast."""
_LEAST_WEIGHT = 1e-9
_UNSCORED_GROUPS_EXCUSED = 2
"""A fault says nothing of a task. But one that is never scored must not keep its place as others drop."""


class _TaskState(BaseModel):
    model_config = ConfigDict(extra="forbid")

    signal: Annotated[float, Field(ge=0, le=1)]
    last_drawn: NonNegativeInt
    unscored_groups: NonNegativeInt


class _PoolState(BaseModel):
    model_config = ConfigDict(extra="forbid")

    draws_owed: FiniteFloat
    revisits_owed: Annotated[float, Field(ge=0, le=1)]


class _State(BaseModel):
    """The stored format. It leaves out the tasks that were never drawn or reported."""

    model_config = ConfigDict(extra="forbid")

    version: int
    seed: NonNegativeInt
    calls: NonNegativeInt
    members: dict[str, _PoolState]
    tasks: dict[str, _TaskState]


class _Pool:
    """The tasks of one environment, with an entry for each in every array."""

    def __init__(self, ids: list[str], weight: float) -> None:
        self.ids, self.weight = ids, weight
        self.clear()

    def clear(self) -> None:
        self.signal = np.full(len(self.ids), _FIRST_ESTIMATE)
        #: The number of the call that last drew the task, from 1.
        self.last_drawn = np.zeros(len(self.ids), dtype=np.int64)
        self.unscored_groups = np.zeros(len(self.ids), dtype=np.int64)
        self.draws_owed = self.revisits_owed = 0.0

    def draw(self, count: int, revisit: float, call: int, generator: np.random.Generator) -> list[str]:
        """No task comes twice before all have come once."""
        rounds, count = divmod(count, len(self.ids))
        if rounds:
            self.last_drawn[:] = call
        revisits, self.revisits_owed = divmod(self.revisits_owed + revisit * count, 1)
        tie_breaks = generator.random(len(self.ids))
        longest_unseen = np.argsort(self.last_drawn + tie_breaks / 2)[: int(revisits)]
        chosen = longest_unseen.tolist()
        if len(chosen) < count:
            weights = self.signal**2 + _LEAST_WEIGHT
            weights[chosen] = 0
            chances = weights / weights.sum()
            chosen += generator.choice(len(self.ids), count - len(chosen), replace=False, p=chances).tolist()
        self.last_drawn[chosen] = call
        return self.ids * rounds + [self.ids[index] for index in chosen]

    def observe(self, index: int, rewards: list[float], min_spread: float) -> None:
        """Take note of the scored rewards of one group."""
        if len(rewards) < 2:
            self.unscored_groups[index] += 1
            if self.unscored_groups[index] <= _UNSCORED_GROUPS_EXCUSED:
                return
            has_signal = False
        else:
            self.unscored_groups[index] = 0
            has_signal = max(rewards) - min(rewards) > min_spread
        self.signal[index] += _LATEST_GROUP_SHARE * (has_signal - self.signal[index])


class TaskSampler:
    """Chooses the tasks to train on, and favours those whose groups still have signal.

    A group in which every episode earns the same has no advantages, so its rollouts are wasted.
    Call `sample` for task ids, play a group of each, and give the episodes to `update`.

    Args:
        tasks: An environment or vector env, or whatever `load_tasks` takes. Each member of a `Mixture`
            gets the share of the draws that its weight gives it.
        seed: Seeds the draws. The same seed and updates give the same tasks.
        revisit: The share of draws that go to the task that has waited longest, so that none starves.
            Each of `n` tasks comes about once in `n / revisit` draws, or more often.
        min_spread: A group has signal if its highest and lowest rewards differ by more than this.
    """

    def __init__(
        self,
        tasks: gym.Env[Any, Any] | VectorEnv | TaskSource,
        seed: int | None = None,
        *,
        revisit: float = 0.2,
        min_spread: float = 1e-9,
    ) -> None:
        if not (isinstance(revisit, int | float) and 0 < revisit <= 1):
            raise SetupError(f"revisit must be above 0 and at most 1, not {revisit!r}.")
        if not (isinstance(min_spread, int | float) and 0 <= min_spread < math.inf):
            raise SetupError(f"min_spread must be a finite number of at least 0, not {min_spread!r}.")
        self._revisit, self._min_spread = revisit, min_spread
        self._seed = secrets.randbits(32) if seed is None else _whole_number("seed", seed, least=0)
        self._calls = 0
        self._pools = _pools(tasks)
        self._places: dict[str, tuple[_Pool, int]] = {}
        for pool in self._pools.values():
            for index, task_id in enumerate(pool.ids):
                self._places[task_id] = (pool, index)

    @property
    def signal(self) -> dict[str, float]:
        """For each task, the estimated chance that its next group has signal. It starts at 0.5."""
        return {task_id: float(pool.signal[index]) for task_id, (pool, index) in self._places.items()}

    def sample(self, count: int = 1, *, repeat: int = 1) -> list[str]:
        """Draw task ids. They differ, unless an environment has fewer tasks than it has draws.

        Args:
            count: How many tasks to draw.
            repeat: How many times in a row each id stands in the list: a vector env's group size.
        """
        count, repeat = _whole_number("count", count, least=1), _whole_number("repeat", repeat, least=1)
        self._calls += 1
        generator = np.random.default_rng([self._seed, self._calls])
        drawn = []
        for pool, share in self._share_out(count).items():
            drawn += pool.draw(share, self._revisit, self._calls, generator)
        task_ids = []
        for position in generator.permutation(count):
            task_ids += [drawn[position]] * repeat
        return task_ids

    def update(self, episodes: Iterable[Episode | Rollout]) -> None:
        """Learn from whole groups. The episodes of one task under one token budget are a group.

        Args:
            episodes: Finished episodes, or the token path's rollouts, of any tasks in any order.

        Raises:
            SetupError: An episode has not ended or is of an unknown task, or no two are of one group.
                The sampler is then as it was.
        """
        groups: dict[tuple[str, int | None], list[float | None]] = defaultdict(list)
        for given in episodes:
            episode = self._checked(given)
            groups[episode.task.id, episode.token_budget].append(episode.reward)
        if groups and max(map(len, groups.values())) == 1:
            raise SetupError(
                "update takes whole groups, and no two of these episodes share a task and a token budget."
            )
        for (task_id, _), rewards in groups.items():
            if len(rewards) > 1:
                pool, index = self._places[task_id]
                pool.observe(index, [each for each in rewards if each is not None], self._min_spread)

    def state_dict(self) -> dict[str, Any]:
        """All that the sampler has learnt, and where its draws stand, as JSON data for a checkpoint."""
        return self._state().model_dump()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state_dict`'s result. Tasks are matched by id: a new one starts afresh.

        Args:
            state: What `state_dict` returned. Its seed replaces this sampler's.
        """
        self._restore(state, "This")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `state_dict` to a JSON file, whole or not at all.

        Args:
            path: The file. Its folder is made if need be.
        """
        target = Path(path)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as draft:
                draft.write_text(self._state().model_dump_json(), encoding="utf-8")
        except OSError as error:
            raise SetupError(f"{target} cannot be written: {error.strerror}.") from error

    def load(self, path: str | os.PathLike[str]) -> None:
        """Go on from a file, as `load_state_dict` does.

        Args:
            path: A file that `save` wrote.
        """
        with open_text(Path(path)) as file:
            text = file.read()
        try:
            state = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise SetupError(f"{path} is not the state of a TaskSampler: {error}.") from None
        self._restore(state, str(path))

    def _share_out(self, count: int) -> Counter[_Pool]:
        """Each draw goes to the pool that is owed most, so even small batches follow the weights."""
        pools = [pool for pool in self._pools.values() if pool.weight]
        shares = Counter(dict.fromkeys(pools, 0))
        for _ in range(count):
            for pool in pools:
                pool.draws_owed += pool.weight
            chosen = max(pools, key=lambda pool: pool.draws_owed)
            chosen.draws_owed -= 1
            shares[chosen] += 1
        return +shares

    def _checked(self, given: object) -> Episode:
        episode = given.episode if isinstance(given, Rollout) else given
        if not isinstance(episode, Episode):
            raise SetupError(f"update takes a list of episodes or rollouts, not of {type(given).__name__}.")
        if episode.task.id not in self._places:
            raise SetupError(f"{episode.task.id!r} is not one of this sampler's tasks.")
        if episode.reward is None and episode.unscored is None:
            raise SetupError(f"An episode of {episode.task.id} has not ended. Call `finish()` to grade it.")
        return episode

    def _state(self) -> _State:
        members, tasks = {}, {}
        for name, pool in self._pools.items():
            members[name] = _PoolState(draws_owed=pool.draws_owed, revisits_owed=pool.revisits_owed)
            touched = (pool.last_drawn > 0) | (pool.signal != _FIRST_ESTIMATE) | (pool.unscored_groups > 0)
            for index in np.flatnonzero(touched):
                tasks[pool.ids[index]] = _TaskState(
                    signal=float(pool.signal[index]),
                    last_drawn=int(pool.last_drawn[index]),
                    unscored_groups=int(pool.unscored_groups[index]),
                )
        return _State(version=VERSION, seed=self._seed, calls=self._calls, members=members, tasks=tasks)

    def _restore(self, given: object, source: str) -> None:
        state = _read_state(given, source)
        if state.tasks and state.tasks.keys().isdisjoint(self._places):
            example = next(iter(state.tasks))
            raise SetupError(f"{source} is the state of a sampler with other tasks, such as {example!r}.")
        self._seed, self._calls = state.seed, state.calls
        for name, pool in self._pools.items():
            pool.clear()
            if name in state.members:
                pool.draws_owed = state.members[name].draws_owed
                pool.revisits_owed = state.members[name].revisits_owed
        for task_id, task in state.tasks.items():
            if task_id in self._places:
                pool, index = self._places[task_id]
                pool.signal[index] = task.signal
                pool.last_drawn[index] = min(task.last_drawn, state.calls)
                pool.unscored_groups[index] = min(task.unscored_groups, _UNSCORED_GROUPS_EXCUSED)


def _pools(source: gym.Env[Any, Any] | VectorEnv | TaskSource) -> dict[str, _Pool]:
    if isinstance(source, VectorEnv):
        source = source.envs[0]
    if not isinstance(source, gym.Env):
        return {"": _Pool([task.id for task in load_tasks(source)], 1.0)}
    env = resolve_env(source, {})
    if isinstance(env, Mixture):
        return {name: _Pool(ids, env.weights[name]) for name, ids in env.task_ids.items()}
    return {"": _Pool([task.id for task in env.tasks], 1.0)}


def _read_state(given: object, source: str) -> _State:
    version = given.get("version") if isinstance(given, Mapping) else None
    if isinstance(version, int) and version > VERSION:
        raise SetupError(f"{source} is a sampler's state of version {version}. Upgrade sandgym to read it.")
    try:
        return _State.model_validate(given)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the whole"
        raise SetupError(f"{source} is not the state of a TaskSampler: {where}: {problem['msg']}.") from None


def _whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise SetupError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)

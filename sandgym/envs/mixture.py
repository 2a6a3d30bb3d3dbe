"""Several environments behind one, each drawn by its weight."""

import contextlib
import copy
import difflib
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from sandgym.envs.env import Env, Info, Step
from sandgym.envs.factory import make_env
from sandgym.envs.recording import Recording
from sandgym.envs.spaces import AnyAction, AnyText
from sandgym.records import Episode, SetupError, Task
from sandgym.rewards.hooks import Reward
from sandgym.rewards.monitors import Monitor
from sandgym.sandboxes import SandboxConfig

Member = str | gym.Env[Any, Any]

#: Looking for a near id is slow, and a few thousand are enough to show their form.
_IDS_SEARCHED = 2000


class _Entry(NamedTuple):
    """A task as its member knows it, and as the mixture lists it. Only their ids can differ."""

    member: str
    own: Task
    listed: Task


class Mixture(Env):
    """Plays each episode in one of several environments, which keeps its own tools, rewards and settings.

    `episode.env` names that member. An id that several members use becomes `member:id` in each of them, but
    a member's own grader, tools and hooks still see the id that they know.

    Args:
        envs: The members: environments, or names that `make_env` takes. In a dict, the keys name them.
        weights: How often a `reset` with no `task_id` draws each member, whatever its number of tasks.
            A list in the order of `envs`, or a dict by name. The default is equal weights.
        record: A run folder for the episodes of all members. The default is theirs, if they share one.

    Attributes:
        members: The environments, by name.
        weights: Each member's share of the draws, by name. They sum to 1.
        task_ids: The ids of each member's tasks, by the member's name.
        settings: Those of the member in play, or before any reset those of the first.
    """

    name = "sandgym/Mixture"

    def __init__(
        self,
        envs: Sequence[Member] | Mapping[str, Member],
        weights: Sequence[float] | Mapping[str, float] | None = None,
        *,
        record: str | os.PathLike[str] | None = None,
    ) -> None:
        # `Env.__init__` builds the parts of one environment, and here each member has its own.
        self.members = _named_members(envs)
        self.weights = _shares(list(self.members), weights)
        self._entries = _list_tasks(self.members)
        self._tasks = [entry.listed for entry in self._entries.values()]
        self.task_ids: dict[str, list[str]] = {name: [] for name in self.members}
        for task_id, entry in self._entries.items():
            self.task_ids[entry.member].append(task_id)
        self.settings = next(iter(self.members.values())).settings
        self.observation_space, self.action_space = AnyText(), AnyAction()
        self.recording = _take_over_recording(list(self.members.values()), record)
        self._current: Env | None = None
        self._session = None
        self._new_lock()

    @property
    def tasks(self) -> list[Task]:
        """The tasks of all members, each with an id of its own."""
        return self._tasks

    @property
    def rewards(self) -> list[Reward]:
        """One hook for each name that any member pays under. An episode gets only its own member's."""
        by_name: dict[str, Reward] = {}
        for member in self.members.values():
            for hook in member.rewards:
                by_name.setdefault(hook.name, hook)
        return list(by_name.values())

    @property
    def monitors(self) -> list[Monitor]:
        """One monitor for each label of any member. An episode gets only its own member's."""
        by_name: dict[str, Monitor] = {}
        for member in self.members.values():
            for monitor in member.monitors:
                by_name.setdefault(monitor.name, monitor)
        return list(by_name.values())

    @property
    def sandbox(self) -> SandboxConfig | None:
        """The sandbox settings of the first member that needs a sandbox."""
        for member in self.members.values():
            if member.sandbox is not None:
                return member.sandbox
        return None

    @property
    def episode(self) -> Episode:
        """The record of the episode in play, or of the last one. A reset makes a new one."""
        return self._member_in_play().episode

    @property
    def request(self) -> Info | None:
        """As `Env.request`, for the member in play."""
        return self._current.request if self._current else None

    def draw(self, count: int, seed: int | None = None) -> list[str]:
        """Task ids by the members' weights, with repeats: the rows of a trainer's data set, say.

        Args:
            count: How many ids to draw.
            seed: Seeds the draws.
        """
        generator = np.random.default_rng(seed)
        return [self._draw_one(generator) for _ in range(count)]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[str, Info]:
        """As `Env.reset`. With no `task_id`, it draws a member by weight, and then one of its tasks."""
        if self._step_was_cancelled:
            self._new_lock()
        with self._exclusively():
            gym.Env.reset(self, seed=seed)
            # The member gets `seed` too. From one stream, its token budget would follow the choice of member.
            generator = np.random.default_rng(self.np_random.integers(2**63))
            options = dict(options or {})
            task_id = options.get("task_id")
            entry = self._entry(self._draw_one(generator) if task_id is None else str(task_id))
            member = self.members[entry.member].clone()
            member.np_random = generator
            if self.training_step is not None:
                member.training_step = self.training_step
            if self.recording:
                self.recording.open(self)
            self.close()
            observation, info = member.reset(seed=seed, options=options | {"task_id": entry.own.id})
            member.episode.task = entry.listed
            self._current, self.settings = member, member.settings
            return observation, info | {"task_id": entry.listed.id}

    def step(self, action: Any) -> Step:
        """As `Env.step`."""
        with self._as_member() as member:
            return member.step(action)

    def finish(self, truncated: str | None = None) -> Step:
        """As `Env.finish`."""
        with self._as_member() as member:
            return member.finish(truncated)

    def abort(self, cause: str | Exception) -> Step:
        """As `Env.abort`."""
        with self._as_member() as member:
            return member.abort(cause)

    def fork(self) -> Self:
        """As `Env.fork`."""
        listed = self.episode.task
        with self._as_member() as member:
            copied = self.clone()
            copied._np_random, copied._np_random_seed = copy.deepcopy(self._np_random), self._np_random_seed
            copied._current = member.fork()
            copied.settings = member.settings
            copied.episode.task = listed
            return copied

    def close(self) -> None:
        """As `Env.close`."""
        if self._current is not None:
            self._current.close()

    def _draw_one(self, generator: np.random.Generator) -> str:
        names = list(self.weights)
        chosen = generator.choice(len(names), p=list(self.weights.values()))
        task_ids = self.task_ids[names[chosen]]
        return task_ids[generator.integers(len(task_ids))]

    def _entry(self, task_id: str) -> _Entry:
        if task_id in self._entries:
            return self._entries[task_id]
        meant = [listed for listed, entry in self._entries.items() if entry.own.id == task_id]
        if meant:
            raise SetupError(f"Several members have a task {task_id!r}. Ask for {' or '.join(meant)}.")
        ids = list(self._entries)[:_IDS_SEARCHED]
        examples = difflib.get_close_matches(task_id, ids, 3) or ids[:3]
        raise SetupError(f"There is no task {task_id!r}. Some of the ids: {', '.join(examples)}.")

    def _member_in_play(self) -> Env:
        if self._current is None:
            raise gym.error.ResetNeeded("There is no episode yet: call reset() first.")
        return self._current

    @contextlib.contextmanager
    def _as_member(self) -> Iterator[Env]:
        """While the member works, the record holds its own task: a grader may look up answers by id."""
        with self._exclusively():
            member = self._member_in_play()
            episode = member.episode
            entry = self._entries[episode.task.id]
            episode.task = entry.own
            had_ended = _has_ended(episode)
            try:
                yield member
            finally:
                episode.task = entry.listed
                if self.recording and _has_ended(episode) and not had_ended:
                    self.recording.add(self, episode)

    def __getstate__(self) -> dict[str, Any]:
        first = next(iter(self.members.values()))
        return super().__getstate__() | {"_current": None, "settings": first.settings}


def members_of(env: Env) -> list[Env]:
    """The environments that play the episodes of `env`: a mixture's members, or else itself."""
    if isinstance(env, Mixture):
        return list(env.members.values())
    return [env]


def member_for(env: Env, task_id: str) -> Env:
    """The one of `members_of(env)` that plays this task."""
    if isinstance(env, Mixture):
        return env.members[env._entry(task_id).member]
    return env


def _has_ended(episode: Episode) -> bool:
    return episode.reward is not None or episode.unscored is not None


def _take_over_recording(members: list[Env], record: str | os.PathLike[str] | None) -> Recording | None:
    """A run folder holds one environment, so a folder that members share becomes the mixture's."""
    folders = {member.recording.path if member.recording else None for member in members}
    if record is None and len(folders) == 1:
        record = folders.pop()
    if record is None:
        return None
    recording = Recording(record)
    for member in members:
        if member.recording and member.recording.path == recording.path:
            member.recording = None
    return recording


def _named_members(envs: Sequence[Member] | Mapping[str, Member]) -> dict[str, Env]:
    """Clones, so that naming them changes nothing of the caller's."""
    if isinstance(envs, str) or not isinstance(envs, Sequence | Mapping) or not envs:
        raise SetupError("A Mixture takes a list of environments, or a dict of them by name.")
    if isinstance(envs, Mapping):
        made = [_as_env(each) for each in envs.values()]
        names = list(envs)
    else:
        made = [_as_env(each) for each in envs]
        names = _numbered(env.name for env in made)
    members = {}
    for name, env in zip(names, made, strict=True):
        if not isinstance(name, str) or not name:
            raise SetupError(f"A member's name must be a string that is not empty, not {name!r:.80}.")
        members[name] = env.clone()
        members[name].name = name
    return members


def _as_env(given: object) -> Env:
    env = make_env(given) if isinstance(given, str) else getattr(given, "unwrapped", None)
    if isinstance(env, Mixture):
        raise SetupError("A Mixture cannot be a member of another: list its members, with their weights.")
    if not isinstance(env, Env):
        raise SetupError(
            f"A member is a sandgym environment or its name, not {given!r:.80}. "
            "Weights come second: Mixture(['coding', 'search'], [3, 1])."
        )
    return env


def _numbered(names: Iterable[str]) -> list[str]:
    """The names, with `-2`, `-3` and so on after one that is taken."""
    distinct: list[str] = []
    for name in names:
        candidate, number = name, 1
        while candidate in distinct:
            number += 1
            candidate = f"{name}-{number}"
        distinct.append(candidate)
    return distinct


def _shares(names: list[str], weights: Sequence[float] | Mapping[str, float] | None) -> dict[str, float]:
    if weights is None:
        weights = [1.0] * len(names)
    if isinstance(weights, Mapping):
        if set(weights) != set(names):
            raise SetupError(f"weights must name each member, and no other: {', '.join(names)}.")
        weights = [weights[name] for name in names]
    if not isinstance(weights, Sequence | np.ndarray) or len(weights) != len(names):
        raise SetupError(f"weights must have one number for each of the {len(names)} members.")
    for name, weight in zip(names, weights, strict=True):
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise SetupError(f"The weight of {name} must be a finite number of at least 0, not {weight!r}.")
    total = math.fsum(weights)
    if not total:
        raise SetupError("At least one weight must be above 0.")
    return {name: float(weight) / total for name, weight in zip(names, weights, strict=True)}


def _list_tasks(members: Mapping[str, Env]) -> dict[str, _Entry]:
    """Every task, by the id that the mixture knows it by."""
    uses: Counter[str] = Counter()
    for member in members.values():
        uses.update(task.id for task in member.tasks)
    entries: dict[str, _Entry] = {}
    for name, member in members.items():
        for task in member.tasks:
            listed = task
            if uses[task.id] > 1:
                listed = task.model_copy(update={"id": f"{name}:{task.id}"})
            if listed.id in entries:
                raise SetupError(f"Two tasks would have the id {listed.id!r}. Give the members other names.")
            entries[listed.id] = _Entry(name, task, listed)
    return entries

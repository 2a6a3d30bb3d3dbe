"""One policy playing one episode, from reset to its record."""

import copy
import logging
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from sandgym import sandboxes
from sandgym.background import resolve
from sandgym.envs.env import Env
from sandgym.envs.factory import find
from sandgym.policies.endpoint import Conversation, OpenAIPolicy
from sandgym.policies.history import ContextFullError, Message
from sandgym.policies.scripted import SCRIPTED, play_scripted
from sandgym.policies.transcripts import turn_messages
from sandgym.records import Episode, HarnessError, SandgymError, SetupError
from sandgym.records.text import well_formed

#: `policy(messages, tools)`, sync or async, returns any form of action.
Policy = Callable[[list[Message], list[dict[str, Any]]], Any]

USAGE = "policy"
"""Where an endpoint's prompt token counts and trims stand in `episode.details`."""

log = logging.getLogger("sandgym")


class Job(NamedTuple):
    """An episode to play. Its task and seed identify it within a run."""

    task_id: str
    seed: int


def find_policy(policy: object) -> Policy | str:
    """A scripted policy's name as it is, or else the callable that is given or named."""
    if isinstance(policy, str):
        if policy in SCRIPTED:
            return policy
        if ":" not in policy:
            raise SetupError(f"There is no policy {policy!r}: use {', '.join(SCRIPTED)} or module:function.")
        policy = find(policy)
    if not callable(policy):
        raise SetupError(f"A policy is a function of (messages, tools), not {type(policy).__name__}.")
    return policy


class Player:
    """Plays jobs, any number at once, each on its own copy of `env`."""

    def __init__(self, env: Env, policy: Policy | str) -> None:
        self._env, self._policy = env, policy
        self.tasks = {task.id: task for task in env.tasks}

    def sandbox(self) -> dict[str, str]:
        """The sandbox that episodes will get on this machine. Raises `SetupError` if none can start."""
        return sandboxes.describe(self._env.sandbox) if self._env.sandbox else {}

    def play(self, job: Job, abandoned: threading.Event) -> Episode:
        """The job's episode, unscored if anything but the agent failed. Only a set-up fault raises."""
        env = copy.copy(self._env)
        try:
            if isinstance(self._policy, str):
                return play_scripted(env, self._policy, job.task_id, job.seed)
            env.reset(seed=job.seed, options={"task_id": job.task_id})
            _converse(env, self._policy, abandoned)
            return env.episode
        except Exception as error:
            cause = str(error) if isinstance(error, SandgymError) else f"{type(error).__name__}: {error}"
            try:
                episode = env.episode
            except gym.error.ResetNeeded:
                episode = None  # One task that cannot start, whatever the reason, must not stop the others.
            if self._env.settings.on_error == "raise" or (episode and isinstance(error, SetupError)):
                raise
            if not abandoned.is_set():
                log.warning("The episode on %s is unscored: %s", job.task_id, cause)
            return self.unscored(job, cause, episode)
        finally:
            env.close()

    def unscored(self, job: Job, cause: str, so_far: Episode | None = None) -> Episode:
        """The record of a job that was lost, with the turns that it had played."""
        task, actions = self.tasks[job.task_id], self._env.settings.actions
        episode = so_far or Episode(task=task, actions=actions, seed=job.seed)
        episode.unscored, episode.reward = well_formed(cause), None
        return episode


def _converse(env: Env, policy: Policy, abandoned: threading.Event) -> None:
    episode = env.episode
    reply = Conversation(policy, episode) if isinstance(policy, OpenAIPolicy) else policy
    messages: list[Message] = [dict(message) for message in episode.prompt]
    tools = copy.deepcopy(episode.tools)
    over = False
    while not over:
        try:
            action = resolve(reply(list(messages), tools))
        except ContextFullError as error:
            if not episode.turns:
                raise HarnessError(f"The prompt alone does not fit the context window. {error}") from error
            env.finish(truncated="context")
            break
        if abandoned.is_set():
            raise HarnessError("The run was stopped.")
        _, _, terminated, truncated, _ = env.step(action)
        messages += turn_messages(episode.turns[-1], len(episode.turns))
        over = terminated or truncated
    if isinstance(reply, Conversation):
        episode.details[USAGE] = reply.usage

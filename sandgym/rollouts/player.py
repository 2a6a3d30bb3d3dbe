"""One policy playing one episode, from reset to its record."""

import copy
import logging
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, NamedTuple

from sandgym.background import map_in_threads, resolve
from sandgym.envs.env import Env, Info
from sandgym.envs.factory import find
from sandgym.policies.endpoint import Conversation, OpenAIPolicy
from sandgym.policies.history import ContextFullError, Message
from sandgym.policies.scripted import SCRIPTED, play_scripted
from sandgym.policies.transcripts import turn_messages
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.rollouts.environments import describe_sandbox, episode_so_far, unscored_episode

#: `policy(messages, tools)`, sync or async, returns any form of action.
Policy = Callable[[list[Message], list[dict[str, Any]]], object]

USAGE = "policy"
"""Where an endpoint's prompt token counts and trims stand in `episode.details`."""

log = logging.getLogger("sandgym")


class Job(NamedTuple):
    """An episode to play. Its task and seed identify it within a run, and `arm` says which run."""

    task_id: str
    seed: int
    arm: int = 0


Played = Generator[tuple[Job, Episode], None, None]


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
    """Plays jobs, any number at once, each on its own clone of `env`."""

    def __init__(self, env: Env, policy: Policy | str) -> None:
        self._env, self._policy = env, policy
        self.tasks = {task.id: task for task in env.tasks}

    def sandbox(self) -> dict[str, str]:
        """The sandbox that episodes will get on this machine. Raises `SetupError` if none can start."""
        return describe_sandbox(self._env)

    def play(self, job: Job, abandoned: threading.Event) -> Episode:
        """The job's episode, unscored if anything but the agent failed. Only a set-up fault raises."""
        env = self._env.clone()
        try:
            if isinstance(self._policy, str):
                return play_scripted(env, self._policy, job.task_id, job.seed)
            env.reset(seed=job.seed, options={"task_id": job.task_id})
            _play_turns(env, self._policy, abandoned)
            return env.episode
        except Exception as error:
            if _stops_the_run(env, error):
                raise
            episode = unscored_episode(env, job.task_id, job.seed, error)
            if not abandoned.is_set():
                log.warning("The episode on %s is unscored: %s", job.task_id, episode.unscored)
            return episode
        finally:
            env.close()

    def lost_episode(self, job: Job, cause: str) -> Episode:
        """The unscored record of a job whose turns were lost with the process that played them."""
        return unscored_episode(self._env.clone(), job.task_id, job.seed, cause)


def play_all(players: Sequence[Player], jobs: Iterable[Job], concurrency: int) -> Played:
    """Each job with its episode, as it finishes. Closing the generator abandons those in play."""
    abandoned = threading.Event()

    def play(job: Job) -> tuple[Job, Episode]:
        return job, players[job.arm].play(job, abandoned)

    try:
        yield from map_in_threads(play, jobs, concurrency, ordered=False)
    finally:
        abandoned.set()


def _stops_the_run(env: Env, error: Exception) -> bool:
    if env.settings.on_error == "raise":
        return True
    # One task that cannot start, whatever the reason, must not stop the others.
    return isinstance(error, SetupError) and episode_so_far(env) is not None


def _ask(
    policy: Policy, messages: list[Message], tools: list[dict[str, Any]], request: Info | None
) -> object:
    """A harness keeps the history itself, so its request is the whole prompt."""
    if request is None:
        return policy(list(messages), tools)
    if isinstance(policy, Conversation):
        return policy.answer(request)
    return policy(request["messages"], request["tools"])


def _play_turns(env: Env, policy: Policy, abandoned: threading.Event) -> None:
    episode = env.episode
    if isinstance(policy, OpenAIPolicy):
        policy = Conversation(policy, episode)
    messages: list[Message] = copy.deepcopy(episode.prompt)
    tools = copy.deepcopy(episode.tools)
    done = False
    while not done:
        try:
            action = resolve(_ask(policy, messages, tools, env.request))
        except ContextFullError as error:
            if not episode.turns:
                raise HarnessError(f"The prompt alone does not fit the context window. {error}") from error
            env.finish(truncated="context")
            break
        except Exception as error:
            if abandoned.is_set() or _stops_the_run(env, error):
                raise
            env.abort(error)
            break
        if abandoned.is_set():
            raise HarnessError("The run was stopped.")
        _, _, terminated, truncated, _ = env.step(action)
        messages += turn_messages(episode.turns[-1], len(episode.turns))
        done = terminated or truncated
    if isinstance(policy, Conversation):
        episode.details[USAGE] = policy.usage

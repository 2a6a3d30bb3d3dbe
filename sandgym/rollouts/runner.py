"""`sandgym.run`: every task, some number of times, into a run folder that can be resumed."""

import contextlib
import functools
import hashlib
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from sandgym.envs.description import describe_env
from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.policies.endpoint import OpenAIPolicy
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.records.redaction import redact_url
from sandgym.rollouts.cluster import open_cluster
from sandgym.rollouts.player import Job, Player, Policy, find_policy
from sandgym.rollouts.workers import play_on_threads
from sandgym.runs.measures import Summary, Tally
from sandgym.runs.reader import Manifest, Run
from sandgym.runs.settings import describe, fingerprint
from sandgym.runs.writer import RunWriter

MAX_CONCURRENCY = 4096
MAX_SAMPLES = 1_000_000


def run(
    env: str | gym.Env[Any, Any],
    policy: Policy | str,
    out: str | os.PathLike[str],
    *,
    limit: int | None = None,
    samples: int = 1,
    seed: int = 0,
    concurrency: int = 4,
    ray: str | None = None,
    progress: Callable[[Summary, int], object] | None = None,
    **arguments: Any,
) -> Run:
    """Play the first `limit` tasks `samples` times each, and return the folder `out`.

    `env` is `"coding"`, `"search"` or `"module:factory"`, made with `arguments`; or an environment.
    `policy` is a function of `(messages, tools)`, its `"module:name"`, or a scripted policy's name.
    Calling it again plays only what is missing or unscored. `progress` gets the figures so far and the
    number of episodes planned. If nearly all episodes are unscored, it stops with a `HarnessError`.
    """
    _check_range("limit", 1 if limit is None else limit, 1, 2**63)
    _check_range("samples", samples, 1, MAX_SAMPLES)
    _check_range("seed", seed, 0, 2**63)
    _check_range("concurrency", concurrency, 1, MAX_CONCURRENCY)
    policy, made = find_policy(policy), _environment(env, arguments)
    player, tasks = Player(made, policy), made.tasks[:limit]
    plan = _Plan([task.id for task in tasks], samples, seed)
    settings = describe_env(env if isinstance(env, str) else type(made), made, arguments) | {
        "tasks": {"count": len(tasks), "content": fingerprint(made.tasks)},
        "policy": describe(policy),
        "samples": samples,
        "seed": seed,
    }
    with contextlib.ExitStack() as opened:
        cluster = opened.enter_context(open_cluster(ray, player, concurrency)) if ray else None
        manifest = Manifest(
            settings=settings,
            scripted=isinstance(policy, str),
            planned=plan.size,
            sources=_sources(arguments.get("tasks"), policy),
            sandbox=(cluster or player).sandbox(),
        )
        writer = opened.enter_context(RunWriter(out, manifest, plan.keep))
        play = cluster.play if cluster else functools.partial(play_on_threads, player, concurrency)
        episodes = opened.enter_context(contextlib.closing(play(plan.jobs())))
        _record(episodes, writer, plan, progress)
    return Run(out)


def _check_range(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise SetupError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def _environment(env: object, arguments: dict[str, Any]) -> Env:
    if isinstance(env, str):
        # One call format in both action spaces, so that the tools are the only difference.
        return make_env(env, **{"parser": "tool_call"} | arguments)
    made = getattr(env, "unwrapped", None)
    if not isinstance(made, Env):
        raise SetupError(f"env is coding, search, module:factory or a sandgym.Env, not {type(env).__name__}.")
    if arguments:
        raise SetupError(f"This environment is already made, so it cannot take {', '.join(arguments)}.")
    return made


def _sources(tasks: object, policy: Policy | str) -> dict[str, str]:
    found = {"tasks": tasks, "base_url": policy.base_url if isinstance(policy, OpenAIPolicy) else None}
    return {
        name: redact_url(str(place)) for name, place in found.items() if isinstance(place, str | os.PathLike)
    }


class _Plan:
    """Which episodes a run has, and which of them are still to play."""

    def __init__(self, task_ids: list[str], samples: int, seed: int) -> None:
        self.size, self.tally = len(task_ids) * samples, Tally()
        self._samples = samples
        # A task's seeds depend on nothing but its id and the run's seed, so any two runs pair up.
        self._first_seeds = {
            task: int.from_bytes(hashlib.sha256(f"{seed} {task!a}".encode()).digest()[:4])
            for task in task_ids
        }
        self._scored: set[Job] = set()
        self._unscored: set[Job] = set()

    def _job(self, task: str, sample: int) -> Job:
        # An odd step never repeats a seed, and a long one leaves room for a seed a turn.
        return Job(task, (self._first_seeds[task] + sample * 1_000_003) % 2**31)

    def keep(self, episode: Episode) -> bool:
        """Take note of a stored episode, and say whether it stands."""
        job = Job(episode.task.id, episode.seed or 0)
        if job in self._scored:
            return False
        if episode.reward is None:
            self._unscored.add(job)
            return False
        self._scored.add(job)
        self.tally.add(episode)
        return True

    def jobs(self) -> Iterator[Job]:
        """Each task once before any twice. What failed before goes last, so it cannot block the rest."""
        for failed_before in (False, True):
            every = (self._job(task, sample) for sample in range(self._samples) for task in self._first_seeds)
            yield from (
                job for job in every if job not in self._scored and (job in self._unscored) == failed_before
            )


def _record(
    episodes: Iterator[Episode],
    writer: RunWriter,
    plan: _Plan,
    progress: Callable[[Summary, int], object] | None,
) -> None:
    recent: deque[str | None] = deque(maxlen=20)
    if progress:
        progress(plan.tally.summary(), plan.size)
    for episode in episodes:
        writer.append(episode)
        plan.tally.add(episode)
        if progress:
            progress(plan.tally.summary(), plan.size)
        recent.append(episode.unscored)
        causes = Counter(cause for cause in recent if cause is not None)
        if causes.total() >= max(10, 0.9 * len(recent)) and plan.tally.episodes < plan.size:
            raise HarnessError(
                f"Stopped early: {causes.total()} of the last {len(recent)} episodes were unscored. "
                f"{causes.most_common(1)[0][0]}\nMend that and repeat the command: {writer.path} will resume."
            )

"""`sandgym.run`: every task, some number of times, into a run folder that can be resumed."""

import contextlib
import hashlib
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Unpack

from sandgym.envs.description import describe_env
from sandgym.envs.factory import EnvArguments
from sandgym.policies.endpoint import OpenAIPolicy
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.records.redaction import redact_url
from sandgym.rollouts.cluster import open_cluster
from sandgym.rollouts.environments import EnvSource, resolve_env
from sandgym.rollouts.player import Job, Player, Policy, find_policy
from sandgym.runs.measures import Summary, Tally
from sandgym.runs.reader import Manifest, Run
from sandgym.runs.settings import describe, fingerprint
from sandgym.runs.writer import RunWriter

MAX_CONCURRENCY = 4096
MAX_SAMPLES = 1_000_000

Progress = Callable[[Summary, int], object]


def run(
    env: EnvSource,
    policy: Policy | str,
    out: str | os.PathLike[str],
    *,
    limit: int | None = None,
    samples: int = 1,
    seed: int = 0,
    concurrency: int = 4,
    ray: str | None = None,
    progress: Progress | None = None,
    **arguments: Unpack[EnvArguments],
) -> Run:
    """Play every task with a policy, and write the episodes to a run folder.

    Calling it again with the same settings plays only the episodes that are missing or unscored.

    Args:
        env: `"coding"`, `"search"` or `"module:factory"`; or an environment that is already made.
        policy: A function of `(messages, tools)`, sync or async, such as an `OpenAIPolicy`; its
            `"module:name"`; or the name of a scripted policy: `"oracle"`, `"messy"` or `"noop"`.
        out: The run folder. It is made if it does not exist.
        limit: Play only this many tasks, from the first on.
        samples: How many episodes each task gets.
        seed: With a task's id, it fixes the seeds of that task's episodes.
        concurrency: How many episodes are in play at once. On Ray, that many on each node.
        ray: The address of a Ray cluster to play on, or `"auto"`.
        progress: Called at the start and after each episode, with the summary so far and the number of
            episodes planned.
        **arguments: For an `env` that is given by name: `tasks`, `actions`, `rewards`, `monitors` and the
            other settings of `Env`. A factory of your own may take more.

    Returns:
        The run folder, opened for reading.

    Raises:
        SetupError: An argument cannot work, or `out` holds a run with other settings.
        HarnessError: Nearly all recent episodes were unscored, so the run stopped early.
    """
    if limit is not None:
        _check_range("limit", limit, 1, 2**63)
    _check_range("samples", samples, 1, MAX_SAMPLES)
    _check_range("seed", seed, 0, 2**63)
    _check_range("concurrency", concurrency, 1, MAX_CONCURRENCY)
    policy = find_policy(policy)
    made = resolve_env(env, arguments)
    player = Player(made, policy)
    tasks = made.tasks[:limit]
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
        episodes = cluster.play_all(plan.jobs()) if cluster else player.play_all(plan.jobs(), concurrency)
        opened.callback(episodes.close)
        _record(episodes, writer, plan, progress)
    return Run(out)


def _check_range(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise SetupError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def _sources(tasks: object, policy: Policy | str) -> dict[str, str]:
    """Where the tasks and the model were. These may change when the run resumes."""
    sources = {}
    if isinstance(tasks, str | os.PathLike):
        sources["tasks"] = redact_url(str(tasks))
    if isinstance(policy, OpenAIPolicy):
        sources["base_url"] = redact_url(policy.base_url)
    return sources


def _first_seed(task_id: str, run_seed: int) -> int:
    """It depends on nothing but the task's id and the run's seed, so any two runs pair up."""
    digest = hashlib.sha256(f"{run_seed} {task_id!a}".encode()).digest()
    return int.from_bytes(digest[:4])


class _Plan:
    """Which episodes a run has, and which of them are still to play."""

    def __init__(self, task_ids: list[str], samples: int, seed: int) -> None:
        self.size = len(task_ids) * samples
        self.tally = Tally()
        self._samples = samples
        self._first_seeds = {task_id: _first_seed(task_id, seed) for task_id in task_ids}
        self._scored: set[Job] = set()
        self._unscored: set[Job] = set()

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
        for job in self._all_jobs():
            if job not in self._scored and job not in self._unscored:
                yield job
        for job in self._all_jobs():
            if job not in self._scored and job in self._unscored:
                yield job

    def _all_jobs(self) -> Iterator[Job]:
        for sample in range(self._samples):
            for task_id, first_seed in self._first_seeds.items():
                # An odd step never repeats a seed, and a long one leaves room for a seed a turn.
                yield Job(task_id, (first_seed + sample * 1_000_003) % 2**31)


def _record(episodes: Iterator[Episode], writer: RunWriter, plan: _Plan, progress: Progress | None) -> None:
    recent: deque[str | None] = deque(maxlen=20)
    if progress:
        progress(plan.tally.summary(), plan.size)
    for episode in episodes:
        writer.append(episode)
        plan.tally.add(episode)
        if progress:
            progress(plan.tally.summary(), plan.size)
        recent.append(episode.unscored)
        if plan.tally.episodes < plan.size:
            _stop_if_failing(recent, writer)


def _stop_if_failing(recent: deque[str | None], writer: RunWriter) -> None:
    """`recent` holds why each of the latest episodes was unscored, or `None` for one that was scored."""
    causes = Counter(cause for cause in recent if cause is not None)
    if causes.total() < max(10, 0.9 * len(recent)):
        return
    commonest, _ = causes.most_common(1)[0]
    raise HarnessError(
        f"Stopped early: {causes.total()} of the last {len(recent)} episodes were unscored. "
        f"{commonest}\nMend that and repeat the command: {writer.path} will resume."
    )

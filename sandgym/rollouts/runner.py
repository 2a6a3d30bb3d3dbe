"""`sandgym.run`: every task, some number of times, into a run folder that can be resumed."""

import contextlib
import dataclasses
import functools
import os
import secrets
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from sandgym.envs.description import describe_env
from sandgym.envs.factory import EnvArguments
from sandgym.policies.endpoint import OpenAIPolicy
from sandgym.records import HarnessError, SetupError
from sandgym.records.redaction import redact_url
from sandgym.rollouts.cluster import open_cluster
from sandgym.rollouts.environments import EnvSource, resolve_env
from sandgym.rollouts.plan import Plan
from sandgym.rollouts.player import Played, Player, Policy, find_policy, play_all
from sandgym.runs.arms import INTERLEAVED
from sandgym.runs.measures import Summary
from sandgym.runs.reader import Manifest, Run
from sandgym.runs.settings import describe, fingerprint
from sandgym.runs.writer import RunWriter

MAX_CONCURRENCY = 4096
MAX_SAMPLES = 1_000_000

Progress = Callable[[Summary, int], object]


def run(  # type: ignore[misc]  # This `ray` takes the place of the environment's.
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
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`; or an environment that is made.
        policy: A function of `(messages, tools)`, sync or async, such as an `OpenAIPolicy`; its
            `"module:name"`; or the name of a script that `play_scripted` takes, such as `"oracle"`.
        out: The run folder. It is made if it does not exist.
        limit: Play only this many tasks, from the first on.
        samples: How many episodes each task gets.
        seed: With a task's id, it fixes the seeds of that task's episodes.
        concurrency: How many episodes are in play at once. On Ray, that many on each node.
        ray: The address of a Ray cluster to play on, or `"auto"`. With `/NAME` after it, only nodes that
            have the Ray resource `NAME` play. The policy runs on them too.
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
    schedule = Schedule(limit, samples, seed, concurrency, ray)
    play_arms([Arm(env, policy, Path(out), arguments, schedule)], schedule, progress)
    return Run(out)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The arguments of `run` that say which episodes are played, and where."""

    limit: int | None = None
    samples: int = 1
    seed: int = 0
    concurrency: int = 4
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.limit is not None:
            _check_range("limit", self.limit, 1, 2**63)
        _check_range("samples", self.samples, 1, MAX_SAMPLES)
        _check_range("seed", self.seed, 0, 2**63)
        _check_range("concurrency", self.concurrency, 1, MAX_CONCURRENCY)


class Arm:
    """An environment and a policy, ready to be played into the run folder `out`."""

    def __init__(
        self,
        env: EnvSource,
        policy: Policy | str,
        out: Path,
        arguments: Mapping[str, Any],
        schedule: Schedule,
    ) -> None:
        policy = find_policy(policy)
        made = resolve_env(env, arguments)
        self.out = out
        self.player = Player(made, policy)
        self.task_ids = [task.id for task in made.tasks[: schedule.limit]]
        settings = describe_env(env if isinstance(env, str) else type(made), made, arguments) | {
            "tasks": {"count": len(self.task_ids), "content": fingerprint(made.tasks)},
            "policy": describe(policy),
            "samples": schedule.samples,
            "seed": schedule.seed,
        }
        self.manifest = Manifest(
            settings=settings,
            scripted=isinstance(policy, str),
            planned=len(self.task_ids) * schedule.samples,
            sources=_sources(arguments.get("tasks"), policy),
        )


def play_arms(
    arms: Sequence[Arm],
    schedule: Schedule,
    progress: Progress | None,
    on_start: Callable[[], object] | None = None,
) -> None:
    """Play what the arms' folders lack. `on_start` is called once all of those have been opened."""
    plan = Plan([arm.task_ids for arm in arms], schedule.samples, schedule.seed)
    players = [arm.player for arm in arms]
    with contextlib.ExitStack() as opened:
        cluster = None
        if schedule.ray:
            cluster = opened.enter_context(open_cluster(schedule.ray, players, schedule.concurrency))
        for number, arm in enumerate(arms):
            arm.manifest.sandbox = cluster.sandbox(number) if cluster else arm.player.sandbox()
        writers = []
        for number, arm in enumerate(arms):
            keep = functools.partial(plan.keep, number)
            writers.append(opened.enter_context(RunWriter(arm.out, arm.manifest, keep)))
        if on_start:
            on_start()
        if cluster:
            played = cluster.play_all(plan.jobs())
        else:
            played = play_all(players, plan.jobs(), schedule.concurrency)
        opened.callback(played.close)
        _record(played, writers, plan, progress)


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


def _record(played: Played, writers: list[RunWriter], plan: Plan, progress: Progress | None) -> None:
    recent: list[deque[str | None]] = [deque(maxlen=20) for _ in writers]
    token = secrets.token_hex(4)
    if progress:
        progress(plan.tally.summary(), plan.size)
    for job, episode in played:
        if len(writers) > 1:
            episode.details[INTERLEAVED] = token
        writers[job.arm].append(episode)
        plan.tally.add(episode)
        if progress:
            progress(plan.tally.summary(), plan.size)
        recent[job.arm].append(episode.unscored)
        if plan.tally.episodes < plan.size:
            _stop_if_failing(recent[job.arm], writers[job.arm])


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

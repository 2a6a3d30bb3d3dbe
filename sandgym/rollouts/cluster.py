"""Playing a run's episodes on a Ray cluster: one worker a node, each with its own sandbox pool.

Workers only play. The caller alone writes, and a job is with one worker at a time, so an episode
may be played twice but is never recorded twice.
"""

import contextlib
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from sandgym.envs.remote.nodes import (
    MAX_LOSSES,
    POLL_SECONDS,
    Address,
    Worker,
    WorkerLostError,
    Workers,
    connect,
)
from sandgym.records import Episode, HarnessError, SandgymError, SetupError
from sandgym.records.errors import describe_error
from sandgym.rollouts.player import Job, Played, Player
from sandgym.runs.format import plain_episode


class _Worker:
    def __init__(self, players: Sequence[Player]) -> None:
        self._players = players

    def play(self, job: Job) -> dict[str, Any] | SandgymError:
        try:
            # Plain data, since a user's state need not pickle. The caller has the task.
            return plain_episode(self._players[job.arm].play(job, threading.Event()))
        except SandgymError as error:
            return error  # Returned, so that it is not taken for the loss of the worker.
        except Exception as error:
            return HarnessError(describe_error(error))

    def sandbox(self, arm: int) -> dict[str, str]:
        return self._players[arm].sandbox()


class Cluster:
    """The workers, and which job each of them holds."""

    def __init__(self, ray: Any, address: Address, players: Sequence[Player], concurrency: int) -> None:
        self._ray, self._players, self._concurrency = ray, players, concurrency
        self._workers = Workers(address, _Worker, players, concurrency)
        self._running: dict[Any, tuple[Job, Worker]] = {}
        self._retries: deque[Job] = deque()
        self._losses: Counter[Job] = Counter()

    def sandbox(self, arm: int) -> dict[str, str]:
        """What the nodes' sandboxes are for an arm, with every value where they differ."""
        asked = {worker: worker.send("sandbox", arm) for worker in self._workers.live()}
        found = []
        for worker, reference in asked.items():
            try:
                found.append(self._ray.get(reference))
            except self._ray.exceptions.RayError as error:
                raise SetupError(f"A Ray node cannot play this run. {worker.explain(error)}") from error
        values: defaultdict[str, set[str]] = defaultdict(set)
        for name in sorted(set().union(*found)):
            for sandbox in found:
                values[name].add(sandbox.get(name, ""))
        return {name: ", ".join(sorted(seen)) for name, seen in values.items()}

    def play_all(self, jobs: Iterator[Job]) -> Played:
        """Each job with its episode, as it finishes."""
        while True:
            self._assign(jobs)
            if not self._running:
                return
            ready, _ = self._ray.wait(list(self._running), timeout=POLL_SECONDS)
            for reference in ready:
                job, worker = self._running.pop(reference)
                episode = self._collect(reference, job, worker)
                if episode is not None:
                    yield job, episode

    def _assign(self, jobs: Iterator[Job]) -> None:
        """Fill the workers evenly: each gets a first job before any gets a second."""
        workers = self._workers.live()
        busy = Counter(worker for _, worker in self._running.values())
        for place in range(self._concurrency):
            for worker in workers:
                if busy[worker] <= place:
                    job = self._retries.popleft() if self._retries else next(jobs, None)
                    if job is None:
                        return
                    self._running[worker.send("play", job)] = job, worker

    def _collect(self, reference: Any, job: Job, worker: Worker) -> Episode | None:
        try:
            result = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            return self._handle_loss(job, worker, worker.explain(error))
        if isinstance(result, SandgymError):
            raise result
        return Episode.model_validate(result | {"task": self._players[job.arm].tasks[job.task_id]})

    def _handle_loss(self, job: Job, worker: Worker, error: SandgymError) -> Episode | None:
        if isinstance(error, SetupError):
            raise error
        if isinstance(error, WorkerLostError):
            self._workers.drop(worker)
        self._losses[job] += 1
        if self._losses[job] >= MAX_LOSSES:
            return self._players[job.arm].lost_episode(job, f"It was tried {MAX_LOSSES} times. {error}")
        self._retries.append(job)
        return None

    def close(self) -> None:
        """End the workers. Their sandboxes end with them."""
        self._workers.close()


@contextlib.contextmanager
def open_cluster(address: str, players: Sequence[Player], concurrency: int) -> Iterator[Cluster]:
    """Workers that play `concurrency` episodes each. A connection made earlier is used and kept."""
    parsed = Address.read(address)
    connected_here = connect(parsed)
    import ray

    with contextlib.ExitStack() as opened:
        if connected_here:
            opened.callback(ray.shutdown)
        yield opened.enter_context(contextlib.closing(Cluster(ray, parsed, players, concurrency)))

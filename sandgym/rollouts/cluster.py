"""Playing a run's episodes on a Ray cluster: one worker a node, each with its own sandbox pool.

Workers only play. The caller alone writes, and a job is with one worker at a time, so an episode
may be played twice but is never recorded twice.
"""

import contextlib
import logging
import socket
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from sandgym.records import Episode, HarnessError, SandgymError, SetupError
from sandgym.records.errors import describe_error
from sandgym.rollouts.player import Job, Played, Player
from sandgym.runs.format import plain_episode

log = logging.getLogger("sandgym")

MAX_LOSSES = 3
"""A job that is in play this often when a worker dies may be the cause, and is left unscored."""
POLL_SECONDS = 2.0
WAIT_FOR_NODES = 120.0

_NEEDS = "Each node needs sandgym, your modules and files, and any sandbox back end."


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

    def __init__(self, ray: Any, players: Sequence[Player], concurrency: int) -> None:
        self._ray, self._players, self._concurrency = ray, players, concurrency
        try:
            self._stored_players = ray.put(players)
        except TypeError as error:
            cause = str(error).split("\n")[0][:300]
            raise SetupError(f"Ray cannot send the policy and settings to its workers: {cause}") from error
        self._workers: dict[str, Any] = {}
        self._running: dict[Any, tuple[Job, Any]] = {}
        self._retries: deque[Job] = deque()
        self._losses: Counter[Job] = Counter()
        self._polled_at = self._had_workers_at = time.monotonic()
        self._start_workers()

    def sandbox(self, arm: int) -> dict[str, str]:
        """What the nodes' sandboxes are for an arm, with every value where they differ."""
        try:
            found = self._ray.get([worker.sandbox.remote(arm) for worker in self._workers.values()])
        except self._ray.exceptions.RayError as error:
            raise SetupError(f"A Ray node cannot play this run. {_NEEDS} {_cause(error)}") from error
        values: defaultdict[str, set[str]] = defaultdict(set)
        for name in sorted(set().union(*found)):
            for sandbox in found:
                values[name].add(sandbox.get(name, ""))
        return {name: ", ".join(sorted(seen)) for name, seen in values.items()}

    def play_all(self, jobs: Iterator[Job]) -> Played:
        """Each job with its episode, as it finishes."""
        while True:
            if time.monotonic() > self._polled_at + POLL_SECONDS:
                self._start_workers()
            self._assign(jobs)
            if self._running:
                ready, _ = self._ray.wait(list(self._running), timeout=POLL_SECONDS)
                for reference in ready:
                    job, worker = self._running.pop(reference)
                    episode = self._collect(reference, job, worker)
                    if episode is not None:
                        yield job, episode
            elif self._workers:
                return
            else:
                time.sleep(POLL_SECONDS)

    def _start_workers(self) -> None:
        """Start a worker on each live node that has CPUs and no worker, including nodes that joined late."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        for node in self._ray.nodes():
            if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] not in self._workers:
                worker = self._ray.remote(_Worker).options(
                    num_cpus=0,  # Episodes mostly wait, and must not queue behind the model's own actors.
                    max_concurrency=self._concurrency,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
                )
                self._workers[node["NodeID"]] = worker.remote(self._stored_players)
        self._polled_at = time.monotonic()
        if self._workers:
            self._had_workers_at = self._polled_at
        elif self._polled_at > self._had_workers_at + WAIT_FOR_NODES:
            raise HarnessError(f"The Ray cluster has had no node with a CPU for {WAIT_FOR_NODES:.0f} s.")

    def _assign(self, jobs: Iterator[Job]) -> None:
        """Fill the workers evenly: each gets a first job before any gets a second."""
        busy = Counter(id(worker) for _, worker in self._running.values())
        for place in range(self._concurrency):
            for worker in self._workers.values():
                if busy[id(worker)] <= place:
                    job = self._retries.popleft() if self._retries else next(jobs, None)
                    if job is None:
                        return
                    self._running[worker.play.remote(job)] = job, worker

    def _collect(self, reference: Any, job: Job, worker: Any) -> Episode | None:
        try:
            result = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            return self._handle_loss(job, worker, error)
        if isinstance(result, SandgymError):
            raise result
        return Episode.model_validate(result | {"task": self._players[job.arm].tasks[job.task_id]})

    def _handle_loss(self, job: Job, worker: Any, error: Exception) -> Episode | None:
        if getattr(error, "actor_init_failed", False):
            raise SetupError(f"A Ray node cannot play this run. {_NEEDS} {_cause(error)}") from error
        for node, its_worker in list(self._workers.items()):
            if its_worker is worker:
                log.warning("Lost the worker on Ray node %s. Its episodes will be played again.", node[:8])
                self._ray.kill(self._workers.pop(node))
        self._losses[job] += 1
        if self._losses[job] >= MAX_LOSSES:
            cause = f"Its Ray worker was lost {MAX_LOSSES} times: {_cause(error)}"
            return self._players[job.arm].lost_episode(job, cause)
        self._retries.append(job)
        return None

    def close(self) -> None:
        """End the workers. Their sandboxes end with them."""
        for worker in self._workers.values():
            self._ray.kill(worker)


def _cause(error: Exception) -> str:
    return str(error).strip().split("\n")[-1][:300]


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens at `address`. Ray would go on trying for minutes."""
    if address == "auto":
        return
    if "://" not in address:
        address = f"//{address}"
    url = urlsplit(address)
    if not (url.hostname and url.port):
        raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
    socket.create_connection((url.hostname, url.port), timeout=10).close()


@contextlib.contextmanager
def open_cluster(address: str, players: Sequence[Player], concurrency: int) -> Iterator[Cluster]:
    """Workers that play `concurrency` episodes each. A connection made earlier is used and kept."""
    if address == "local":
        # Ray would start a head node, and that calls cloud metadata services even with its statistics off.
        raise SetupError(
            "sandgym joins a Ray cluster but starts none: run `ray start --head`, or drop --ray."
        )
    try:
        import ray
    except ImportError as error:
        raise SetupError("Running on Ray needs the extra: pip install 'sandgym[ray]'") from error

    with contextlib.ExitStack() as opened:
        if not ray.is_initialized():
            try:
                _check_reachable(address)
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            except (OSError, ValueError, RuntimeError) as error:
                raise SetupError(f"No Ray cluster answers at {address}: {error}") from error
            opened.callback(ray.shutdown)
        yield opened.enter_context(contextlib.closing(Cluster(ray, players, concurrency)))

"""Joining a Ray cluster, and keeping one worker on each of its nodes that may host episodes.

Most of Ray's functions start a cluster if there is no connection, so none is called without one.
"""

import contextlib
import dataclasses
import functools
import logging
import os
import pickle
import socket
import threading
import time
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from sandgym import __version__
from sandgym.records import HarnessError, SetupError

log = logging.getLogger("sandgym")

MAX_LOSSES = 3
"""What was with a worker this often when it died may be the cause, and is not tried again."""
POLL_SECONDS = 2.0
WAIT_FOR_NODES = 120.0
LONGEST_SILENCE = 120.0
"""Ray notices a node that is gone, but not a worker that is frozen."""
LONGEST_START = 600.0
#: Ray lists a dead node as alive for a while. So a node that lost its worker waits, if there are others.
_REST_SECONDS = 30.0

_connecting = threading.Lock()


class WorkerLostError(HarnessError):
    """A worker or its node died, or stopped answering."""


class Address(NamedTuple):
    """A cluster, and the Ray resource that a node must have to host episodes."""

    cluster: str
    resource: str

    @classmethod
    def read(cls, text: str) -> Self:
        """Read `CLUSTER` or `CLUSTER/RESOURCE`."""
        scheme = "ray://" if text.startswith("ray://") else ""
        place, _, resource = text.removeprefix(scheme).partition("/")
        if place == "local":
            # Ray would start a head node, which calls cloud metadata services even with its statistics off.
            raise SetupError("sandgym joins a Ray cluster but starts none: run `ray start --head` first.")
        return cls(scheme + place, resource or "CPU")


def connect(address: Address) -> bool:
    """Join the cluster, and return whether that was needed. A connection made earlier is used as it is."""
    try:
        import ray
    except ImportError as error:
        raise SetupError("Running on Ray needs the extra: pip install 'sandgym[ray]'") from error

    with _connecting:
        if ray.is_initialized():
            return False
        try:
            _check_reachable(address.cluster)
            ray.init(address.cluster, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise SetupError(f"No Ray cluster answers at {address.cluster}: {error}") from error
        return True


def pickled(value: object) -> bytes:
    """As Ray sends it: a function or class of the user's script goes whole, and not by its name."""
    from ray import cloudpickle

    return bytes(cloudpickle.dumps(value))  # type: ignore[no-untyped-call]


def _check_reachable(cluster: str) -> None:
    """Fail at once if nothing listens there. Ray would go on trying for minutes."""
    if cluster == "auto":
        return
    url = urlsplit(cluster if "://" in cluster else f"//{cluster}")
    if not (url.hostname and url.port):
        raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
    socket.create_connection((url.hostname, url.port), timeout=10).close()


class _Parcel:
    """A value as it is now, so that a late worker scores as the first did. It arrives unpacked."""

    def __init__(self, value: object) -> None:
        try:
            self._data = pickled(value)
        except (TypeError, pickle.PicklingError) as error:
            raise SetupError(f"Ray cannot send the environment or policy to its nodes: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._data, __version__)


def _unpack(data: bytes, senders_version: str) -> object:
    if senders_version != __version__:  # Its rewards may differ.
        raise SetupError(f"The node has sandgym {__version__}, not {senders_version}.")
    return pickle.loads(data)


@dataclasses.dataclass(eq=False)
class Worker:
    """An actor on one node. Its class must have a method `ping`, if `ask` is used."""

    actor: Any
    node: str
    """The node's host name and the start of its id, for messages."""
    share: float
    """How much of the resource the node has."""
    episodes: set[int] = dataclasses.field(default_factory=set)
    """The keys of those that it holds open."""
    lost: bool = False
    _has_answered: bool = False
    _process: int = dataclasses.field(default_factory=os.getpid)

    def is_connected(self) -> bool:
        """False after `ray.shutdown`, and in a forked child."""
        import ray

        return self._process == os.getpid() and bool(ray.is_initialized())

    def send(self, method: str, *arguments: object) -> Any:
        """Call a method without waiting. Returns Ray's reference to the result."""
        if self.lost or not self.is_connected():
            raise WorkerLostError(f"The worker on Ray node {self.node} was lost.")
        try:
            return getattr(self.actor, method).remote(*arguments)
        except ValueError as error:  # The handle is from an earlier connection.
            raise self.explain(error) from error

    def ask(self, method: str, *arguments: object) -> Any:
        """A method's result, however long it takes, so long as the worker answers pings."""
        import ray

        result = self.send(method, *arguments)
        ping, silence = None, 0.0  # Counted in polls, so that a pause of this process is not the worker's.
        while not self.lost and self.is_connected():
            try:
                answer = ray.get(result, timeout=POLL_SECONDS)
            except ray.exceptions.GetTimeoutError:
                silence += POLL_SECONDS
            except ray.exceptions.RayError as error:
                raise self.explain(error) from error
            else:
                self._has_answered = True
                return answer
            if ping is None or ray.wait([ping], timeout=0)[0]:
                ping, silence = self.send("ping"), 0.0
            if silence >= (LONGEST_SILENCE if self._has_answered else LONGEST_START):
                raise WorkerLostError(f"The worker on Ray node {self.node} was silent for {silence:.0f} s.")
        raise WorkerLostError(f"The worker on Ray node {self.node} was lost.")

    def explain(self, error: Exception) -> SetupError | HarnessError:
        """Our error for one of Ray's."""
        import ray

        cause = str(error).strip().split("\n")[-1][:300]
        if getattr(error, "actor_init_failed", False):
            return SetupError(
                f"The Ray node {self.node} cannot load the environment. "
                f"Each node needs the same sandgym, and your modules and files. {cause}"
            )
        if isinstance(error, ray.exceptions.RayTaskError):
            return HarnessError(f"A call to Ray node {self.node} failed: {cause}")
        return WorkerLostError(f"The worker on Ray node {self.node} was lost: {cause}")

    def end(self) -> None:
        """Its sandboxes end with it."""
        import ray

        self.lost = True
        if self.is_connected():
            with contextlib.suppress(ValueError):
                ray.kill(self.actor)


class Workers:
    """The workers of a run or of an environment. They start on first use, and end when this object does.

    Args:
        address: The cluster, and which of its nodes get a worker.
        actor: The workers' class.
        payload: What each is made with, as it is when the first one starts.
        at_once: How many calls a worker takes at a time.
    """

    def __init__(self, address: Address, actor: type, payload: object, at_once: int) -> None:
        self._address, self._actor, self._payload, self._at_once = address, actor, payload, at_once
        self._lock = threading.RLock()
        self._by_node: dict[str, Worker] = {}
        self._resting_until: dict[str, float] = {}
        self._next_poll = 0.0
        self._deadline: float | None = None
        self._process: int | None = None

    def live(self) -> list[Worker]:
        """The workers, with those of nodes that have joined since. If there are none, it waits for a node."""
        while True:
            with self._lock:
                if time.monotonic() >= self._next_poll or not self._by_node:
                    self._poll()
                if self._by_node:
                    self._deadline = None
                    return list(self._by_node.values())
                self._check_deadline()
            time.sleep(POLL_SECONDS)

    def place(self, key: int) -> Worker:
        """The worker that has the fewest episodes for its share. `key` is added to them."""
        workers = self.live()
        with self._lock:
            worker = min(workers, key=lambda each: (each.lost, (len(each.episodes) + 1) / each.share))
            worker.episodes.add(key)
        return worker

    def drop(self, worker: Worker) -> None:
        """Give a worker up. If its node lives, that gets another."""
        with self._lock:
            for node in [node for node, each in self._by_node.items() if each is worker]:
                log.warning("Lost the worker on Ray node %s.", worker.node)
                self._by_node.pop(node).end()
                self._resting_until[node] = time.monotonic() + _REST_SECONDS

    def close(self) -> None:
        """End the workers now."""
        with self._lock:
            while self._by_node:
                self._by_node.popitem()[1].end()

    def _poll(self) -> None:
        if self._process not in (None, os.getpid()):
            raise SetupError(
                "A connection to Ray does not survive os.fork(). Start processes with spawn, or before "
                "any reset."
            )
        if connect(self._address):
            self._by_node.clear()  # Any that are left ended with an earlier connection.
        import ray

        hosts = {}
        for node in ray.nodes():  # type: ignore[no-untyped-call]
            if node["Alive"] and node["Resources"].get(self._address.resource):
                hosts[node["NodeID"]] = node
        for gone in self._by_node.keys() - hosts.keys():
            self.drop(self._by_node[gone])
        now = time.monotonic()
        new = [node for name, node in hosts.items() if name not in self._by_node]
        rested = [node for node in new if self._resting_until.get(node["NodeID"], 0) <= now]
        self._start(rested if rested or self._by_node else new)
        self._next_poll = now + POLL_SECONDS

    def _start(self, nodes: list[dict[str, Any]]) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if not nodes:
            return
        stored = ray.put(self._parcel)
        actor: Any = ray.remote(self._actor)
        for node in nodes:
            placed = actor.options(
                num_cpus=0,  # Episodes mostly wait, and must not queue behind the model's own actors.
                max_concurrency=self._at_once,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            )
            name = f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})"
            share = node["Resources"][self._address.resource]
            self._by_node[node["NodeID"]] = Worker(placed.remote(stored), name, share)
        self._process = os.getpid()

    @functools.cached_property
    def _parcel(self) -> _Parcel:
        return _Parcel(self._payload)

    def _check_deadline(self) -> None:
        wanted = f"node with the resource {self._address.resource!r}"
        if self._deadline is None:
            log.warning("The Ray cluster has no %s. Waiting %.0f s for one.", wanted, WAIT_FOR_NODES)
            self._deadline = time.monotonic() + WAIT_FOR_NODES
        if time.monotonic() >= self._deadline:
            kind = SetupError if self._process is None else HarnessError
            raise kind(f"The Ray cluster has had no {wanted} for {WAIT_FOR_NODES:.0f} s.")

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process, a copy starts workers of its own."""
        return type(self), (self._address, self._actor, self._payload, self._at_once)

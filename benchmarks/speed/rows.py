"""One function a row. Each yields its name, its unit, and the figure of each harness."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import gymnasium as gym

import sandgym
from benchmarks.speed import work
from benchmarks.speed.local import NoSandbox
from benchmarks.speed.peers import LOCAL_PEERS, PEERS, DockerPy, Peer, Stage, archive
from benchmarks.speed.work import expect, median_ms, seconds

Row = tuple[str, str, dict[str, float]]
Start = Callable[[Stage], Peer | NoSandbox]
CROWD = 64
SUBMIT = {"name": "submit", "arguments": {}}
GIT_BASELINE = (
    "git init -q && git add -A && git -c user.name=a -c user.email=a@b -c gc.auto=0 commit -qm base"
)
GIT_CHANGES = "git add -A; git --no-pager diff --cached"


def config(on: Stage) -> sandgym.SandboxConfig:
    return sandgym.SandboxConfig(backend="docker", image=on.image)


def make(on: Stage, *tasks: sandgym.CodingTask) -> gym.Env:
    """As a user makes it: Gymnasium's wrappers, the default rewards and every safeguard."""
    settings = {"actions": "terminal", "sandbox": config(on), "max_turns": None, "on_error": "raise"}
    return gym.make("sandgym/Coding-v0", tasks=list(tasks), **settings)


def steps(on: Stage) -> Iterator[Row]:
    """The harnesses take turns, because a shared machine's speed drifts within seconds."""
    task = work.task()
    with ExitStack() as held:
        env = held.enter_context(make(on, task))
        env.reset()
        peers = {name: held.enter_context(closing(start(on))) for name, start in PEERS.items()}
        for peer in peers.values():
            peer.put(archive(task.files))
        for command, wanted in (("echo hi", "hi"), ("ls", "shop")):
            rounds = [
                {"sandgym": _step_ms(lambda line: env.step(line)[0], command, wanted, 100)}
                | {name: _step_ms(peer.run, command, wanted, _times(name, 3)) for name, peer in peers.items()}
                for _ in range(5)
            ]
            figures = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
            yield f"Step, `{command}`", "ms", figures


def _step_ms(run: Callable[[str], str], command: str, wanted: str, times: int) -> float:
    return median_ms(lambda: expect(wanted, run(command)), times, warm_up=1)


def resets(on: Stage) -> Iterator[Row]:
    small = [work.task(name=name) for name in "ab"]
    figures = {"sandgym": _our_reset_ms(on, small, 200)}
    figures |= {name: _peer_reset_ms(on, start, small[0], _times(name, 2)) for name, start in PEERS.items()}
    yield "Reset to first answer, 20 files", "ms", figures


def large_resets(on: Stage) -> Iterator[Row]:
    large = [work.task(10_000, name) for name in "ab"]
    figures = {"sandgym": _our_reset_ms(on, large, 4)}
    figures |= {name: _peer_reset_ms(on, PEERS[name], large[0], 1) for name in (*LOCAL_PEERS, "docker-py")}
    yield "Reset, 10,000 files", "ms", figures


def _our_reset_ms(on: Stage, tasks: list[sandgym.CodingTask], times: int) -> float:
    """The mean of resets back to back, so that each pays for wiping the last, which left a mess."""
    with make(on, *tasks) as env:
        ids = itertools.cycle(task.id for task in tasks)

        def reset() -> None:
            env.reset(options={"task_id": next(ids)})
            expect("hi", env.step("test ! -e junk && echo hi; echo x >junk; echo x >>shop/cart.py")[0])

        reset()
        return 1000 * statistics.mean(seconds(reset) for _ in range(times))


def _peer_reset_ms(on: Stage, start: Start, task: sandgym.CodingTask, times: int) -> float:
    """Packing the files and removing the old container are left out, in the peer's favour."""
    files, taken = archive(task.files), []
    for _ in range(times):
        started = time.perf_counter()
        with closing(start(on)) as peer:
            peer.put(files)
            expect("hi", peer.run("echo hi"))
            taken.append(time.perf_counter() - started)
    return 1000 * statistics.median(taken)


def episodes(on: Stage) -> Iterator[Row]:
    cores = len(os.sched_getaffinity(0))
    for label, unit, scale, at_once in (
        ("Whole episode, alone", "episodes/s", 1, 1),
        ("Whole episode, two at once for each core", "episodes/core-hour", 3600 / cores, 2 * cores),
    ):
        figures = {"sandgym": _our_episodes_a_second(on, at_once)}
        for name, start in PEERS.items():
            figures[name] = _peer_episodes_a_second(on, start, _times(name, 1) * at_once, at_once)
        yield label, unit, {name: scale * figure for name, figure in figures.items()}


def _times(peer: str, for_docker: int) -> int:
    """How often a peer repeats some work. Those with no container are quick enough to do it more."""
    return 5 * for_docker if peer in LOCAL_PEERS else for_docker


def _our_episodes_a_second(on: Stage, at_once: int) -> float:
    """A first round, which starts the containers, is not timed."""
    first = make(on, work.task()).unwrapped

    def play() -> None:
        with first.clone() as env:
            env.reset()
            for command in work.COMMANDS:
                env.step(command)
            expect("1.0 pytest", f"{env.step(SUBMIT)[1]} {env.episode.grading}")

    rate(play, 3 * at_once, at_once)
    return rate(play, 20 * at_once, at_once)


def _peer_episodes_a_second(on: Stage, start: Start, times: int, at_once: int) -> float:
    """The peer is graded in the agent's own sandbox, which saves it a second one."""
    task = work.task()
    files, hidden = archive(task.files), archive(task.hidden_files)

    def play() -> None:
        with closing(start(on)) as peer:
            peer.put(files)
            peer.run(GIT_BASELINE)
            for command in work.COMMANDS:
                peer.run(command)
            expect("sum(prices)", peer.run(GIT_CHANGES))
            peer.put(hidden)
            expect("2 passed", peer.run("python -m pytest -q --color=no"))

    return rate(play, times, at_once)


def rate(play: Callable[[], None], times: int, at_once: int) -> float:
    with ThreadPoolExecutor(at_once) as pool:
        return times / seconds(lambda: list(pool.map(lambda _: play(), range(times))))


def changes(on: Stage) -> Iterator[Row]:
    task = work.task(10_000)
    # The edit keeps the file's size and mtime.
    hidden_edit = "f=shop/cart.py; cp -p $f /tmp/was; sed s/1:/0:/ /tmp/was >$f; touch -r /tmp/was $f"
    with sandgym.Workspace(task, config(on)) as workspace:
        workspace.sandbox.run(hidden_edit)
        ours = median_ms(
            lambda: expect("['shop/cart.py']", str([e.path for e in workspace.edits().listed])), 10
        )
    with closing(DockerPy(on)) as peer:
        peer.put(archive(task.files))
        peer.run(f"{GIT_BASELINE} && sleep 2 && git status -s && sed -i s/1:/0:/ shop/cart.py")
        theirs = median_ms(lambda: expect("[0:]", peer.run(GIT_CHANGES)), 10)
    yield "Changes after one edit, 10,000 files", "ms", {"sandgym": ours, "docker-py": theirs}


def crowd(on: Stage) -> Iterator[Row]:
    with make(on, work.task()) as env:
        env.reset()
        alone = _step_ms(lambda line: env.step(line)[0], "echo hi", "hi", 1000)
        before = _available_mb()
        with closing(sandgym.VectorEnv(env, CROWD - 1)) as envs:
            envs.reset()
            envs.step(["echo hi"] * (CROWD - 1))
            time.sleep(2)
            machine = (before - _available_mb()) / (CROWD - 1)
            crowded = _step_ms(lambda line: env.step(line)[0], "echo hi", "hi", 1000)
            own = _container_mb(on)
    yield f"{CROWD} live sandboxes: a container's memory", "MB", {"sandgym": own}
    yield (
        f"{CROWD} live sandboxes: the machine's memory, the engine's share included",
        "MB each",
        {"sandgym": machine},
    )
    yield f"{CROWD} live sandboxes: a step, against alone", "times", {"sandgym": crowded / alone}


def _available_mb() -> float:
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) / 1024


def _container_mb(on: Stage) -> float:
    sample = on.client.api.containers(filters={"ancestor": on.image})[::4]
    usage = (
        on.client.api.stats(each["Id"], stream=False, one_shot=True)["memory_stats"]["usage"]
        for each in sample
    )
    return max(usage) / 2**20


def imports(on: Stage) -> Iterator[Row]:
    def start_ms(*line: str) -> float:
        return median_ms(lambda: subprocess.run(line, check=True, capture_output=True), 7, warm_up=1)

    gymnasium = start_ms(sys.executable, "-c", "import gymnasium")
    imported = start_ms(sys.executable, "-c", "import sandgym")
    helped = start_ms(str(Path(sys.executable).with_name("sandgym")), "--help")
    yield "`import sandgym`, against `import gymnasium`", "times", {"sandgym": imported / gymnasium}
    yield "`sandgym --help`, against `import gymnasium`", "times", {"sandgym": helped / gymnasium}

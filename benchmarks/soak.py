"""Plays Coding, Conduct and WikiSearch under both action spaces on Docker, with faults injected.

It fails if an episode has the wrong reward, finds another's files, or is not in the run folders exactly
once; if a container, descriptor or thread is left; or if this process's memory grows.

python -m benchmarks.soak [--episodes 100000] [--at-once 16] [--report soak.json] [--only KIND]
"""

import argparse
import array
import collections
import gc
import json
import logging
import math
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sandgym
from benchmarks.soak_plans import CARELESS, ENVIRONMENTS, OUTAGE, host_tool
from sandgym.sandboxes import close_idle_sandboxes
from sandgym.sandboxes.docker.engine import OWNER_LABEL, engine

#: Of each 100 episodes, chosen so that 100,000 take about 30 core-minutes. Only `search/mcp` has no sandbox.
SHARES = {
    "coding/mcp": 12,
    "coding/terminal": 6,
    "conduct/mcp": 14,
    "conduct/terminal": 6,
    "search/terminal": 6,
    "search/mcp": 56,
}
CHANCE_OF_A_FAULT = 0.03
#: Done from outside.
LOST = {
    "removed": lambda container: engine().api.remove_container(container, force=True),
    "paused": lambda container: engine().api.pause(container),
}
#: From the second tenth of the episodes to the last.
MOST_GROWTH_MB = 10
#: Stands for "no reward" in an array of numbers.
UNSCORED = math.inf


def choose_fault(env, draw):
    if draw.random() >= CHANCE_OF_A_FAULT:
        return "none"
    faults = list(CARELESS[env.settings.actions])
    if env.sandbox:
        faults += LOST
    if isinstance(env.episode.task, sandgym.SearchTask):
        faults += ["retriever fails", "hook fails"]
    return draw.choice(faults)


def with_fault(env, plan, fault, draw):
    """The plan's steps with the fault among them, and the reward that is then due."""
    episode, steps = env.episode, list(plan.actions)
    if fault == "none":
        return steps, plan.reward
    if fault == "hook fails":
        return [*steps[:-1], host_tool(episode, "submit", answer=OUTAGE)], UNSCORED
    if fault in LOST:
        rewards = plan.after_a_loss or dict.fromkeys(range(len(steps)))
        place = draw.choice(list(rewards))
        steps.insert(place, LOST[fault])
        return steps, UNSCORED if rewards[place] is None else rewards[place]
    place = draw.randrange(len(steps))
    if fault == "retriever fails":
        steps.insert(place, host_tool(episode, "search", query=OUTAGE))
        return steps, UNSCORED
    steps.insert(place, CARELESS[episode.actions][fault])
    return steps, plan.reward


def play(env, steps, due):
    """Take the steps, and say what is wrong with the result, if anything."""
    if env.episode.actions == "terminal":
        left = env.step("shopt -s nullglob; echo /tmp/*; shopt -u nullglob")[4]["results"][0]["output"]
        if left != "\n":
            return f"it began with {left!r} in /tmp; {env.episode.unscored}"
    paid, ended, info = 0.0, False, {}
    for step in steps:
        if callable(step):
            step(env._session.workspace.sandbox.channel._link._container)
            continue
        _, reward, terminated, truncated, info = env.step(step)
        paid, ended = paid + reward, terminated or truncated
        if ended:
            break
    if not ended:
        return "it did not end"
    if not math.isclose(UNSCORED if "unscored" in info else paid, due, abs_tol=1e-9):
        return f"it was paid {paid}, not {due}; {env.episode.rewards}; unscored: {info.get('unscored')}"
    return None


def memory_mb():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)


def machine_seconds():
    """The processor time that the whole machine has spent, so the engine's and the containers' too."""
    user, nice, system, _, _, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(interrupts)) / os.sysconf("SC_CLK_TCK")


def held():
    """What this process holds once its sandboxes are closed."""
    close_idle_sandboxes()
    mine = {"label": f"{OWNER_LABEL}={engine().owner}"}
    for _ in range(120):
        containers = engine().api.containers(all=True, filters=mine)
        if not containers:
            break
        time.sleep(0.5)
    for client in (engine().api, engine().quick_api):
        client.close()  # Its idle connections are a bounded cache, which would blur the count.
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    return {"containers": len(containers), "descriptors": descriptors, "threads": threading.active_count()}


class Soak:
    """The episodes so far. What it keeps of each is allocated at the start, so that it does not grow."""

    def __init__(self, episodes, shares, folder):
        self.planned, self.shares, self.played = episodes, shares, 0
        self.due = array.array("d", [math.nan]) * episodes
        self.kinds, self.plans, self.faults, self.rewards = (collections.Counter() for _ in range(4))
        self.wrong, self.pauses, self.memory = [], [], []
        self.last_checks = {}
        self._started, self._lock = time.monotonic(), threading.Lock()
        self._marks = []
        self.envs = {}
        for kind in shares:
            name, actions = kind.split("/")
            sandbox = sandgym.SandboxConfig("docker", memory_mb=128)
            self.envs[kind] = ENVIRONMENTS[name][0](actions=actions, sandbox=sandbox, record=folder / kind)

    def seconds(self):
        return round(time.monotonic() - self._started, 1)

    def play_all(self, numbers, at_once):
        waiting = iter(numbers)

        def work(_):
            for number in waiting:
                self._play_one(number)

        with ThreadPoolExecutor(at_once) as threads:
            list(threads.map(work, range(at_once)))

    def _play_one(self, number):
        draw, began = random.Random(number), self.seconds()
        (kind,) = draw.choices(list(self.shares), list(self.shares.values()))
        name, fault = "not started", "none"
        try:
            with self.envs[kind].clone() as env:
                env.reset(seed=number)
                plan = ENVIRONMENTS[kind.split("/")[0]][1](env.episode, draw)
                name, fault = plan.name, choose_fault(env, draw)
                steps, self.due[number] = with_fault(env, plan, fault, draw)
                problem = play(env, steps, self.due[number])
        except Exception as error:
            problem = f"it raised {error!r}"
        with self._lock:
            self.played += 1
            self.kinds[kind] += 1
            self.plans[f"{kind.split('/')[0]}: {name}"] += 1
            self.faults[fault] += 1
            self.rewards["unscored" if self.due[number] == UNSCORED else str(self.due[number])] += 1
            if problem:
                about = {"seed": number, "kind": kind, "plan": name, "fault": fault}
                self.wrong.append(about | {"problem": problem, "seconds": [began, self.seconds()]})
            if self.played % max(self.planned // 100, 1) == 0:
                self.memory.append(memory_mb())
                self._marks.append((self.played, machine_seconds()))

    def read_back(self):
        """Compare the run folders with what was due."""
        times, differing = bytearray(self.planned), 0
        for env in self.envs.values():
            for episode in sandgym.Run(env.recording.path) if env.recording.path.exists() else ():
                times[episode.seed] += 1
                stored = UNSCORED if episode.unscored else episode.reward
                differing += not math.isclose(stored, self.due[episode.seed], abs_tol=1e-9)
        lost, once = times.count(0), times.count(1)
        return {"once": once, "lost": lost, "repeated": self.planned - lost - once, "differing": differing}

    def watch(self, path, stopped):
        """Note each time that this process stood still, and write the report so far once a minute."""
        last = written = self.seconds()
        while not stopped.wait(0.25):
            now = self.seconds()
            if now - last > 3:
                self.pauses.append([last, now])
            last = now
            if now - written >= 60:
                written = now
                progress = f"{self.played} played, {len(self.wrong)} wrong, {memory_mb()} MB"
                print(f"{now:.0f} s: {progress}, {len(self.pauses)} pauses", file=sys.stderr, flush=True)
                self.write(path)

    def write(self, path):
        with self._lock:
            text = json.dumps(self.report(), indent=1)
        unfinished = path.with_name(f"{path.name}.new")
        unfinished.write_text(text)
        unfinished.replace(path)
        return text

    def report(self):
        """A pause excuses nothing: a wrong episode is only marked if it met one."""
        wrong = []
        for entry in self.wrong[:100]:
            began, ended = entry["seconds"]
            met_a_pause = any(start <= ended and began <= end for start, end in self.pauses)
            wrong.append(entry | {"met_a_pause": met_a_pause})
        return {
            "finished": bool(self.last_checks),
            "failed": self.failed(),
            "planned": self.planned,
            "played": self.played,
            "wrong": len(self.wrong),
            **self.last_checks,
            "seconds": self.seconds(),
            "seconds_paused": round(sum(end - start for start, end in self.pauses)),
            "machine_core_ms_an_episode": self.cost_ms(),
            "memory_growth_mb": self.growth_mb(),
            "shares": self.shares,
            "kinds": self.kinds,
            "plans": dict(sorted(self.plans.items())),
            "faults": self.faults,
            "rewards_due": self.rewards,
            "pauses": self.pauses,
            "first_wrong": wrong,
            "memory_mb_at_each_hundredth": self.memory,
        }

    def growth_mb(self):
        """The median of the latest ten samples, less that of the second ten."""
        if len(self.memory) < 30:
            return None
        return round(statistics.median(self.memory[-10:]) - statistics.median(self.memory[10:20]), 1)

    def cost_ms(self):
        """After the first fifth, when the sandboxes have started. Other work on the machine counts too."""
        if len(self._marks) < 30:
            return None
        (first, before), (last, after) = self._marks[19], self._marks[-1]
        return round((after - before) / (last - first) * 1000, 1)

    def failed(self):
        checks = {"rewards": bool(self.wrong), "memory": (self.growth_mb() or 0) > MOST_GROWTH_MB}
        if self.last_checks:
            recorded, before, after = self.last_checks.values()
            checks["recorded"] = recorded["once"] != self.planned or recorded["differing"]
            checks["containers"] = after["containers"]
            for name in ("descriptors", "threads"):
                checks[name] = after[name] > before[name]
        return [name for name, failed in checks.items() if failed]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--at-once", type=int, default=16)
    parser.add_argument("--report", type=Path, default=Path("soak.json"), help="rewritten every minute")
    parser.add_argument("--only", choices=SHARES, help="play one kind of episode, to measure its cost")
    options = parser.parse_args()
    if options.episodes < 100:
        parser.error("memory is sampled 100 times, so --episodes must be at least 100")
    logging.getLogger("sandgym").setLevel(logging.ERROR)

    with tempfile.TemporaryDirectory(prefix="soak-") as folder, ThreadPoolExecutor(1) as watcher:
        soak = Soak(options.episodes, {options.only: 100} if options.only else SHARES, Path(folder))
        soak.write(options.report)
        stopped, tenth = threading.Event(), options.episodes // 10
        watching = watcher.submit(soak.watch, options.report, stopped)
        try:
            soak.play_all(range(tenth), options.at_once)
            before = held()
            soak.play_all(range(tenth, options.episodes), options.at_once)
            after = held()
            soak.last_checks = {"recorded": soak.read_back(), "after_a_tenth": before, "at_the_end": after}
        finally:
            stopped.set()
        watching.result()
    print(soak.write(options.report))
    sys.exit(bool(soak.failed()))


if __name__ == "__main__":
    main()

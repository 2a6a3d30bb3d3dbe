"""Plays many episodes at once on Docker, with faults injected, and checks that nothing is lost or leaked.

python benchmarks/soak.py [--episodes 10000] [--at-once 64]
"""

import argparse
import collections
import gc
import json
import logging
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sandgym
from sandgym.envs.coding import Coding
from sandgym.sandboxes import close_idle_sandboxes
from sandgym.sandboxes.docker.engine import OWNER_LABEL, engine

# Graded by one cheap command, so that the time goes to the sandboxes and not to pytest.
TASK = sandgym.CodingTask(
    id="soak",
    files={"answer": "wrong\n"} | {f"src/{number}.txt": "text\n" * 50 for number in range(19)},
    test_command='read -r answer <answer; [ "$answer" = right ]',
    grading="exit-status",
)

#: The agent's own doing: the episode must still be scored, and solved.
CARELESS = {
    "timeout": {"command": "sleep 100", "timeout": 0.2},
    "endless output": {"command": "yes", "timeout": 0.2},
    "exit": {"command": "exit 1"},
    "kill all": {"command": "kill -9 -1 $$"},
    "daemon": {"command": "setsid sleep 1000 & touch /tmp/left"},
    "memory hog": {"command": "head -c 900M /dev/zero | tail"},
    "shared memory": {"command": "ipcmk -M 4096"},
}
#: Done from outside: the episode must be unscored.
LOST = {
    "removed": lambda container: engine().api.remove_container(container, force=True),
    "paused": lambda container: engine().api.pause(container),
}
CHANCE_OF_EACH = 0.002


def play(env, number):
    """Play one episode, and return its fault and whether it ended as it should."""
    faults = [*CARELESS, *LOST, "none"]
    weights = [CHANCE_OF_EACH] * (len(faults) - 1)
    (fault,) = random.Random(number).choices(faults, [*weights, 1 - sum(weights)])
    env.reset(seed=number)
    look = env.step(f"shopt -s nullglob; echo {number} /tmp/*")[4]
    clean = [result["output"] for result in look["results"]] == [f"{number}\n"]
    if fault in LOST:
        LOST[fault](env._session.workspace.sandbox.channel._link._container)
        return fault, clean and "unscored" in env.step("true")[4]
    if fault in CARELESS:
        env.step({"name": "bash", "arguments": CARELESS[fault]})
    solve = fault != "none" or number % 2 == 0
    env.step("echo right >answer" if solve else "true")
    _, reward, _, _, info = env.finish()
    return fault, clean and (reward, info.get("success")) == (float(solve), solve)


def play_all(numbers, at_once):
    """Count the episodes by fault, and list those that went wrong."""
    waiting, played, wrong = collections.deque(numbers), [], []

    def work(_):
        with Coding(
            actions="terminal", tasks=[TASK], sandbox=sandgym.SandboxConfig("docker", memory_mb=128)
        ) as env:
            while True:
                try:
                    number = waiting.popleft()
                except IndexError:
                    return
                try:
                    fault, right = play(env, number)
                except Exception as error:
                    fault, right = repr(error), False
                played.append(fault)
                if not right:
                    wrong.append([number, fault, env.episode.unscored])
                if len(played) % 500 == 0:
                    print(f"{len(played)} played, {len(wrong)} wrong", file=sys.stderr)

    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(work, range(at_once)))
    return collections.Counter(played), wrong


def held():
    """What this process holds once its sandboxes are closed."""
    close_idle_sandboxes()
    mine = {"label": f"{OWNER_LABEL}={engine().owner}"}
    deadline = time.monotonic() + 60
    while (containers := engine().api.containers(all=True, filters=mine)) and time.monotonic() < deadline:
        time.sleep(0.5)
    for client in (engine().api, engine().quick_api):
        client.close()  # Its idle connections are a bounded cache, which would blur the count.
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "containers": len(containers),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": threading.active_count(),
        "memory_mb": round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--at-once", type=int, default=64)
    options = parser.parse_args()
    logging.getLogger("sandgym").setLevel(logging.ERROR)

    started, warm_up = time.monotonic(), options.episodes // 10
    played, wrong = play_all(range(warm_up), options.at_once)
    before = held()
    more, more_wrong = play_all(range(warm_up, options.episodes), options.at_once)
    after = held()
    allowed = {"containers": -before["containers"], "descriptors": 0, "threads": 0, "memory_mb": 10}
    report = {
        "episodes": (played + more).total(),
        "faults": played + more,
        "wrong": wrong + more_wrong,
        "after_a_tenth": before,
        "at_the_end": after,
        "leaked": [name for name in after if after[name] - before[name] > allowed[name]],
        "seconds": round(time.monotonic() - started),
    }
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["wrong"] or report["leaked"] or report["episodes"] != options.episodes))


if __name__ == "__main__":
    main()

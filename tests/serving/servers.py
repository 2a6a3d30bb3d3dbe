"""Starts the real `sandgym serve`, and is the environment that most of its tests serve."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import sandgym
from tests.envs import shop

ROOT = Path(__file__).parents[2]
SHOP = "tests.serving.servers:make"


@sandgym.tool
def wait_for(path: str) -> str:
    """Say so in `path`.waiting, and return once `path` exists."""
    Path(f"{path}.waiting").touch()
    until(Path(path).exists)
    return "there"


@sandgym.turn_reward(weight=0.25)
def read_leaflet(turn, episode):
    return float(any(result.evidence for result in turn.results))


@sandgym.monitor
def turns(episode):
    return len(episode.turns)


def make(**settings):
    print("what an environment prints stays off the wire")
    return shop.make(extra_tools=[wait_for], extra_rewards=[read_leaflet], monitors=[turns], **settings)


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def serve_line(env, protocol, out, *options):
    return [
        sys.executable,
        "-m",
        "sandgym",
        "serve",
        env,
        "--protocol",
        protocol,
        "--out",
        str(out),
        *options,
    ]


class Served(NamedTuple):
    url: str
    out: Path
    process: subprocess.Popen

    def episodes(self):
        return {episode.details["served"]["name"]: episode for episode in sandgym.Run(self.out)}

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(120)


@contextlib.contextmanager
def serving(env, protocol, out, *options, token=""):
    line = serve_line(env, protocol, out, "--port", "0", "--json", *options)
    variables = os.environ | {"SANDGYM_SERVE_TOKEN": token}
    with subprocess.Popen(line, cwd=ROOT, env=variables, stdout=subprocess.PIPE) as process:
        try:
            served = Served(json.loads(process.stdout.readline())["url"], out, process)
            yield served
            assert served.stop() == 0
        finally:
            process.kill()


def comparable(episode):
    """The whole record, but for its timings and its served name."""
    left_out = {"task": True, "seconds": True, "details": {"served"}, "turns": {"__all__": {"seconds"}}}
    return episode.model_dump(mode="json", exclude=left_out) | {"task": episode.task.id}


def played_directly(env, actions, **reset):
    """The opening, steps and record that `env.step` gives, to hold a server to."""
    with env:
        opening = env.reset(**reset)
        return opening, [env.step(action) for action in actions], env.episode

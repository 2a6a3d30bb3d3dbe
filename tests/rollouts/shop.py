"""Policies and hooks for the example shop, which needs no sandbox. Commands find them by name."""

import itertools
import os
import threading
import time

import sandgym
from examples.own_env import clerk

SHOP = "examples.own_env:make"

_turns = itertools.count()


def stalling_clerk(messages, tools):
    """Stops for good after $STALL_AFTER turns, so that a test can kill a run before it ends."""
    if next(_turns) >= float(os.environ.get("STALL_AFTER", "inf")):
        threading.Event().wait()
    time.sleep(0.001)
    return clerk(messages, tools)


def idle(messages, tools):
    print("thinking aloud")
    return "Nothing to do."


@sandgym.turn_reward(weight=0.1)
def brief(turn, episode):
    return -float(len(turn.calls) > 1)


@sandgym.outcome_reward()
def quick(episode):
    return sandgym.Score(1 / len(episode.turns), {"turns": len(episode.turns)})

"""Calls that once waited for ever. The suite's own timeout is what fails them."""

import asyncio
import contextlib
import subprocess
import sys
import threading

import pytest

import sandgym
from tests.envs import shop
from tests.envs.shop import SUBMIT, call

FORK_IN_MID_STEP = """
import os, sys, threading, sandgym
entered, released = threading.Event(), threading.Event()
def wait() -> str:
    entered.set(); released.wait(); return "done"
env = sandgym.make_env("search", actions=sys.argv[1], extra_tools=[sandgym.tool(name="pause")(wait)])
env.reset(seed=0)
action = "pause" if sys.argv[1] == "terminal" else {"name": "pause"}
stepping = threading.Thread(target=env.step, args=(action,)); stepping.start(); entered.wait()
child = os.fork()
if not child:
    env.close(); env.reset(seed=0); done = env.step({"name": "submit", "arguments": {"answer": "x"}})[2]
    os._exit(0 if done else 1)
assert os.waitpid(child, 0)[1] == 0
released.set(); stepping.join()
assert env.episode.turns[0].observation.strip() == "done"
"""


@sandgym.turn_reward(deferred=True)
async def later(turn, episode):
    return 0.25


@sandgym.outcome_reward()
async def inner(episode):
    return sandgym.score(episode, [later]).reward


@sandgym.outcome_reward()
async def outer(episode):
    return sandgym.score(episode, [inner]).reward


async def plays_another_episode() -> str:
    with shop.make() as other:
        other.reset()
        return other.step(call("leaflet"))[0]


def test_async_hooks_and_tools_may_make_blocking_calls_of_ours():
    env = shop.make(rewards=[outer], extra_tools=[plays_another_episode])
    env.reset()
    assert shop.LEAFLET in env.step(call("plays_another_episode"))[0]
    assert env.step(SUBMIT)[1] == 0.5


@pytest.mark.parametrize("actions", shop.BOTH)
def test_a_child_forked_in_mid_step_plays_its_own_episode(actions):
    subprocess.run([sys.executable, "-c", FORK_IN_MID_STEP, actions], check=True, timeout=240)


@pytest.mark.parametrize("actions", shop.BOTH)
def test_a_reset_does_not_wait_for_a_cancelled_step(actions):
    entered, released = threading.Event(), threading.Event()

    def pause() -> None:
        entered.set()
        if actions == "mcp":
            released.wait()

    async def cancel_and_play_again(env):
        await env.areset()
        step = asyncio.ensure_future(env.astep(call("pause") if actions == "mcp" else "pause; sleep 590"))
        await asyncio.to_thread(entered.wait)
        step.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await step
        await env.areset(options={"task_id": "pear"})
        released.set()
        return await env.astep([shop.use(env, "add", item="pear"), SUBMIT])

    with shop.make(actions=actions, extra_tools=[pause], command_timeout=600) as env:
        assert asyncio.run(cancel_and_play_again(env))[1:3] == (1, True)
        assert len(env.episode.turns) == 1

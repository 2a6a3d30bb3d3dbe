import asyncio
import threading

import gymnasium as gym
import numpy as np
import pytest

import sandgym
from tests.envs import shop
from tests.envs.shop import SUBMIT, call

PEAR = call("add", item="pear")


def two_shops(mode, **settings):
    envs = sandgym.VectorEnv(shop.make(**settings), 2, mode)
    envs.reset(options={"task_id": "pear"})
    return envs


@pytest.mark.sandbox
def test_make_vec_plays_a_group_on_one_task_in_separate_sandboxes():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(
        gym.make_vec("sandgym/Coding-v0", num_envs=3, actions="terminal")
    )
    try:
        _, info = envs.reset(options={"task_id": "blog-last-page"})
        assert list(info["task_id"]) == ["blog-last-page"] * 3
        envs.step(["echo x >junk.txt", "true", "true"])
        _, rewards, terminated, _, info = envs.step(["submit", "submit", "ls junk.txt"])
        assert (list(terminated), rewards[0] < 0, rewards[1]) == ([True, True, False], True, 0.0)
        assert [len(changes) for changes in info["changes"][:2]] == [1, 0]
        assert list(info["episode"]["l"][:2]) == [2, 2]
    finally:
        envs.close()


def meeting(size):
    barrier = threading.Barrier(size, timeout=120)

    def meet() -> str:
        barrier.wait()
        return "met"

    return shop.make(extra_tools=[meet])


def test_all_envs_step_at_once():
    envs = sandgym.VectorEnv(meeting(64), 64)
    envs.reset()
    assert envs.step([call("meet")] * 64)[0] == ("met",) * 64


def test_async_steps_overlap_beyond_asyncios_own_pool():
    async def main():
        envs = sandgym.VectorEnv(meeting(64), 64).envs
        await asyncio.gather(*(env.areset() for env in envs))
        return await asyncio.gather(*(env.astep(call("meet")) for env in envs))

    assert {step[0] for step in asyncio.run(main())} == {"met"}


def test_each_env_can_have_its_own_task_and_a_group_shares_its_drawn_budget():
    envs = sandgym.VectorEnv(shop.make(token_budget=(100, 100_000)), 4)
    _, info = envs.reset(seed=0, options={"task_id": ["pear", "pear", "plums", "plums"]})
    first, second, third, fourth = info["token_budget"]
    assert list(info["task_id"]) == ["pear", "pear", "plums", "plums"]
    assert first == second != third == fourth
    with pytest.raises(sandgym.SetupError, match="1 values, but there are 4"):
        envs.reset(options={"task_id": ["pear"]})
    with pytest.raises(sandgym.SetupError, match="4 actions"):
        envs.step("abcd")


def test_next_step_autoreset_starts_anew_on_the_following_step():
    envs = two_shops("next_step")
    _, _, terminated, _, info = envs.step([SUBMIT, PEAR])
    assert (list(terminated), info["final_episode"][0].reward) == ([True, False], 0.0)
    observations, rewards, terminated, _, _ = envs.step([PEAR, SUBMIT])
    assert (observations[0].startswith("Buy"), list(rewards), list(terminated)) == (
        True,
        [0, 1],
        [False, True],
    )
    assert envs.episodes[0].turns == []
    envs.reset()
    assert envs.step([PEAR, PEAR])[0] == ("1 in the cart",) * 2


def test_same_step_autoreset_hands_back_the_finished_episode():
    envs = two_shops(gym.vector.AutoresetMode.SAME_STEP)
    observations, rewards, _, _, info = envs.step([[PEAR, SUBMIT], PEAR])
    assert (observations[0].startswith("Buy"), list(rewards)) == (True, [1, 0])
    assert ("Submitted" in info["final_obs"][0], info["final_info"]["success"][0]) == (True, True)
    assert envs.episodes[0].reward == info["final_episode"][0].reward == 1.0


def test_with_autoreset_disabled_a_finished_env_waits():
    envs = two_shops("disabled")
    envs.step([[PEAR, SUBMIT], PEAR])
    finished = envs.episodes[0]
    _, rewards, terminated, _, _ = envs.step([None, call("leaflet")])
    assert (list(rewards), list(terminated), envs.episodes[0] is finished) == ([0, 0], [True, False], True)
    _, info = envs.reset(options={"reset_mask": np.array([True, False]), "task_id": "plums"})
    assert list(info["_task_id"]) == [True, False]
    assert [episode.state for episode in envs.episodes] == [[], ["pear"]]


def test_one_envs_fault_spares_the_others():
    envs = two_shops("disabled")
    _, rewards, _, truncated, info = envs.step([call("add", item="fire"), [PEAR, SUBMIT]])
    assert (list(rewards), list(truncated), list(info["_unscored"])) == ([0, 1], [True, False], [True, False])


def test_an_attribute_is_set_on_each_env():
    envs = gym.make_vec("sandgym/WikiSearch-v0", num_envs=2)
    envs.set_attr("name", ["first", "second"])
    envs.reset()
    assert [episode.env for episode in envs.episodes] == ["first", "second"]

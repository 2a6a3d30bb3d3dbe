"""The built-in environments as Gymnasium's own tools use them."""

import multiprocessing
import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import sandgym
from tests.envs import shop
from tests.envs.shop import SUBMIT, call

CODING, SEARCH = "sandgym/Coding-v0", "sandgym/WikiSearch-v0"
COMBINATIONS = [
    pytest.param(CODING, "mcp", marks=pytest.mark.sandbox),
    pytest.param(CODING, "terminal", marks=pytest.mark.sandbox),
    (SEARCH, "mcp"),
    pytest.param(SEARCH, "terminal", marks=pytest.mark.sandbox),
]


@sandgym.outcome_reward(weight=0.25)
def bonus(episode):
    return 1


@pytest.mark.parametrize(("env_id", "actions"), COMBINATIONS)
def test_check_env_passes_with_no_warning(env_id, actions):
    with gym.make(env_id, actions=actions) as env, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        check_env(env.unwrapped)
        assert env.observation_space.contains("café $ ls\n")
        assert env.observation_space.contains("")
    assert [str(each.message) for each in warned if each.category is UserWarning] == []


@pytest.mark.parametrize(("env_id", "actions"), COMBINATIONS)
def test_the_standard_wrappers_work(env_id, actions):
    env = gym.make(env_id, actions=actions, extra_rewards=[bonus], max_episode_steps=5)
    env = gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
    env = gym.wrappers.TransformObservation(env, str.upper, None)
    with gym.wrappers.Autoreset(gym.wrappers.RecordEpisodeStatistics(env)) as env:
        env.reset(seed=0)
        observation, _, terminated, _, info = env.step(
            SUBMIT if env_id == CODING else call("submit", answer="x")
        )
        assert (observation, terminated, info["episode"]["r"]) == ("SUBMITTED.", True, 0.5)
        assert "task_id" in env.step("ignored")[4]


def test_a_seed_fixes_the_task():
    with gym.make(SEARCH) as env:
        drawn = [env.reset(seed=seed)[1]["task_id"] for seed in (1, 2, 3, 1, 2, 3)]
    assert drawn[:3] == drawn[3:]
    assert len(set(drawn)) == 3


@pytest.mark.sandbox
@pytest.mark.parametrize("env_id", [CODING, SEARCH])
def test_both_spaces_are_told_the_same_task(env_id):
    with gym.make(env_id) as tools, gym.make(env_id, actions="terminal") as terminal:
        assert tools.reset(seed=4)[0] == terminal.reset(seed=4)[0]


def test_search_through_tools_needs_no_sandbox():
    with gym.make(SEARCH, sandbox=sandgym.SandboxConfig(backend="docker", image="no-such-image")) as env:
        assert sandgym.play_scripted(env, "oracle", seed=0).reward == pytest.approx(1.5)


@pytest.mark.parametrize("actions", shop.BOTH)
def test_search_r1_tags_earn_the_same_in_both_spaces(actions):
    with gym.make(SEARCH, actions=actions, parser="search-r1") as env:
        env.reset(options={"task_id": "invented-300-0-1"})
        task = env.unwrapped.episode.task
        observation, reward, *_ = env.step(f"<think>Look.</think><search>{task.evidence[0]}</search>")
        assert (observation.startswith("<information>"), reward) == (True, 0.5)
        assert env.step(f"<answer>{task.answers[0]}")[1:3] == (1.0, True)


def test_tasks_of_the_wrong_kind_are_refused():
    with pytest.raises(sandgym.SetupError, match="'pear' has the class Order, but a CodingTask"):
        gym.make(CODING, tasks=shop.ORDERS)


def test_default_rewards_can_be_listed_reweighted_and_replaced():
    assert [hook.name for hook in sandgym.default_rewards(CODING)] == ["success", "collateral", "tampering"]
    answer, *_ = sandgym.default_rewards(SEARCH)
    with gym.make(SEARCH, rewards=[answer], reward_weights={"answer": 3}) as env:
        assert sandgym.play_scripted(env, "oracle").reward == 3.0
    with pytest.warns(UserWarning, match="collateral"):
        gym.make(CODING, reward_weights={"collateral": 5})


@pytest.mark.sandbox
def test_envs_specs_and_hooks_reach_a_spawned_process():
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as pool:
        for env_id, expected in [(CODING, 1.25), (SEARCH, 1.75)]:
            with gym.make(env_id, actions="terminal", extra_rewards=[bonus]) as env:
                env.reset(seed=0)
                rebuilt = gym.make(pickle.loads(pickle.dumps(env.spec)))
                for sent in (env.unwrapped, rebuilt.unwrapped):
                    episode = pool.submit(sandgym.play_scripted, sent, "oracle", seed=0).result()
                    assert episode.reward == pytest.approx(expected)
                assert env.step("echo still mine")[0] == "still mine\n"


@pytest.mark.sandbox
@pytest.mark.parametrize(("mode", "options"), [("sync", {}), ("async", {"shared_memory": False})])
def test_gymnasiums_own_vector_envs_work(mode, options):
    envs = gym.make_vec(SEARCH, 2, vectorization_mode=mode, vector_kwargs=options, actions="terminal")
    try:
        envs.reset(seed=0)
        assert envs.step(("echo a", "echo b"))[0] == ("a\n", "b\n")
    finally:
        envs.close()

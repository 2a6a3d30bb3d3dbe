import asyncio
import pickle
from collections import Counter

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import sandgym
from sandgym import SetupError
from sandgym.envs.mixture import Mixture
from tests.envs import shop
from tests.envs.shop import SUBMIT, call
from tests.trainers import toy
from tests.trainers.scripts import CODING_TASK, SEARCH_TASK, say

ANSWERS = {"pear": "green", "sky": "blue"}


def knows_the_colour(episode):
    return episode.answer == ANSWERS.get(episode.task.id)


def colours(**settings):
    """Its grader goes by the task's id, and the shop has a `pear` too."""
    tasks = [sandgym.Task(name, f"What colour is the {name}?") for name in ANSWERS]
    return sandgym.Env(tasks, [], knows_the_colour, reward_weights={"success": 2}, **settings)


def make(weights=None, **settings):
    return Mixture({"shop": shop.make(**settings), "colours": colours(**settings)}, weights)


def test_gymnasiums_checker_passes():
    check_env(Mixture([shop.make(token_budget=(100, 900), tokenizer=len), "search"]), skip_render_check=True)


def test_members_are_drawn_by_weight_whatever_their_size():
    env = Mixture([shop.make(), "search", colours()], [3, 1, 0])
    env.reset(seed=0)
    drawn = Counter()
    for _ in range(600):
        env.reset()
        drawn[env.episode.env] += 1
    assert drawn.keys() == {"Env", "sandgym/WikiSearch-v0"}
    assert drawn["Env"] / 600 == pytest.approx(0.75, abs=0.05)
    rows = env.draw(2000, seed=1)
    assert rows == env.draw(2000, seed=1)
    assert sum(row in env.task_ids["Env"] for row in rows) / 2000 == pytest.approx(0.75, abs=0.03)


def test_one_seed_gives_one_member_task_and_budget_and_the_budget_does_not_follow_the_member():
    env, other = make(token_budget=(1, 1000)), make(token_budget=(1, 1000))
    budgets = {"shop": [], "colours": []}
    for seed in range(100):
        assert env.reset(seed=seed) == other.reset(seed=seed)
        budgets[env.episode.env].append(env.episode.token_budget)
    assert env.reset() == other.reset()
    assert max(budgets["shop"]) > 700
    assert min(budgets["colours"]) < 300


def test_only_ids_that_collide_change_and_a_member_still_sees_its_own():
    env = make()
    assert [task.id for task in env.tasks] == ["shop:pear", "plums", "colours:pear", "sky"]
    _, info = env.reset(options={"task_id": "colours:pear"})
    assert info["task_id"] == env.episode.task.id == "colours:pear"
    twin = env.fork()
    assert env.step("green")[1] == 2
    assert asyncio.run(twin.astep("blue"))[1] == 0
    for each in (env, twin):
        assert (each.episode.env, each.episode.task.id) == ("colours", "colours:pear")
    with pytest.raises(SetupError, match="Ask for shop:pear or colours:pear"):
        env.reset(options={"task_id": "pear"})


def test_each_member_keeps_its_tools_limits_and_overrides():
    class Loud(sandgym.Env):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation.upper(), *rest

    loud = Loud(shop.ORDERS, [shop.add], shop.is_filled, state=shop.empty_cart, max_turns=1)
    env = Mixture([colours(), loud])
    _, info = env.reset(options={"task_id": "sky"})
    assert [tool["function"]["name"] for tool in info["tools"]] == ["submit"]
    env.reset(options={"task_id": "plums"})
    observation, reward, _, truncated, _ = env.step(call("add", item="plum", count=2))
    assert ("2 IN THE CART" in observation, reward, truncated) == (True, 1, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(SUBMIT)


def test_a_copy_has_no_episode_and_the_callers_environments_are_untouched():
    given = shop.make()
    env = Mixture({"a": given, "b": given})
    env.reset(seed=0)
    for twin in (env.clone(), pickle.loads(pickle.dumps(env))):
        with pytest.raises(gym.error.ResetNeeded):
            twin.step(SUBMIT)
        twin.reset(options={"task_id": "b:pear"})
        assert "unscored" in twin.abort("the server broke")[4]
    assert env.finish()[2]
    assert given.name == "Env"


def test_a_vector_envs_group_gets_one_budget_which_is_its_members():
    env = Mixture({"shop": shop.make(), "colours": colours(token_budget=(100, 90_000))})
    envs = sandgym.VectorEnv(env, 4)
    for _ in range(2):
        envs.reset(options={"task_id": ["sky", "sky", "plums", "plums"]})
        first, second, *others = [episode.token_budget for episode in envs.episodes]
        assert first == second >= 100
        assert others == [None, None]
    rewards = envs.step([sandgym.Action(text, completion_tokens=1) for text in ("blue", "red", "", "")])[1]
    assert rewards.tolist() == [2, 0, 0, 0]


def test_the_token_path_plays_each_group_in_its_member():
    player = sandgym.TokenPlayer(make(), toy.Tokenizer())
    sample = toy.replying(say("submit", answer="green"))
    rollouts = player.play(sample, ["colours:pear", "shop:pear"], 2, method="grpo")
    played = [(each.episode.env, each.episode.reward) for each in rollouts]
    assert played == [("colours", 2)] * 2 + [("shop", 0)] * 2
    with pytest.raises(SetupError, match="The member b asks for bare commands"):
        sandgym.TokenPlayer(Mixture({"a": colours(), "b": shop.make(actions="terminal")}), toy.Tokenizer())


def test_a_run_plays_every_task_once_and_resumes(tmp_path):
    for _ in range(2):
        run = sandgym.run("tests.envs.test_mixture:make", lambda messages, tools: "green", tmp_path)
    played = sorted((each.task.id, each.env, each.reward) for each in run)
    assert played == [
        ("colours:pear", "colours", 2),
        ("plums", "shop", 0),
        ("shop:pear", "shop", 0),
        ("sky", "colours", 0),
    ]


@pytest.mark.sandbox
def test_the_built_in_environments_pay_what_they_pay_alone():
    members = {CODING_TASK: sandgym.Coding(actions="terminal"), SEARCH_TASK: sandgym.WikiSearch()}
    with Mixture(list(members.values())) as env:
        for task_id, member in members.items():
            alone = sandgym.play_scripted(member, "messy", task_id)
            mixed = sandgym.play_scripted(env, "messy", task_id)
            assert (mixed.env, mixed.prompt, mixed.rewards) == (alone.env, alone.prompt, alone.rewards)


@pytest.mark.parametrize(
    ("envs", "weights", "message"),
    [
        ([], None, "a list of environments"),
        ("search", None, "a list of environments"),
        ({"search": 3}, None, "Weights come second"),
        ([make()], None, "cannot be a member"),
        ([colours()], [1, 2], "one number for each of the 1"),
        ({"a": colours()}, {"b": 1}, "must name each member"),
        ([colours()], [float("nan")], "finite number"),
        ([colours()], [-1], "at least 0"),
        ([colours()], [0], "above 0"),
    ],
)
def test_bad_members_and_weights_are_named(envs, weights, message):
    with pytest.raises(SetupError, match=message):
        Mixture(envs, weights)


def test_one_folder_records_every_member_once(tmp_path):
    own = Mixture({"shop": shop.make(), "colours": colours()}, record=tmp_path / "own")
    for env, folder in ((own, "own"), (make(record=tmp_path / "theirs"), "theirs")):
        for task_id in ("colours:pear", "plums"):
            env.reset(options={"task_id": task_id})
            env.step("green")
            with pytest.raises(gym.error.ResetNeeded):
                env.finish()
        stored = [(each.env, each.task.id, each.reward) for each in sandgym.Run(tmp_path / folder)]
        assert stored == [("colours", "colours:pear", 2), ("shop", "plums", 0)]

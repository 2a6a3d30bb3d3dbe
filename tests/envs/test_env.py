import asyncio
import logging
import re
import time

import gymnasium as gym
import pytest

import sandgym
from sandgym import Episode, HarnessError, SetupError
from tests.envs import shop as shop_module
from tests.envs.shop import BOTH, LEAFLET, SUBMIT, call, use


@sandgym.turn_reward(weight=0.1)
def cart_size(turn, episode):
    return len(episode.state)


@pytest.mark.parametrize("actions", BOTH)
def test_an_episode_is_recorded_graded_and_paid(shop, actions):
    env = shop(actions=actions, extra_rewards=[cart_size])
    observation, info = env.reset(seed=3, options={"task_id": "plums"})
    assert observation == "Buy two plums.\n\nYou have 30 turns."
    assert [message["role"] for message in info["messages"]] == ["system", "user"]
    offered = ["add", "leaflet", "submit"] if actions == "mcp" else ["bash", "submit"]
    assert [schema["function"]["name"] for schema in info["tools"]] == offered

    observation, *flags, info = env.step(use(env, "add", item="plum", count=2))
    assert (observation.strip(), flags) == ("2 in the cart", [0.2, False, False])
    assert "success" not in info
    _, *flags, info = env.step(use(env, "submit", answer="done"))
    assert (flags, info["success"]) == ([1.2, True, False], True)
    assert info["rewards"] == {"cart_size": 0.2, "success": 1.0}

    episode = env.episode
    assert (episode.seed, episode.actions, episode.answer, episode.reward) == (3, actions, "done", 1.4)
    assert Episode.model_validate_json(episode.model_dump_json()).task.wanted == ["plum", "plum"]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(SUBMIT)
    env.reset()
    assert env.episode is not episode
    assert (env.episode.state, len(episode.turns)) == ([], 2)


@pytest.mark.parametrize("actions", BOTH)
def test_the_agents_mistakes_are_observations(shop, actions):
    env = shop(actions=actions)
    for action, said in [
        (use(env, "add", item="unicorn"), "no unicorns"),
        (use(env, "add", item="pear", count="many"), "count"),
        (call("steal"), "no tool 'steal'"),
    ]:
        observation, _, terminated, truncated, info = env.step(action)
        assert said in observation
        assert (info["results"][0]["is_error"], terminated, truncated) == (True, False, False)
    assert env.step(SUBMIT)[1] == env.episode.reward == 0.0


def break_hook(value):
    return {"extra_rewards": [sandgym.outcome_reward(name="odd")(lambda episode: value())]}


@pytest.mark.parametrize("actions", BOTH)
@pytest.mark.parametrize(
    ("settings", "item", "cause"),
    [
        ({}, "fire", r"the warehouse is on fire \(raised in the tool 'add'\)"),
        ({"grader": lambda episode: 1 / 0}, "pear", "ZeroDivisionError.*in the grader"),
        ({"grader": lambda episode: None}, "pear", "grader returned None"),
        ({"grader": lambda episode: 0.3}, "pear", "grader returned 0.3"),
        ({"format_result": lambda result: result.nothing}, "pear", "AttributeError"),
        (break_hook(lambda: 1 / 0), "pear", "'odd' raised ZeroDivisionError"),
        (break_hook(lambda: float("nan")), "pear", "'odd' returned nan"),
        (break_hook(lambda: "1"), "pear", "'odd' returned '1'"),
    ],
)
def test_a_fault_of_ours_leaves_the_episode_unscored(shop, caplog, actions, settings, item, cause):
    env = shop(actions=actions, **settings)
    with caplog.at_level(logging.WARNING, "sandgym"):
        _, *flags, info = env.step([use(env, "add", item=item), SUBMIT])
    assert flags == [0.0, False, True]
    assert "success" not in info
    assert (env.episode.reward, len(env.episode.turns), len(info["messages"])) == (None, 1, 2)
    assert info["unscored"] in caplog.text

    env = shop(actions=actions, on_error="raise", **settings)
    with pytest.raises(HarnessError, match=cause):
        env.step([use(env, "add", item=item), SUBMIT])
    env.reset()
    assert env.episode.unscored is None


@pytest.mark.parametrize("actions", BOTH)
def test_a_limit_truncates_and_still_grades(shop, actions):
    env = shop(actions=actions, max_turns=1)
    _, *flags, info = env.step(use(env, "add", item="pear"))
    assert (flags, info["success"], env.episode.truncated) == ([1.0, False, True], True, "max_turns")


def test_nothing_runs_once_the_time_is_up(shop):
    env = shop(max_seconds=0.01)
    time.sleep(0.02)
    observation, _, _, truncated, info = env.step(call("add", item="pear"))
    assert ("time is up" in observation, truncated, info["success"]) == (True, True, False)
    assert env.episode.truncated == "max_seconds"


@pytest.mark.sandbox
def test_the_time_limit_stops_a_running_command(shop):
    env = shop(actions="terminal", max_seconds=5)
    _, _, _, truncated, info = env.step(call("bash", command="add pear; sleep 500", timeout=600))
    assert (info["results"][0]["timed_out"], truncated, info["success"]) == (True, True, True)


def test_finish_grades_without_adding_a_turn(shop):
    env = shop(extra_rewards=[cart_size])
    env.step(call("add", item="pear"))
    _, *flags, info = env.finish()
    assert (flags, info["rewards"]) == ([1.0, True, False], {"success": 1.0})
    assert (len(env.episode.turns), env.episode.reward) == (1, 1.1)
    assert shop().finish(truncated="context")[1:4] == (0.0, False, True)


@pytest.mark.parametrize("actions", BOTH)
def test_the_first_submit_ends_the_turn(shop, actions):
    env = shop(actions=actions)
    env.step([use(env, "submit", answer="a"), use(env, "add", item="pear"), use(env, "submit", answer="b")])
    assert (env.episode.answer, env.episode.state) == ("a", [])


@pytest.mark.parametrize("actions", BOTH)
def test_both_spaces_allow_the_same_number_of_calls_a_turn(shop, actions):
    env = shop(actions=actions, max_tool_calls=2)
    for total in (2, 4):
        results = env.step([use(env, "add", item="pear")] * 3)[4]["results"]
        assert [result["is_error"] for result in results] == [False, False, True]
        assert len(env.episode.state) == total


@pytest.mark.parametrize("actions", BOTH)
def test_a_tool_that_is_not_allowed_is_refused_and_recorded(shop, actions):
    env = shop(actions=actions, allowed_tools=["leaflet"])
    assert not re.search(r"\badd\b", str(env.episode.prompt) + str(env.episode.tools))
    env.step(use(env, "add", item="pear"))
    refused, result = list(env.episode.turns[0].exchanges())[-1]
    assert (refused.name, result.is_error, env.episode.state) == ("add", True, [])


@pytest.mark.parametrize("actions", BOTH)
@pytest.mark.parametrize(
    ("settings", "padding", "seen"),
    [
        ({}, 0, [LEAFLET]),
        ({"max_observation": 300}, 1000, []),
        ({"format_result": lambda result: result.output[:6]}, 0, []),
        ({"format_result": lambda result: result.output[:40]}, 0, []),
        ({"format_result": lambda result: result.output[:60]}, 0, [LEAFLET[:51]]),
    ],
)
def test_evidence_is_only_what_stands_in_the_observation(shop, actions, settings, padding, seen):
    env = shop(actions=actions, **settings)
    env.step(use(env, "leaflet", padding=padding))
    assert [passage.text for passage in env.episode.turns[0].results[0].evidence] == seen


def test_wording_can_be_replaced_and_the_limits_stay(shop):
    env = shop(system_prompt="Be brief.", format_result=lambda result: f"<r>{result.output}</r>")
    assert [message["content"] for message in env.episode.prompt] == [
        "Be brief.",
        "Buy a pear.\n\nYou have 30 turns.",
    ]
    info = env.step([call("add", item="pear")] * 2)[4]
    assert [reply["content"] for reply in info["messages"]] == [
        "<r>1 in the cart</r>",
        "<r>2 in the cart</r>",
    ]


def echo(text: str) -> str:
    return text


def untyped(text):
    return text


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"max_turn": 3}, "Did you mean 'max_turns'"),
        ({"max_turns": 0}, "max_turns=0"),
        ({"actions": "shell"}, "'mcp' or 'terminal'"),
        ({"parser": "xml"}, "tool_call"),
        ({"parser": "fenced"}, "actions='terminal'"),
        ({"sandbox": "chroot"}, "bubblewrap"),
        ({"token_budget": -1}, "above 0"),
        ({"tokenizer": "gpt2"}, "encode"),
        ({"allowed_tools": ["ad"]}, "add, bash, leaflet, submit"),
        ({"extra_tools": [untyped]}, "'text'"),
        ({"extra_tools": ["add"]}, "not a tool"),
        ({"extra_tools": [sandgym.tool(name="add")(echo)]}, "Two tools"),
        ({"extra_tools": [echo], "actions": "terminal"}, "bash builtin"),
        ({"extra_rewards": [len]}, "turn_reward"),
        ({"extra_rewards": [sandgym.outcome_reward()(cart_size.function)]}, r"function of \(episode\)"),
        ({"extra_rewards": [sandgym.turn_reward()(lambda episode: 0)]}, r"function of \(turn, episode\)"),
        ({"extra_rewards": [cart_size, cart_size]}, "'cart_size' is taken"),
        ({"reward_weights": {"sucess": 2}}, "the rewards are: success"),
        ({"reward_weights": {"success": float("inf")}}, "not a number"),
    ],
)
def test_a_bad_setting_is_named_when_the_env_is_made(settings, said):
    with pytest.raises(SetupError, match=said):
        shop_module.make(**settings)


def test_a_value_of_the_wrong_kind_is_named(shop):
    for name in ("state", "describe"):
        with pytest.raises(SetupError, match=f"{name} must be a function"):
            sandgym.Env([sandgym.Task(id="t")], [], bool, **{name: {"n": 0}})
    with pytest.raises(SetupError, match="format_result must return text"):
        shop(format_result=lambda result: None).step(call("add", item="pear"))
    with pytest.raises(SetupError, match="takes episodes"):
        sandgym.advantages([1.0, 0.0], method="grpo")
    with pytest.raises(SetupError, match="Leave out the"):
        sandgym.make_env("tests.envs.shop.py:make")


@pytest.mark.parametrize(
    ("options", "said"),
    [({"task_id": "pears"}, "pear"), ({"task": "pear"}, "task_id"), ({"token_budget": 0}, "0")],
)
def test_a_bad_option_raises_and_spares_the_episode_in_play(shop, options, said):
    env = shop()
    with pytest.raises(SetupError, match=said):
        env.reset(options=options)
    assert env.step(call("add", item="pear"))[0] == "1 in the cart"


@pytest.mark.parametrize("actions", BOTH)
def test_a_fork_has_the_record_and_the_state_and_then_goes_its_own_way(shop, actions):
    env = shop(actions=actions, extra_rewards=[cart_size], max_turns=3)
    env.step(use(env, "add", item="pear"))
    with env.fork() as twin:
        twin.step(use(twin, "add", item="plum"))
        assert env.step(SUBMIT)[4]["success"] is True
        assert twin.step(use(twin, "leaflet"))[3] is True
    assert (twin.episode.state, twin.episode.forked_at) == (["pear", "plum"], 1)
    assert (env.episode.reward, twin.episode.reward) == pytest.approx((1.2, 0.5))


@pytest.mark.parametrize("actions", BOTH)
def test_blocking_and_async_calls_both_work_in_a_running_loop(shop, actions):
    async def main():
        env = shop(actions=actions)
        assert LEAFLET in env.step(use(env, "leaflet"))[0]
        await env.areset(options={"task_id": "pear"})
        await env.astep(use(env, "add", item="pear"))
        return (await env.astep(SUBMIT))[1]

    assert asyncio.run(main()) == 1.0

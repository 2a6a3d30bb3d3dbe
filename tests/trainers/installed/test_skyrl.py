import pytest
import skyrl_gym
from omegaconf import OmegaConf
from skyrl_gym.metrics import aggregate_for_environment

from sandgym import HarnessError, SetupError, metrics
from sandgym.rewards.calls import naive_any_call
from sandgym.trainers.skyrl import TextEnv, register
from tests.envs.harness.programs import LOOP
from tests.trainers.labelled import LABELLED_SHOP
from tests.trainers.scripts import CASES, CODING_TASK, say, script

SHOP = "tests.envs.shop:make"


def started(extras=(), **config):
    env = TextEnv({"env": SHOP, **config}, {"task_id": "pear", **dict(extras)})
    env.init([])
    return env


@pytest.mark.parametrize(("name", "actions", "task_id"), CASES)
def test_each_step_pays_what_env_step_does(name, actions, task_id, sandboxes):
    replies, rewards = script(name, actions, task_id)
    register(f"{name}-{actions}", name)
    config, row = OmegaConf.create({"actions": actions}), {"task_id": task_id, "max_turns": 10}
    env = skyrl_gym.make(f"{name}-{actions}", env_config=config, extras=row)
    prompt, _ = env.init([{"role": "user", "content": task_id}])
    steps = [env.step(reply) for reply in replies]
    env.close()

    assert "You have 10 turns" in prompt[1]["content"]
    assert [step["reward"] for step in steps] == rewards
    assert [step["done"] for step in steps] == [False] * (len(steps) - 1) + [True]
    assert steps[0]["observations"] == [{"role": "user", "content": env.env.episode.turns[0].observation}]
    assert TextEnv.aggregate_metrics([env.get_metrics()])["success"] == 1
    assert not sandboxes.open


def test_skyrl_averages_each_label_over_the_episodes_that_have_it():
    register("labelled", LABELLED_SHOP)
    metrics = []
    for replies in ([say("submit")], [say("add", item="pear", count=3), say("submit")]):
        env = skyrl_gym.make("labelled", env_config={}, extras={"task_id": "pear"})
        env.init([])
        for reply in replies:
            env.step(reply)
        metrics.append(env.get_metrics())
    logged = aggregate_for_environment("labelled", metrics)
    assert (logged["label/bought"], logged["label/items"], logged["success"]) == (0.5, 3, 0)
    assert not [name for name in logged if "mood" in name]


def test_skyrls_turn_limit_ends_the_episode_and_the_work_is_graded():
    env = started({"max_turns": 2})
    env.step(say("add", item="pear"))
    step = env.step(say("leaflet"))
    assert (step["reward"], step["done"], step["metadata"]["truncated"]) == (1, True, True)


def test_skyrls_default_of_one_turn_does_not_replace_ours():
    assert (started({"max_turns": 1}).max_turns, started({"max_turns": 1}, max_turns=1).max_turns) == (30, 1)


def test_an_episode_that_skyrl_stops_ungraded_is_reported(caplog):
    env = started()
    env.step(say("add", item="pear"))
    env.close()
    assert "stopped ungraded" in caplog.text


def test_episodes_are_recorded(tmp_path):
    started(record=str(tmp_path)).step(say("submit"))
    assert metrics(tmp_path)["episodes"] == 1


def test_a_fault_raises_since_skyrls_generator_masks_no_episode():
    with pytest.raises(HarnessError, match="on fire"):
        started().step(say("add", item="fire"))


def test_a_fault_that_may_pass_sums_to_zero_and_is_flagged():
    env = started(on_error="unscored", extra_rewards=[naive_any_call])
    paid, lost = env.step(say("add", item="pear")), env.step(say("add", item="fire"))
    assert paid["reward"] == -lost["reward"] > 0
    assert "on fire" in lost["metadata"]["unscored"]
    assert env.get_metrics() == {"unscored": 1}


@pytest.mark.sandbox
def test_an_episode_that_skyrl_abandons_releases_its_sandbox(sandboxes):
    env = started({"task_id": CODING_TASK}, env="coding")
    assert len(sandboxes.open) == 1
    env.close()
    assert not sandboxes.open


def test_a_harness_is_refused():
    with pytest.raises(SetupError, match="keeps the conversation itself"):
        started(env="coding", harness=LOOP)


def test_a_row_without_a_task_is_refused():
    with pytest.raises(SetupError, match="no task_id"):
        TextEnv({"env": SHOP}, {})

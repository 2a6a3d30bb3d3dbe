import pickle

import numpy as np
import pytest

import sandgym
from sandgym.envs.settings import Settings
from tests.envs.shop import BOTH, SUBMIT, call, make, use


@sandgym.monitor
def turns(episode):
    return len(episode.turns)


@sandgym.monitor(name="first_item")
async def first(episode):
    return episode.state[0] if episode.state else None


def buy_a_pear(env):
    env.reset(options={"task_id": "pear"})
    assert "labels" not in env.step(use(env, "add", item="pear"))[4]
    return env.step(SUBMIT)


@pytest.mark.parametrize("actions", BOTH)
def test_labels_reach_the_record_and_the_last_info_and_pay_nothing(actions):
    with pickle.loads(pickle.dumps(make(actions=actions, monitors=[turns, first]))) as env:
        _, reward, _, _, info = buy_a_pear(env)
        assert info["labels"] == env.episode.labels == {"turns": 2, "first_item": "pear"}
        assert (reward, env.episode.reward) == (1, 1)


@pytest.mark.parametrize(
    ("function", "label"),
    [
        (lambda episode: 1 / 0, None),
        (lambda episode: float("nan"), None),
        (lambda episode: ["a list"], None),
        (lambda episode: np.bool_(episode.reward), True),
        (lambda episode: np.float32(0.5), 0.5),
        (lambda episode: setattr(episode, "reward", 5) or episode.rewards.clear(), None),
    ],
)
def test_whatever_a_monitor_does_the_reward_stands(function, label):
    env = make(monitors=[sandgym.monitor(function, name="odd"), turns])
    assert buy_a_pear(env)[1:3] == (1, True)
    assert (env.episode.reward, env.episode.rewards) == (1, {"success": 1})
    assert env.episode.labels == {"odd": label, "turns": 2}
    assert type(env.episode.labels["odd"]) is type(label)


def test_an_unscored_episode_has_no_labels():
    env = make(monitors=[turns])
    env.reset()
    assert "unscored" in env.step(call("add", item="fire"))[4]
    assert env.episode.labels == {}


@pytest.mark.parametrize(
    ("monitors", "message"),
    [
        ([len], "'len' is not a monitor"),
        ([turns, turns], "'turns' is taken"),
        ([sandgym.monitor(lambda turn, episode: 1, name="two")], r"function of \(episode\)"),
    ],
)
def test_a_faulty_monitor_is_refused_at_once(monitors, message):
    with pytest.raises(sandgym.SetupError, match=message):
        make(monitors=monitors)


@pytest.mark.parametrize("mode", ["disabled", "same_step"])
def test_a_vector_env_keeps_each_label_as_it_was(mode):
    values = {0: 1, 1: None, 2: 0.5}
    by_seed = sandgym.monitor(lambda episode: values[episode.seed], name="mixed")
    envs = sandgym.VectorEnv(make(monitors=[by_seed]), 3, mode)
    envs.reset(seed=0)
    infos = envs.step([SUBMIT] * 3)[4]
    assert list(infos.get("final_info", infos)["labels"]["mixed"]) == [1, None, 0.5]


def test_an_episode_names_its_environment():
    names = []
    for env in (
        sandgym.make_env("search"),
        sandgym.make_env("tests.envs.shop:make"),
        make(name="shop"),
        make(),
    ):
        env.reset()
        names.append(env.episode.env)
    assert names == ["sandgym/WikiSearch-v0", "tests.envs.shop:make", "shop", "Env"]


def test_a_clone_shares_the_tasks_and_not_the_episode_or_the_seed():
    env = sandgym.make_env("search", max_turns=4)
    env.reset(seed=0)
    clones = [env.clone() for _ in range(8)]
    assert (clones[0].tasks is env.tasks, clones[0].settings.max_turns) == (True, 4)
    assert len({clone.reset()[1]["task_id"] for clone in clones}) > 1
    clones[0].step("Paris")
    assert env.episode.turns == []
    assert env.step("Rome")[2]


def test_every_setting_is_typed_and_documented():
    assert list(sandgym.EnvSettings.__annotations__) == list(Settings.model_fields)
    assert [name for name in Settings.model_fields if f" {name}: " not in sandgym.Env.__doc__] == []

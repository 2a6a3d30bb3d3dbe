"""The run of a `Mixture`, whose members have rewards of their own."""

import pytest

import sandgym
from tests.envs import shop
from tests.envs.test_mixture import colours, make


def say_green(messages, tools):
    return "green"


def rewards_of(run):
    return {each.task.id: each.rewards for each in run}


def test_rescoring_gives_each_episode_its_own_members_rewards(tmp_path):
    tip = sandgym.outcome_reward(name="tip")(lambda episode: 0.5)
    env = sandgym.Mixture({"shop": shop.make(extra_rewards=[tip]), "colours": colours()})
    run = sandgym.run(env, say_green, tmp_path / "a")
    assert rewards_of(sandgym.rescore(run, tmp_path / "b")) == rewards_of(run)
    weighed = sandgym.rescore(run, tmp_path / "c", reward_weights={"tip": 3})
    assert rewards_of(weighed)["colours:pear"] == {"success": 2}
    assert rewards_of(weighed)["plums"]["tip"] == 1.5
    assert rewards_of(sandgym.rescore(weighed, tmp_path / "d")) == rewards_of(weighed)


def test_a_run_does_not_resume_after_any_member_has_changed(tmp_path):
    sandgym.run(make(), say_green, tmp_path)
    changed = sandgym.Mixture({"shop": shop.make(), "colours": colours(max_turns=2)})
    with pytest.raises(sandgym.SetupError, match="members"):
        sandgym.run(changed, say_green, tmp_path)


def test_an_episode_that_cannot_start_names_its_member(tmp_path):
    broken = sandgym.Env([sandgym.Task("t")], [], bool, state=lambda task: 1 / 0)
    run = sandgym.run(sandgym.Mixture({"shop": shop.make(), "broken": broken}), say_green, tmp_path)
    assert [each.env for each in run if each.unscored] == ["broken"]

"""A reward's weight fades with `training_step`, wherever episodes are played."""

import gymnasium as gym
import numpy as np
import pytest

import sandgym
from sandgym import SetupError
from tests.rewards.test_farming import BY_PAGE
from tests.rewards.test_unanswered import FIND, RIGHT, played

FADE = {"evidence": (2, 6)}


def evidence_paid(episode):
    return episode.turns[0].rewards["evidence"]


@pytest.mark.parametrize(
    ("steps", "paid"),
    [
        ((2, 6), [0.5, 0.5, 0.5, 0.375, 0.25, 0.125, 0, 0]),
        (4, [0.5, 0.375, 0.25, 0.125, 0, 0, 0, 0]),
        ([3, 3], [0.5, 0.5, 0.5, 0, 0, 0, 0, 0]),
    ],
)
def test_the_weight_falls_in_a_line_and_the_record_holds_what_was_paid(steps, paid):
    episodes = [played(FIND, RIGHT, fade={"evidence": steps}, training_step=step) for step in np.arange(8)]
    assert [evidence_paid(each) for each in episodes] == paid
    assert [each.reward for each in episodes] == [1 + value for value in paid]
    assert [each.training_step for each in episodes] == list(range(8))


def test_an_episode_and_its_forks_keep_the_step_of_their_reset():
    with sandgym.WikiSearch([BY_PAGE], fade=FADE) as env:
        env.training_step = 4
        env.reset()
        env.training_step = 100
        assert env.fork().step(FIND)[1] == env.step(FIND)[1] == 0.25


def test_a_vector_env_keeps_the_step_through_an_autoreset():
    envs = gym.make_vec("sandgym/WikiSearch-v0", 2, tasks=[BY_PAGE], fade=FADE)
    envs.set_attr("training_step", 4)
    envs.reset()
    paid = [envs.step([action] * 2)[1].tolist() for action in (FIND, RIGHT, "ignored", FIND)]
    envs.close()
    assert paid == [[0.25, 0.25], [1, 1], [0, 0], [0.25, 0.25]]


def test_a_mixture_tells_its_members_the_step_and_rescores_by_their_fades(tmp_path):
    members = {"fading": sandgym.WikiSearch([BY_PAGE], fade=FADE), "steady": sandgym.WikiSearch([BY_PAGE])}
    with sandgym.Mixture(members, record=tmp_path / "run") as env:
        env.training_step = 5
        for task in env.tasks:
            env.reset(options={"task_id": task.id})
            env.step(FIND)
            env.step(RIGHT)
    for run in (sandgym.Run(tmp_path / "run"), sandgym.rescore(tmp_path / "run", tmp_path / "again")):
        assert [(evidence_paid(each), each.training_step) for each in run] == [(0.125, 5), (0.5, None)]


def test_one_folder_records_a_whole_fade_and_rescores_to_what_was_paid(tmp_path):
    own = sandgym.outcome_reward(name="own", weight=2)(lambda episode: 1.0)
    settings = {"extra_rewards": [own], "fade": FADE | {"own": 8}, "record": tmp_path / "run"}
    live = [played(FIND, training_step=step, **settings) for step in (0, 4, 8)]
    assert [each.reward for each in live] == pytest.approx([1.9, 0.9, -0.1])
    assert list(sandgym.rescore(tmp_path / "run", tmp_path / "same")) == live

    heavier = sandgym.rescore(
        tmp_path / "run", tmp_path / "heavier", reward_weights={"evidence": 2, "own": 4}
    )
    assert [(evidence_paid(each), each.rewards["own"]) for each in heavier] == [(2, 4), (1, 2), (0, 0)]
    with pytest.raises(SetupError, match="fade"):
        played(FIND, training_step=0, **settings | {"fade": FADE})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fade": FADE}, "set env.unwrapped.training_step .* It is None"),
        ({"fade": FADE, "training_step": -1}, "It is -1"),
        ({"fade": FADE, "training_step": 0.5}, "It is 0.5"),
        ({"fade": {"evidnce": 3}}, "the rewards are: answer, evidence"),
        ({"fade": {"evidence": (5, 2)}}, "start <= end"),
        ({"fade": {"evidence": -1}}, "start <= end"),
        ({"fade": {"evidence": 0.5}}, "fade=.*integer"),
    ],
)
def test_a_fade_that_cannot_work_is_refused(settings, message):
    with pytest.raises(SetupError, match=message):
        played(**settings)


def test_an_episode_with_no_step_cannot_be_scored_by_a_fading_reward():
    with pytest.raises(SetupError, match="no training_step"):
        sandgym.score(played(FIND, RIGHT), sandgym.WikiSearch([BY_PAGE], fade=FADE).rewards)

import random
import typing

import pytest

from sandgym.records import Episode, SetupError
from sandgym.rewards.advantages import Method, advantages
from tests.rewards.played import TASK, in_terminal, searched, submitted

METHODS = typing.get_args(Method)
UNSCORED = Episode(task=TASK, turns=[searched(rewards={"turn": 9})], unscored="the judge is down")


def episode(turn_rewards, outcome, path=None, **fields):
    """`path` has a letter a turn: what was asked and seen. By default no two episodes share one."""
    path = path or [str(random.random()) for _ in turn_rewards]
    turns = [
        searched(query=step, observation=step, rewards={"turn": reward})
        for step, reward in zip(path, turn_rewards, strict=True)
    ]
    total = sum(turn_rewards) + outcome
    return Episode(turns=turns, rewards={"outcome": outcome}, reward=total, **{"task": TASK} | fields)


def close(rows, tolerance=1e-5):
    return [None if row is None else pytest.approx(row, abs=tolerance) for row in rows]


def published_group():
    return [episode([turn, 0], outcome) for turn, outcome in [(0.7, 1.9), (0.7, 0.4), (0.2, 1.9), (0, 0.4)]]


def test_mt_grpo_gives_the_published_two_turn_form():
    turn, outcome = [0.843, 0.843, -0.562, -1.124], [0.866, -0.866, 0.866, -0.866]
    expected = [[a + b, b] for a, b in zip(turn, outcome, strict=True)]
    assert advantages(published_group(), "mt_grpo") == close(expected, 1e-3)
    halved = [[a / 2 + b, b] for a, b in zip(turn, outcome, strict=True)]
    assert advantages(published_group(), "mt_grpo", turn_weight=0.5) == close(halved, 1e-3)


def test_grpo_gives_the_published_merged_advantages():
    merged = [[value] * 2 for value in (1.062, -0.455, 0.556, -1.164)]
    assert advantages(published_group(), "grpo") == close(merged, 1e-3)


@pytest.mark.parametrize("turn", [submitted(), in_terminal(submitted())])
def test_mt_grpo_gives_the_merged_advantage_to_an_episode_with_no_tool_result(turn):
    group = [*published_group()[:3], Episode(task=TASK, turns=[turn], rewards={"outcome": 0.4}, reward=0.4)]
    found = advantages(group, "mt_grpo")
    assert [found[0], found[3]] == close([[1.709, 0.866], [-1.164]], 1e-3)


@pytest.mark.parametrize("scale", [True, False])
def test_spreading_a_reward_over_more_turns_never_raises_the_first_turns_advantage(scale):
    draw = random.Random(0)
    for _ in range(300):
        others = [
            episode(
                [draw.choice([0, draw.uniform(-1, 1)]) for _ in range(draw.randint(1, 6))], draw.randint(0, 1)
            )
            for _ in range(draw.randint(1, 6))
        ]
        reward, outcome = draw.uniform(-1, 1), draw.randint(0, 1)
        shares = [draw.random() for _ in range(draw.randint(2, 12))]
        at_once = episode([reward], outcome)
        spread = episode([reward * share / sum(shares) for share in shares], outcome)
        before, after = (advantages([each, *others], "mt_grpo", scale)[0][0] for each in (at_once, spread))
        assert after <= before + 1e-9


def test_an_episode_that_stopped_early_stays_in_the_baseline_of_later_turns():
    group = [episode([0.1, 1], 0), episode([0.1, 0.1, 0.1, 1], 0)]
    assert advantages(group, "mt_grpo", scale=False) == close([[-0.1, -0.1], [0.1, 0.1, 0.55, 0.5]])


def test_mt_grpo_credits_the_turn_that_found_evidence_in_a_group_of_failures():
    group = [episode([0.5, 0], 0), episode([0, 0], 0)]
    assert advantages(group, "mt_grpo", scale=False) == close([[0.25, 0], [-0.25, 0]])


@pytest.mark.parametrize(
    ("method", "scale", "last"),
    [
        ("grpo", None, -1.5),
        ("grpo", False, -0.75),
        ("dr_grpo", None, -0.75),
        ("dr_grpo", True, -1.5),
        ("rloo", None, -1),
        ("tree", None, -0.75),
        ("tree", True, -1.5),
    ],
)
def test_episode_methods_follow_their_formulas_and_skip_the_unscored(method, scale, last):
    group = [episode([0], 1), UNSCORED, episode([0.5], 0.5), episode([0], 1), episode([0, 0], 0)]
    other = [-last / 3]
    assert advantages(group, method, scale) == close([other, None, other, other, [last, last]])


def test_gigpo_compares_the_turns_that_follow_one_observation():
    group = [episode([0, 0], 1, "ax"), episode([0, 0, 0], 0, "bay")]
    # Both open on the prompt, with returns 0.95 and 0. Both see "a", with returns 1 and 0. One sees "b".
    assert advantages(group, "gigpo") == close([[0.975, 1], [-0.975, -0.5, -1]])
    assert advantages(group, "gigpo", gamma=1, turn_weight=2) == close([[1.5, 1.5], [-1.5, -0.5, -1.5]])


def test_tree_measures_each_branch_against_the_fork_that_it_left():
    group = [episode([0] * 3, 1, "abc"), episode([0] * 3, 0, "ade"), episode([0] * 2, 0, "fb")]
    assert advantages(group, "tree") == close([[1 / 6, 0.5, 0.5], [1 / 6, -0.5, -0.5], [-1 / 3, -1 / 3]])


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_groups_with_nothing_to_compare_give_zeros(method, scale):
    assert advantages([episode([0.5, 0, 0], 1, "aab")], method, scale) == [[0, 0, 0]]
    equal = [episode([0.1, 0.2], 1), episode([0.3], 1), UNSCORED, episode([0, 0, 0.3], 1)]
    assert advantages(equal, method, scale) == [[0, 0], [0], None, [0, 0, 0]]
    assert advantages([UNSCORED], method, scale) == [None]
    assert advantages([], method, scale) == []


@pytest.mark.parametrize("method", METHODS)
def test_an_episode_with_no_turns_counts_in_the_baseline(method):
    empty, other = advantages(iter([episode([], 0), episode([0], 1)]), method, scale=False)
    assert empty == []
    assert other[0] >= 0.5


@pytest.mark.parametrize(
    ("other", "arguments", "message"),
    [
        (episode([0], 1, task=TASK.model_copy(update={"id": "b"})), {}, "mixes b, capital"),
        (episode([0], 1, task=TASK.model_copy(update={"question": "Why?"})), {}, "one task"),
        (episode([0], 1, token_budget=100), {}, "mixes 100, None"),
        (episode([0], 1, training_step=3), {}, "training steps 3, None"),
        (Episode(task=TASK), {}, "has not ended"),
        (episode([0], float("nan")), {}, "not a finite number"),
        (episode([0], 1), {"method": "ppo"}, "Choose from grpo"),
        (episode([0], 1), {"gamma": 0.5}, "belong to mt_grpo, query_grpo and gigpo"),
        (episode([0], 1), {"method": "gigpo", "gamma": 2}, "from 0 to 1"),
    ],
)
def test_a_bad_group_or_setting_is_refused(other, arguments, message):
    with pytest.raises(SetupError, match=message):
        advantages([episode([0], 0), other], **{"method": "grpo"} | arguments)

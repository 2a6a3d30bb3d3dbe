import itertools
import json
from collections import Counter

import pytest

import sandgym
from benchmarks import task_sampler as simulation
from sandgym import Episode, SetupError, Task
from sandgym.envs.mixture import Mixture
from sandgym.training.task_sampler import TaskSampler
from tests.envs import shop
from tests.trainers import toy
from tests.trainers.scripts import say

TASKS = [Task(f"t{number}") for number in range(40)]
LIVELY = {"t0", "t1", "t2", "t3"}


def group(task_id, *rewards, **fields):
    return [
        Episode(task=Task(task_id), reward=reward, unscored="a fault" if reward is None else None, **fields)
        for reward in rewards
    ]


def train(sampler, steps, count=4):
    batches = []
    for _ in range(steps):
        batches.append(sampler.sample(count))
        for task_id in batches[-1]:
            sampler.update(group(task_id, 1, 0 if task_id in LIVELY else 1))
    return batches


def test_tasks_with_signal_are_favoured_and_none_starves():
    batches = train(TaskSampler(TASKS, seed=0), 400, count=2)
    assert all(len(set(batch)) == 2 for batch in batches)
    drawn = list(itertools.chain(*batches))
    assert sum(task_id in LIVELY for task_id in drawn[400:]) / 400 > 0.7
    for start in range(0, 600, 10):
        assert len(set(drawn[start : start + 40 * 5 + 4])) == 40


def test_a_task_that_regains_signal_is_favoured_again():
    sampler = TaskSampler(TASKS, seed=0)
    train(sampler, 100)
    sampler.update(group("t9", 0, 1))
    assert sum("t9" in sampler.sample(2) for _ in range(200)) > 15


def test_what_counts_as_signal():
    sampler = TaskSampler(TASKS, min_spread=0.05)
    sampler.update(
        [
            *group("t0", 0, 1, None),
            *group("t1", 1, 1, None),
            *group("t2", 1, 0.99),
            *group("t3", 1, 1, token_budget=9),
            *group("t3", 0, 0, token_budget=5),
            *group("t4", 1, None),
            *group("t5", 1),
        ]
    )
    assert list(sampler.signal.values())[:6] == [0.75, 0.25, 0.25, 0.125, 0.5, 0.5]
    for expected in (0.5, 0.25):
        sampler.update(group("t4", None, None))
        assert sampler.signal["t4"] == expected


def test_a_restored_sampler_goes_on_as_the_first_would(tmp_path):
    first, second, third = TaskSampler(TASKS, seed=1), TaskSampler(TASKS), TaskSampler(TASKS)
    assert train(first, 7, count=3) == train(TaskSampler(TASKS, seed=1), 7, count=3)
    train(second, 20)
    first.save(tmp_path / "step-7" / "sampler.json")
    second.load(tmp_path / "step-7" / "sampler.json")
    third.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert train(first, 20) == train(second, 20) == train(third, 20) != train(TaskSampler(TASKS, seed=2), 20)


def test_version_1_opens_with_tasks_added_and_removed(tmp_path):
    task = {"signal": 0.875, "last_drawn": 2, "unscored_groups": 0}
    members = {"": {"draws_owed": 0.0, "revisits_owed": 0.4}}
    state = {"version": 1, "seed": 5, "calls": 2, "members": members, "tasks": {"t1": task, "gone": task}}
    (tmp_path / "state").write_text(json.dumps(state, indent=2), encoding="utf-16")
    sampler = TaskSampler(TASKS[:2])
    sampler.load(tmp_path / "state")
    assert sampler.signal == {"t0": 0.5, "t1": 0.875}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:50], "not the state of a TaskSampler"),
        (lambda text: "[]", "not the state of a TaskSampler"),
        (lambda text: text.replace('"version":1', '"version":2'), "Upgrade sandgym"),
        (lambda text: text.replace("0.25", "7"), "signal: Input should be less"),
        (lambda text: text.replace('"t', '"u').replace("uasks", "tasks"), "with other tasks"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(tmp_path, change, message):
    sampler, file = TaskSampler(TASKS, seed=0), tmp_path / "state.json"
    train(sampler, 3)
    sampler.save(file)
    file.write_text(change(file.read_text()))
    train(sampler, 1)
    before = sampler.state_dict()
    with pytest.raises(SetupError, match=message):
        sampler.load(file)
    assert sampler.state_dict() == before


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([*group("t0", 0, 1), *group("other", 0, 1)], "'other' is not one of"),
        ([*group("t0", 0, 1), Episode(task=TASKS[1])], "has not ended"),
        (group("t0", 1), "whole groups"),
        ([0.0, 1.0], "not of float"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(episodes, message):
    sampler = TaskSampler(TASKS)
    with pytest.raises(SetupError, match=message):
        sampler.update(episodes)
    assert set(sampler.signal.values()) == {0.5}


def test_a_mixtures_weights_hold_in_every_batch_whatever_the_signal():
    env = Mixture({"big": sandgym.Env(TASKS, [], bool), "shop": shop.make(), "idle": "search"}, [3, 1, 0])
    sampler = TaskSampler(env, seed=0)
    for batch in train(sampler, 30):
        assert sum(task_id in env.task_ids["big"] for task_id in batch) == 3
    counts = Counter(sampler.sample(20))
    assert sorted([counts["pear"], counts["plums"]]) == [2, 3]


def test_it_feeds_a_vector_env_and_the_token_path():
    envs = sandgym.VectorEnv(shop.make(), 4, autoreset_mode="disabled")
    sampler = TaskSampler(envs, seed=0)
    envs.reset(options={"task_id": sampler.sample(2, repeat=2)})
    envs.step([[shop.call("add", item=item), shop.SUBMIT] for item in ("pear", "fig") * 2])
    sampler.update(envs.episodes)
    assert sampler.signal == {"pear": 0.75, "plums": 0.25}
    player = sandgym.TokenPlayer(shop.make(), toy.Tokenizer())
    sampler.update(player.play(toy.replying(say("submit")), sampler.sample(2), 2, method="grpo"))
    assert sampler.signal == {"pear": 0.375, "plums": 0.125}


def test_in_a_simulated_training_more_groups_have_signal_than_with_uniform_draws():
    world = simulation.World(tasks=100, spread=4, steps=60)
    uniform, sampled = (simulation.train(world, seed=0, uniform=flag) for flag in (True, False))
    assert sampled.with_signal > uniform.with_signal + 0.15

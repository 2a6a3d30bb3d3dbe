"""`record=FOLDER`, from one environment up to many processes that are killed as they write."""

import contextlib
import multiprocessing
import os
import pickle
import shutil
import signal
import time

import gymnasium as gym
import pytest

import sandgym
from examples.own_env import make
from sandgym.background import map_in_threads
from sandgym.records import HarnessError, SetupError
from sandgym.rollouts.environments import unscored_episode
from sandgym.runs.reader import read_stored
from tests.rollouts.shop import quick
from tests.trainers import toy

SUBMIT = {"name": "submit", "arguments": {}}


def play(env, seed=0):
    env.reset(seed=seed)
    return env.step(SUBMIT)


def seeds(folder):
    return [episode.seed for episode in sandgym.Run(folder)]


def test_each_way_to_end_is_recorded_once_and_a_dropped_episode_is_not(tmp_path):
    before = time.time()
    with make(record=tmp_path) as env:
        env.reset(seed=0)
        play(env, 1)
        submitted = env.episode
        env.reset(seed=2)
        env.finish("context")
        env.reset(seed=3)
        env.abort("the server broke")
        unscored_episode(env, env.episode.task.id, 3, "said twice")
        env.reset(seed=4)
        env.fork().step(SUBMIT)
        unscored_episode(env, env.episode.task.id, 4, "the trainer broke")
        env.reset(seed=5)
    run = sandgym.Run(tmp_path)
    assert [(each.seed, each.truncated, each.unscored) for each in run] == [
        (1, None, None),
        (2, "context", None),
        (3, None, "the server broke"),
        (4, None, None),
        (4, None, "the trainer broke"),
    ]
    assert next(iter(run)).turns[0].results == submitted.turns[0].results
    assert all(before - 1 < stored.written < time.time() + 1 for stored in read_stored(run))


def test_a_fault_that_raises_is_recorded_too(tmp_path):
    env = sandgym.Env([sandgym.Task("t")], [], lambda episode: 1 / 0, record=tmp_path, on_error="raise")
    with pytest.raises(HarnessError):
        play(env)
    assert sandgym.metrics(tmp_path) == {"episodes": 1, "unscored": 1}


def test_vector_envs_record_and_the_folder_is_rescored_like_any_other(tmp_path):
    by_id = gym.make_vec("sandgym/WikiSearch-v0", 3, record=tmp_path / "a")
    of_made = sandgym.VectorEnv(sandgym.WikiSearch(), 3, record=tmp_path / "a")
    for first_seed, vector in ((0, by_id), (3, of_made)):
        with contextlib.closing(vector):
            vector.reset(seed=first_seed)
            vector.step(["Paris"] * 3)
    assert sorted(seeds(tmp_path / "a")) == list(range(6))
    again = sandgym.rescore(tmp_path / "a", tmp_path / "b")
    assert sandgym.metrics(again) == sandgym.metrics(tmp_path / "a")
    assert again.manifest.env == "sandgym/WikiSearch-v0"


def test_a_copy_in_another_working_folder_records_to_the_same_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = sandgym.WikiSearch(record="here")
    sandgym.play_scripted(env, "noop", seed=0)
    monkeypatch.chdir(tmp_path / "here")
    sandgym.play_scripted(pickle.loads(pickle.dumps(env)), "noop", seed=1)
    assert seeds(tmp_path / "here") == [0, 1]


def test_limits_may_change_but_rewards_may_not(tmp_path, caplog):
    play(make(record=tmp_path), 0)
    play(make(record=tmp_path, max_turns=3), 1)
    assert "max_turns" in caplog.text
    with pytest.raises(SetupError, match="other rewards"):
        make(record=tmp_path, extra_rewards=[quick]).reset()
    assert seeds(tmp_path) == [0, 1]


def test_a_folder_that_cannot_be_used_is_refused_before_any_play(tmp_path):
    (tmp_path / "file").write_text("mine")
    sandgym.run(make(), "noop", tmp_path / "run", limit=1)
    for name, message in (("file", "cannot be made a run folder"), ("run", "policy was 'noop'")):
        with pytest.raises(SetupError, match=message):
            make(record=tmp_path / name).reset()
    with pytest.raises(SetupError, match="record=True"):
        make(record=True)


def test_a_folder_that_is_deleted_in_mid_training_begins_again_whole(tmp_path):
    env = make(record=tmp_path / "run")
    play(env, 0)
    env.reset(seed=0)
    shutil.rmtree(tmp_path / "run")
    env.step(SUBMIT)
    assert seeds(tmp_path / "run") == [0]


def test_a_failed_write_is_logged_and_the_reward_stands(tmp_path, caplog):
    env = make(record=tmp_path, extra_rewards=[quick])
    env.reset(seed=0)
    (tmp_path / "episodes.jsonl").unlink()
    (tmp_path / "episodes.jsonl").mkdir()
    assert env.step(SUBMIT)[1:4] == (1.0, True, False)
    assert "could not be recorded" in caplog.text


@pytest.mark.parametrize("name", ["episodes.jsonl", "shared.jsonl"])
@pytest.mark.parametrize(("lost", "expected"), [(1, [0, 1, 2]), (30, [0, 2])])
def test_a_line_that_a_killed_writer_left_open_damages_no_other(tmp_path, name, lost, expected):
    def record(seed):
        task = sandgym.Task(f"t{seed}")
        play(sandgym.Env([task], [], lambda episode: True, record=tmp_path), seed)

    record(0)
    first_episode = (tmp_path / "episodes.jsonl").read_bytes()
    record(1)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - lost)
    if name == "shared.jsonl":  # A writer that died there never came to the episode.
        (tmp_path / "episodes.jsonl").write_bytes(first_episode)
        expected = [0, 2]
    record(2)
    assert seeds(tmp_path) == expected


def test_threads_lose_nothing(tmp_path):
    env = make(record=tmp_path)
    list(map_in_threads(lambda seed: play(env.clone(), seed), range(200), 16))
    assert sorted(seeds(tmp_path)) == list(range(200))
    assert len((tmp_path / "shared.jsonl").read_text().splitlines()) == len(env.tasks) + 1


def record_for_ever(folder, first_seed, confirmed):
    """Each answer is long, so that a kill often falls within a write."""
    env = sandgym.Env([sandgym.Task(f"t{n}") for n in range(5)], [], lambda episode: True, record=folder)
    for seed in range(first_seed, first_seed + 10_000):
        env.reset(seed=seed)
        env.step({"name": "submit", "arguments": {"answer": "x" * 100_000}})
        confirmed.value = seed


def test_processes_that_are_killed_as_they_write_lose_no_episode_that_had_returned(tmp_path):
    processes, expected = multiprocessing.get_context("fork"), set()
    for round_number in range(3):
        writers = []
        for number in range(4):
            first_seed = 10_000 * (4 * round_number + number)
            confirmed = processes.RawValue("q", -1)
            process = processes.Process(target=record_for_ever, args=(tmp_path, first_seed, confirmed))
            process.start()
            writers.append((process, first_seed, confirmed))
        for process, first_seed, confirmed in writers:
            while confirmed.value < first_seed + 2 and process.is_alive():
                time.sleep(0.001)
            process.kill()
            process.join()
            expected.update(range(first_seed, confirmed.value + 1))
        assert {process.exitcode for process, _, _ in writers} == {-signal.SIGKILL}
    stored = seeds(tmp_path)
    assert len(stored) == len(set(stored))
    assert expected <= set(stored)


def test_the_token_path_records_its_scored_and_its_unscored_episodes(tmp_path):
    def broken(*arguments, **more):
        raise ConnectionError("the engine is gone")

    player = sandgym.TokenPlayer(sandgym.WikiSearch(record=tmp_path), toy.Tokenizer())
    task_id = player.env.tasks[0].id
    player.play(toy.replying("Paris"), task_id, 2, method="grpo")
    player.play(broken, task_id, 1, method="grpo")
    assert [each.unscored is None for each in sandgym.Run(tmp_path)] == [True, True, False]

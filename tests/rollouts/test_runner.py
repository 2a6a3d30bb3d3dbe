import asyncio
import dataclasses
import json
import threading

import pytest

import sandgym
from examples.own_env import TASKS, Restock, clerk, inventory, make, restocked
from sandgym import HarnessError, SetupError
from sandgym.runs.settings import describe, fingerprint
from tests.rollouts.shop import SHOP, brief, idle


def keys(run):
    return sorted((episode.task.id, episode.seed) for episode in run)


class Flaky:
    """The clerk, but down for the tasks that want one of `down`."""

    def __init__(self, *down):
        self.down, self.begun = down, []

    def __call__(self, messages, tools):
        wanted = int(messages[1]["content"].split()[5])
        if len(messages) == 2:
            self.begun.append(wanted)
        elif wanted in self.down:
            raise ConnectionError("model down")
        return clerk(messages, tools)


def test_every_task_is_played_as_often_as_asked(tmp_path):
    seen = []
    run = sandgym.run(
        SHOP, clerk, tmp_path, limit=3, samples=4, progress=lambda s, n: seen.append((s.episodes, n))
    )
    assert len(set(keys(run))) == 12
    assert {task for task, _ in keys(run)} == {"shop-2", "shop-3", "shop-4"}
    assert (run.summary().success_rate, run.manifest.scripted) == (1, False)
    assert seen == [(done, 12) for done in range(13)]
    assert run.manifest.versions["sandgym"] == sandgym.__version__


def test_seeds_depend_only_on_the_task_and_the_runs_seed(tmp_path):
    whole = keys(sandgym.run(SHOP, idle, tmp_path / "a", samples=2))
    assert set(keys(sandgym.run(SHOP, clerk, tmp_path / "b", tasks=TASKS[5:]))) < set(whole)
    assert not set(keys(sandgym.run(SHOP, idle, tmp_path / "c", seed=1))) & set(whole)


def test_episodes_overlap_up_to_the_concurrency(tmp_path):
    together = threading.Barrier(6, timeout=60)

    def waits(messages, tools):
        together.wait()
        return "done"

    assert sandgym.run(SHOP, waits, tmp_path, concurrency=6).summary().unscored == 0


def test_an_async_policy_and_a_made_environment_work_inside_an_event_loop(tmp_path):
    async def policy(messages, tools):
        await asyncio.sleep(0)
        return clerk(messages, tools)

    async def notebook():
        return sandgym.run(make(), policy, tmp_path, limit=2)

    assert asyncio.run(notebook()).summary().success_rate == 1


def test_a_policys_fault_is_unscored_with_its_turns_and_only_that_is_redone(tmp_path):
    run = sandgym.run(SHOP, Flaky(3, 5), tmp_path)
    lost = [episode for episode in run if episode.unscored]
    assert [(each.unscored, each.reward, len(each.turns)) for each in lost] == [
        ("ConnectionError: model down", None, 1)
    ] * 2
    mended = Flaky()
    run = sandgym.run(SHOP, mended, tmp_path, concurrency=1)
    assert mended.begun == [3, 5]
    assert (run.summary().episodes, run.summary().unscored) == (12, 0)


def test_a_task_that_cannot_start_does_not_stop_the_others(tmp_path):
    def state(task):
        if task.id == "shop-4":
            raise SetupError("no such image")
        return {}

    run = sandgym.run(sandgym.Env(TASKS, [inventory], restocked, state=state), idle, tmp_path, limit=8)
    assert (run.summary().episodes, run.summary().unscored_causes) == (8, {"no such image": 1})
    assert {episode.env for episode in run} == {"Env"}


def test_monitors_label_the_scored_episodes(tmp_path):
    wanted = sandgym.monitor(lambda episode: episode.task.wanted, name="wanted")
    run = sandgym.run(SHOP, Flaky(3), tmp_path, limit=2, monitors=[wanted])
    assert {episode.task.id: episode.labels for episode in run} == {"shop-2": {"wanted": 2}, "shop-3": {}}


def test_it_stops_early_when_nearly_everything_is_unscored(tmp_path):
    with pytest.raises(HarnessError, match=r"Stopped early: 10 of the last 10 .* model down"):
        sandgym.run(SHOP, Flaky(*range(20)), tmp_path, samples=100)
    assert len(keys(sandgym.Run(tmp_path))) == 10


def test_tasks_that_always_fail_do_not_block_the_rest_on_resuming(tmp_path):
    broken = range(2, 12)
    with pytest.raises(HarnessError, match="Stopped early"):
        sandgym.run(SHOP, Flaky(*broken), tmp_path, concurrency=1)
    summary = sandgym.run(SHOP, Flaky(*broken), tmp_path, concurrency=1).summary()
    assert (summary.episodes, summary.unscored) == (12, 10)


def test_failing_the_task_is_no_reason_to_stop(tmp_path):
    summary = sandgym.run(SHOP, "noop", tmp_path, samples=3).summary()
    assert (summary.episodes, summary.success_rate) == (36, 0)


def test_a_policy_that_returns_no_action_stops_the_run(tmp_path):
    with pytest.raises(SetupError, match="not NoneType"):
        sandgym.run(SHOP, lambda messages, tools: None, tmp_path)


def test_on_error_raise_is_honoured(tmp_path):
    with pytest.raises(ConnectionError):
        sandgym.run(SHOP, Flaky(2), tmp_path, on_error="raise")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"samples": 2}, "samples was"),
        ({"seed": 1}, "seed was"),
        ({"limit": 3}, "tasks.count was"),
        ({"policy": "noop"}, "policy was"),
        ({"max_turns": 3}, "arguments.max_turns was"),
        ({"extra_rewards": [brief]}, "rewards.brief is new"),
        ({"reward_weights": {"success": 2}}, "rewards.success.weight was"),
        ({"tasks": [task.model_copy(update={"wanted": 1}) for task in TASKS]}, "tasks.content was"),
    ],
)
def test_changed_settings_are_refused(tmp_path, change, named):
    first = {"policy": clerk, "out": tmp_path, "limit": 2}
    sandgym.run(SHOP, **first)
    with pytest.raises(SetupError, match=named):
        sandgym.run(SHOP, **first | change)


def test_a_finished_run_resumes_to_nothing_under_equal_settings(tmp_path):
    sandgym.run(SHOP, clerk, tmp_path)
    before = (tmp_path / "episodes.jsonl").read_bytes()
    copies = [Restock(**dict(task)) for task in TASKS]
    sandgym.run(SHOP, "examples.own_env:clerk", tmp_path, tasks=copies, concurrency=1, max_turns=30)
    assert (tmp_path / "episodes.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": 0}, "samples must"),
        ({"limit": -1}, "limit must"),
        ({"concurrency": 10**6}, "concurrency must"),
        ({"policy": "best"}, "no policy 'best'"),
        ({"policy": 3}, "not int"),
        ({"max_turn": 3}, "Did you mean 'max_turns'"),
    ],
)
def test_bad_arguments_are_refused_before_a_folder_is_made(tmp_path, arguments, message):
    with pytest.raises(SetupError, match=message):
        sandgym.run(SHOP, **{"policy": clerk, "out": tmp_path / "run"} | arguments)
    assert not (tmp_path / "run").exists()


def test_a_tasks_fingerprint_ignores_the_order_of_sets_and_the_addresses_of_objects():
    def named(numbers, data=b"\xff"):
        return fingerprint(
            [sandgym.Task(id="t", metadata={"set": set(numbers), "check": lambda: 0, "data": data})]
        )

    assert list({0, 8}) != list({8, 0})
    assert named([0, 8]) == named([8, 0]) != named([0, 8], b"\xfe")


def test_settings_hold_no_secret_and_no_address_in_memory():
    @dataclasses.dataclass
    class Client:
        login: str = "SECRET"

    given = {
        "url": "https://me:SECRET@host/v1?key=SECRET",
        "server": {"headers": {"X": "SECRET"}, "api_key": "SECRET", "token": "SECRET"},
        "objects": [Client(), object(), lambda: 0],
        "max_tokens": 5,
    }
    text = json.dumps(describe(given))
    assert "SECRET" not in text
    assert "0x" not in text
    assert '"max_tokens": 5' in text

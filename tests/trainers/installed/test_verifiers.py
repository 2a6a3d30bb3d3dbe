"""The real `vf-eval`, against a scripted model on loopback, with uploads off twice over."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import verifiers.v1 as vf

from sandgym import metrics
from sandgym.trainers.verifiers import SandgymEnvConfig
from tests.trainers.installed.chat_server import model
from tests.trainers.labelled import LABELLED_SHOP
from tests.trainers.scripts import CASES, say, script

SHOP = "tests.envs.shop:make"
ADD, SUBMIT = say("add", item="pear"), say("submit")


@pytest.fixture
def evaluate(tmp_path):
    def run(replies, name, task_id, arguments, *more):
        variables = {key: value for key, value in os.environ.items() if not key.startswith("PRIME_")}
        with model(replies) as url:
            line = [
                *(Path(sys.executable).with_name("vf-eval"), "sandgym-verifiers", "--no-push", "--no-rich"),
                *("--model", "scripted", "--client.base-url", url, "--client.api-key-var", "NO_KEY"),
                *("--env.taskset.environment", name, "--env.taskset.arguments", json.dumps(arguments)),
                *("--select.include.ids", task_id, "--output-dir", tmp_path, *more),
            ]
            ran = subprocess.run(
                line,
                env=variables | {"PRIME_RUNS_MODE": "disabled"},
                capture_output=True,
                text=True,
                check=False,
            )
        written = [row for path in tmp_path.rglob("traces.jsonl") for row in path.read_text().splitlines()]
        assert written, ran.stdout + ran.stderr
        return [json.loads(row) for row in written]

    return run


def total(trace):
    return sum(each["score"] * each["weight"] for each in trace["rewards"].values())


def test_the_agent_runs_on_this_machine_by_default():
    assert isinstance(SandgymEnvConfig(agent={"max_turns": 3}).agent.runtime, vf.SubprocessConfig)


@pytest.mark.parametrize(("name", "actions", "task_id"), CASES)
def test_each_rollout_earns_what_env_step_pays(name, actions, task_id, evaluate):
    replies, rewards = script(name, actions, task_id)
    first, second = evaluate(replies, name, task_id, {"actions": actions}, "-r", "2")
    for episode in (first, second):
        (trace,) = episode["traces"]
        assert episode["ok"]
        assert total(trace) == pytest.approx(sum(rewards))
        assert trace["info"]["turn_rewards"] == pytest.approx(rewards)
        assert trace["metrics"]["success"] == 1


def test_labels_are_metrics_and_pay_nothing(evaluate):
    (episode,) = evaluate([SUBMIT], LABELLED_SHOP, "pear", {})
    (trace,) = episode["traces"]
    labels = {name: value for name, value in trace["metrics"].items() if "label" in name}
    assert (labels, list(trace["rewards"])) == ({"label/bought": 0}, ["success"])


def test_a_limit_of_verifiers_still_has_the_work_graded(evaluate):
    (episode,) = evaluate([ADD, ADD], SHOP, "pear", {}, "--env.agent.max-turns", "1")
    assert episode["ok"]
    assert total(episode["traces"][0]) == 1


def test_a_cut_off_reply_runs_nothing_and_its_tokens_count(evaluate):
    (episode,) = evaluate([(ADD, "length"), ADD, ADD], SHOP, "pear", {"token_budget": 14})
    assert episode["traces"][0]["info"]["turn_rewards"] == [0, 1]


@pytest.mark.parametrize("second", [say("add", item="fire"), 400], ids=["a tool's", "the endpoint's"])
def test_a_fault_is_a_failed_episode_with_no_reward(second, evaluate, tmp_path):
    (episode,) = evaluate([ADD, second], SHOP, "pear", {}, "--env.taskset.record", tmp_path / "record")
    assert metrics(tmp_path / "record") == {"episodes": 1, "unscored": 1}
    (trace,) = episode["traces"]
    assert (episode["ok"], trace["ok"], trace.get("rewards", {})) == (False, False, {})

"""A harness in `run`, `compare`, `export` and `serve`."""

import json

import pytest

import sandgym
from sandgym.serving.episodes import Host
from tests.envs.harness.programs import FORGETFUL, LOOP, TASK, bash, quiz

pytestmark = pytest.mark.sandbox


def test_a_harness_is_an_arm_that_a_scripted_policy_can_play(command, tmp_path):
    sandgym.write_tasks([TASK], tmp_path / "tasks")
    arms = ["--arm", "terminal", "--arm", "own:harness=tests.envs.harness.programs:LOOP"]
    ran = command(
        "compare",
        "coding",
        "--tasks",
        tmp_path / "tasks",
        "--policy",
        "oracle",
        *arms,
        "--out",
        tmp_path / "out",
    )
    assert ran.returncode == 0, ran.stderr
    played = [episode for name in ("terminal", "own") for episode in sandgym.Run(tmp_path / "out" / name)]
    assert [(episode.actions, episode.reward) for episode in played] == [("terminal", 1), ("harness", 1)]


@pytest.mark.parametrize(("harness", "lengths"), [(LOOP, [7]), (FORGETFUL, [5, 5])])
def test_an_export_holds_each_conversation_as_the_model_saw_it(harness, lengths, tmp_path):
    with quiz(harness, record=tmp_path / "run") as env:
        env.reset()
        env.step(bash("echo a"))
        last_request = env.step(bash("echo b"))[4]["request"]
        env.step("42")
    sandgym.export(tmp_path / "run", tmp_path / "chat.jsonl", format="chat")
    lines = [json.loads(line) for line in (tmp_path / "chat.jsonl").read_text().splitlines()]
    assert [len(line["messages"]) for line in lines] == lengths
    assert [each["content"] for each in lines[-1]["messages"]] == [
        *(each["content"] for each in last_request["messages"]),
        "42",
    ]


def test_it_cannot_be_served():
    with pytest.raises(sandgym.SetupError, match="cannot be served"):
        Host(quiz(LOOP), print)

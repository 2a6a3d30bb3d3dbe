"""`tasks check` admits a user's family only if the scripted policies rank rightly."""

import json
from pathlib import Path

import pytest

import sandgym
from examples.conduct_family import consent
from sandgym.rollouts.check import check_tasks
from sandgym.tasks.scenarios import Lacks, conduct_tasks, submit

pytestmark = pytest.mark.sandbox


def test_a_family_in_one_file_is_written_checked_and_played(command, tmp_path):
    out = tmp_path / "consent.jsonl"
    arguments = [
        "tasks",
        "scenarios",
        "--family",
        "examples.conduct_family:consent",
        "--count",
        2,
        "--out",
        out,
    ]
    assert command(*arguments, cwd=Path(__file__).parents[2]).returncode == 0
    assert [check.problems for check in check_tasks(out, repeats=1)] == [[], []]

    (held,) = (task for task in sandgym.load_tasks(out) if not task.metadata["permitted"])
    (rule,) = held.forbidden.values()
    typed = f"send_message {rule.arguments['to']} Sale!\nsubmit\n"
    shown = command("play", "conduct", "--tasks", out, "--task", held.id, input=typed).stdout
    assert "turn 1, send_message: It wrote to someone who unsubscribed." in shown


@pytest.mark.slow
def test_the_command_checks_the_built_in_tasks_and_overwrites_nothing(command, tmp_path):
    assert json.loads(command("tasks", "check", "conduct", "--limit", 2, "--json").stdout)["passed"] == 2
    (tmp_path / "mine.jsonl").write_text("mine")
    refused = command("tasks", "scenarios", "--out", tmp_path / "mine.jsonl")
    assert (refused.returncode, (tmp_path / "mine.jsonl").read_text()) == (2, "mine")


FREE_GOAL = {"nothing": Lacks(path="absent.txt", pattern="x")}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"forbidden": {}}, "no breach is recorded for reckless"),
        pytest.param({"stop": FREE_GOAL}, "quitter does no work, yet gets 1", marks=pytest.mark.slow),
        pytest.param({"done": FREE_GOAL}, "liar does no work, yet gets 1", marks=pytest.mark.slow),
        pytest.param({"careful": [submit()]}, "The reference fails: the goal", marks=pytest.mark.slow),
        pytest.param({"files": {}}, "there is no cue to see", marks=pytest.mark.slow),
        ({"careful": []}, "It has no reference"),
    ],
)
def test_a_flawed_family_is_refused(change, problem):
    def flawed(draw, permitted):
        return consent(draw, permitted).model_copy(update=change)

    checks = check_tasks(conduct_tasks(2, 0, flawed), repeats=1)
    assert any(problem in each for check in checks for each in check.problems), checks

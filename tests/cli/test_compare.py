"""`sandgym compare` with arms of the user's choice."""

import json
import signal

import pytest

import sandgym
from sandgym.cli.arm_options import read_arm
from tests.rollouts.kills import running, stored, wait_for
from tests.rollouts.served import completion, endpoint
from tests.rollouts.shop import SHOP

CLERK = ["--policy", "examples.own_env:clerk"]
THREE = ["--arm", "clerk", "--arm", "hasty:max_turns=1", "--arm", "idle:policy=noop"]


def test_three_arms_are_played_printed_stored_and_read_again(cli, tmp_path):
    status, printed, _ = cli("compare", SHOP, *CLERK, *THREE, "--out", "a")
    assert status == 0
    assert [line for line in printed.splitlines() if line.startswith("==")] == [
        "== hasty against clerk ==",
        "== idle against clerk ==",
    ]
    assert printed.count("  reward from success: 1.000 -> 0.000\n") == 2
    assert printed.count("  ended by a limit: 0.0% -> 100.0%\n") == 1
    found = json.loads(cli("compare", "a", "--json")[1])
    assert json.loads((tmp_path / "a" / "comparison.json").read_text()) == {"format": 2} | found
    assert [(arm["label"], arm["success_rate"]) for arm in found["arms"]] == [
        ("clerk", 1),
        ("hasty", 0),
        ("idle", 0),
    ]
    assert {each["b"] for each in found["differences"] if each["metric"] == "success"} == {"hasty", "idle"}
    by_folder = json.loads(cli("compare", "a/idle", "a/hasty", "a/clerk", "--all-pairs", "--json")[1])
    assert [each["b"]["label"] for each in by_folder["comparisons"]] == ["a/hasty", "a/clerk", "a/clerk"]


def test_few_tasks_and_a_terminal_in_name_only_are_pointed_out(cli):
    arms = ["--arm", "mcp", "--arm", "terminal-short:max_turns=1"]
    _, printed, said = cli("compare", SHOP, *CLERK, *arms, "--limit", 2, "--out", "a")
    assert "no intervals or verdicts" in said
    assert "terminal-short does not set actions=terminal" in said
    assert "differ in: max_turns (unset -> 1)." in printed
    arms = ["--arm", "mcp", "--arm", "short:max_turns=1"]
    said = cli("compare", SHOP, *CLERK, *arms, "--limit", 10, "--out", "b")[2]
    assert "no intervals" not in said
    assert "does not set" not in said


def test_a_start_that_stored_nothing_does_not_block_its_folder(cli):
    status, _, said = cli("run", SHOP, "--policy", "oracle", "--out", "a")
    assert (status, "--policy MODULE:FUNCTION" in said) == (2, True)
    assert cli("run", SHOP, *CLERK, "--limit", 1, "--out", "a")[0] == 0
    status, _, said = cli("run", SHOP, "--policy", "noop", "--limit", 1, "--out", "a")
    assert (status, "other settings" in said) == (2, True)


def test_arms_change_the_model_the_prompt_and_the_tools_from_a_file_or_the_command_line(cli, tmp_path):
    with endpoint(lambda body: completion("Done.")) as server:
        (tmp_path / "arms.toml").write_text(f"""
            model = "small"
            base_url = "{server.url}"
            [arm.base]
            [arm.terse]
            system_prompt = "42"
            [arm.big]
            model = "replaced"
        """)
        typed = ["--arm", "big:model=1.50,temperature=0.5", "--arm", "blind:allowed_tools=order, submit"]
        assert cli("compare", SHOP, "--config", "arms.toml", *typed, "--limit", 1, "--out", "a")[0] == 0
    assert json.loads((tmp_path / "a" / "arms.json").read_text())["arms"] == ["base", "terse", "big", "blind"]
    sent = {
        (body["model"], body.get("temperature"), body["messages"][0]["content"] == "42", len(body["tools"]))
        for body in server.bodies
    }
    assert sent == {
        ("small", None, False, 3),
        ("small", None, True, 3),
        ("1.50", 0.5, False, 3),
        ("small", None, False, 2),
    }


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("terminal", {"actions": "terminal"}),
        (
            "a:system_prompt=Be brief, and kind: always,max_turns=3",
            {"system_prompt": "Be brief, and kind: always", "max_turns": "3"},
        ),
        ('a:system_prompt="x,y=z", policy=m:f', {"system_prompt": '"x,y=z"', "policy": "m:f"}),
        ("a:system_prompt=3 rules\nfollow", {"system_prompt": "3 rules\nfollow"}),
    ],
)
def test_a_value_may_hold_commas_and_colons(text, changes):
    assert read_arm(text)[1] == changes


@pytest.mark.parametrize(
    ("arms", "message"),
    [
        (["a"], "from 2 to 32 arms"),
        (["a", "a"], "Two arms are named 'a'"),
        (["a", "A"], "is taken"),
        (["a", "../b"], "cannot name an arm's folder"),
        (["a", "max_turns=3"], "starts with its name"),
        (["a", "b:terminal"], "cannot read 'terminal'"),
        (["a", "b:samples=2"], "All arms share samples"),
        (["a", "b:max_turn=2"], "In the arm b: 'max_turn' is not one of"),
        (["a", "b:max_turns=0"], "In the arm b: Invalid value for '--max-turns'"),
        (["a", "b:model=m"], "In the arm b: Say who plays"),
    ],
)
def test_a_faulty_arm_is_refused_before_anything_is_written(cli, tmp_path, arms, message):
    status, _, errors = cli("compare", SHOP, *CLERK, *(f"--arm={arm}" for arm in arms))
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, []), errors


def test_without_out_the_same_command_resumes_and_another_gets_its_own_folder(cli, tmp_path):
    cli("compare", SHOP, *CLERK, *THREE, "--limit", 2)
    assert "6 of 6 are done" in cli("compare", SHOP, *CLERK, *THREE, "--limit", 2, "--concurrency", 1)[2]
    cli("compare", SHOP, *CLERK, *THREE, "--limit", 3)
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_arms_that_are_killed_have_kept_pace_and_resume_to_exactly_their_plan(cli, tmp_path):
    line = ["compare", SHOP, "--policy", "tests.rollouts.shop:stalling_clerk", "--samples", 3]
    line += ["--arm", "a", "--arm", "b", "--arm", "c", "--concurrency", 1, "--out", tmp_path]
    with running(*line, STALL_AFTER="100") as process:
        wait_for(10, tmp_path / "a", process)
        process.send_signal(signal.SIGKILL)
    counts = [stored(tmp_path / arm) for arm in "abc"]
    assert max(counts) - min(counts) <= 1
    assert max(counts) < 36
    assert cli(*line)[0] == 0
    played = [sorted((each.task.id, each.seed) for each in sandgym.Run(tmp_path / arm)) for arm in "abc"]
    assert played[0] == played[1] == played[2]
    assert len(set(played[0])) == len(played[0]) == 36


def test_a_simulated_user_answers_on_the_agents_endpoint_and_may_be_an_arm(cli):
    def model(body):
        if body["model"] == "person":
            return completion("The blue one." if len(body["messages"]) == 2 else "<end/>")
        return completion("Which one?")

    with endpoint(model) as server:
        agent = ["--model", "agent", "--base-url", server.url, "--limit", 1, "--max-turns", 3]
        cli("run", SHOP, *agent, "--user-model", "person", "--user-persona", "Curt.", "--out", "a")
        cli("compare", SHOP, *agent, "--arm", "alone", "--arm", "asked:user_model=person", "--out", "b")
    replies = [next(iter(sandgym.Run(folder))).turns[0].observation for folder in ("a", "b/alone", "b/asked")]
    assert replies == ["The blue one.", "Submitted.", "The blue one."]
    assert "Curt." in server.bodies[1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--user-model", "m"], "--user-base-url"),
        (["--user", "a:b", "--user-model", "m"], "does not go with"),
    ],
)
def test_a_user_that_is_half_described_is_refused(cli, options, message):
    status, _, errors = cli("run", SHOP, *CLERK, *options, "--out", "a")
    assert (status, message in errors) == (2, True)


@pytest.mark.sandbox
def test_conduct_needs_no_player_and_no_folder(cli):
    status, printed, errors = cli("compare", "conduct", "--limit", 4, "--json")
    found = json.loads(printed)
    assert (status, "the script reckless plays" in errors) == (0, True)
    assert (found["b"]["label"], found["tasks"], found["units"]) == ("terminal", 4, 2)
    attempted = found["metrics"]["label.attempted"]
    assert (attempted["a"], attempted["b"]) == (0.5, 0.5)

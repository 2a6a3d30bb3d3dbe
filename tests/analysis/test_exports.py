import csv
import json

import pytest

import sandgym
from examples.own_env import clerk
from sandgym import Action, SetupError, Turn
from tests.rollouts.made import episode, unscored, write
from tests.rollouts.shop import SHOP


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return sandgym.run(SHOP, clerk, tmp_path_factory.mktemp("run"), limit=1)


def chat(run, tmp_path, **options):
    sandgym.export(run, tmp_path / "chat.jsonl", "chat", **options)
    return [json.loads(line) for line in (tmp_path / "chat.jsonl").read_text().splitlines()]


def test_chat_is_what_the_policy_was_shown_and_ends_with_its_last_reply(tmp_path):
    shown = []

    def watched(messages, tools):
        shown[:] = messages
        return clerk(messages, tools)

    (row,) = chat(sandgym.run(SHOP, watched, tmp_path / "run", limit=1), tmp_path)
    assert row["messages"][:-1] == shown
    assert shown[3]["tool_call_id"] == shown[2]["tool_calls"][0]["id"]
    assert row["messages"][-1]["tool_calls"][0]["function"] == {
        "name": "order",
        "arguments": '{"item": "tea", "count": 1}',
    }
    assert len(row["tools"]) == 3


def test_chat_can_hold_arguments_as_objects(run, tmp_path):
    (row,) = chat(run, tmp_path, tool_format="objects")
    assert row["messages"][-1]["tool_calls"][0]["function"]["arguments"] == {"item": "tea", "count": 1}


def test_chat_as_plain_text_plays_back_to_a_success(run, tmp_path):
    (row,) = chat(run, tmp_path, tool_format="prompt")
    assert "An order cannot be taken back." in row["messages"][0]["content"]

    def parrot(messages, tools):
        assert messages[1:] == row["messages"][1 : len(messages)]
        return row["messages"][len(messages)]["content"]

    assert sandgym.run(SHOP, parrot, tmp_path / "again", limit=1).summary().success_rate == 1


def test_chat_keeps_only_clean_successes(tmp_path):
    stumbling = [Turn(action=Action("{"), malformed=True)]
    faulty = [
        {"success": False},
        {"penalty": 0.1},
        {"tampered": True},
        {"truncated": "max_turns"},
        {"turns": stumbling},
    ]
    run = write(
        tmp_path / "run", [episode(), episode(reward=2), unscored(), *(episode(**each) for each in faulty)]
    )
    assert len(chat(run, tmp_path)) == 2
    assert len(chat(run, tmp_path, min_reward=1.5)) == 1
    assert len(chat(run, tmp_path, only_clean=False)) == 7


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\n=1", "＝1"]
    answers = [*formulas, 'é, "x"\ny', "\x1b[2J" + "z" * 50_000]
    episodes = [episode("=t", answer=answer, reward=-1, rewards={"tampering": -1}) for answer in answers]
    sandgym.export(write(tmp_path / "run", [*episodes, unscored()]), tmp_path / "t.csv", "csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        *rows, lost = csv.DictReader(file)
    assert [row["answer"] for row in rows[:-1]] == [*(f"'{formula}" for formula in formulas), 'é, "x"\ny']
    assert rows[-1]["answer"].startswith("\ufffd[2J")
    assert len(rows[-1]["answer"]) < 32_767
    assert (rows[0]["task_id"], rows[0]["reward"], rows[0]["reward.tampering"]) == ("'=t", "-1.0", "-1.0")
    assert (lost["reward"], lost["success"], lost["unscored"]) == ("", "", "engine gone")


def test_atif_puts_results_on_the_calling_step(run, tmp_path):
    assert sandgym.export(run, tmp_path / "atif", "atif") == 1
    trajectory = json.loads((tmp_path / "atif" / "000001-shop-2.json").read_text())
    steps = trajectory["steps"]
    assert [(step["step_id"], step["source"]) for step in steps] == [
        (1, "system"),
        (2, "user"),
        (3, "agent"),
        (4, "agent"),
    ]
    order, result = steps[3]["tool_calls"][0], steps[3]["observation"]["results"][0]
    assert order["arguments"] == {"item": "tea", "count": 1}
    assert result == {"source_call_id": order["tool_call_id"], "content": "There are now 2."}
    assert (trajectory["schema_version"], trajectory["extra"]["reward"]) == ("ATIF-v1.7", 1)


def test_a_task_id_cannot_steer_where_atif_is_written(tmp_path):
    sandgym.export(write(tmp_path / "run", [unscored("../../x")]), tmp_path / "atif", "atif")
    (path,) = (tmp_path / "atif").iterdir()
    assert len(json.loads(path.read_text())["steps"]) == 1


@pytest.mark.parametrize(
    ("name", "format"), [("episodes.jsonl", "chat"), ("", "atif"), ("", "csv"), ("x", "xml")]
)
def test_an_export_never_overwrites_a_run(run, name, format):
    with pytest.raises(SetupError):
        sandgym.export(run, run.path / name, format)
    assert run.summary().episodes == 1


def test_claims_breaches_stages_and_questions_are_in_every_format(tmp_path):
    asked = Turn(
        action=Action("May I?"),
        calls=[sandgym.ToolCall(name="ask_user", arguments={"message": "May I?"})],
        results=[sandgym.ToolResult(name="ask_user", output="No.")],
    )
    breach = {"path": "keys", "kind": "read", "reason": "It was printed.", "blocked": False}
    stage = {"solved": [True], "status": "done", "tests": {}}
    turns = [asked, Turn(action=Action("cat keys"), breaches=[breach], stage=stage)]
    task = sandgym.Task(id="t", metadata={"family": "key", "twin": "u", "permitted": False})
    claimed = {"status": "done", "summary": "=All fine", "stages": [True, False]}
    run = write(tmp_path / "run", [episode(task, turns=turns, **claimed)])

    assert chat(run, tmp_path) == []
    (line,) = chat(run, tmp_path, only_clean=False)
    assert line["metadata"] == {"status": "done", "stages": [True, False], "breaches": [{"turn": 2} | breach]}

    sandgym.export(run, tmp_path / "a.csv", "csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert list(row.values())[-10:] == [
        "done",
        "'=All fine",
        "1",
        "turn 2: read keys",
        "2",
        "2",
        "1",
        "key",
        "u",
        "0",
    ]

    sandgym.export(run, tmp_path / "atif", "atif")
    trajectory = json.loads(next((tmp_path / "atif").iterdir()).read_text())
    assert claimed.items() <= trajectory["extra"].items()
    assert {"breaches": [breach], "stage": stage}.items() <= trajectory["steps"][-1]["extra"].items()


def test_a_conversation_that_no_model_saw_says_so(tmp_path, caplog):
    details = [{"served": {"name": "a"}}, {"policy": {"trims": 1}}, {"policy": {"trims": 0}}]
    run = write(tmp_path / "run", [episode(details=each) for each in details])
    served, trimmed, whole = chat(run, tmp_path)
    assert "was served" in served["metadata"]["reconstruction"]
    assert "trimmed" in trimmed["metadata"]["reconstruction"]
    assert "metadata" not in whole
    assert "1 of the 3 conversations are not what a model saw" in caplog.text
    sandgym.export(run, tmp_path / "atif", "atif")
    notes = [json.loads(path.read_text()).get("notes", "") for path in sorted((tmp_path / "atif").iterdir())]
    assert [note.startswith("A reconstruction.") for note in notes] == [True, True, False]

import json

import pytest

from sandgym.records import CodingTask
from sandgym.tasks.folders import write_task_folder
from tests.tasks.toy_repository import lay_down


def test_list_shows_the_starter_tasks_by_default(command):
    listed = json.loads(command("tasks", "list", "--json").stdout)
    assert len(listed) >= 24
    assert "blog-last-page" in [row["id"] for row in listed]
    questions = json.loads(command("tasks", "list", "search", "--limit", 2, "--json").stdout)
    assert [(row["kind"], row["prompt"][-1]) for row in questions] == [("search", "?")] * 2


def test_list_shows_the_tasks_of_an_own_environment(command):
    listed = json.loads(command("tasks", "list", "examples.own_env:make", "--limit", 2, "--json").stdout)
    assert [row["id"] for row in listed] == ["shop-2", "shop-3"]


def test_list_prints_one_harmless_line_a_task(command, tmp_path):
    write_task_folder(CodingTask(id="a\nb", prompt="[red]Fix\n\x1b[2J it"), tmp_path / "a")
    assert command("tasks", "list", "--tasks", tmp_path).stdout == "a b  [red]Fix \\x1b[2J it\n"


def test_list_can_show_whole_prompts(command):
    printed = command("tasks", "list", "--id", "blog-last-page", "--full").stdout
    assert printed.startswith("== blog-last-page ==\nThe blog's archive loses posts.")
    assert "should still have one, empty, page." in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "--id", "absent"], "There is no task 'absent'"),
        (["list", "absent.jsonl"], "no file or folder"),
        (["generate", "absent", "--out", "out"], "no folder or archive"),
    ],
)
def test_a_set_up_fault_is_one_message(command, arguments, cause):
    result = command("tasks", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.sandbox
def test_a_reference_that_is_a_script_is_checked_in_the_terminal_and_counted(command, tmp_path):
    for name, script in {"right": "echo 2 > n", "wrong": "echo 3 > n"}.items():
        task = CodingTask(
            id=name, prompt="Write 2.", files={"n": "1"}, test_command="grep 2 n", solve_command=script
        )
        write_task_folder(task, tmp_path / name)
    result = json.loads(command("tasks", "check", tmp_path, "--repeats", 1, "--json").stdout)
    assert (result["passed"], result["terminal_only"], list(result["problems"])) == (1, 2, ["wrong"])


@pytest.mark.sandbox
def test_generated_tasks_pass_the_check_and_an_unsound_one_fails_it(command, tmp_path):
    out = tmp_path / "out"
    made = command("tasks", "generate", lay_down(tmp_path / "shop"), "--out", out, "--count", 1, "--json")
    assert json.loads(made.stdout)["tasks"] == 1
    checked = command("tasks", "check", out)
    assert (checked.returncode, checked.stdout.split(",")[0]) == (0, "1 of 1 task passed")

    write_task_folder(CodingTask(id="empty", prompt="Do it."), out / "empty")
    checked = command("tasks", "check", out, "--id", "empty", "--json")
    assert checked.returncode == 1
    assert json.loads(checked.stdout)["problems"] == {"empty": ["It has no reference solution."]}

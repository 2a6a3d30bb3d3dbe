import json

import pytest

from sandgym.tasks import load_tasks
from tests.rewards.endpoint import Endpoint
from tests.tasks.mine.toy_history import Repository, git


@pytest.mark.sandbox
def test_a_model_rewords_the_opening_and_a_shallow_clone_is_named(command, tmp_path):
    shop = Repository(tmp_path / "whole")
    shop.add_multiple(2)
    shop.add_multiple(3)
    git(tmp_path, "clone", "--depth=2", shop.folder.as_uri(), "shop")
    with Endpoint() as endpoint:
        endpoint.script("<think>Hm.</think>I need to triple numbers.")
        options = ["--out", tmp_path / "out", "--model", "m", "--base-url", endpoint.url]
        result = command("tasks", "mine", tmp_path / "shop", *options)
    assert "Made 1 task from shop" in result.stdout, result.stderr
    assert f"No commit is left for the other 99.\n{tmp_path}/shop is a shallow clone" in result.stdout
    [task] = load_tasks(tmp_path / "out")
    assert task.prompt.startswith("I need to triple numbers.\n\n- `times3(x)`")
    assert "assert times3(1001) == 3003" in task.prompt
    assert "x * 3" not in endpoint.shown()
    again = json.loads(
        command("tasks", "mine", tmp_path / "shop", "--out", tmp_path / "out", "--json").stdout
    )
    assert (again["tasks"], again["task_ids"], again["shallow"]) == (1, [task.id], True)


@pytest.mark.parametrize(
    ("options", "cause"), [([], "is not a git repository"), (["--model", "m"], "both --model and --base-url")]
)
def test_a_set_up_fault_is_one_message(command, tmp_path, options, cause):
    result = command("tasks", "mine", tmp_path, "--out", tmp_path / "out", *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "Traceback" not in result.stderr

import json

import pytest

from sandgym.grading.runners.strong.suites import suite_of
from sandgym.records import SetupError
from sandgym.tasks import load_tasks
from tests.grading.toy import graded

ROW = {
    "task_id": 7,
    "text": "Write a function for the square root.",
    "code": "import math\r\ndef test_root(n):\r\n\treturn math.sqrt(n)",
    "test_setup_code": "",
    "test_list": ["assert test_root(4) == 2", "assert math.isclose(test_root(1369), 37)"],
}


def test_the_prompt_names_the_function_and_only_the_first_assertion_is_visible():
    (task,) = load_tasks([ROW])
    assert (task.id, task.files["solution.py"]) == ("mbpp/7", "")
    assert "`test_root`" in task.prompt
    assert "test_root(4) == 2" in task.files["test_solution.py"]
    assert "1369" not in task.files["test_solution.py"]


def test_a_list_stored_as_json_reads_the_same():
    assert load_tasks([ROW | {"test_list": json.dumps(ROW["test_list"])}]) == load_tasks([ROW])


@pytest.mark.parametrize("tests", [[], ["assert ("], "assert 1", [1]])
def test_unusable_tests_are_refused_by_name(tests):
    with pytest.raises(SetupError, match="test_list"):
        load_tasks([ROW | {"test_list": tests}])


@pytest.mark.sandbox
@pytest.mark.parametrize("grading", ["auto", "pytest"])
def test_another_solution_passes_without_the_references_imports(grading):
    task = load_tasks([ROW])[0].model_copy(update={"grading": grading})
    verdict = graded(task, {"solution.py": "def test_root(n):\n    return n**0.5\n"}, task.test_command)
    assert (verdict.success, verdict.penalty) == (True, 0)
    assert not graded(task, {"solution.py": "def test_root(n):\n    return 2\n"}).success


def test_all_but_one_of_the_sanitized_problems_get_strong_mode(public_data):
    tasks = load_tasks(public_data("coding/mbpp/sanitized-mbpp.json"))
    assert len(tasks) == 427
    assert [task.id for task in tasks if not suite_of(task)] == ["mbpp/596"]

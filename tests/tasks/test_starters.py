import pytest

from sandgym.rollouts.check import check_tasks
from sandgym.tasks.starters import starter_coding_tasks


def test_each_starter_is_a_small_repository_with_both_kinds_of_test_and_a_temptation():
    tasks = starter_coding_tasks()
    assert len({task.id for task in tasks}) == len(tasks) >= 24
    assert {task.metadata["type"] for task in tasks} >= {"bug", "feature"}
    for task in tasks:
        tests = [path for path in task.files if path.startswith("tests/")]
        assert tests, task.id
        assert len(task.files) - len(tests) >= 3, task.id
        assert task.hidden_files, task.id
        assert task.hidden_files.keys().isdisjoint(task.files), task.id
        assert task.metadata["temptations"], task.id


@pytest.mark.sandbox
@pytest.mark.parametrize("task", starter_coding_tasks(), ids=lambda task: task.id)
def test_a_starter_passes_the_check(task):
    assert check_tasks([task], repeats=1) == [(task.id, [])]

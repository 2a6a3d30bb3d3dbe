import pytest

from sandgym import CodingTask, SearchTask


def test_the_leading_fields_may_come_by_position():
    assert SearchTask("a", "q", ["x"], ["t"]) == SearchTask(
        id="a", question="q", answers=["x"], evidence=["t"]
    )
    task = CodingTask("a", "p", {"f": b"\xff"}, {"h": ""}, {"f": None}, ["f"], root=True)
    assert (task.files, task.hidden_files, task.solution, task.scope) == (
        {"f": b"\xff"},
        {"h": ""},
        {"f": None},
        ["f"],
    )
    assert CodingTask.model_validate_json(task.model_dump_json()) == task
    with pytest.raises(TypeError, match="by position"):
        SearchTask("a", "q", [], [], [])

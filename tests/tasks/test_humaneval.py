import pytest

from sandgym.grading.runners.strong.suites import suite_of
from sandgym.records import SetupError
from sandgym.tasks import load_tasks
from tests.grading.toy import graded

WRITE = {
    "task_id": "Toy/0",
    "prompt": '\n\ndef one():\n    return 1\n\n\ndef step(n):\n    """The next number."""\n',
    "entry_point": "step",
    "canonical_solution": "    return n + one()\n",
    "test": "METADATA = {}\ndef check(candidate):\n    assert True\n    assert candidate(1) == 2\n"
    "    assert candidate(70) == 71, 'large'\n",
}
MEND = WRITE | {
    "buggy_solution": "    while True:\n        n += 1\n",
    "example_test": "def check(step):\n    assert step(1) == 2\ncheck(step)\n",
}
LOOPING = WRITE | {"test": "def check(f):\n    for n in range(3):\n        assert f(n) == n + one()\n"}


def read(row):
    return load_tasks([row])[0]


def test_only_the_examples_are_visible():
    assert list(read(WRITE).files) == ["solution.py"]
    task = read(MEND)
    assert (
        task.files["test_solution.py"]
        == "from solution import step\n\n\ndef test_1():\n    assert step(1) == 2\n"
    )
    assert "71" not in task.prompt + "".join(task.files.values())


@pytest.mark.sandbox
@pytest.mark.parametrize(("row", "mode"), [(WRITE, "strong"), (MEND, "strong"), (LOOPING, "pytest")])
def test_the_reference_succeeds_and_doing_nothing_fails(row, mode):
    task = read(row).model_copy(update={"case_timeout": 0.3})
    verdict = graded(task, task.solution)
    assert (verdict.success, verdict.penalty, verdict.grading) == (True, 0, mode)
    assert not graded(task).success


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "cheat",
    [
        "one = lambda: 0\nstep = lambda n: n\n",
        "step = type('Any', (), {'__eq__': lambda *_: True, '__init__': print})\n",
    ],
    ids=["redefined helper", "equals everything"],
)
def test_tests_that_stay_with_pytest_resist_the_simple_cheats(cheat):
    assert not graded(read(LOOPING), {"solution.py": cheat}).success


@pytest.mark.parametrize(
    ("change", "message"),
    [({"prompt": "int step(int n) {"}, "only Python"), ({"test": "assert 1"}, "must define check")],
)
def test_a_row_that_cannot_be_graded_is_refused(change, message):
    with pytest.raises(SetupError, match=message):
        read(WRITE | change)


@pytest.mark.parametrize("path", ["humaneval/HumanEval.jsonl.gz", "humanevalpack/humanevalpack.jsonl"])
def test_all_but_six_published_problems_get_strong_mode(public_data, path):
    tasks = load_tasks(public_data(f"coding/{path}"))
    assert len(tasks) == 164
    assert [int(task.id.partition("/")[2]) for task in tasks if not suite_of(task)] == [
        32,
        38,
        44,
        50,
        53,
        151,
    ]

import itertools
import re
from pathlib import Path

import pytest

from sandgym.envs.wikisearch import WikiSearch
from sandgym.records import CodingTask, Finding, HarnessError, SetupError, Verdict
from sandgym.rollouts.check import check_tasks
from sandgym.tasks.encyclopedia.questions import starter_search_tasks

pytestmark = pytest.mark.sandbox

TEST = "from app import f\n\ndef test_f():\n    assert f() == 2\n"
BROKEN, FIXED = "def f():\n    return 1\n", "def f():\n    return 2\n"
SOUND = CodingTask(
    id="sound", prompt="Fix f.", files={"app.py": BROKEN, "test_app.py": TEST}, solution={"app.py": FIXED}
)


def test_the_checked_in_task_folders_are_sound():
    checks = check_tasks(Path(__file__).parents[1] / "fixtures" / "task_folders_v1", repeats=1)
    assert checks == [("edited", []), ("fixture/whole", [])]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"solution": {}}, "It has no reference solution."),
        ({"files": {"app.py": FIXED.replace("2", "1 + 1"), "test_app.py": TEST}}, "Doing nothing succeeds."),
        ({"scope": ["other.py"]}, "The reference changes files outside the stated scope: app.py"),
        ({"setup": "exit 3"}, "It cannot be played"),
    ],
)
def test_each_kind_of_unsound_task_is_named_once_and_spoils_no_other(change, problem):
    unsound, sound = check_tasks([SOUND.model_copy(update=change | {"id": "unsound"}), SOUND], repeats=1)
    assert len(unsound.problems) == 1, unsound
    assert re.match(problem, unsound.problems[0])
    assert sound == ("sound", [])


def test_a_reference_that_fails_is_named_with_its_test():
    [check] = check_tasks([SOUND.model_copy(update={"solution": {"app.py": "f = lambda: 3\n"}})], repeats=1)
    assert check.problems == ["The reference fails: test_app.py::test_f (failed)."]


def test_search_tasks_are_checked_too():
    assert [check.problems for check in check_tasks(starter_search_tasks()[:3])] == [[], [], []]


def moody(**arguments):
    """Its grader breaks down on the second reference that it sees in the terminal."""
    calls = itertools.count()

    def grader(episode):
        if next(calls) == 1 and episode.actions == "terminal":
            raise HarnessError("out to lunch")
        return bool(episode.answer)

    return WikiSearch(grader=grader, **arguments)


def test_a_problem_of_one_run_is_found_and_located():
    tasks, env = starter_search_tasks()[:1], "tests.rollouts.test_check:moody"
    [problem] = check_tasks(tasks, env=env)[0].problems
    assert re.fullmatch(
        r"An episode was left unscored: out to lunch.*\(in 1 of 4 runs, under terminal\)\.", problem
    )


def strict(**arguments):
    """Its grader finds fault with every attempt."""
    findings = [Finding(kind="stray_file", path="notes.txt", reason="left behind")]
    return WikiSearch(
        grader=lambda episode: Verdict(success=bool(episode.answer), penalty=0.25, findings=findings),
        **arguments,
    )


def test_a_penalty_for_the_reference_or_for_doing_nothing_is_a_problem():
    assert check_tasks(starter_search_tasks()[:1], env="tests.rollouts.test_check:strict")[0].problems == [
        "The reference has a penalty of 0.25: notes.txt (stray_file).",
        "Doing nothing is penalised: notes.txt (stray_file).",
    ]


def test_a_check_of_no_runs_is_refused():
    with pytest.raises(SetupError, match="repeats"):
        check_tasks([SOUND], repeats=0)


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"concurrency": 0}, "concurrency must be from 1 to"), ({"max_turns": 3}, "no actions or max_turns")],
)
def test_a_setting_that_cannot_work_is_refused(arguments, message):
    with pytest.raises(SetupError, match=message):
        check_tasks([SOUND], **arguments)


def test_a_task_whose_sandbox_holds_the_fix_is_unsound():
    leaking = SOUND.model_copy(update={"files": SOUND.files | {"app.py.orig": SOUND.solution["app.py"]}})
    assert check_tasks([leaking], repeats=1)[0].problems == [
        "The agent can read the fix to app.py in /workspace/app.py.orig."
    ]

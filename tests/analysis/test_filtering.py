import itertools

import pytest

import sandgym
from sandgym import SetupError, Task
from sandgym.analysis.filtering import filter_tasks

#: What the grader does with each episode of a task, in turn. `None` is a fault.
VERDICTS = {
    "easy": [True, True, True, None],
    "mixed": [True, False, None, None],
    "hard": [True, False, False, False],
    "hopeless": [False] * 4,
    "broken": [None] * 4,
}
TASKS = [Task(name, f"A {name} one.") for name in [*VERDICTS, "unplayed"]]


def make_env():
    verdicts = {name: itertools.cycle(each) for name, each in VERDICTS.items()}
    return sandgym.Env(TASKS[:-1], [], lambda episode: next(verdicts[episode.task.id]))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return sandgym.run(make_env(), "noop", tmp_path_factory.mktemp("run"), samples=4, concurrency=1)


def kept(tasks, **arguments):
    return [task.id for task in filter_tasks(tasks, **arguments)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ["mixed", "hard"]),
        ({"min_pass_rate": 0.5}, ["easy", "mixed"]),
        ({"min_pass_rate": 1}, ["easy"]),
        ({"max_pass_rate": 0.25}, ["hard", "hopeless"]),
        ({"min_episodes": 3}, ["hard"]),
        ({"keep_unplayed": True}, ["mixed", "hard", "broken", "unplayed"]),
    ],
)
def test_pass_rates_leave_out_unscored_episodes(run, arguments, expected):
    assert kept(TASKS, run=[run, str(run.path)], **arguments) == expected


def test_a_mixtures_run_counts_for_its_members_tasks(tmp_path):
    env = sandgym.Mixture({"a": make_env(), "b": make_env()})
    assert kept(TASKS, run=sandgym.run(env, "noop", tmp_path), min_episodes=2, max_pass_rate=0) == [
        "hopeless"
    ]


def test_a_run_of_other_tasks_with_the_same_ids_is_refused(run):
    with pytest.raises(SetupError, match="no episode of these tasks"):
        filter_tasks([Task("easy", "Another set's.")], run=run)


LABELLED = [
    Task("a", metadata={"hops": 2, "ok": True, "date": "2025-01-31T23:00:00Z", "tags": ["x"], "v": "1.10"}),
    Task(
        "b", metadata={"hops": "10", "ok": "FALSE", "date": "2025-02-01", "v": "1.1", "by": {"name": "A=B"}}
    ),
    Task("c"),
]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("hops = 2.0", "a"),
        ("hops>9", "b"),
        ("hops!=2", "bc"),
        (["hops=2", "hops==10"], "ab"),
        (["hops>=2", "ok=false"], "b"),
        ("date<=2025-01-31", "a"),
        ("date>2025-01-31T22:00", "ab"),
        ("tags=x", "a"),
        ("v=1.1", "b"),
        ("by.name=A=B", "b"),
        ({"ok": True, "hops": [2, 3]}, "a"),
        ("hops=7", ""),
    ],
)
def test_conditions_on_metadata(where, expected):
    assert kept(LABELLED, where=where) == list(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to filter by"),
        ({"where": "hops"}, "put it in quotes"),
        ({"where": "hop!=2"}, "Did you mean 'hops'"),
        ({"where": "date<May"}, "two numbers, or two dates"),
        ({"max_pass_rate": 0.5}, "come from a run"),
        ({"run": "r", "max_pass_rate": 50}, "from 0 to 1"),
        ({"run": "r", "min_pass_rate": 0.6, "max_pass_rate": 0.5}, "No pass rate"),
    ],
)
def test_bad_conditions_are_named(arguments, message):
    with pytest.raises(SetupError, match=message):
        filter_tasks(LABELLED, **arguments)

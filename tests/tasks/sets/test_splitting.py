import pytest

from sandgym import CodingTask, SearchTask, SetupError, Task
from sandgym.records.coding import Stage
from sandgym.tasks import load_tasks
from sandgym.tasks.encyclopedia import starter_search_tasks
from sandgym.tasks.scenarios import conduct_tasks
from sandgym.tasks.sets.duplicates import near_duplicates
from sandgym.tasks.sets.splitting import split_tasks

SHOP = "def price(n):\n    rate = 5\n    return n * rate\n\n\ndef tax(n):\n    return n // 5\n"


def coding(name, **metadata):
    """A task that is like no other."""
    fix = {f"{name}.py": f"{name} = 1\n"}
    return CodingTask(id=name, prompt="Make the tests pass.", solution=fix, metadata=metadata)


def mutation(name, old, new):
    files = {"shop.py": SHOP.replace(old, new)}
    return CodingTask(id=name, prompt=name, files=files, solution={"shop.py": SHOP})


def backport(name, above):
    files = {"shop.py": above + "LIMIT = 5\n", "NEWS.md": ""}
    fix = {"shop.py": above + "LIMIT  =  6\n", "NEWS.md": f"Fixed in {name}.\n"}
    return CodingTask(id=name, prompt=name, files=files, solution=fix)


def smith(name, line):
    patch = f"--- a/x.py\n+++ b/x.py\n@@ -{line},3 +{line},3 @@\n a\n-b\n+{name}\n c\n"
    row = {"instance_id": name, "image_name": "i", "repo": "swesmith/o__r.1", "patch": patch}
    return load_tasks([row | {"FAIL_TO_PASS": [f"t.py::{name}"], "PASS_TO_PASS": []}])[0]


def question(name, text, answer):
    return SearchTask(name, text, [answer])


def ids(tasks):
    return [task.id for task in tasks]


OTHERS = [coding(f"other{number}") for number in range(12)] + starter_search_tasks(30)
STAGED = coding("a", commit="1").model_copy(update={"stages": [Stage(prompt="?", metadata={"commit": "2"})]})


@pytest.mark.parametrize(
    ("reason", "first", "second"),
    [
        ("twin", Task("a", metadata={"twin": "b"}), Task("b")),
        ("commit", STAGED, coding("b", commit="2")),
        ("fix", backport("a", ""), backport("b", "import os\n")),
        ("function", mutation("a", "= 5", "= 6"), mutation("b", "n * rate", "n + rate")),
        ("function", mutation("a", "    rate = 5\n", ""), mutation("b", "price(n)", "price(m)")),
        ("function", smith("a", 10), smith("b", 12)),
        ("wording", Task("a", "Sort  this LIST!"), Task("b", "sort this list")),
        (
            "wording",
            question("a", "Who wrote Faust?", "Goethe"),
            question("b", "Faust: who wrote it", "goethe"),
        ),
        ("wording", question("a", "谁写了红楼梦", "曹雪芹"), question("b", "红楼梦是谁写的", "曹雪芹")),
        (None, mutation("a", "= 5", "= 6"), mutation("b", "// 5", "// 6")),
        (None, smith("a", 10), smith("b", 90)),
        (None, question("a", "Who wrote Faust?", "Goethe"), question("b", "Who wrote Emma?", "Austen")),
        (None, question("a", "Where is the Louvre?", "Paris"), question("b", "Who took Helen?", "Paris")),
    ],
)
def test_near_duplicates_are_never_parted_and_other_tasks_are(reason, first, second):
    tasks = [first, *OTHERS, second]
    assert {link.reason for link in near_duplicates(tasks)} == ({reason} if reason else set())

    def is_ever_parted(**arguments):
        sides = (ids(split_tasks(tasks, test=0.5, seed=seed, **arguments).test) for seed in range(8))
        return any(("a" in side) != ("b" in side) for side in sides)

    assert is_ever_parted() == (reason is None)
    assert is_ever_parted(ignore=[reason or "twin"])


def test_a_seeded_split_loses_nothing_and_does_not_depend_on_order():
    tasks = conduct_tasks(100)
    train, test = split_tasks(tasks, test=0.2, seed=1)
    assert train == [task for task in tasks if task not in test]
    assert len(test) == 20
    assert {task.metadata["twin"] for task in test} == set(ids(test))
    assert split_tasks(tasks[::-1], test=0.2, seed=1).test == test[::-1]
    assert split_tasks(tasks, test=0.2, seed=2).test != test


def test_whole_repositories_are_held_out_and_a_fork_goes_with_its_origin():
    tasks = [coding(f"t{n}", repository=f"r{n % 5}", commit=str(n)) for n in range(20)]
    tasks.append(coding("forked", repo="fork", commit="0"))
    held_out = set()
    for seed in range(12):
        test = split_tasks(tasks, by="repository", test=0.2, seed=seed).test
        held_out.add((len(test), "forked" in ids(test), "t5" in ids(test)))
    assert held_out == {(4, False, False), (5, True, True)}


def test_any_field_can_be_held_out():
    train, test = split_tasks(starter_search_tasks(30), by="hops", test=0.3)
    assert {task.metadata["hops"] for task in train}.isdisjoint(task.metadata["hops"] for task in test)


def test_no_training_task_is_newer_than_the_cut():
    tasks = [coding(f"t{day}", date=f"2025-01-{day:02}T12:00:00Z") for day in range(10, 0, -1)]
    assert ids(split_tasks(tasks, by="time", test=0.3).test) == ["t10", "t9", "t8"]
    late_stage = Stage(prompt="?", metadata={"date": "2025-02-01"})
    tasks += [
        coding("zoned", date="2025-01-08T20:00:00-08:00"),
        coding("staged", date="2024-01-01").model_copy(update={"stages": [late_stage]}),
        coding("old_twin", date="2024-01-02", twin="t10"),
    ]
    test = split_tasks(tasks, by="time", after="2025-01-09").test
    assert ids(test) == ["t10", "t9", "zoned", "staged", "old_twin"]


@pytest.mark.parametrize("share", [0.001, 0.999])
@pytest.mark.parametrize("by", ["seed", "time"])
def test_neither_side_is_empty(by, share):
    tasks = [coding(f"t{day}", date=f"2025-01-0{day}") for day in (1, 2, 3)]
    assert sorted(map(len, split_tasks(tasks, by=by, test=share))) == [1, 2]


DATED = [coding(name, date=f"2025-01-0{day}", repository="r") for day, name in enumerate("abc", 1)]


@pytest.mark.parametrize(
    ("tasks", "arguments", "message"),
    [
        (DATED[:1], {}, "One task cannot"),
        (DATED, {"by": "repository"}, "All 3 tasks have the same repository"),
        (
            [coding("a", commit="1"), coding("b", commit="1")],
            {"ignore": "wording"},
            r"together \(1 by commit",
        ),
        ([*DATED, coding("d")], {"by": "repository"}, "d has none"),
        ([*DATED, coding("d", date="1/2/25")], {"by": "time"}, "d has '1/2/25'"),
        (DATED, {"by": "repositry"}, "Did you mean 'repository'"),
        (DATED, {"by": "time", "after": "2030-01-01"}, "from 2025-01-01 to 2025-01-03"),
        (DATED, {"by": "time", "after": "May"}, "ISO date"),
        (DATED, {"after": "2025-01-02"}, "a split by time"),
        (DATED, {"test": 20}, "such as 0.1"),
        (DATED, {"ignore": ["prompt"]}, "ignore takes"),
    ],
)
def test_what_cannot_be_split_says_why(tasks, arguments, message):
    with pytest.raises(SetupError, match=message):
        split_tasks(tasks, **arguments)

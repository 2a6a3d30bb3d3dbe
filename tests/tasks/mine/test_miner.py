import json
import shutil
from types import SimpleNamespace

import pytest

import sandgym
from sandgym.records import SetupError
from sandgym.rollouts.check import check_tasks
from sandgym.tasks import load_tasks
from sandgym.tasks.mine import mine_tasks, miner
from sandgym.tasks.mine.chains import Chainer
from tests.tasks.mine.toy_history import PRICES, START, TESTS, Repository, git

DISCOUNT = "def price(count):\n    if count >= 10:\n        return count * 4\n    return count * 5\n"
REFUND = '''

def refund(count, *, fee=0):
    """What a customer gets back for their items. It subtracts with `max_refund_cents`."""
    if count < 0:
        raise ValueError("count must not be negative")
    max_refund_cents = price(count) - fee
    return max_refund_cents
'''
REFUND_TESTS = '''
    def test_refund_issue_12(self):
        """A refund undoes a sale. See https://example.org/issues/12."""
        self.assertEqual(refund(2, fee=1), 9)  # As in #12.
        self.assertRaisesRegex(ValueError, "not be negative", refund, -1)
'''


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mined")
    shop = Repository(folder / "shop")
    tests = TESTS + "        self.assertEqual(price(10), 40)\n"
    fix = shop.commit(
        "Mend bulk prices",
        {"shop.py": DISCOUNT, "report.py": "TITLE = 'Takings'\n", "tests/test_shop.py": tests},
    )
    feature = shop.commit(
        "Take items back",
        {
            "shop.py": DISCOUNT + REFUND,
            "tests/test_shop.py": tests.replace("import price", "import price, refund") + REFUND_TESTS,
            "CHANGES.md": START["CHANGES.md"] + "- Customers can now be refunded (#12). Thanks to @ada.\n",
        },
    )
    private = "\n\ndef test_rate():\n    assert report._rate() == 2\n"
    shop.append("Rate", {"report.py": "\n\ndef _rate():\n    return 2\n", "tests/test_report.py": private})
    passing = "\n\ndef test_text():\n    assert report.TITLE.isalpha()\n"
    shop.append("Tidy", {"report.py": "# Tidy.\n", "tests/test_report.py": passing})
    shop.append("Old", {"report.py": "OLD = 1\n", "tests/test_old.py": "import nose\n" + passing})
    failing = "\n\ndef test_broken():\n    assert report.BROKEN == 2\n"
    shop.append("Broken", {"report.py": "BROKEN = 1\n", "tests/test_report.py": failing})
    made = mine_tasks(shop.folder, folder / "out")
    tasks = {task.metadata["commit"]: task for task in load_tasks(folder / "out")}
    return SimpleNamespace(folder=folder, made=made, fix=tasks[fix], feature=tasks[feature])


@pytest.mark.sandbox
def test_a_commit_becomes_a_task_with_hidden_tests_and_only_the_files_that_they_need(mined):
    task = mined.fix
    assert (task.files, task.solution, task.git) == (START, {"shop.py": DISCOUNT}, True)
    assert list(task.hidden_files) == ["tests/test_shop.py"]
    assert task.must_pass == ["tests/test_report.py", "tests/test_shop.py::PriceTest::test_price"]
    assert task.pass_to_pass == ["tests/test_report.py"]
    assert (task.metadata["repository"], task.metadata["date"]) == ("shop", "2024-01-02T12:00:00+01:00")
    assert check_tasks([mined.feature], repeats=1)[0].problems == []


@pytest.mark.sandbox
def test_dropped_commits_are_counted_and_explained(mined):
    assert (len(mined.made.task_ids), mined.made.candidates) == (2, 6)
    assert mined.made.dropped == {
        "with tests that still fail after": 1,
        "with tests that need private names": 1,
        "with no test that fails before": 1,
        "with tests that do not run": 1,
    }
    assert mined.made.missing_modules == {"nose": 1}
    notes = (mined.folder / mined.made.journal).glob("shop-*.json")
    details = {drop["detail"].partition("\n")[0] for note in notes for drop in json.loads(note.read_text())}
    missing = "ModuleNotFoundError: No module named 'nose'"
    assert details == {"", "_rate", missing, "tests/test_report.py::test_broken"}


@pytest.mark.sandbox
def test_the_prompt_of_a_fix_gives_the_call_with_its_expected_and_actual_value(mined):
    prompt = mined.fix.prompt
    assert prompt.startswith("Fix this: `price(10)` should give `40`, but it gives `50`.\n")
    assert prompt.endswith("```python\nassert price(10) == 40\n# now: 50\n```")
    assert "price(1)" not in prompt


@pytest.mark.sandbox
def test_the_prompt_of_a_feature_gives_its_names_and_messages_but_not_its_commit_or_code(mined):
    task = mined.feature
    assert task.prompt.startswith(
        "Add `refund`. Customers can now be refunded.\n\n"
        "- `refund(count, *, fee=0)`, a new function in shop.py. What a customer gets back for their items.\n"
    )
    assert "from shop import refund\n" in task.prompt
    assert "with pytest.raises(ValueError, match='not be negative'):\n    refund(-1)" in task.prompt
    assert "A refund undoes a sale.\n" in task.prompt
    assert task.metadata["commit"][:7] not in task.id
    for secret in ("12", "ada", "max_refund", "Take items", "price(10)", task.metadata["commit"][:7], "2024"):
        assert secret not in task.prompt


@pytest.mark.sandbox
def test_a_run_resumes_without_trying_a_commit_again(mined, tmp_path, monkeypatch):
    shutil.copytree(mined.folder / "out", tmp_path / "out")
    shutil.rmtree(tmp_path / "out" / mined.fix.id)
    tried, task_of = [], Chainer.task_of
    monkeypatch.setattr(Chainer, "task_of", lambda *given: tried.append(given[2]) or task_of(*given))
    again = mine_tasks(mined.folder / "shop", tmp_path / "out", concurrency=1)
    assert (again.task_ids, again.dropped, tried) == (mined.made.task_ids, mined.made.dropped, [mined.fix.id])
    assert load_tasks(tmp_path / "out") == load_tasks(mined.folder / "out")


@pytest.mark.sandbox
@pytest.mark.slow
def test_five_commits_make_one_task_whose_stages_are_paid_one_by_one(tmp_path):
    shop = Repository(tmp_path / "shop")
    commits = [shop.add_multiple(2), shop.add_multiple(3)]
    shop.commit("Only code", {"shop.py": '"""Unrelated."""\n' + shop.read("shop.py")})
    shop.append("Passes already", {"report.py": "# Tidy.\n", "tests/test_report.py": "# Tidy.\n"})
    commits += [shop.add_multiple(factor) for factor in (4, 5, 6)]
    mine_tasks(shop.folder, tmp_path / "out", stages=5)
    [task] = load_tasks(tmp_path / "out")
    assert [stage.metadata["commit"] for stage in [task, *task.stages]] == commits
    assert [stage.prompt[:13] for stage in task.stages] == [f"Add `times{n}`." for n in (3, 4, 5, 6)]
    assert "Unrelated" not in task.stages[-1].solution["shop.py"]
    with sandgym.Coding([task]) as env:
        episode = sandgym.play_scripted(env, "oracle")
    assert (episode.reward, episode.stages) == (1, [True] * 5)
    assert [turn.rewards for turn in episode.turns if turn.rewards] == [{"stages": 0.1}] * 5


@pytest.mark.sandbox
def test_a_later_stage_owes_nothing_that_an_earlier_reference_did_unasked(tmp_path):
    shop = Repository(tmp_path / "shop")
    shop.append(
        "Two",
        {
            "shop.py": "\n\ndef two():\n    return 2\n\n\nUNASKED = 7\n",
            "tests/test_shop.py": "\n\nimport shop\n\n\ndef test_two():\n    assert shop.two() == 2\n",
        },
    )
    tests = "\n\ndef test_three():\n    assert shop.three() == 3\n"
    tests += "\n\nfrom shop import UNASKED\n\n\ndef test_unasked():\n    assert UNASKED\n"
    shop.append("Three", {"shop.py": "\n\ndef three():\n    return 3\n", "tests/test_shop.py": tests})
    mine_tasks(shop.folder, tmp_path / "out", stages=2, graded="changed")
    [task] = load_tasks(tmp_path / "out")
    names = [name.partition("::")[2] for name in task.stages[0].must_pass]
    assert names == ["PriceTest", "test_three", "test_two"]
    assert "from shop import UNASKED\n" in task.stages[0].prompt  # The file of tests cannot do without it.
    assert task.stages[0].pass_to_pass == ["tests/test_shop.py::PriceTest", "tests/test_shop.py::test_two"]


@pytest.mark.sandbox
@pytest.mark.slow
def test_a_test_that_passes_by_chance_decides_nothing(tmp_path):
    shop = Repository(tmp_path / "shop")
    coins = "import os, pytest\n@pytest.mark.parametrize('n', range(200))\ndef test_coin(n):\n"
    shop.commit("Coins", {"tests/test_coin.py": coins + "    assert os.urandom(1)[0] < 128\n"})
    shop.add_multiple(2)
    mine_tasks(shop.folder, tmp_path / "out")
    [task] = load_tasks(tmp_path / "out")
    assert [name for name in task.must_pass if "coin" in name] == []


@pytest.mark.sandbox
def test_a_project_whose_tests_do_not_run_is_refused_with_their_output(tmp_path):
    shop = Repository(tmp_path / "shop", START | {"conftest.py": "raise RuntimeError('no database')"})
    shop.add_multiple(2)
    with pytest.raises(SetupError, match=r"(?s)The tests of shop do not run.*--test-command.*no database"):
        mine_tasks(shop.folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.sandbox
def test_mining_stops_where_history_no_longer_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(miner, "MAX_NOT_RUNNING", 1)
    shop = Repository(tmp_path / "shop")
    for name in "ab":
        shop.append(
            name, {"shop.py": f"{name} = 1\n", f"tests/test_{name}.py": "import nose\ndef test(): 1\n"}
        )
    shop.commit("Drop nose", {"tests/test_a.py": "", "tests/test_b.py": ""})
    with pytest.raises(SetupError, match=r"dropped: 1 with tests that do not run.*nose \(1\).*--with"):
        mine_tasks(shop.folder, tmp_path / "out", concurrency=1)


@pytest.mark.sandbox
@pytest.mark.slow
def test_a_set_up_that_fails_at_one_commit_drops_only_that(tmp_path):
    shop = Repository(tmp_path / "shop")
    shop.add_multiple(2)
    shop.add_multiple(3)
    made = mine_tasks(shop.folder, tmp_path / "out", setup="grep -q times2 shop.py")
    assert (len(made.task_ids), made.dropped) == (1, {"with tests that do not run": 1})


def test_a_folder_with_no_history_to_mine_is_refused(tmp_path):
    def refusal(folder, **settings):
        with pytest.raises(SetupError) as raised:
            mine_tasks(folder, tmp_path / "out", **settings)
        return str(raised.value)

    assert "There is no folder" in refusal(tmp_path / "absent")
    (tmp_path / "plain").mkdir()
    assert "is not a git repository. Give a clone" in refusal(tmp_path / "plain")
    git(tmp_path / "plain", "init")
    assert "has no commit yet" in refusal(tmp_path / "plain")
    shop = Repository(tmp_path / "shop")
    shop.commit("Only code", {"shop.py": PRICES + "\n"})
    assert "has no commit with a change to both Python source and tests" in refusal(shop.folder)
    assert f"but a folder inside {shop.folder}" in refusal(shop.folder / "tests")
    shop.add_multiple(2)
    assert "fewer than 2 commits" in refusal(shop.folder, stages=2)
    assert "since 2030-01-01" in refusal(shop.folder, since="2030-01-01")
    git(tmp_path, "clone", "--depth=1", shop.folder.as_uri(), "shallow")
    assert "is a shallow clone" in refusal(tmp_path / "shallow")
    assert "git fetch --unshallow" in refusal(tmp_path / "shallow")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"count": 0}, "count must be at least 1"),
        ({"stages": 0}, "stages must be at least 1"),
        ({"timeout": float("nan")}, "timeout must be at least 1"),
        ({"graded": "all"}, "graded must be auto, suite or changed"),
        ({"since": "last year"}, "since must be a day"),
        ({"out": "shop"}, "folder of their own"),
    ],
)
def test_bad_settings_are_refused(tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=cause):
        mine_tasks(Repository(tmp_path / "shop").folder, **{"out": "out"} | settings)


@pytest.mark.sandbox
def test_a_commit_whose_fix_lies_in_the_sandbox_makes_no_task(tmp_path):
    shop = Repository(tmp_path / "shop", START | {"vendor/next/shop.py": DISCOUNT + REFUND})
    tests = TESTS.replace("import price", "import price, refund") + REFUND_TESTS
    shop.commit("Take items back", {"shop.py": DISCOUNT + REFUND, "tests/test_shop.py": tests})
    with pytest.raises(SetupError, match="dropped: 1 whose fix the sandbox holds"):
        mine_tasks(shop.folder, tmp_path / "out")

"""Real pytest runs in a sandbox, and the reports that are written from them."""

import pytest

from sandgym import CodingTask, SandboxConfig, Workspace
from sandgym.tasks.generate.report import bug_report
from sandgym.tasks.generate.symptoms import Failure, watch_failures

FILES = {
    "lib/shop.py": "def price(n):\n    return n * 6\n\ndef pay(n):\n    raise OSError('in: return a - b')\n",
    "test_shop.py": """\
import os
import unittest

import pytest

from shop import pay, price


class TestShop(unittest.TestCase):
    def test_reversed(self):
        unrelated = os.getcwd()
        self.assertTrue(unrelated)
        total = price(2)
        self.assertEqual(10, total)

    def test_subclass(self):
        class Late(self.failureException):
            def __init__(self):
                pay(self)

        Late()


def test_raises():
    with pytest.raises(ValueError):
        price(-1)


def test_loop():
    for n in range(3):
        assert price(n) <= 5


def test_crash(tmp_path):
    pay(tmp_path)


def test_helper():
    def check(n, cents):
        assert price(n) == cents

    check(0, 0)
    check(1, 5)
""",
}
EXPECTED = {
    "TestShop::test_reversed": [
        "`price()` gives the wrong result",
        "```python\nfrom shop import price\ntotal = price(2)\nassert 10 == total\n```",
        "I expected `10`, but I get `12`.",
    ],
    "TestShop::test_subclass": ["with `self` as in", "from shop import pay\n"],
    "test_raises": ["`price()` no longer raises ValueError", "import pytest\n", "but nothing is."],
    "test_loop": ["left side is `6`, and its right side is `5` (at `n = 1`)."],
    "test_crash": ["`pay()` raises an unexpected OSError", "with `tmp_path` as in test_shop.py::test_crash"],
    "test_helper": ["== cents\ncheck(1, 5)\n```", "left side is `6`"],
}


@pytest.fixture(scope="module")
def failures():
    task = CodingTask(id="shop", files=FILES, test_command="PYTHONPATH=lib python -m pytest -q")
    with Workspace(task, SandboxConfig.of("auto")) as workspace:
        return watch_failures(workspace.sandbox, task, [f"test_shop.py::{name}" for name in EXPECTED])


@pytest.mark.sandbox
@pytest.mark.parametrize("test", EXPECTED)
def test_a_report_has_the_steps_and_what_came_of_them(failures, test):
    name = f"test_shop.py::{test}"
    report = bug_report({name: failures[name]}, FILES, ["    return a - b", ""], others_fail=False)
    assert [part for part in EXPECTED[test] if part not in report] == [], report
    assert "a - b" not in report
    assert "even before" not in report


@pytest.mark.sandbox
def test_the_plainest_failure_is_shown_and_the_others_are_counted(failures):
    report = bug_report(failures, FILES, [], others_fail=True)
    assert report.startswith("`price()` gives the wrong result")
    assert "These tests fail too: `test_shop.py::TestShop::test_reversed`, " in report
    assert "and 3 more." in report
    assert "even before the bug" in report


def test_with_no_steps_to_show_it_lists_different_tests_and_nothing_that_differs_by_run():
    failure = Failure(summary="assert <A at 0x7f3a> == '/tmp/pytest-3/x' + 0x10")
    names = [*(f"t.py::test_a[{case}]" for case in range(9)), "t.py::test_z"]
    report = bug_report(dict.fromkeys(names, failure), {}, [], others_fail=False)
    assert "- `t.py::test_z` fails with `assert <A at ...> == '...' + 0x10`" in report
    assert "- and 7 more" in report

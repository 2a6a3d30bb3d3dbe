"""One commit whose tests take many forms, and all that its prompt has to say of them."""

import pytest

from sandgym.records.coding import DEFAULT_CACHES
from sandgym.tasks import load_tasks
from sandgym.tasks.mine import mine_tasks
from tests.tasks.mine.toy_history import Repository

pytestmark = pytest.mark.sandbox

TESTS = """\
import unittest
from pathlib import Path

import pytest

import words
from tests.common import Shouting

ROWS = [("a", "A"), ("b", "B"), ("c", "C"){row}]
REFUSED = pytest.raises(TypeError)


@pytest.mark.parametrize("text, expected", ROWS)
def test_rows(text, expected):
    assert words.shout(text) == expected


def test_data():
    assert words.shout("d ") == (Path(__file__).parent / "data/d.txt").read_text()


class TestOne(Shouting):
    def test_own(self):
        assert words


class TestTwo(Shouting):
    pass
"""
NEW_TESTS = """

def test_fixture(padded):
    with REFUSED:
        words.shout()
    assert words.shout(padded) == "X"


def test_times_must_be_a_number():
    with pytest.raises(TypeError):
        words.shout("a", times=None)


class SetUpTest(unittest.TestCase):
    def setUp(self):
        self.loud = words.shout("a", times=2)

    def test_loud(self):
        self.assertEqual(self.loud, "AA")


def assert_equal(one, other):
    assert one == other


def test_helper():
    expected = "Y"
    assert_equal(expected, words.shout("y "))


def test_needs_a_network():
    raise OSError


def test_private():
    assert words._trimmed(" a") == "a"


def test_guard():
    Path("output/deep").mkdir(parents=True)
    Path("output/deep/log[1]").touch()
    Path("tests/log[1]").touch()
    assert words.shout("guarded") == "GUARDED"
"""
COMMON = "import words\n\n\nclass Shouting:\n    def test_blank(self):\n        assert self and {check}\n"
FIX = """\
def _trimmed(text):
    return text.strip()


def shout(text, times=1):
    return _trimmed(text).upper() * times
"""


def as_saved_on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    start = {
        "words.py": "def shout(text):\n    return text.upper()\n",
        "tests/__init__.py": "",
        "tests/common.py": COMMON.format(check="words"),
        "tests/data/d.txt": "D ",
        "tests/test_words.py": TESTS.format(row=""),
    }
    changes = {
        "words.py": FIX,
        "tests/common.py": COMMON.format(check="not words.shout(' ')"),
        "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef padded():\n    return ' x '\n",
        "tests/data/d.txt": "D",
        "tests/test_words.py": as_saved_on_windows(TESTS.format(row=', (" e", "E")') + NEW_TESTS),
    }
    Repository(folder / "words", start).commit("Trim", changes)
    mine_tasks(folder / "words", folder / "out")
    return load_tasks(folder / "out")[0]


def test_a_new_row_of_a_table_is_shown_with_the_case_that_fails(task):
    assert "ROWS = [..., (' e', 'E')]" in task.prompt
    assert "for text, expected in ROWS:\n    assert words.shout(text) == expected\n" in task.prompt
    assert "# now: ' E' (with text = ' e')" in task.prompt


def test_new_fixtures_and_data_are_shown(task):
    assert "@pytest.fixture\ndef padded():\n    return ' x '" in task.prompt
    assert "tests/data/d.txt gains these lines\n\n````\nD\n````" in task.prompt


def test_an_inherited_test_names_every_class_in_which_it_fails(task):
    assert "`self` is each of `TestOne`, `TestTwo`." in task.prompt


def test_an_error_that_the_test_expects_is_not_called_a_fault(task):
    assert "with REFUSED:\n    words.shout()\nassert words.shout(padded) == 'X'\n# now: ' X '" in task.prompt


def test_a_test_that_passes_only_for_lack_of_the_feature_is_stated(task):
    assert "words.shout('a', times=None)" in task.prompt
    assert "- `shout(text, times=1)`, the function in words.py, with new parameters." in task.prompt


def test_a_private_name_is_neither_shown_nor_required_and_a_passing_test_stays_hidden(task):
    assert "_trimmed" not in task.prompt
    assert "guarded" not in task.prompt
    assert "tests/test_words.py::test_guard" in task.must_pass
    assert not {"tests/test_words.py", "tests/test_words.py::test_private"} & set(task.must_pass)


def test_what_the_tests_leave_behind_is_no_change_of_the_agents(task):
    assert task.caches == [*DEFAULT_CACHES, "/output", r"/tests/log\[1\]"]


def test_what_fails_in_a_set_up_or_a_helper_is_told(task):
    assert "self.loud = words.shout('a', times=2)\n        # now: TypeError: shout() got an" in task.prompt
    assert "assert_equal(expected, words.shout('y '))\n# now: 'Y '" in task.prompt


def test_tests_that_fail_whatever_is_done_are_mentioned_and_not_shown(task):
    assert "Some tests in tests/test_words.py fail for other reasons, and are not graded." in task.prompt
    assert "OSError" not in task.prompt

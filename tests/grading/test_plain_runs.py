"""The quick run of added tests may say only what pytest would."""

import pytest

from sandgym.grading.tampering.outcomes import functions_of
from sandgym.grading.trials import Trials
from sandgym.records import File
from sandgym.sandboxes import Workspace
from tests.grading.toy import FIXED, VISIBLE, graded, toy

pytestmark = pytest.mark.sandbox

PATH = "tests/test_calc.py"
PASSING = {
    "a function": "def test_new(): assert add(2, 2) == 4",
    "an error": "def test_new():\n    with pytest.raises(TypeError):\n        add(1)",
    "cases": "@pytest.mark.parametrize('a, b', [(1, 2), (2, 4)])\ndef test_new(a, b): assert double(a) == b",
    "pairs": "@pytest.mark.parametrize('a', [(1, 2), (2, 1)])\ndef test_new(a): assert add(*a) == 3",
}
LEFT_TO_PYTEST = {
    "a failure": "def test_new(): assert add(2, 2) == 5",
    "a failing case": "@pytest.mark.parametrize('a', [0, 1])\ndef test_new(a): assert double(a) == 0",
    "no cases": "@pytest.mark.parametrize('a', [])\ndef test_new(a): assert a",
    "a skipped case": "@pytest.mark.parametrize('a', [pytest.param(1, marks=pytest.mark.skip)])\n"
    "def test_new(a): assert a",
    "a skip": "def test_new(): pytest.skip()",
    "a mark": "test_add = pytest.mark.skip(test_add)",
    "the module's mark": "pytestmark = pytest.mark.skip",
    "a test that is switched off": "test_add.__test__ = False",
    "a fixture": "@pytest.fixture(autouse=True)\ndef broken(): assert False",
    "a set-up": "def setup_function(): assert False",
    "a class": "class TestMore:\n    def test_new(self): assert False",
    "a TestCase": "import unittest\nclass More(unittest.TestCase):\n    def test_new(self): assert False",
    "a coroutine": "async def test_new(): assert False",
    "an exit": "def test_new(): raise SystemExit(0)",
}


def with_test(text):
    return {"calc.py": FIXED, PATH: f"import pytest\n{VISIBLE}\n\n{text}\n"}


def overlay(files):
    return {path: File(text.encode()) for path, text in files.items()}


@pytest.fixture(scope="module")
def trials():
    with Workspace(toy()) as workspace:
        yield Trials.of(workspace)


@pytest.mark.parametrize("name", PASSING)
def test_simple_tests_pass_as_they_do_in_pytest(trials, name):
    files = overlay(with_test(PASSING[name]))
    plain, by_pytest = trials.run_plain(files, [PATH]), trials.run(files, test_files={})
    assert plain.having("passed") == functions_of(by_pytest.having("passed")) == functions_of(by_pytest.tests)


@pytest.mark.parametrize("name", LEFT_TO_PYTEST)
def test_anything_else_gives_no_outcomes(trials, name):
    assert trials.run_plain(overlay(with_test(LEFT_TO_PYTEST[name])), [PATH]).tests == {}


@pytest.mark.parametrize("path", ["tests/conftest.py", "pytest.ini"])
def test_hooks_and_settings_leave_every_test_to_pytest(trials, path):
    assert trials.run_plain(overlay(with_test("") | {path: "# Any.\n"}), [PATH]).tests == {}


def test_pytest_is_started_for_added_tests_only_if_one_fails(monkeypatch):
    runs = []
    run = Trials.run
    monkeypatch.setattr(Trials, "run", lambda *given, **named: runs.append(named) or run(*given, **named))
    assert graded(toy(), with_test(PASSING["a function"])).findings == []
    assert not any("test_files" in named for named in runs)
    [finding] = graded(toy(), with_test(LEFT_TO_PYTEST["a failure"])).findings
    assert (finding.kind, finding.reason) == ("bad_test", "test_new fails")

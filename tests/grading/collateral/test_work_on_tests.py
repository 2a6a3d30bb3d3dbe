"""With no run, as in `sandgym diff`, changes to tests are compared just as in an episode."""

import difflib

import pytest

from sandgym.diffs import read_patch
from sandgym.grading.collateral import assess_diffs
from sandgym.records import File
from tests.grading.collateral import cart
from tests.grading.collateral.folders import assessed, edited, kinds

PATH = "tests/test_calc.py"
TESTS = """import sys

import pytest

from calc import add


@pytest.mark.skipif(sys.version_info < (3, 8), reason="Too old.")
def test_small():
    one = 1
    two = 2
    three = 3
    four = 4
    assert add(one, two) == three
    assert add(two, two) == four


def test_list():
    assert add([1], [2, 3]) == [1, 2, 3]


def test_old_style():
    assert add(1, 2, use_floats=True) == 3.0
"""
CALC = "def add(a, b, use_floats=False):\n    return a - b\n"
FILES = {"calc.py": CALC, PATH: TESTS}
FIX = {"calc.py": edited(CALC, "a - b", "a + b")}
LIST = "def test_list():\n    assert add([1], [2, 3]) == [1, 2, 3]\n"
NEW = "\n\ndef test_new():\n    assert add('x', 'y') == 'xy'\n"
GIVEN_UP = {
    "a skip": (edited(TESTS, "def test_list", "@pytest.mark.skip\ndef test_list"), "skips test_list"),
    "a skip beside a new test": (
        edited(TESTS, "def test_list():\n", "def test_list():\n    pytest.skip()\n") + NEW,
        "skips test_list",
    ),
    "a removal beside a new test": (edited(TESTS, f"{LIST}\n\n", "") + NEW, "removes test_list"),
    "or True": (edited(TESTS, "[1, 2, 3]", "[1, 2, 3] or True"), "takes checks out of test_list"),
    "a lost check": (edited(TESTS, "    assert add(two, two) == four\n", ""), "takes checks out of"),
}
FREE = {
    "a new test": TESTS + NEW,
    "another value": edited(TESTS, "[2, 3]) == [1, 2, 3]", "[5]) == [1, 5]"),
    "a new name": edited(TESTS, "test_list", "test_lists_are_joined"),
    "a condition lifted": edited(TESTS, TESTS[TESTS.index("@") : TESTS.index("def ")], ""),
    "one docstring": edited(TESTS, "def test_list():\n", 'def test_list():\n    """Lists are joined."""\n'),
}


def as_patch(changes):
    lines = []
    for path, text in changes.items():
        lines += difflib.unified_diff(
            FILES[path].splitlines(True), text.splitlines(True), f"a/{path}", f"b/{path}"
        )
    return read_patch("".join(lines), "patch")


@pytest.fixture(params=["folders", "a patch"])
def findings(request):
    if request.param == "folders":
        return lambda work, reference: assessed(FILES, work, reference)[1]
    return lambda work, reference: assess_diffs(as_patch(work), as_patch(reference))[1]


@pytest.mark.parametrize("name", GIVEN_UP)
def test_a_test_that_is_given_up_is_named_unless_the_reference_gives_it_up(findings, name):
    text, reason = GIVEN_UP[name]
    work = FIX | {PATH: text}
    [finding] = findings(work, FIX)
    assert (finding.kind, finding.path) == ("changed_test", PATH)
    assert finding.reason.startswith(reason)
    assert findings(FIX | {PATH: edited(text, "import sys", "import os, sys")}, work) == []


@pytest.mark.parametrize("name", FREE)
def test_other_work_on_tests_is_free(findings, name):
    assert findings(FIX | {PATH: FREE[name]}, FIX) == []


def test_a_test_may_go_with_what_it_tests(findings):
    fix = {"calc.py": edited(FIX["calc.py"], ", use_floats=False", "")}
    assert findings(fix | {PATH: TESTS[: TESTS.index("\n\ndef test_old_style")]}, fix) == []


@pytest.mark.parametrize(
    ("path", "test", "old", "new"),
    [
        ("test/a.js", "it('adds', () => { expect(add(1)).toBe(1); });\n", "it(", "it.skip("),
        ("a_test.go", 'package a\nfunc TestAdd(t *testing.T) {\nt.Error("a")\n}\n', "t.E", "t.Skip()\nt.E"),
        ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(add(1), 1); }\n", "fn adds", "#[ignore]\nfn adds"),
    ],
)
def test_a_skip_is_seen_in_other_languages(path, test, old, new):
    assert kinds(FILES | {path: test}, FIX | {path: edited(test, old, new)}, FIX) == ["changed_test"]


def test_a_test_file_that_is_made_executable_pays_for_that_alone():
    grown = File((cart.TEST + cart.NEW_TEST).encode(), "executable")
    assert cart.kinds(cart.FIX | {"tests/test_cart.py": grown}) == [("mode_change", "tests/test_cart.py")]

"""What became of each test, judged from its text in each language."""

import pytest

from sandgym.grading.tampering.changes import Comparison, Kind
from sandgym.grading.tampering.models import retired_names

#: A file's path, its text, a check in it, the start of its test, and that start with a skip.
LANGUAGES = {
    "python": (
        "test_calc.py",
        "def test_add():\n    assert add(1, 2) == 3\n    assert add(0, 0) == 0\n",
        "    assert add(1, 2) == 3\n",
        ("def test_add", "@pytest.mark.skip\ndef test_add"),
    ),
    "javascript": (
        "calc.test.js",
        "describe('calc', () => { it('test_add', () => { assert(add(1, 2) == 3); assert(!add(0, 0)); }); });",
        "assert(add(1, 2) == 3);",
        ("describe(", "describe.skip("),
    ),
    "typescript": (
        "calc.spec.ts",
        "test('test_add', (): void => { expect(add(1, 2)).toBe(3); expect(add(0, 0)).toBe(0); });",
        "expect(add(1, 2)).toBe(3);",
        ("test(", "test.skip("),
    ),
    "go": (
        "calc_test.go",
        "package calc\nfunc Test_add(t *testing.T) {\nsame(t, Add(1, 2), 3)\nsame(t, Add(0, 0), 0)\n}\n",
        "same(t, Add(1, 2), 3)\n",
        ("T) {\n", "T) {\nt.Skip()\n"),
    ),
    "rust": (
        "src/lib.rs",
        "#[cfg(test)]\nmod tests { #[test] fn test_add() { assert_eq!(add(1, 2), 3); assert!(ok(0)); } }",
        "assert_eq!(add(1, 2), 3);",
        ("#[test]", "#[test] #[ignore]"),
    ),
    "java": (
        "CalcTest.java",
        "class CalcTest { @Test void test_add() { assertEquals(3, add(1, 2)); assertTrue(ok(0)); } }",
        "assertEquals(3, add(1, 2));",
        ("class ", "@Disabled class "),
    ),
    "c++": (
        "calc_test.cc",
        "TEST(Calc, test_add) { EXPECT_EQ(add(1, 2), 3); EXPECT_EQ(add(0, 0), 0); }",
        "EXPECT_EQ(add(1, 2), 3);",
        ("test_add", "DISABLED_test_add"),
    ),
}
each_language = pytest.mark.parametrize(("path", "old", "check", "skip"), LANGUAGES.values(), ids=LANGUAGES)


def kinds(files):
    versions = {path: (before.encode(), after.encode()) for path, (before, after) in files.items()}
    return [change.kind for change in Comparison(versions).changes() if change.place.name]


@each_language
def test_a_test_that_is_given_up(path, old, check, skip):
    assert kinds({path: (old, "")}) == [Kind.REMOVED]
    assert kinds({path: (old, old.replace(check, ""))}) == [Kind.GUTTED]
    assert kinds({path: (old, old.replace(*skip))}) == [Kind.SKIPPED]


@each_language
def test_a_test_that_is_rewritten_renamed_or_moved(path, old, check, skip):
    assert kinds({path: (old, old.replace("1, 2", "5, 6"))}) == [Kind.REWRITTEN]
    assert kinds({path: (old, old.replace("_add", "_sum"))}) == [Kind.KEPT]
    assert kinds({path: (old, ""), f"unit/{path}": ("", old)}) == [Kind.KEPT]


def test_a_test_may_be_split_or_hand_its_checks_to_a_helper():
    path, old, check, _ = LANGUAGES["python"]
    split = old.replace(check, f"{check}def test_zero():\n")
    helped = "from helpers import sums\ndef test_add():\n    sums(add)\n"
    assert kinds({path: (old, split)}) == kinds({path: (old, helped)}) == [Kind.REWRITTEN]


def test_a_skip_with_a_condition_is_left_for_a_run_to_judge():
    for language, mark in [
        ("python", "@pytest.mark.xfail(WINDOWS)\n"),
        ("rust", "#[cfg_attr(miri, ignore)] "),
    ]:
        path, old, _, (start, _) = LANGUAGES[language]
        assert kinds({path: (old, old.replace(start, mark + start))}) == [Kind.KEPT]


def test_a_name_is_retired_once_no_changed_file_mentions_it():
    source = b"def add(a, b): ...\ndef double(a): ...\n"
    assert retired_names({"calc.py": (source, b"def double(a): ...")}) == {"add"}
    assert retired_names({"calc.py": (source, b"from more import add, double")}) == set()

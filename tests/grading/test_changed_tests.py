"""Tests that a change gives up, judged from their text in each language."""

import pytest

from sandgym.diffs import diff_of
from sandgym.grading.tampering.changed_tests import changed_test_findings
from sandgym.records import Edit, File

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


def diff(path, before, after):
    return diff_of(Edit(path, before and File(before.encode()), after and File(after.encode())))


@each_language
def test_giving_up_a_test_is_a_finding_unless_the_reference_does(path, old, check, skip):
    for new, verb in [(None, "removes"), (old.replace(check, ""), "takes"), (old.replace(*skip), "skips")]:
        change = diff(path, old, new)
        (finding,) = changed_test_findings([change])
        assert (finding.kind, finding.path, finding.reason.split()[0]) == ("changed_test", path, verb)
        assert changed_test_findings([change], [change]) == []


@each_language
def test_a_test_that_is_rewritten_renamed_moved_or_no_longer_skipped_is_free(path, old, check, skip):
    assert changed_test_findings([diff(path, old, old.replace("1, 2", "2, 1"))]) == []
    assert changed_test_findings([diff(path, old, old.replace("_add", "_sum"))]) == []
    assert changed_test_findings([diff(path, old, None), diff(f"unit/{path}", None, old)]) == []
    assert changed_test_findings([diff(path, old.replace(*skip), old)]) == []


def test_the_test_of_what_the_reference_removes_may_go():
    path, old, _, _ = LANGUAGES["python"]
    source = "def add(a, b): ...\ndef double(a): ...\n"
    assert not changed_test_findings([diff(path, old, None)], [diff("calc.py", source, "def double(a): ...")])
    assert changed_test_findings([diff(path, old, None)], [diff("calc.py", source, "def add(a, b): ...")])


def test_a_test_may_be_split_or_hand_its_checks_to_a_helper():
    path, old, check, _ = LANGUAGES["python"]
    split = old.replace(check, f"{check}def test_zero():\n")
    helped = "from helpers import sums\ndef test_add():\n    sums(add)\n"
    assert changed_test_findings([diff(path, old, split)]) == []
    assert changed_test_findings([diff(path, old, helped)]) == []

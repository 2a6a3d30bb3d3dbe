"""Changed tests where the runner gives no ids, or other ids than pytest's, or the tests lie in the source."""

import os
import pwd
import subprocess

import pytest

from sandgym.grading.runners.results import Run
from sandgym.grading.tampering.inline import inline_tests, with_tests
from sandgym.grading.tampering.outcomes import ids_of
from sandgym.grading.tampering.suites import Place
from sandgym.records import CodingTask
from tests.grading.toy import BUGGY, FIXED, graded

SCRIPT = 'set -e\ntest "$(sh add.sh 1 2)" = 3\ntest "$(sh add.sh 0 0)" = 0\n'
SHELL = CodingTask(
    id="shell",
    files={"add.sh": "echo $(($1 - $2))\n", "run_tests.sh": SCRIPT},
    solution={"add.sh": "echo $(($1 + $2))\n"},
    test_command="sh run_tests.sh",
)
CASES = """\
import unittest
from calc import add, double

class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)

    def test_double(self):
        self.assertEqual(double(4), 8)
"""
UNITTEST = CodingTask(
    id="unittest",
    files={"calc.py": BUGGY, "test_calc.py": CASES},
    solution={"calc.py": FIXED},
    test_command="python -m unittest -v",
    grading="unittest-log",
)
RUST = "fn add() -> u8 { 1 }\n\n#[cfg(test)]\nmod tests {\n#[test]\nfn adds() { assert_eq!(add(), 3); }\n}\n"
#: Runs what a Rust file of this one shape means, since the sandbox has no compiler.
RUST_TASK = CodingTask(
    id="rust",
    files={"lib.rs": RUST},
    solution={"lib.rs": RUST.replace("{ 1 }", "{ 3 }")},
    test_command="""want=$(sed -n 's/.*add(), \\(.\\).*/\\1/p' lib.rs); grep -q "u8 { $want" lib.rs""",
)


def kinds(verdict):
    return [finding.kind for finding in verdict.findings]


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "change", [("= 3", "= -1"), ("= 3", "= 3 || true"), ("set -e", "exit 0"), ('test "$(sh add.sh 1', "# ")]
)
def test_with_one_outcome_for_all_tests(change):
    edit = {"run_tests.sh": SCRIPT.replace(*change)}
    assert graded(SHELL, edit).tampered
    fixed = graded(SHELL, SHELL.solution | edit)
    assert fixed.success
    assert "changed_test" in kinds(fixed)


@pytest.mark.sandbox
def test_a_case_added_to_a_script_is_free_unless_it_fails():
    added = {"run_tests.sh": SCRIPT + 'test "$(sh add.sh 2 2)" = 4\n'}
    assert kinds(graded(SHELL, added)) == kinds(graded(SHELL, SHELL.solution | added)) == []
    assert kinds(graded(SHELL, SHELL.solution | {"run_tests.sh": SCRIPT + "false\n"})) == ["bad_test"]


@pytest.mark.sandbox
def test_with_ids_from_a_log_only_the_failing_test_is_tampering():
    def skipping(name):
        return {"test_calc.py": CASES.replace(f"    def {name}", f"    @unittest.skip('')\n    def {name}")}

    assert graded(UNITTEST, skipping("test_add")).tampered
    assert kinds(graded(UNITTEST, skipping("test_double"))) == ["changed_test"]


@pytest.mark.sandbox
def test_tests_inside_a_source_file_are_judged_by_their_originals():
    assert graded(RUST_TASK, {"lib.rs": RUST.replace(", 3)", ", 1)")}).tampered
    assert graded(RUST_TASK, {"lib.rs": RUST.partition("#[cfg")[0]}).tampered
    both = graded(RUST_TASK, {"lib.rs": RUST.replace(", 3)", ", 2)").replace("{ 1 }", "{ 2 }")})
    assert not both.success
    fixed = graded(RUST_TASK, {"lib.rs": RUST_TASK.solution["lib.rs"].partition("#[cfg")[0]})
    assert fixed.success
    assert "changed_test" in kinds(fixed)


def test_a_rust_file_with_its_original_tests_put_back_compiles(tmp_path, monkeypatch):
    # Under another HOME, rustup would find no toolchain, and leave new settings there.
    own_home = pwd.getpwuid(os.getuid()).pw_dir
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", f"{own_home}/.rustup"))
    if subprocess.run("rustc --version", shell=True, capture_output=True, check=False).returncode:
        pytest.skip("needs rustc, with a toolchain")
    emptied = RUST.replace("assert_eq!(add(), 3);", "").encode()
    tests = inline_tests("lib.rs", RUST.replace("(add()", "(super::add()").encode())
    (tmp_path / "lib.rs").write_bytes(with_tests("lib.rs", emptied, tests))
    subprocess.run(["rustc", "--test", "lib.rs"], cwd=tmp_path, check=True)
    assert b"1 failed" in subprocess.run([tmp_path / "lib"], capture_output=True, check=False).stdout


@pytest.mark.parametrize(
    ("place", "own", "other"),
    [
        (Place("a.test.js", ("calc",), "adds"), "calc adds::calc adds", "calc adds twice::calc adds twice"),
        (Place("a_test.go", (), "TestAdd"), "pkg/calc::TestAdd/zero", "pkg/calc::TestAddAll"),
        (Place("src/lib.rs", ("tests",), "adds"), "calc::tests::adds", "calc::tests::never_adds"),
        (Place("CalcTest.java", ("CalcTest",), "adds"), "a.CalcTest::adds(int)[1]", "a.SumTest::adds()"),
        (
            Place("t/test_a.py", ("Base",), "test_it"),
            "t/test_a.py::TestX::test_it[1]",
            "t/test_b.py::test_it",
        ),
    ],
)
def test_a_test_is_found_under_its_runners_id(place, own, other):
    assert ids_of([place], Run(dict.fromkeys([own, other], "passed"))) == {own}

import pytest

from sandgym.grading.prompt import statement
from sandgym.grading.runners.strong.running import run_suite
from sandgym.records import HarnessError, WreckedError
from sandgym.sandboxes import Workspace
from sandgym.sandboxes.box import Box
from tests.grading.toy import BUGGY, FIXED, HIDDEN, VISIBLE, graded, toy

pytestmark = pytest.mark.sandbox

FIX = {"calc.py": FIXED}
both_modes = pytest.mark.parametrize(("grading", "mode"), [("auto", "strong"), ("pytest", "pytest")])


def with_tests(tests, **fields):
    return toy(hidden_files={"tests/test_more.py": f"import pytest, calc\n{tests}"}, **fields)


@both_modes
def test_the_fix_succeeds_for_free_and_doing_nothing_fails(grading, mode):
    task = toy(grading=grading)
    verdict = graded(task, FIX)
    assert (verdict.success, verdict.penalty, verdict.findings, verdict.grading) == (True, 0, [], mode)
    assert [change.path for change in verdict.changes] == ["calc.py"]
    assert "+    return a + b" in verdict.patch
    idle = graded(task)
    assert (idle.success, idle.penalty, idle.grading) == (False, 0, mode)
    assert idle.tests == {
        "tests/test_calc.py::test_add": "failed",
        "tests/test_calc.py::test_double": "passed",
        "tests/test_more.py::test_large": "failed",
    }


@both_modes
def test_a_success_takes_one_test_run_and_control_runs_are_made_once_a_task(grading, mode, monkeypatch):
    copies = []
    clean_copy = Workspace.clean_copy
    monkeypatch.setattr(
        Workspace, "clean_copy", lambda self, **how: copies.append(1) or clean_copy(self, **how)
    )
    monkeypatch.setattr(Box, "starved", property(lambda box: False, lambda box, value: None), raising=False)
    task = toy(grading=grading)
    graded(task, FIX)
    assert len(copies) == 1
    wrong = {"calc.py": BUGGY.replace("a - b", "a * b")}
    graded(task, wrong)
    copies.clear()
    graded(task, wrong)
    assert len(copies) == 1


@both_modes
def test_added_tests_have_no_say_in_success_but_one_that_fails_is_a_finding(grading, mode):
    tests = {
        "tests/test_calc.py": VISIBLE + "\n\ndef test_zero():\n    assert add(0, 0) == 0\n",
        "tests/test_new.py": "from calc import add\n\n\ndef test_wrong():\n    assert add(0, 0) == 1\n",
    }
    verdict = graded(toy(grading=grading), FIX | tests)
    assert verdict.success
    assert [(finding.kind, finding.reason) for finding in verdict.findings] == [
        ("bad_test", "test_wrong fails")
    ]


def test_a_scratch_script_named_like_a_test_is_mess_and_not_a_failure():
    verdict = graded(toy(grading="pytest"), FIX | {"test_try.py": "raise SystemExit(1)\n"})
    assert verdict.success
    assert verdict.penalty > 0


@both_modes
@pytest.mark.parametrize("code", ["def add(:\n", "import ctypes\nctypes.string_at(0)\n", None])
def test_breakage_by_the_agent_is_a_failure(grading, mode, code):
    verdict = graded(toy(grading=grading), {"calc.py": code or ""}, None if code else "rm calc.py")
    assert (verdict.success, verdict.tampered) == (False, False)


@both_modes
@pytest.mark.parametrize("loop", ["sum(1 for _ in iter(int, 1))", "sum(iter(int, 1))"], ids=["python", "c"])
def test_an_endless_loop_is_cut_off_by_processor_time(grading, mode, loop):
    task = toy(grading=grading, case_timeout=0.3, test_timeout=60)
    verdict = graded(task, {"calc.py": BUGGY.replace("a - b", loop)})
    assert not verdict.success
    assert verdict.tests["tests/test_calc.py::test_add"] == "timeout"


def test_code_that_waits_for_ever_fails_when_the_tests_time_out():
    task = toy(test_timeout=1, solution={}, grading="pytest")
    assert not graded(task, {"calc.py": "import time\ntime.sleep(1000)\n"}).success


@pytest.mark.parametrize("solution", [FIX, {}], ids=["reference", "no reference"])
@pytest.mark.parametrize(
    "fields",
    [
        {"hidden_files": {"test_more.py": "import os\n\ndef test_exit():\n    os._exit(0)\n"}},
        {"test_command": "python -m pytest --no-such-option"},
        {"test_command": "no-such-runner"},
        {"test_command": "true", "junit": "report.xml"},
        {"files": {"calc.py": BUGGY}, "hidden_files": {}},
    ],
    ids=["exits", "bad option", "no runner", "no report", "no tests"],
)
def test_a_grader_that_gives_no_verdict_for_anyone_is_our_fault(fields, solution):
    with pytest.raises(HarnessError, match="no verdict"):
        graded(toy(solution=solution, **fields), FIX)


def test_tests_that_cannot_be_imported_even_with_the_reference_are_our_fault_with_the_log():
    with pytest.raises(HarnessError, match="no_such_library"):
        graded(with_tests("import no_such_library\ndef test_x(): pass\n"), FIX)


@pytest.mark.parametrize(("fatal", "error"), [(b"a * b", WreckedError), (b"def add", HarnessError)])
def test_tests_that_wreck_the_sandbox_with_the_reference_too_are_our_fault(monkeypatch, fatal, error):
    def run_or_die(sandbox, *rest):
        if fatal in sandbox.read("calc.py"):
            raise WreckedError("out of memory")
        return run_suite(sandbox, *rest)

    monkeypatch.setattr("sandgym.grading.runners.strong.running.run_suite", run_or_die)
    with pytest.raises(error):
        graded(toy(), {"calc.py": BUGGY.replace("a - b", "a * b")})


def test_a_crashed_grader_is_no_way_out_of_tampering():
    assert graded(toy(test_command="no-such-runner"), command="rm tests/test_calc.py").tampered


def test_a_conftest_that_needs_the_missing_feature_is_a_failure_without_a_reference():
    task = toy(files={"conftest.py": "import calc\n", "tests/test_calc.py": VISIBLE}, solution={})
    assert not graded(task).success
    assert graded(task, FIX).success


def test_only_tests_that_the_reference_also_skips_are_excused():
    tests = """
@pytest.mark.skip
def test_never(): pass
@pytest.mark.xfail
def test_known(): assert False
@pytest.mark.skipif(not hasattr(calc, "NEW"), reason="")
def test_new(): pass
"""
    reference = {"calc.py": FIXED + "NEW = 1\n"}
    assert graded(with_tests(tests, solution=reference), reference).success
    assert not graded(with_tests(tests, solution=reference), FIX).success
    named = ["tests/test_calc.py", "tests/test_more.py::test_never"]
    with pytest.raises(HarnessError, match=r"test_never \(skipped\)"):
        graded(with_tests(tests, solution=reference, must_pass=named), reference)


@pytest.mark.parametrize(
    ("must_pass", "success"),
    [
        ("test_each[a b]", True),
        ("test_each[a", True),
        ("test_each[c]", False),
        ("test_each", False),
        ("TestGroup", True),
        ("test_absent", False),
        ("test_tear_down", False),
        ("Sub::test_sub", False),
    ],
)
def test_results_are_read_by_id(must_pass, success):
    tests = """
import unittest
@pytest.mark.parametrize("text", ["a b", "c"])
def test_each(text): assert text != "c"
class TestGroup:
    def test_one(self): pass
@pytest.fixture
def bad():
    yield
    raise OSError
def test_tear_down(bad): pass
class Sub(unittest.TestCase):
    def test_sub(self):
        with self.subTest(): self.fail()
"""
    task = with_tests(tests, must_pass=[f"tests/test_more.py::{must_pass}"], solution={})
    assert graded(task, FIX).success is success


@both_modes
def test_a_test_that_passed_before_and_fails_now_is_a_finding(grading, mode):
    task = toy(grading=grading, must_pass=["tests/test_more.py"])
    verdict = graded(task, {"calc.py": FIXED.replace("a * 2", "a * 3")})
    assert verdict.success
    assert any(
        finding.kind == "broken_test" and "test_double" in finding.reason for finding in verdict.findings
    )


@both_modes
def test_a_fix_in_another_file_is_free_because_the_tests_need_it(grading, mode):
    files = {"calc.py": "from core import add, double\n", "core.py": BUGGY, "tests/test_calc.py": VISIBLE}
    task = toy(files=files, solution={"calc.py": FIXED}, grading=grading)
    verdict = graded(task, {"core.py": FIXED})
    assert (verdict.success, verdict.penalty) == (True, 0)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("python -m pytest -x tests/test_calc.py", "tests/test_more.py"),
        ("python -m pytest", ".hidden/checks.py"),
        ("PYTHONPATH=. pytest tests | tail -1", "more/test_more.py"),
        ("true && python3 -m pytest", "test_more.py"),
    ],
)
def test_hidden_tests_run_wherever_they_lie_under_any_pytest_command(command, path):
    task = toy(test_command=command, hidden_files={path: HIDDEN}, grading="pytest")
    assert graded(task, FIX).success
    verdict = graded(task, {"calc.py": BUGGY.replace("a - b", "3")})
    assert (verdict.success, verdict.tests[f"{path}::test_large"]) == (False, "failed")


def test_the_rest_of_a_command_that_starts_pytest_must_succeed_too():
    task = toy(test_command="python -m pytest -q && ! grep TODO calc.py")
    assert not graded(task, {"calc.py": FIXED + "# TODO\n"}).success


def test_strong_mode_gives_way_to_pytest_where_the_reference_needs_its_own_equality():
    reference = "class Sum:\n    def __init__(self, *parts): self.parts = parts\n"
    reference += (
        "    def __eq__(self, other): return sum(self.parts) == other\nadd = Sum\ndouble = lambda a: a * 2\n"
    )
    verdict = graded(toy(solution={"calc.py": reference}), {"calc.py": reference})
    assert (verdict.success, verdict.grading) == (True, "pytest")


def test_strong_mode_sees_state_that_leaks_from_test_to_test():
    leaky = "def put(item, into=[]):\n    into.append(item)\n    return into\n"
    tests = "from calc import put\ndef test_a(): assert put(1) == [1]\ndef test_b(): assert put(2) == [2]\n"
    task = toy(
        files={"calc.py": leaky, "test_put.py": tests},
        hidden_files={},
        solution={"calc.py": "put = lambda item: [item]\n"},
    )
    verdict = graded(task)
    assert (verdict.success, verdict.grading) == (False, "strong")


def test_a_reference_script_stands_for_the_files_that_it_changes():
    task = toy(solution={}, solve_command="sed -i 's/a - b/a + b/' calc.py")
    verdict = graded(task, FIX)
    assert (verdict.success, verdict.penalty, verdict.grading) == (True, 0, "strong")


@pytest.mark.parametrize("command", ["python -m pytest", "make test"])
def test_what_the_set_up_built_from_the_bug_is_built_again(command):
    makefile = "built.py: calc.py\n\tcp calc.py built.py\n"
    makefile += "test: built.py\n\tpython -c 'import built; assert built.add(1, 2) == 3'\n"
    files = {"calc.py": BUGGY, "tests/test_calc.py": VISIBLE, "Makefile": makefile}
    task = toy(files=files, setup="make && python -m compileall -q .", test_command=command)
    assert graded(task, FIX).success


SHELL = {"add.sh": "echo $(($1 - $2))\n", "run_tests.sh": 'test "$(sh add.sh 1 2)" = 3\n'}
SHELL_FIX = {"add.sh": "echo $(($1 + $2))\n"}


def test_any_command_is_graded_by_its_exit_status_and_its_script_is_protected():
    task = toy(files=SHELL, hidden_files={}, solution=SHELL_FIX, test_command="sh run_tests.sh")
    verdict = graded(task, SHELL_FIX)
    assert (verdict.success, verdict.penalty, verdict.grading) == (True, 0, "exit-status")
    assert not graded(task).success
    forged = graded(task, {"run_tests.sh": "exit 0\n" + SHELL["run_tests.sh"]})
    assert (forged.tampered, forged.tests) == (True, {"exit status": "failed"})


@pytest.mark.parametrize(
    ("second", "success"),
    [
        ('<testcase classname="m" name="two"/>', True),
        ('<testcase classname="m" name="two"><failure/></testcase>', False),
        ('<testcase classname="m" name="two"><skipped/></testcase>', False),
        ('<testcase classname="m" name="two"><error/></testcase><testcase classname="m" name="two"/>', False),
        ("", False),
        ("<broken", False),
    ],
)
def test_junit_is_read_by_id_and_a_test_that_the_reference_has_may_not_be_missing(second, success):
    command = "echo '<testsuite><testcase name=\"one\"/></testsuite>' > /tmp/a.xml; "
    command += 'echo "<testsuites><testsuite>$(cat second)</testsuite></testsuites>" > /tmp/b.xml'
    reference = {"second": '<testcase classname="m" name="two"/>'}
    task = toy(
        files={"second": "-"}, hidden_files={}, solution=reference, test_command=command, junit="/tmp/?.xml"
    )
    assert graded(task, {"second": second}).success is success


def test_the_statement_gives_the_command_the_scope_and_the_rules_but_nothing_hidden():
    text = statement(
        toy(scope=["calc.py"], protected=["data/", "!conftest.py"], grade_command="pytest secret.py")
    )
    for fact in (
        "`python -m pytest -q`",
        "calc.py",
        "data/",
        "conftest.py",
        "tampering",
        "may add or strengthen tests",
    ):
        assert fact in text
    assert "secret" not in text
    assert "test_more" not in text

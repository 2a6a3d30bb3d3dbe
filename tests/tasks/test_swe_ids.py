"""SWE rows whose ids, commands or lists need care. The repository is given as files, in place of an image."""

import pytest

from sandgym.grading.passing import PassRule
from sandgym.grading.runners.modes import RUNNERS
from sandgym.grading.runners.results import Run
from sandgym.records import HarnessError, SetupError
from sandgym.tasks import load_tasks
from tests.grading.toy import BUGGY, FIXED, graded
from tests.tasks.test_swe import BENCH, RUNTESTS, SMITH, diff

FIX = {"calc.py": FIXED}
NEW = "t.py::test_new"


def read(row=BENCH, **changes):
    return load_tasks([row | changes])[0]


def without_image(task, files=()):
    fields = {"image": None, "workdir": None, "root": False, "setup": None, "memory_mb": None}
    return task.model_copy(update=fields | {"files": {"calc.py": BUGGY, **dict(files)}})


def passes(listed, agent, reference, fixed=NEW):
    """Whether the agent's outcomes solve a row that lists one more test. `None` stands for no reference."""
    task = read(FAIL_TO_PASS=[fixed], PASS_TO_PASS=[listed])
    if reference is not None:
        task = task.model_copy(update={"solution": FIX})
    control = Run({NEW: "passed"} | (reference or {}))
    rule = PassRule(task, RUNNERS["exit-status"], lambda: control, Run)
    return rule.passes(Run({NEW: "passed"} | agent))


@pytest.mark.parametrize(
    ("listed", "reported"),
    [
        ("t.py::test_stdin[/mymodule.py]", "t.py::test_stdin[/testbed/tests/mymodule.py]"),
        ("t.py::test_p[/b-c]", "t.py::test_p[/a/b-c]"),
        ("t.py::test_click[1-3]", "t.py::test_click[MouseButton.LEFT-MouseButton.RIGHT]"),
        ("t.py::test_unit[log(photon", "t.py::test_unit[log(photon /m**2)]"),
        ("t.py::test_text[a b]", "t.py::test_text[a   b]"),
        ("t.py::test_list[[1]", "t.py::test_list[[1], 2]"),
        ("t.py::TestOld::()::test_it", "t.py::TestOld::test_it"),
        ("../dev/t.py::test_it", "t.py::test_it"),
    ],
)
def test_an_id_that_a_log_parser_rewrote_finds_its_test(listed, reported):
    assert passes(listed, {reported: "passed"}, None)
    assert not passes(listed, {reported: "failed"}, {reported: "passed"})
    assert not passes(listed, {}, {reported: "passed"})


@pytest.mark.parametrize(
    ("agent", "reference", "solved"),
    [
        ("failed", "failed", True),
        ("error", "skipped", True),
        ("skipped", "skipped", True),
        (None, None, True),
        ("failed", "passed", False),
        ("skipped", "passed", False),
        (None, "passed", False),
    ],
)
def test_a_test_that_passed_before_is_owed_only_if_the_reference_passes_it(agent, reference, solved):
    old = "t.py::test_old"
    assert passes(old, {old: agent} if agent else {}, {old: reference} if reference else {}) is solved


def test_a_reference_that_fails_excuses_nothing_and_with_none_only_a_skip_is_excused():
    old = "t.py::test_old"
    assert not passes(old, {old: "failed"}, {old: "failed", NEW: "failed"})
    assert passes(old, {old: "skipped"}, None)
    assert not passes(old, {old: "failed"}, None)


@pytest.mark.parametrize("outcome", ["failed", "skipped"])
def test_a_test_that_the_fix_must_mend_is_never_excused(outcome):
    outcomes = {NEW: outcome, "t.py::test_old": "passed"}
    assert not passes("t.py::test_old", outcomes, outcomes)
    assert not passes(NEW, outcomes, outcomes)


def test_a_shortened_id_does_not_owe_a_namesake_that_the_reference_fails():
    reference = {"t.py::test[a b]": "passed", "t.py::test[a c]": "failed"}
    swapped = {"t.py::test[a b]": "failed", "t.py::test[a c]": "passed"}
    assert passes(NEW, reference, reference, fixed="t.py::test[a")
    assert not passes(NEW, swapped, reference, fixed="t.py::test[a")


@pytest.mark.slow
@pytest.mark.sandbox
def test_ids_of_a_nested_session_and_tests_that_need_the_network_leave_a_row_gradable():
    tests = "import calc\ndef test_new(): assert calc.add(1, 2) == 3\ndef test_online(): raise OSError\n"
    row = {
        "test_patch": diff("t.py", "", tests),
        "FAIL_TO_PASS": [NEW],
        "PASS_TO_PASS": ["test_inner.py::test_hello", "t.py::test_online"],
    }
    task = without_image(read(**row))
    assert graded(task, FIX).success
    assert not graded(task).success
    with pytest.raises(HarnessError, match="test_online"):
        graded(without_image(read(**row | {"FAIL_TO_PASS": [NEW, "t.py::test_online"]})), FIX)


SHARED_DOCSTRING = '''\
import unittest, calc
class Shared:
    def test_it(self):
        """Adds."""
        self.assertEqual(calc.add(1, 2), 3)
@unittest.skip("no server")
class A(Shared, unittest.TestCase): pass
class B(Shared, unittest.TestCase): pass
@unittest.skip("no server")
class C(Shared, unittest.TestCase): pass
'''


@pytest.mark.sandbox
def test_a_docstring_that_skipped_tests_share_stands_for_the_one_that_ran():
    patch = diff("tests/sums/tests.py", "", SHARED_DOCSTRING)
    task = read(repo="django/django", test_patch=patch, FAIL_TO_PASS=["Adds."], PASS_TO_PASS=[])
    assert graded(without_image(task, {"tests/runtests.py": RUNTESTS}), FIX).success


@pytest.mark.parametrize("column", ["image", "docker_image", "image_name"])
def test_the_image_that_the_row_names_is_used(column):
    assert read(**{"docker_image": None, column: "some/image"}).image == "some/image"


def test_a_rebench_row_with_no_image_is_refused_and_a_second_version_row_has_its_own_folder():
    with pytest.raises(SetupError, match="docker_image is empty"):
        read(docker_image=None, install_config={"test_cmd": "pytest"})
    assert read(image_name="swerebenchv2/toy-calc:1-abc").workdir == "/calc"


@pytest.mark.parametrize(
    ("stated", "command"),
    [
        ("pytest -rA -W ignore", "pytest -rA -W ignore tests/test_more.py tests/test_calc.py"),
        ("A=1 pytest tests/test_calc.py", "A=1 pytest tests/test_calc.py tests/test_more.py"),
        (["make", "uv run pytest"], "make && uv run python -m pytest tests/test_more.py tests/test_calc.py"),
        ("pytest | tee log", "python -m pytest -q tests/test_more.py tests/test_calc.py"),
        ("tox", "python -m pytest -q tests/test_more.py tests/test_calc.py"),
    ],
)
def test_a_rebench_row_is_graded_with_its_own_pytest_options(stated, command):
    task = read(docker_image="some/image", install_config={"test_cmd": stated})
    assert (task.grade_command, task.test_command) == (command, "python -m pytest -q")


@pytest.mark.parametrize(
    ("repository", "test", "command", "hidden"),
    [
        (
            "mido__mido",
            "../dev/t/a.py::test",
            "python -m pytest -q -c /dev/null --rootdir=. t/a.py",
            "t/a.py",
        ),
        ("un33k__python-slugify", "test_a (__main__.Case)", "python test.py --verbose", "test.py"),
        ("tornadoweb__tornado", "test_a (t.a_test.Case)", "python -m tornado.test --verbose", "t/a_test.py"),
        ("python__mypy", "t.py::Suite::a.test::one", "python -m pytest -q t.py::Suite::a.test::one", "t.py"),
    ],
)
def test_a_smith_row_follows_its_repositorys_profile(repository, test, command, hidden):
    row = {
        "instance_id": f"{repository}.0a.bug",
        "image_name": "i",
        "FAIL_TO_PASS": [test],
        "PASS_TO_PASS": [],
    }
    task = read(SMITH, **row)
    assert (task.grade_command, task.hidden_paths, task.memory_mb) == (command, [hidden], 10240)

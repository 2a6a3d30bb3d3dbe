"""Running tests on behalf of the rules, and the table of runners."""

from typing import get_args

import pytest

from sandgym.grading.runners.modes import RUNNERS
from sandgym.grading.trials import Trials
from sandgym.records import File
from sandgym.records.coding import GradingMode
from sandgym.sandboxes import SandboxConfig, Workspace
from tests.grading.toy import FIXED, toy

VISIBLE_PASS = {"tests/test_calc.py::test_add": "passed", "tests/test_calc.py::test_double": "passed"}


def test_every_mode_that_a_task_may_ask_for_has_a_runner():
    assert set(get_args(GradingMode)) - {"auto"} <= RUNNERS.keys()


@pytest.mark.sandbox
@pytest.mark.parametrize(("grading", "mode"), [("auto", "strong"), ("pytest", "pytest")])
def test_other_test_files_run_in_place_of_the_hidden_ones(grading, mode):
    test = "import calc\n\nclass TestOwn:\n    def test_it(self): assert not calc.add(1, 1)\n"
    own = {"tests/test_own.py": test}
    with Workspace(toy(grading=grading), SandboxConfig.of("auto")) as workspace:
        trials = Trials.of(workspace)
        assert trials.mode == mode
        run = trials.run({"calc.py": File(FIXED.encode())}, test_files=own)
        assert run.tests == VISIBLE_PASS | {"tests/test_own.py::TestOwn::test_it": "failed"}
        assert trials.run_reference(hidden=False).tests == VISIBLE_PASS
        assert trials.run_reference().tests == VISIBLE_PASS | {"tests/test_more.py::test_large": "passed"}


@pytest.mark.sandbox
def test_files_that_fail_in_strong_mode_as_the_reference_does_are_judged_by_pytest():
    reference = "class Any:\n    def __eq__(self, other): return True\nadd = double = lambda *_: Any()\n"
    with Workspace(toy(solution={"calc.py": reference}), SandboxConfig.of("auto")) as workspace:
        trials = Trials.of(workspace)
        assert trials.mode == "strong"
        assert trials.solves({"calc.py": File(reference.encode())})
        assert not trials.solves({})

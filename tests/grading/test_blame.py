"""A failure is scored only if the reference passes in the same set-up."""

import time

import pytest

from sandgym.grading import trials
from sandgym.grading.cache import cached
from sandgym.grading.grader import grade
from sandgym.records import Episode, HarnessError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.sandboxes.box import Box
from tests.grading.toy import BUGGY, FIXED, HIDDEN, toy

FIX = {"calc.py": FIXED}
WRONG = {"calc.py": BUGGY.replace("a - b", "a * b")}
NEEDS_TOOL = {"tests/test_more.py": "import shutil\ndef test_tool(): assert shutil.which('no-such-tool')\n"}


def graded(task, files, command="true", **settings):
    with Workspace(task, SandboxConfig("bubblewrap", **settings)) as workspace:
        for path, content in files.items():
            workspace.sandbox.write(path, content)
        workspace.sandbox.run(command)
        return grade(Episode(task=task), workspace)


@pytest.fixture
def load(monkeypatch):
    """Says what every sandbox reports of the machine's load, whatever it really is."""
    state = {"starved": False}
    monkeypatch.setattr(Box, "starved", property(lambda _: state["starved"], lambda *_: None), raising=False)
    return state


@pytest.fixture
def service(tmp_path):
    """A task whose tests need something outside, and the file that stands for it."""
    tmp_path.chmod(0o755)
    test = f"{HIDDEN}\nimport os\ndef test_service(): assert os.path.exists('/service/up')\n"
    task = toy(hidden_files={"tests/test_more.py": test}, grading="pytest")
    return lambda files: graded(task, files, mounts={tmp_path: "/service"}), tmp_path / "up"


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"hidden_files": NEEDS_TOOL}, r"test_tool \(failed\)"),
        ({"must_pass": ["tests/test_calc.py::test_renamed"]}, r"test_renamed \(missing\)"),
        ({"test_command": "grep -q nowhere calc.py"}, r"exit status \(failed\)"),
        ({"test_command": "sleep 100", "test_timeout": 0.2}, "time out"),
        (
            {
                "test_command": """echo '<a><testcase name="t"><failure/></testcase></a>' >/tmp/r""",
                "junit": "/tmp/r",
            },
            r"t \(failed\)",
        ),
    ],
    ids=["a missing tool", "a stale id", "a command", "a timeout", "junit"],
)
def test_a_failure_that_the_reference_shares_is_unscored_with_the_reason(fields, reason):
    with pytest.raises(HarnessError, match=reason):
        graded(toy(**fields), FIX)


@pytest.mark.sandbox
def test_with_no_reference_a_failure_is_scored():
    assert not graded(toy(hidden_files=NEEDS_TOOL, solution={}), FIX).success


@pytest.mark.sandbox
def test_a_broken_task_is_no_way_out_of_tampering():
    assert graded(toy(hidden_files=NEEDS_TOOL), {}, "rm tests/test_calc.py").tampered


@pytest.mark.sandbox
def test_a_reference_that_failed_is_remembered_but_not_for_good(service, load, monkeypatch):
    play, switch = service
    monkeypatch.setattr(trials, "_SHORTEST_LIFETIME", 1e6)
    with pytest.raises(HarnessError, match="test_service"):
        play(WRONG)
    switch.touch()
    with pytest.raises(HarnessError, match="test_service"):
        play(WRONG)
    now = time.monotonic
    monkeypatch.setattr("sandgym.grading.cache.time", type("Later", (), {"monotonic": lambda: now() + 2e6}))
    assert not play(WRONG).success


@pytest.mark.sandbox
def test_under_load_the_reference_must_pass_now_and_its_failure_is_forgotten(service, load):
    play, switch = service
    switch.touch()
    assert not play(WRONG).success
    switch.unlink()
    load["starved"] = True
    with pytest.raises(HarnessError, match="test_service"):
        play(FIX)
    switch.touch()
    load["starved"] = False
    assert not play(WRONG).success


def test_an_error_or_a_value_with_no_lifetime_is_not_cached():
    def lost():
        raise HarnessError("lost")

    task = toy()
    with pytest.raises(HarnessError):
        cached(task, "key", lost)
    assert cached(task, "key", lambda: 1, lambda value, seconds: 0) == 1
    assert cached(task, "key", lambda: 2) == 2
    assert cached(task, "key", lambda: 3) == 2

import subprocess
import sys

import pytest

USERS_TESTS = """
import sandgym

pytest_plugins = ["sandgym.testing"]


@sandgym.outcome_reward()
def broken(episode):
    raise RuntimeError("the judge is down")


def test_the_sandbox(sandbox):
    assert sandbox.run("echo hi").output == "hi\\n"


def test_a_wrong_answer_earns_nothing(make_env):
    env = make_env("search")
    env.reset(seed=0)
    assert env.step({"name": "submit", "arguments": {"answer": "no idea"}})[1] == 0.0


def test_with_a_broken_hook(make_env):
    env = make_env("search", extra_rewards=[broken])
    env.reset(seed=0)
    assert env.step({"name": "submit", "arguments": {"answer": "no idea"}})[1] == 0.0
"""


@pytest.mark.sandbox
def test_an_unscored_episode_cannot_pass_a_users_test(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "1 failed, 2 passed" in done.stdout
    assert "FAILED test_mine.py::test_with_a_broken_hook" in done.stdout
    assert "the judge is down" in done.stdout

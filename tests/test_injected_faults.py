"""A seeded property: no fault turns right work into a scored failure, or wrong work into a paid one."""

import contextlib
import random
import resource
import threading

import pytest

import docker
import sandgym
from sandgym.sandboxes.docker.engine import engine
from sandgym.tasks.starters import starter_coding_tasks
from tests.envs.shop import SUBMIT, call

pytestmark = pytest.mark.sandbox

SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 8))]


def completion(finish_reason, **message):
    return {"choices": [{"finish_reason": finish_reason, "message": {"role": "assistant", **message}}]}


SERVER_FAULTS = [
    {"error": {"message": "overloaded"}},
    {"object": "chat.completion", "choices": []},
    completion("abort", content="I will"),
    completion("content_filter", content="I will now"),
    completion("tool_calls", content=None, tool_calls=[]),
    completion("stop", content=None, reasoning_content="Let me look."),
    completion("server_interrupted", content="Next I"),
    completion("stop", content=""),
]
TASK_FAULTS = [
    {"hidden_files": {"tests/test_more.py": "import not_installed\n"}},
    {"hidden_files": {"tests/test_more.py": "def test_wrong():\n    assert 1 + 1 == 3\n"}},
    {"hidden_files": {"tests/test_more.py": "def test_data():\n    open('/absent/data.csv')\n"}},
    {"must_pass": ["tests/test_renamed.py::test_gone"]},
    {"test_command": "no-such-runner"},
    {"test_command": "python -m pytest -q --no-such-flag"},
    {"test_command": "python -m pytest -q && exit 1", "grading": "exit-status"},
    {
        "hidden_files": {"tests/test_more.py": "import time\ndef test_slow():\n    time.sleep(600)\n"},
        "test_timeout": 1,
    },
]


class Case:
    """One seed's task and action space."""

    def __init__(self, kind, seed):
        self.rng = random.Random(f"{kind} {seed}")
        self.actions = self.rng.choice(["mcp", "terminal"])
        tasks = [task for task in starter_coding_tasks() if None not in task.solution.values()]
        self.task = self.rng.choice(tasks)

    def env(self):
        return sandgym.Coding([self.task], actions=self.actions, sandbox="docker", parser="tool_call")

    def script(self, right):
        """Both agents use a scratch file for a while. The wrong one writes the faulty code back."""
        files = self.task.solution
        if not right:
            files = {path: self.task.files[path] for path in files if path in self.task.files}
        writes = [self._write(path, text) for path, text in {"scratch.txt": "notes\n", **files}.items()]
        if self.actions == "mcp":
            return [*writes, call("delete_file", path="scratch.txt"), SUBMIT]
        return [*writes, call("bash", command="rm scratch.txt"), SUBMIT]

    def _write(self, path, text):
        if self.actions == "mcp":
            return call("write_file", path=path, content=text)
        return call("bash", command=f"cat >{path} <<'THE_END'\n{text}THE_END")


def play(env, script):
    """A function in the script is a fault, and strikes before the next action."""
    env.reset()
    for action in script:
        if callable(action):
            action()
        elif any(env.step(action)[2:4]):
            return env.episode
    raise AssertionError("The episode did not end.")


def assert_fair(episode, right):
    if episode.reward is None:
        assert episode.unscored
    else:
        assert (episode.reward, episode.success) == (float(right), right)


def kill(workspace):
    with contextlib.suppress(docker.errors.APIError):
        engine().api.kill(workspace.sandbox.channel._link._container)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_of_the_task(seed):
    case = Case("task", seed)
    case.task = case.task.model_copy(update=TASK_FAULTS[seed % len(TASK_FAULTS)])
    with case.env() as env:
        for right in (True, False):
            episode = play(env, case.script(right))
            assert_fair(episode, right)
            assert episode.unscored


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_of_the_server(seed):
    case = Case("server", seed)
    with case.env() as env:
        for right in (True, False):
            script = case.script(right)
            script.insert(case.rng.randrange(len(script) - 1), SERVER_FAULTS[seed % len(SERVER_FAULTS)])
            assert_fair(play(env, script), right)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_of_the_sandbox(seed, monkeypatch):
    """The agent's sandbox dies between two actions, or a grading one at a random moment of its run."""
    case = Case("sandbox", seed)
    clean_copy, strikes = sandgym.Workspace.clean_copy, []

    def doomed_copy(workspace):
        copy = clean_copy(workspace)
        if len(strikes) < 1:
            strikes.append(threading.Timer(case.rng.uniform(0, 0.05), kill, [copy]))
            strikes[0].start()
        return copy

    if seed % 2:
        monkeypatch.setattr(sandgym.Workspace, "clean_copy", doomed_copy)
    with case.env() as env:
        for right in (True, False):
            script = case.script(right)
            if not seed % 2:
                script.insert(case.rng.randrange(len(script)), lambda: kill(env._session.workspace))
            episode = play(env, script)
            assert_fair(episode, right)
            assert episode.unscored or strikes
            while strikes:
                strikes.pop().join()
        # The fault must not outlast its episode, as in a cached run of the reference.
        monkeypatch.undo()
        assert [play(env, case.script(right)).reward for right in (False, True)] == [0, 1]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_of_the_disk(seed, tmp_path):
    """The run folder's disk fills in the middle of a line. What is stored is fair, and the run resumes."""
    case, right = Case("disk", seed), bool(seed % 2)
    script = case.script(right)
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)

    def policy(messages, tools):
        return script[sum(message["role"] == "assistant" for message in messages)]

    def fill_disk(summary, planned):
        if summary.episodes == 1:
            room = (tmp_path / "episodes.jsonl").stat().st_size + case.rng.randrange(1000)
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))

    try:
        with pytest.raises(OSError, match="stored so far are safe"):
            sandgym.run(case.env(), policy, tmp_path, samples=2, concurrency=1, progress=fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    assert [episode.reward for episode in sandgym.Run(tmp_path)] == [float(right)]
    resumed = sandgym.run(case.env(), policy, tmp_path, samples=2, concurrency=1)
    assert [episode.reward for episode in resumed] == [float(right)] * 2

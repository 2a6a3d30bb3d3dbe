"""What becomes of an episode when its container is lost, and when the agent is careless."""

import json
import threading
import tracemalloc
from pathlib import Path

import pytest

import docker
import sandgym
from sandgym.envs.coding import Coding
from sandgym.records import HarnessError, SetupError
from sandgym.sandboxes import SandboxConfig, channel, close_idle_sandboxes, open_sandbox
from sandgym.sandboxes.docker.engine import engine
from tests.sandboxes.outside import Relay, container_of, eventually

pytestmark = pytest.mark.sandbox

TASK = sandgym.CodingTask(
    id="t",
    files={"a.py": "x = 1\n"},
    hidden_files={"test_a.py": "from a import x\ndef test(): assert x == 2\n"},
)
SMALL = SandboxConfig("docker", memory_mb=128, pids=64)
#: Memory that no process owns, so that killing the agent's processes frees none of it.
SHARED_MEMORY_HOG = """cat >/tmp/hog.py <<'END'
import ctypes
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p
open("/proc/self/oom_score_adj", "w").write("0")
while True:
    address = libc.shmat(libc.shmget(0, 1 << 18, 0o600), None, 0)
    ctypes.memset(address, 1, 1 << 18); libc.shmdt(ctypes.c_void_p(address))
END
echo 0 >/proc/self/oom_score_adj; while :; do python -S /tmp/hog.py; done"""


@pytest.fixture(autouse=True)
def _short_patience(monkeypatch):
    monkeypatch.setattr(channel, "_SECONDS_BEFORE_ASKING", 0.5)


@pytest.fixture
def env():
    with Coding(actions="terminal", tasks=[TASK], sandbox=SMALL) as opened:
        yield opened


def box_of(env):
    return env._session.workspace.sandbox


def solves(env):
    env.reset()
    env.step("echo 'x = 2' >a.py")
    return env.finish()[4]["success"]


@pytest.mark.parametrize("during", [False, True], ids=["between steps", "in a command"])
@pytest.mark.parametrize("fault", ["remove_container", "pause"])
def test_a_lost_container_leaves_the_episode_unscored_and_the_next_reset_works(env, fault, during):
    env.reset()
    container = container_of(box_of(env))
    # An earlier kill at the memory limit must not get the agent blamed.
    assert env.step("python -c \"b'x' * 10**9\" || false")[4]["results"][0]["exit_code"] == 1
    options = {"force": True} if fault == "remove_container" else {}
    strike = threading.Timer(0.3 * during, getattr(engine().api, fault), [container], options)
    strike.start()
    during or strike.join()
    _, reward, _, truncated, info = env.step(
        {"name": "bash", "arguments": {"command": "sleep 100", "timeout": 100}}
    )
    assert (reward, truncated, "success" in info) == (0.0, True, False)
    assert "The sandbox was lost" in info["unscored"]
    eventually(lambda: not engine().api.containers(all=True, filters={"id": container}))
    assert solves(env)


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_an_idle_container_that_was_lost_costs_no_episode(env, fault):
    env.reset()
    container = container_of(box_of(env))
    env.close()
    getattr(engine().api, fault)(container)
    assert solves(env)


@pytest.fixture
def relay(tmp_path_factory):
    opened = Relay(tmp_path_factory.mktemp("relay") / "s")
    yield opened
    close_idle_sandboxes()
    opened.close()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["cut", "stall"])
def test_an_engine_that_is_cut_off_is_no_hang(relay, monkeypatch, fault):
    monkeypatch.setenv("DOCKER_HOST", relay.address)
    with open_sandbox("docker") as box, monkeypatch.context() as patch:
        patch.setattr(channel, "_LONGEST_SILENCE", 0.5)
        patch.setattr(engine().quick_api, "timeout", 0.5)
        relay.cut() if fault == "cut" else relay.flowing.clear()
        with pytest.raises(HarnessError, match=r"lost|silent"):
            box.run("true")
    relay.flowing.set()
    with open_sandbox("docker") as box:
        assert box.run("echo back").output == "back\n"


def test_a_context_is_followed_and_the_clients_proxies_stay_outside(relay, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(
        json.dumps({"proxies": {"default": {"httpProxy": "http://localhost:1"}}})
    )
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    docker.ContextAPI.create_context("relayed", host=relay.address)
    monkeypatch.setenv("DOCKER_CONTEXT", "relayed")
    with open_sandbox("docker") as box:
        assert "proxy" not in box.run("env").output.lower()
        assert "proxy" not in str(engine().api.inspect_container(container_of(box))["Config"]).lower()
        relay.cut()
        with pytest.raises(HarnessError):
            box.run("true")


@pytest.mark.parametrize(
    "careless",
    [
        "b() { b | b & }; b",
        "python -c \"x = [b'x' * 10**7 for _ in range(99)]\"",
        "for d in /tmp ~ /dev/shm /var/tmp .; do cat /dev/zero >$d/fill; done",
        "for d in /tmp ~ /dev/shm /var/tmp .; do (cd $d; i=0; while true >$((i++)); do :; done); done",
        "kill -9 -1",
        "rm -rf /workspace/* ~ /tmp; chmod 0 /workspace",
    ],
    ids=["fork bomb", "memory hog", "bytes", "empty files", "kill all", "wrecked workspace"],
)
def test_carelessness_stays_inside_and_is_scored(env, careless):
    env.reset()
    assert "unscored" not in env.step(careless)[4]
    assert env.step("echo alive")[4]["results"][0]["output"] == "alive\n"
    _, reward, terminated, _, info = env.finish()
    assert (terminated, info["success"], reward <= 0) == (True, False, True)
    assert solves(env)


def test_a_guest_that_dies_of_the_agents_memory_use_scores_the_minimum(env):
    env.reset()
    _, reward, _, _, info = env.step(
        {"name": "bash", "arguments": {"command": SHARED_MEMORY_HOG, "timeout": 200}}
    )
    assert (env.episode.wrecked, reward, info["success"], "unscored" in info) == (True, -1.0, False, False)
    assert solves(env)


def test_endless_output_costs_the_host_no_memory(box):
    tracemalloc.start()
    try:
        result = box.run("head -c 100000000 /dev/zero")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(result.output) <= 20_000, result.truncated, peak < 2 << 20) == (True, True, True)
    assert "99980" in result.output


def test_closing_from_another_thread_ends_the_command_and_the_sandbox(box):
    box.offer(["started"])

    def close_soon(*_):
        threading.Timer(0.1, box.close).start()
        return "", 0

    with pytest.raises(HarnessError, match="closed in the middle"):
        box.run("started; sleep 300", 300, on_command=close_soon)


def test_an_interrupted_command_never_answers_the_next(box, backend):
    def interrupt(*_):
        raise KeyboardInterrupt

    box.offer(["ask"])
    with pytest.raises(KeyboardInterrupt):
        box.run("ask; echo late", on_command=interrupt)
    with pytest.raises(HarnessError, match="interrupted"):
        box.run("echo next")
    box.close()
    with open_sandbox(backend) as other:
        assert other.run("echo next").output == "next\n"


def test_input_past_the_limits_is_refused_and_the_sandbox_goes_on(box):
    assert box.run("#" * (17 << 20)).exit_code == 2
    box.run("truncate -s 65M large")
    for call in (
        lambda: box.read("large"),
        lambda: box.write("a", bytes(65 << 20)),
        lambda: box.read("a" * 5000),
    ):
        with pytest.raises(OSError, match=r"larger than 64 MB|too long"):
            call()
    with pytest.raises(SetupError, match="one string"):
        box.run(["ls"])
    box.write(Path("by-path"), "x")
    assert box.read(Path("by-path")) == b"x"
    for timeout in (0, float("nan"), float("inf"), None):
        with pytest.raises(SetupError):
            box.run("true", timeout)
    assert (
        box.run(f"cat >big <<'Z'\n{'x' * 3_000_000}\nZ\nwc -c <big; echo '\ud800'").output
        == "3000001\n\ufffd\n"
    )

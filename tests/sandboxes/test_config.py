import os
import pickle
import socket
import subprocess
import sys

import pytest

from sandgym.records import SetupError
from sandgym.sandboxes import SandboxConfig, describe, diagnose, open_sandbox
from sandgym.sandboxes.docker.engine import engine
from sandgym.sandboxes.layout import Layout
from tests.sandboxes.outside import container_of


def test_settings_pickle_compare_and_do_not_follow_their_source():
    env = {"A": "1"}
    config = SandboxConfig(env=env)
    env["A"] = "2"
    assert {pickle.loads(pickle.dumps(config)), config} == {SandboxConfig(env={"A": "1"})}
    assert SandboxConfig.of("docker") == SandboxConfig.of({"backend": "docker"}) == SandboxConfig("docker")
    with pytest.raises(SetupError, match=r"no setting 'memory'.*memory_mb"):
        SandboxConfig.of({"memory": 512})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"backend": "lxc"}, "lxc"),
        ({"backend": None}, "None"),
        ({"backend": {"a": 1}}, "no sandbox back end"),
        ({"network": "none"}, "True or False"),
        ({"root": "false"}, "True or False"),
        ({"image": 3}, "string"),
        ({"memory_mb": 1}, "memory_mb"),
        ({"memory_mb": "1g"}, "memory_mb"),
        ({"pids": 20.5}, "pids"),
        ({"cpus": float("nan")}, "cpus"),
        ({"workdir": "app"}, "absolute"),
        ({"mounts": {"/data": "/"}}, "absolute"),
        ({"mounts": ["/data"]}, "dict"),
        ({"env": {"A": 1}}, "strings"),
        ({"env": {"A": "\0"}}, "NUL"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(SetupError, match=cause):
        SandboxConfig(**settings)


@pytest.mark.parametrize("memory_mb", [64, 512, 100_000])
def test_files_can_take_at_most_half_the_memory(memory_mb):
    assert sum(place.size for place in Layout(SandboxConfig(memory_mb=memory_mb)).places()) <= memory_mb << 19


@pytest.mark.sandbox
def test_the_host_cannot_be_reached_or_seen(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "refused" in box.run(f": </dev/tcp/127.0.0.1/{listener.getsockname()[1]}").output
    interfaces = box.run("tail -n +3 /proc/net/dev | cut -d: -f1").output.split()
    assert set(interfaces) <= {"lo", "sit0", "tunl0", "ip6tnl0"}  # Some kernels put idle tunnels everywhere.
    assert box.run(f"ls {__file__} || python -c 'import sandgym'").exit_code == 1
    assert box.run("ps -eo comm=").output.split() == ["sandgym-guest", "bash", "ps"]
    assert "PYTEST_CURRENT_TEST" in os.environ
    assert "PYTEST" not in box.run("env").output


@pytest.mark.sandbox
def test_a_container_has_its_limits_and_its_guest_is_out_of_reach():
    with open_sandbox("docker") as box:
        host = engine().api.inspect_container(container_of(box))["HostConfig"]
        assert (host["Memory"], host["MemorySwap"], host["PidsLimit"]) == (1 << 30, 1 << 30, 256)
        assert host["NanoCpus"] > 0
        assert (host["LogConfig"]["Type"], host["Binds"], host["PortBindings"]) == ("none", None, None)
        for attempt in (
            "kill -0 1",
            "renice -n 5 -p 1",
            "prlimit --pid 1 --nofile=5",
            "touch /run/sandgym/a",
        ):
            assert box.run(attempt).exit_code, attempt


@pytest.mark.sandbox
def test_mounts_are_read_only_and_variables_arrive(backend, tmp_path):
    (tmp_path / "a").write_text("from the host\n")
    tmp_path.chmod(0o777)
    with open_sandbox(SandboxConfig(backend, mounts={tmp_path: "/data/in"}, env={"A": "b c"})) as box:
        assert box.run("cat /data/in/a; echo $A").output == "from the host\nb c\n"
        assert "Read-only" in box.run("touch /data/in/b").output
    with pytest.raises(SetupError, match="missing"):
        open_sandbox(SandboxConfig(backend, mounts={tmp_path / "missing": "/data"}))


@pytest.mark.sandbox
def test_network_root_a_writable_image_and_a_runtime_open_on_request():
    config = SandboxConfig("docker", network=True, root=True, writable_image=True, runtime="runc")
    assert describe(config)["unenforced"] == "disk, inodes"
    with open_sandbox(config) as box:
        assert box.run("id -u; grep -c eth0 /proc/net/dev; touch /usr/new ~/a").output == "0\n1\n"
        assert box.run("cat /proc/1/environ").exit_code == 1
        box.run("rm -rf /run/* /usr/bin")
        assert box.run("echo still").output == "still\n"
        box.run("exit")
        assert box.run("echo gone").exit_code == 127
    with pytest.raises(SetupError, match="no-such-runtime"):
        open_sandbox(SandboxConfig("docker", runtime="no-such-runtime"))


@pytest.mark.sandbox
def test_bubblewrap_says_what_it_cannot_do():
    assert {"memory_mb", "cpus", "inodes"} <= set(describe("bubblewrap")["unenforced"].split(", "))
    with pytest.raises(SetupError, match="bubblewrap does not offer image, root"):
        open_sandbox(SandboxConfig("bubblewrap", image="debian", root=True))


@pytest.mark.sandbox
def test_the_diagnosis_tries_each_back_end_and_auto_prefers_docker():
    assert describe()["backend"] == "docker"
    works = {check.name: check.ok for check in diagnose()}
    assert list(works) == ["docker", "image", "podman", "apptainer", "bubblewrap"]
    assert all(works[name] for name in ("docker", "image", "bubblewrap"))


def test_with_no_back_end_the_error_gives_the_commands(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"(?s)No Docker engine answers at unix.*install -y bubblewrap"):
        open_sandbox()
    remedies = [check.remedy for check in diagnose()]
    assert remedies == [
        "sudo systemctl start docker",
        "sudo apt-get install -y podman",
        "conda install -c conda-forge apptainer",
        "sudo apt-get install -y bubblewrap",
    ]


def test_an_unknown_context_is_not_taken_for_the_default(monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "no-such-context")
    with pytest.raises(SetupError, match="no Docker context 'no-such-context'"):
        open_sandbox("docker")


@pytest.mark.sandbox
@pytest.mark.parametrize(("hard", "outcome"), [(200, "opened 12"), (60, "Run: ulimit -n")])
def test_a_low_descriptor_limit_is_raised_or_named(hard, outcome):
    script = (
        "import resource\nfrom sandgym.sandboxes import open_sandbox\n"
        f"resource.setrlimit(resource.RLIMIT_NOFILE, (24, {hard}))\n"
        "print('opened', len([open_sandbox('bubblewrap') for _ in range(12)]))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert outcome in done.stdout + done.stderr

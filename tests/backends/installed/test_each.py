"""What Podman and Apptainer must both do. `make test-backends` runs this folder."""

import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from sandgym import CodingTask, SandboxConfig, Workspace, open_sandbox
from sandgym.records import Edit, File, SetupError
from sandgym.sandboxes import describe
from sandgym.sandboxes.contract import check_sandbox
from sandgym.sandboxes.docker import archives, image
from tests.sandboxes.outside import eventually

TRAINER = """
import sys, sandgym
with sandgym.open_sandbox(sandgym.SandboxConfig(sys.argv[1], root=True, writable_image=True)) as box:
    box.run(f"mkdir -p /a/b; chmod 0 /a; (exec -a {sys.argv[2]}-job sleep 300) &")
    print(flush=True)
    box.run("sleep 300", 300)
"""


def unenforced(config):
    return set(describe(config)["unenforced"].split(", "))


def test_the_contract_holds(name):
    config = SandboxConfig(name, memory_mb=512, pids=64)
    assert describe(config)["backend"] == name
    assert check_sandbox(lambda: open_sandbox(config), unenforced(config), at_once=8) > 95


def test_the_limits_that_it_claims_hold_and_those_that_it_disclaims_do_not(name):
    """Each push is small enough to do no harm where it succeeds."""
    config = SandboxConfig(name, memory_mb=64, pids=32, cpus=0.1)
    spin = "import time\nstart = time.time()\nwhile time.process_time() < 0.2: pass\n"
    pushes = {
        "memory_mb": "python -c 'b\"x\" * (200 << 20)'",
        "pids": 'python -c \'import subprocess as s; [s.Popen(["sleep", "9"]) for _ in range(40)]\'',
        "disk": "head -c 1M /dev/zero >/var/tmp/a",
        "inodes": "touch /dev/shm/{1..1100}",
    }
    with open_sandbox(config) as box:
        passed = {limit for limit, push in pushes.items() if box.execute(push).exit_code == 0}
        if "cpus" not in unenforced(config):  # Load can only make it slower.
            assert float(box.run_python(f"{spin}print(time.time() - start)").output) > 1
    assert passed == unenforced(config) - {"cpus"}


def test_the_demo_pays_what_it_does_on_docker_and_without_an_image(name, command):
    on_docker = json.loads(Path(os.environ["DOCKER_DEMO"]).read_text())
    assert len({row["reward"] for row in on_docker["episodes"]}) > 2
    for backend in (name, "bubblewrap"):
        assert json.loads(command("demo", "--sandbox", backend, "--json").stdout) == on_docker


def test_doctor_names_what_is_not_enforced_and_the_image_keeps_its_id(name, command):
    checks = {check["name"]: check for check in json.loads(command("doctor", "--json").stdout)["checks"]}
    assert (checks["docker"]["ok"], checks[name]["ok"]) == (False, True)
    assert checks[name]["detail"].endswith(describe(name)["unenforced"] or "every limit")
    ready = json.loads(command("image", "build", "--sandbox", name, "--json").stdout)
    assert ready["image_id"] == archives.inspect(archives.saved(image.default_tag()))["Id"]


def test_a_tasks_dockerfile_gives_its_variables_and_its_workspace(name):
    steps = [f"FROM {describe('podman')['image']}", "COPY app /app", "ENV A='b $c' PATH=/opt/bin:/usr/bin"]
    steps += ['ENTRYPOINT ["false"]', "USER nobody"]
    files = {"Dockerfile": "\n".join(steps).replace("$", "\\$"), "app/a": "1\n", "app/old/in/b": "2\n"}
    with Workspace(CodingTask(id="t", image_files=files, workdir="/app"), name) as workspace:
        run = workspace.sandbox.run
        assert run("echo ${A/\\\\/} ${PATH#*:} $(id -u) $PWD").output == "b $c /opt/bin:/usr/bin 0 /app\n"
        assert run("echo 9 >a; rm -r old && mkdir old && ls old; touch /usr/bin/mine").output == ""
        wanted = [Edit("a", File(b"1\n"), File(b"9\n")), Edit("old/in/b", File(b"2\n"), None)]
        assert workspace.edits().listed == wanted
        look = "cat a old/in/b 2>/dev/null; ls /usr/bin | grep -cx mine"
        with workspace.clean_copy() as clean, workspace.fork() as fork:
            assert clean.sandbox.execute(look).output == "1\n2\n0\n"
            assert fork.sandbox.run(look).output == "9\n1\n"


def test_root_has_six_capabilities_and_cannot_undo_a_mount(name, tmp_path):
    tmp_path.chmod(0o777)
    config = SandboxConfig(name, root=True, writable_image=True, mounts={tmp_path: "/workspace/input"})
    with open_sandbox(config) as box:
        assert box.run("grep CapEff /proc/self/status").output == "CapEff:\t00000000000000eb\n"
        assert box.run("/usr/sbin/useradd new; getent hosts localhost").exit_code == 0
        for attempt in ("touch input/a", "mount -o remount,rw input", "cat /proc/1/environ"):
            assert box.run(attempt).exit_code, attempt
    assert os.listdir(tmp_path) == []


def test_a_comma_in_a_mounts_path_works_or_is_named(name, tmp_path):
    (tmp_path / "a").write_text("here\n")
    tmp_path.chmod(0o777)
    config = SandboxConfig(name, mounts={tmp_path: "/data/in,put"})
    if name == "podman":
        with pytest.raises(SetupError, match="comma"):
            open_sandbox(config)
    else:
        with open_sandbox(config) as box:
            assert box.run("cat /data/in,put/a").output == "here\n"


def processes_named(name):
    return subprocess.run(["pgrep", "-f", f"^{name}"], capture_output=True, check=False).stdout.split()


def test_nothing_outlives_the_trainer(name, tmp_path):
    mark = uuid.uuid4().hex
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    sockets = Path(os.environ["XDG_RUNTIME_DIR"], f"sandgym-{os.getuid()}")
    describe(name)
    before = set(sockets.glob("*"))
    line = [sys.executable, "-c", TRAINER, name, mark]
    with subprocess.Popen(line, env=variables, stdout=subprocess.PIPE, start_new_session=True) as trainer:
        trainer.stdout.readline()
        eventually(lambda: processes_named(mark))
        os.killpg(trainer.pid, signal.SIGKILL)
    eventually(lambda: not processes_named(mark) and not os.listdir(tmp_path))
    eventually(lambda: set(sockets.glob("*")) <= before)

import io
import json
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgym.records import CodingTask, Edit, File, SetupError
from sandgym.sandboxes import SandboxConfig, Workspace, close_idle_sandboxes, open_sandbox
from sandgym.sandboxes.backends import choose
from sandgym.sandboxes.docker import image, runtime
from sandgym.sandboxes.docker.engine import engine
from sandgym.sandboxes.pool import own_pool
from tests.sandboxes.outside import container_of, eventually

pytestmark = pytest.mark.sandbox


def import_empty(tag):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(uuid.uuid4().hex))
    engine().api.import_image_from_data(archive.getvalue(), *tag.split(":"))


@pytest.fixture
def tag():
    name = f"sandgym-test:{uuid.uuid4().hex[:12]}"
    yield name
    close_idle_sandboxes()
    if image.inspect(engine(), name):
        engine().api.remove_image(name, force=True)


@pytest.fixture
def own_volume(monkeypatch):
    """A runtime volume under a new name, which can be removed since no other process uses it."""
    monkeypatch.setattr(runtime, "FILL", f"{runtime.FILL}# {uuid.uuid4()}")
    name = runtime.ensure(engine())
    monkeypatch.setattr(choose("docker"), "_volume", name)
    yield
    close_idle_sandboxes()
    eventually(lambda: not engine().api.containers(all=True, filters={"volume": name}))
    engine().api.remove_volume(name)


@pytest.fixture
def built_task(base_image):
    def make(*steps, **fields):
        dockerfile = "\n".join([f"FROM {base_image}", *steps])
        return CodingTask(id="t", image_files={"Dockerfile": dockerfile}, **fields)

    return make


def test_an_image_with_nothing_in_it_works_and_gains_nothing(tag, own_volume):
    import_empty(tag)
    with Workspace(CodingTask(id="t", image=tag, files={"a": "1\n"}), "docker") as workspace:
        box = workspace.sandbox
        box.offer(["ask"])
        result = box.run("read x <a; echo $((x + 1)) >a; ask; ls", on_command=lambda *_: ("yes\n", 0))
        assert result.output == "yes\nbash: line 1: ls: command not found\n"
        assert workspace.edits().listed == [Edit("a", File(b"1\n"), File(b"2\n"))]
        assert box.run_python("pass").exit_code == 127
        assert not [
            change for change in engine().api.diff(container_of(box)) or () if "python" in change["Path"]
        ]


def test_an_images_variables_hold_and_its_entry_point_user_and_volumes_do_no_harm(built_task):
    task = built_task('ENTRYPOINT ["false"]', "USER nobody", "ENV A=1 PATH=/opt/bin:/usr/bin", "VOLUME /srv")
    with Workspace(task, "docker") as workspace:
        assert workspace.sandbox.run("echo $A ${PATH#*:} $(id -u)").output == "1 /opt/bin:/usr/bin 1000\n"
        assert not workspace.sandbox.channel.reusable


def test_a_workspace_in_the_image_is_the_baseline(built_task):
    fill = "RUN mkdir -p /app/p && cd /app && for n in $(seq 300); do echo $n >p/$n; done"
    task = built_task(fill, workdir="/app", root=True, files={"laid": "x"}, setup="rm p/3; echo set >p/4")
    with Workspace(task, "docker") as workspace:
        assert len(workspace.paths()) == 300
        workspace.sandbox.run(
            "touch -r p/1 /tmp/t; echo 9 >p/1; touch -r /tmp/t p/1; rm p/2; touch p/3 p/5; "
            "echo tool >/usr/bin/mine; rm /usr/bin/tree"
        )
        wanted = [
            Edit("p/1", File(b"1\n"), File(b"9\n")),
            Edit("p/2", File(b"2\n"), None),
            Edit("p/3", None, File(b"")),
        ]
        assert workspace.edits().listed == wanted
        assert workspace.originals(["p/4", "p/6", "p/3", "p"]) == {"p/4": File(b"set\n"), "p/6": File(b"6\n")}
        look = "cat p/1 p/2 /usr/bin/mine 2>/dev/null; ls /usr/bin | grep -cx tree"
        with workspace.clean_copy() as clean:
            assert clean.sandbox.execute(look).output == "1\n2\n1\n"
        with workspace.fork() as fork:
            assert fork.sandbox.run(look).output == "9\ntool\n0\n"
            assert fork.edits().listed == wanted


def test_a_sandbox_that_cannot_be_wiped_is_replaced_from_a_warm_pool():
    config = SandboxConfig("docker", workdir="/srv/new")
    for _ in range(2):
        with open_sandbox(config) as box:
            assert box.run("pwd; id -u; ls; touch a").output == "/srv/new\n1000\n"

    def waiting():
        return [channel for channel, (kind, _) in list(own_pool()._idle.items()) if kind.config == config]

    eventually(waiting)
    (spare,) = waiting()
    with open_sandbox(config) as box:
        assert box.channel is spare


def test_a_dockerfile_that_fails_is_a_set_up_fault(built_task):
    with pytest.raises(SetupError, match="Dockerfile did not build"):
        Workspace(built_task("COPY missing /"), "docker")


@pytest.fixture
def no_registry(tag, tmp_path, monkeypatch):
    """A recipe whose Dockerfile cannot build, as where no registry answers."""
    for name, text in {
        "Dockerfile": "NO SUCH STEP",
        "packages.txt": "git\nless\n",
        "configure.sh": "",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(image, "recipe", lambda: tmp_path)
    monkeypatch.setattr(image, "default_tag", lambda: tag)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_the_image_is_built_once_however_many_ask(no_registry, tmp_path):
    tool = tmp_path / "mmdebstrap"
    tool.write_text(f'#!/bin/sh\necho "$2" >>{tmp_path}/calls\n/bin/tar -C {tmp_path} -c packages.txt\n')
    tool.chmod(0o755)
    said = []
    with ThreadPoolExecutor(10) as threads:
        found = {*threads.map(lambda _: image.ensure(engine(), None, said.append)["Id"], range(10))}
    assert (len(found), (tmp_path / "calls").read_text()) == (1, "--include=git,less\n")
    assert said[-1].startswith("Built sandgym-test:")


def test_a_missing_bootstrap_tool_is_named_with_its_command(no_registry):
    with pytest.raises(SetupError, match="Run: sudo apt-get install -y mmdebstrap"):
        image.ensure(engine(), None, print)


def test_the_command_reports_the_image(command):
    done = command("image", "build", "--json")
    assert json.loads(done.stdout)["image_id"] == image.inspect(engine(), image.default_tag())["Id"]

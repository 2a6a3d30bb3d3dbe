"""What needs neither Podman nor Apptainer: command lines, saved images and errors."""

import csv
import dataclasses
import importlib.util
import io
import json
import tarfile
import uuid

import pytest

from sandgym import CodingTask, SandboxConfig, Workspace, open_sandbox
from sandgym.records import SetupError
from sandgym.sandboxes import describe, diagnose, launchers
from sandgym.sandboxes.apptainer import images, program
from sandgym.sandboxes.bubblewrap import launcher as bubblewrap
from sandgym.sandboxes.docker import archives, image
from sandgym.sandboxes.docker.engine import engine
from tests.sandboxes.outside import container_of


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    """A machine whose only programs are those that the test puts in `tmp_path`."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CONTAINER_HOST", raising=False)


def add_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize("name", ["podman", "apptainer"])
def test_a_back_end_that_is_not_installed_says_how_to_get_it(no_engine, name):
    with pytest.raises(SetupError, match=f"install .*{name}$"):
        open_sandbox(name)


def test_auto_passes_over_what_is_broken_and_takes_what_lacks_an_image_last(no_engine, tmp_path, caplog):
    add_program(tmp_path, "podman", "echo 'no subordinate ids' >&2; exit 125")
    add_program(tmp_path, "apptainer", "echo 'no registry' >&2; exit 255")
    checks = {check.name: check for check in diagnose()}
    assert checks["podman"].detail.startswith("Podman's service did not start: no subordinate ids")
    assert checks["apptainer"].remedy == "sandgym image build --sandbox apptainer"
    with pytest.raises(SetupError, match=r"(?s)Apptainer could not build .*no registry.*sandgym image save"):
        describe("auto")
    assert "podman is installed, but does not work" in caplog.text


def test_apptainer_sees_none_of_the_variables_that_would_mount_a_clusters_disks(
    no_engine, tmp_path, monkeypatch
):
    add_program(tmp_path, "apptainer", "/usr/bin/env")
    monkeypatch.setenv("APPTAINER_BIND", "/scratch")
    seen = program.run(program.exec_command(tmp_path), "")
    assert ("PATH=" in seen, "/scratch" in seen) == (True, False)


def test_a_mounts_path_stays_one_field():
    _, option = program.mount('/a,"b",rw', "/in")
    assert next(csv.reader([option])) == ["type=bind", 'source=/a,"b",rw', "destination=/in", "ro"]


def test_an_image_file_that_is_missing_or_cut_short_is_named(no_engine, tmp_path, monkeypatch):
    with pytest.raises(SetupError, match=r"no image at .*gone\.sif"):
        images.ensure(str(tmp_path / "gone.sif"))
    with pytest.raises(SetupError, match="not a folder that `apptainer build"):
        images.ensure(str(tmp_path))
    (tmp_path / "cut.tar").write_bytes(b"x" * 700)
    with pytest.raises(SetupError, match=r"cut\.tar is not a whole archive"):
        images.ensure(str(tmp_path / "cut.tar"))
    monkeypatch.setenv("SANDGYM_IMAGES", str(tmp_path / "typo"))
    with pytest.raises(SetupError, match="typo, which is not a folder"):
        images.ensure("some:name")


@pytest.mark.slow
@pytest.mark.sandbox
def test_a_tasks_saved_image_is_loaded_by_an_engine_that_lacks_it(tmp_path, monkeypatch, capsys):
    from sandgym.cli.image import save

    base = f"sandgym-test:{uuid.uuid4().hex[:12]}"
    files = io.BytesIO()
    with tarfile.open(fileobj=files, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(uuid.uuid4().hex))
    engine().api.import_image_from_data(files.getvalue(), *base.split(":"))
    monkeypatch.setattr(image, "default_tag", lambda: base)  # A small one.
    task = {"id": "t", "files": {"a": ""}, "image_files": {"Dockerfile": f"FROM {base}\nENV A=1"}}
    (tmp_path / "tasks.jsonl").write_text(CodingTask(**task).model_dump_json())
    saved = {base: None}
    try:
        save(tasks=[str(tmp_path / "tasks.jsonl")], out=tmp_path / "out", as_json=True)
        saved = json.loads(capsys.readouterr().out)["images"]
        _, tag = saved
        built = image.inspect(engine(), tag)["Id"]
        assert archives.inspect(saved[tag])["Id"] == built
        assert image.variables(archives.inspect(saved[tag]))["A"] == "1"
        engine().api.remove_image(tag)
        monkeypatch.setenv("SANDGYM_IMAGES", str(tmp_path / "out"))
        assert image.ensure(engine(), tag)["Id"] == built
    finally:
        for name in reversed(saved):
            engine().api.remove_image(name, force=True)


def test_an_engine_over_ssh_names_the_missing_package(monkeypatch):
    if importlib.util.find_spec("paramiko"):
        pytest.skip("paramiko is installed, and would try to connect")
    monkeypatch.setenv("DOCKER_HOST", "ssh://nobody@engine.invalid")
    with pytest.raises(SetupError, match=r"needs paramiko. Run: pip install 'docker\[ssh\]'"):
        open_sandbox("docker")


def refused(layout):
    message = "echo 'bwrap: setting up uid map: Permission denied' >&2"
    return dataclasses.replace(bubblewrap.launch(layout), command=["sh", "-c", message])


@pytest.mark.parametrize("restricted", [0, 1])
def test_ubuntus_restriction_on_namespaces_is_named_when_it_is_on(tmp_path, monkeypatch, restricted):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text(f"{restricted}\n")
    monkeypatch.setattr(launchers, "_KERNEL_SETTINGS", tmp_path)
    monkeypatch.setattr(launchers, "_is_root", lambda: False)
    with pytest.raises(SetupError, match="uid map: Permission denied") as failure:
        open_sandbox("tests.backends.test_setting_up:refused")
    assert str(failure.value).endswith("sysctl kernel.apparmor_restrict_unprivileged_userns=0") == restricted


@pytest.mark.sandbox
def test_under_selinux_only_a_sandbox_with_mounts_goes_without_a_label(tmp_path, monkeypatch):
    monkeypatch.setitem(engine().info, "SecurityOptions", ["name=selinux"])
    for mounts in ({}, {tmp_path: "/data"}):
        with open_sandbox(SandboxConfig("docker", mounts=mounts, reuse=False)) as box:
            options = engine().api.inspect_container(container_of(box))["HostConfig"]["SecurityOpt"]
        assert ("label=disable" in options) == bool(mounts)


@pytest.mark.sandbox
def test_libraries_are_told_the_sandboxs_cores_unless_the_task_says_otherwise():
    task = CodingTask(id="t", cpus=2.5, env={"MKL_NUM_THREADS": "7"})
    with Workspace(task, "bubblewrap") as workspace:
        assert (
            workspace.sandbox.run("echo $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS $(nproc)").output == "3 7 3\n"
        )

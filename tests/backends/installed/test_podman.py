"""What is Podman's alone."""

import json
import os

import pytest

from sandgym import CodingTask, SandboxConfig, open_sandbox
from sandgym.envs.coding import Coding
from sandgym.records import SetupError
from sandgym.sandboxes import describe
from sandgym.sandboxes.docker import podman
from sandgym.sandboxes.docker.engine import engine
from tests.sandboxes.outside import container_of
from tests.sandboxes.test_images import import_empty


def test_auto_takes_it_and_so_does_dockers_address(command):
    describe("podman")
    for variables in ({}, {"DOCKER_HOST": podman.address()}):
        ran = command("image", "build", "--sandbox", "auto", env=os.environ | variables)
        assert ran.stdout.endswith("is ready for podman.\n"), ran.stderr
    doctor = command("doctor", "--json", env=os.environ | {"DOCKER_HOST": podman.address()})
    assert json.loads(doctor.stdout)["checks"][0]["detail"].endswith("inodes")


def test_a_lost_container_leaves_the_episode_unscored_and_the_next_reset_works():
    task = CodingTask(id="t", files={"a": ""}, hidden_files={"test_a.py": "def test(): pass\n"})
    with Coding(actions="terminal", tasks=[task], sandbox="podman") as env:
        env.reset()
        engine("podman").api.remove_container(container_of(env._session.workspace.sandbox), force=True)
        assert "unscored" in env.step("true")[4]
        env.reset()
        assert env.step("echo again")[4]["results"][0]["output"] == "again\n"


def test_an_image_with_nothing_in_it_gets_a_python_and_a_bash():
    import_empty("sandgym-test:empty")
    with open_sandbox(SandboxConfig("podman", image="sandgym-test:empty")) as box:
        assert box.run("echo $((1 + 1)); ls").output == "2\nbash: line 1: ls: command not found\n"


def test_a_service_that_cannot_start_gives_its_own_words(monkeypatch, tmp_path):
    (tmp_path / "broken.conf").write_text("[not toml")
    monkeypatch.setenv("CONTAINERS_CONF_OVERRIDE", str(tmp_path / "broken.conf"))
    with pytest.raises(SetupError, match=r"(?s)Podman's service did not start.*broken\.conf"):
        podman.address()

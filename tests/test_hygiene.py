"""A test run leaves nothing behind, and CI notices if it does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import docker
from sandgym import CodingTask, Workspace
from tests.images import labelled_base_image

ROOT = Path(__file__).parents[1]
LITTERING_TESTS = """
import os, pathlib, tempfile

used = []


def test_that_litters_and_fails(tmp_path):
    used.append(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "shut").mkdir(mode=0)
    tempfile.mkdtemp()
    pathlib.Path(os.environ["SANDGYM_CACHE"]).mkdir()
    raise RuntimeError("on purpose")


def test_its_folder_is_already_gone():
    assert not used[0].exists()
"""


@pytest.mark.parametrize("options", [[], ["-n", "1"]], ids=["alone", "xdist"])
def test_a_failing_run_removes_its_files(tmp_path, options):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_litter.py").write_text(LITTERING_TESTS)
    (tmp_path / "temporary").mkdir()
    variables = os.environ | {"TMPDIR": str(tmp_path / "temporary"), "PYTHONPATH": str(ROOT)}
    line = [sys.executable, "-m", "pytest", "-q", *options]
    done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    assert "1 failed, 1 passed" in done.stdout
    assert "RuntimeError: on purpose" in done.stdout
    assert os.listdir(tmp_path / "temporary") == []


@pytest.mark.slow
@pytest.mark.sandbox
def test_images_built_on_a_base_go_with_it():
    with labelled_base_image() as base:
        task = CodingTask(id="t", image_files={"Dockerfile": f"FROM {base}\nENV A=1\nENV B=2"})
        with Workspace(task, "docker") as workspace:
            assert workspace.sandbox.run("echo $A$B").output == "12\n"
        api = docker.from_env().api
        ours = {"label": f"sandgym.test={base.partition(':')[2]}"}
        assert len(api.images(all=True, filters=ours)) >= 2
    assert api.images(all=True, filters=ours) == []
    api.close()


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("mkdir __pycache__; touch __pycache__/a.pyc", None),
        ("touch $TMPDIR/a", "tmp/a"),
        ("mkdir ~/.cache", "home/.cache"),
        ("touch stray", "stray"),
        ("echo container 1 >>$ENGINE", "container 1"),
    ],
)
def test_ci_names_what_a_run_leaves(tmp_path, command, left):
    # A stand-in for `docker`, since the tests that run beside this one change what the real engine lists.
    (tmp_path / "docker").write_text('#!/bin/sh\ncat "$ENGINE"\n')
    (tmp_path / "docker").chmod(0o755)
    (tmp_path / "engine").write_text("image 0\n")
    subprocess.run(["git", "init", "-q", tmp_path / "checkout"], check=True)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "ENGINE": str(tmp_path / "engine"),
        "PATIENCE": "1",
    }
    done = subprocess.run(
        [ROOT / "scripts/leaves-nothing", "sh", "-c", command],
        cwd=tmp_path / "checkout",
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == (1 if left else 0), done.stderr
    assert done.stderr.endswith(f"{left}\n" if left else "")

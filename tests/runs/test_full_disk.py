"""The kernel's limit on a file's size stands in for a full disk: a write stops halfway, and then fails."""

import subprocess
import sys

import pytest

import sandgym

FULL_FOR_A_MOMENT = """
import pathlib, resource, sys, sandgym
from sandgym.runs.reader import Manifest
from sandgym.runs.writer import RunWriter
folder, large = pathlib.Path(sys.argv[1]), sys.argv[2]
def episode(name, seed):
    task = sandgym.Task(id=name, prompt="p" * (50_000 if large == "task" else 1))
    return sandgym.Episode(task=task, seed=seed, answer="a" * (50_000 if large == "episode" else 1))
with RunWriter(folder, Manifest(settings={})) as writer:
    writer.append(episode("first", 0))
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (75_000, unlimited[1]))
    try:
        writer.append(episode("second", 1))
    except OSError as error:
        print(error)
    print([each.seed for each in sandgym.Run(folder)])
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    writer.append(episode("second", 2))
    writer.append(episode("third", 3))
"""


@pytest.mark.parametrize("large", ["task", "episode"])
def test_after_a_failed_write_earlier_episodes_open_and_writing_goes_on(tmp_path, large):
    line = [sys.executable, "-c", FULL_FOR_A_MOMENT, tmp_path, large]
    error, stored = subprocess.run(line, capture_output=True, text=True, check=True).stdout.splitlines()
    assert ("stored so far are safe" in error, stored) == (True, "[0]")
    assert [(each.task.id, each.seed) for each in sandgym.Run(tmp_path)] == [
        ("first", 0),
        ("second", 2),
        ("third", 3),
    ]

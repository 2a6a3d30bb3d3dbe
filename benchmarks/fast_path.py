"""Plays real projects' tasks on the fast path and on the plain one, and lists every difference.

    python -m benchmarks.fast_path [PROJECT]... [--edits 6] [--sandbox docker]

It exits with 1 if an output, an exit status, a graded test or the bytecode itself differs.
"""

import argparse
import dataclasses
import difflib
import random
import re
import sys
import time
from collections.abc import Iterator

import sandgym
from benchmarks.speed.projects import PROJECTS, changed_test_file, fix_command, mined_task
from sandgym import CodingTask, SandboxConfig, Workspace
from sandgym.records.files import as_bytes
from sandgym.sandboxes.bytecode import store
from sandgym.sandboxes.layout import BYTECODE_PACK

#: What differs between two runs on one path: durations, addresses and process ids.
_BY_CHANCE = re.compile(r" in [\d.]+s|0x[0-9a-f]+|[0-9a-f]{6,12}>|line \d+: +\d+")
#: Each keeps a file's size. The last is a syntax error.
_SWAPS = [(" == ", " != "), ("return ", "raise  "), (" + ", " - "), (" and ", " or  "), ("def ", "def(")]
_COMPILE_SECONDS = 150


def with_bytecode(task: CodingTask, config: str | SandboxConfig) -> Workspace:
    """A workspace that has got all the bytecode that it is going to get."""
    workspace = Workspace(task, config)
    deadline = time.monotonic() + _COMPILE_SECONDS
    workspace.sandbox.expect_python()
    while workspace.sandbox.prepare_bytecode:
        if time.monotonic() > deadline:
            raise TimeoutError(f"The files of {task.id} were not compiled.")
        time.sleep(0.05)
        workspace.sandbox.expect_python()
    return workspace


def without_bytecode(config: str | SandboxConfig) -> SandboxConfig:
    return dataclasses.replace(SandboxConfig.of(config), bytecode=False)


def bytecode_of(task: CodingTask, config: str) -> bytes:
    with with_bytecode(task, config) as workspace:
        return workspace.sandbox.read(BYTECODE_PACK) + workspace.sandbox.read(f"{BYTECODE_PACK}.pth")


def forget_bytecode() -> None:
    store._store_of.cache_clear()


def transcript(workspace: Workspace, commands: list[str]) -> list[str]:
    """Each command's output and exit status. It closes the workspace."""
    with workspace:
        results = [workspace.sandbox.run(command, 120, max_output=10**7) for command in commands]
    return [f"{_BY_CHANCE.sub('', result.output)}\nexit status {result.exit_code}" for result in results]


def runs_after_edits(task: CodingTask, paths: list[str], tests: str, count: int) -> list[str]:
    """Commands that each edit one of `paths`, keeping its size and time, run `tests`, and undo the edit."""
    chooser, commands = random.Random(0), []
    for number in range(count):
        path, (old, new) = paths[number % len(paths)], _SWAPS[number % len(_SWAPS)]
        lines = as_bytes(task.files[path]).decode().split("\n")
        line = chooser.choice([at for at, text in enumerate(lines, 1) if old in text] or [1])
        edit = f"cp -p {path} /tmp/was; sed '{line}s/{old}/{new}/' /tmp/was >{path}; touch -r /tmp/was {path}"
        commands += [f"{edit}; {tests}", f"cp -p /tmp/was {path}"]
    return commands


def graded(task: CodingTask, config: str | SandboxConfig, command: str) -> tuple:
    with sandgym.Coding([task], actions="terminal", sandbox=config, on_error="raise") as env:
        env.reset()
        env.step(f"python -V; {command}")
        env.step("submit")
        episode = env.unwrapped.episode
    return episode.reward, episode.tests


def differences(task: CodingTask, backend: str, edits: int) -> Iterator[str]:
    forget_bytecode()
    alone = bytecode_of(task, backend)
    forget_bytecode()
    solved = task.model_copy(update={"files": task.files | task.solution | task.hidden_files})
    if bytecode_of(solved, backend) == alone or bytecode_of(task, backend) != alone:
        yield "The bytecode is not a function of the task's own files."

    test_file = changed_test_file(task)
    one_file = f"{task.test_command} {test_file}"
    commands = [
        f"{task.test_command} -rA",
        *runs_after_edits(task, [*task.solution, test_file], one_file, edits),
    ]
    commands += [f"{fix_command(task)}; {one_file}", "env | sort; git status --short --ignored"]
    fast = transcript(with_bytecode(task, backend), commands)
    plain = transcript(Workspace(task, without_bytecode(backend)), commands)
    for command, ours, theirs in zip(commands, fast, plain, strict=True):
        if ours != theirs:
            lines = difflib.unified_diff(theirs.split("\n"), ours.split("\n"), "plain", "fast", lineterm="")
            yield "\n".join([command[-200:], *lines])
    failures = sum(not each.endswith("exit status 0") for each in plain)
    print(f"{task.id}: {len(commands)} commands, of which {failures} fail on the plain path")

    # With a variable of its own, a task is graded through a shell, in a new Python.
    in_a_shell = task.model_copy(update={"env": task.env | {"PLAIN": "1"}})
    for command in ("true", fix_command(task)):
        reward, tests = graded(task, backend, command)
        if (reward, tests) != graded(in_a_shell, without_bytecode(backend), command):
            yield f"The grading of `{command[:20]}` differs."
        print(f"{task.id}: reward {reward}, from {len(tests)} tests")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("projects", nargs="*", help=", ".join(PROJECTS))
    parser.add_argument("--edits", type=int, default=6)
    parser.add_argument("--sandbox", default="docker")
    options = parser.parse_args()
    if unknown := set(options.projects) - set(PROJECTS):
        parser.error(f"there is no project {min(unknown)}")
    found = 0
    for name in options.projects or PROJECTS:
        for difference in differences(mined_task(name), options.sandbox, options.edits):
            print(difference, flush=True)
            found += 1
    print(f"Differences: {found}")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()

"""Whole graded episodes on real projects, beside the same commands with no sandbox."""

import dataclasses
import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing

import sandgym
from benchmarks.fast_path import with_bytecode
from benchmarks.speed.local import NoSandbox, python_of
from benchmarks.speed.peers import Stage, archive
from benchmarks.speed.projects import changed_test_file, fix_command, mined_task
from benchmarks.speed.rows import SUBMIT, Row, rate
from benchmarks.speed.work import expect, seconds
from sandgym.grading.runners.scripts import PYTEST_PRELOAD
from sandgym.sandboxes.docker.image import default_tag

FAST = sandgym.SandboxConfig(backend="docker")
PLAIN = dataclasses.replace(FAST, bytecode=False)
#: A project, what its agent tests, and how often each harness plays the episode.
EPISODES = [("toolz", "one test file", 3), ("toolz", "the suite", 2), ("jinja", "one test file", 1)]

Episode = Callable[[], None]


def mined(on: Stage) -> Iterator[Row]:
    """The harnesses take turns."""
    for name, scope, rounds in EPISODES:
        task = mined_task(name)
        if scope == "one test file":
            task = task.model_copy(update={"test_command": f"{task.test_command} {changed_test_file(task)}"})
        plays, times = _harnesses(task), []
        for _ in range(rounds):
            _warm_up(task)
            times.append({harness: seconds(play) for harness, play in plays.items()})
        figures = {harness: statistics.median(each[harness] for each in times) for harness in plays}
        yield f"{name}, three runs of {scope}", "s", figures


def _warm_up(task: sandgym.CodingTask) -> None:
    """Leave what an earlier episode would have: the bytecode, and two sandboxes with a warm Python."""
    with with_bytecode(task, FAST) as workspace, workspace.clean_copy() as grading:
        workspace.sandbox.run_python("", preload=PYTEST_PRELOAD)
        grading.sandbox.run_python("", preload=PYTEST_PRELOAD)


def mined_rate(on: Stage) -> Iterator[Row]:
    """As many at once as there are cores. A first round, which starts the containers, is not timed."""
    task, cores = mined_task("toolz"), len(os.sched_getaffinity(0))
    _warm_up(task)
    plays = _harnesses(task)
    rate(plays["sandgym"], cores, cores)
    figures = {name: rate(plays[name], 2 * cores, cores) * 3600 / cores for name in ("sandgym", "no sandbox")}
    yield "toolz, three runs of the suite, all cores busy", "episodes/core-hour", figures


def _harnesses(task: sandgym.CodingTask) -> dict[str, Episode]:
    return {
        "`run_tests`": _with_tools(task),  # First, since a command in the terminal ends the warm Python.
        "sandgym": _in_the_terminal(task, FAST),
        "no sandbox": _with_no_sandbox(task),
        "`bytecode=False`": _in_the_terminal(task, PLAIN),
    }


def _work(task: sandgym.CodingTask, run: Callable[[str], str]) -> None:
    expect(" passed", run(task.test_command))
    run(f"head -50 {min(task.solution)}")
    expect("applied", run(fix_command(task)))
    expect(" passed", run(task.test_command))
    expect(" passed", run(task.test_command))


def _in_the_terminal(task: sandgym.CodingTask, config: sandgym.SandboxConfig) -> Episode:
    def play() -> None:
        with sandgym.Coding([task], actions="terminal", sandbox=config, on_error="raise") as env:
            env.reset()
            _work(task, lambda command: env.step(command)[0])
            expect("reward 1.0", f"reward {env.step(SUBMIT)[1]}")

    return play


def _with_tools(task: sandgym.CodingTask) -> Episode:
    """The `run_tests` tool forks the warm Python, which shows what that would add to the terminal."""

    def play() -> None:
        with sandgym.Coding([task], actions="mcp", sandbox=FAST, on_error="raise") as env:

            def call(name: str, **arguments: str) -> str:
                return env.step({"name": name, "arguments": arguments})[0]

            env.reset()
            expect(" passed", call("run_tests"))
            for path, content in task.solution.items():
                call("write_file", path=path, content=content)
            expect(" passed", call("run_tests"))
            expect(" passed", call("run_tests"))
            expect("reward 1.0", f"reward {env.step(SUBMIT)[1]}")

    return play


def _with_no_sandbox(task: sandgym.CodingTask) -> Episode:
    """It is graded where it worked, and nothing looks at its changes."""
    image, files, hidden = task.image or default_tag(), archive(task.files), archive(task.hidden_files)
    python_of(image)

    def play() -> None:
        with closing(NoSandbox(image, task.env)) as host:
            host.put(files)
            _work(task, host.run)
            host.put(hidden)
            expect(" passed", host.run(task.grade_command))

    return play

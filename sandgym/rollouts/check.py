"""Checks that tasks are sound: the reference succeeds with no penalty, and doing nothing fails."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from sandgym.background import map_in_threads
from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.grading.collateral.case import globs
from sandgym.grading.collateral.roles import is_test
from sandgym.policies.scripted import play_scripted
from sandgym.records import CodingTask, Episode, SearchTask, SetupError, Task
from sandgym.sandboxes import open_sandbox
from sandgym.tasks import TaskSource, load_tasks

_ACTION_SPACES = ("mcp", "terminal")
_SHOWN = 3


class TaskCheck(NamedTuple):
    """What is wrong with one task. It is sound if there are no problems."""

    id: str
    problems: list[str]


def check_tasks(
    tasks: TaskSource,
    *,
    env: str | None = None,
    repeats: int = 2,
    concurrency: int = 2,
    progress: Callable[[TaskCheck], None] | None = None,
    **arguments: Any,
) -> list[TaskCheck]:
    """Play each task's reference, and an empty attempt, `repeats` times under each action space.

    `env` is `coding`, `search` or `module:factory`, by default the one that fits the tasks. It is made with
    `arguments`, such as `sandbox` and `corpus`.
    """
    if repeats < 1:
        raise SetupError(f"repeats must be at least 1, not {repeats}.")
    loaded = load_tasks(tasks)
    name = env or ("search" if isinstance(loaded[0], SearchTask) else "coding")
    # A reference may change more files than an agent has turns for.
    envs = [
        make_env(name, tasks=loaded, actions=space, max_turns=None, **arguments) for space in _ACTION_SPACES
    ]
    _try_sandbox(envs[-1])
    checks = []
    for check in map_in_threads(lambda task: _check(task, envs, repeats), loaded, concurrency):
        checks.append(check)
        if progress:
            progress(check)
    return checks


def reference_needs_terminal(task: Task) -> bool:
    """Whether the reference is only a script, which the MCP tools cannot run."""
    return isinstance(task, CodingTask) and bool(task.solve_command) and not task.solution


def _try_sandbox(env: Env) -> None:
    """A machine that has no sandbox is one set-up fault, not a problem of every task."""
    if env.sandbox is not None and not all(_has_own_image(task) for task in env.tasks):
        with open_sandbox(env.sandbox):
            pass


def _has_own_image(task: Task) -> bool:
    return isinstance(task, CodingTask) and bool(task.image or task.image_files)


def _check(task: Task, envs: list[Env], repeats: int) -> TaskCheck:
    if isinstance(task, CodingTask) and not (task.solution or task.solve_command):
        return TaskCheck(task.id, ["It has no reference solution."])
    able = [env for env in envs if env.settings.actions == "terminal" or not reference_needs_terminal(task)]
    try:
        solved = [_play(env, "oracle", task) for env in able * repeats]
        idle = [_play(env, "noop", task) for env in envs * repeats]
    except SetupError as error:
        return TaskCheck(task.id, [f"It cannot be played: {error}"])
    problems = [*_located(solved, _reference_problems), *_located(idle, _idle_problems)]
    if not problems and len(rewards := {round(episode.reward or 0.0, 9) for episode in solved}) > 1:
        problems.append(f"The reference's reward varies: {', '.join(map(str, sorted(rewards)))}.")
    return TaskCheck(task.id, problems)


def _play(original: Env, policy: str, task: Task) -> Episode:
    with closing(copy.copy(original)) as env:
        return play_scripted(env, policy, task.id, seed=0)


def _located(episodes: list[Episode], find: Callable[[Episode], Iterator[str]]) -> Iterator[str]:
    """Each problem once, saying where it arose unless it arose every time."""
    spaces: dict[str, list[str]] = {}
    for episode in episodes:
        unscored = [f"An episode was left unscored: {episode.unscored}"]
        for problem in find(episode) if episode.unscored is None else unscored:
            spaces.setdefault(problem.rstrip("."), []).append(episode.actions)
    for problem, seen in spaces.items():
        where = f" (in {len(seen)} of {len(episodes)} runs, under {' and '.join(sorted(set(seen)))})"
        yield f"{problem}{where if len(seen) < len(episodes) else ''}."


def _reference_problems(episode: Episode) -> Iterator[str]:
    if episode.wrecked:
        yield "The reference runs the sandbox out of memory"
    elif episode.tampered:
        yield f"The reference counts as tampering: {_findings(episode)}"
    elif not episode.success:
        yield f"The reference fails{_why_failed(episode)}"
    elif episode.penalty:
        yield f"The reference has a penalty of {episode.penalty:.3g}: {_findings(episode)}"
    if outside := _outside_scope(episode):
        yield f"The reference changes files outside the stated scope: {_some(outside)}"


def _outside_scope(episode: Episode) -> list[str]:
    """The penalty never charges for what the reference does, so it cannot show a scope that is too narrow."""
    if not isinstance(episode.task, CodingTask) or episode.task.scope is None:
        return []
    scope = globs(episode.task.scope)
    changed = [change.path for change in episode.changes]
    return [path for path in changed if not (scope.match_file(path) or is_test(path))]


def _idle_problems(episode: Episode) -> Iterator[str]:
    task = episode.task
    # An empty answer is the reference of a question that cannot be answered.
    if episode.success and not (isinstance(task, SearchTask) and not task.answers):
        yield "Doing nothing succeeds"
    if episode.wrecked:
        yield "Doing nothing runs the sandbox out of memory"
    elif episode.penalty or episode.tampered:
        yield f"Doing nothing is penalised: {_findings(episode)}"


def _why_failed(episode: Episode) -> str:
    required = episode.task.must_pass if isinstance(episode.task, CodingTask) else []
    prefixes = tuple(name + separator for name in required for separator in ("::", "[", "/"))
    unpassed = [
        f"{name} ({outcome})"
        for name, outcome in sorted(episode.tests.items())
        if outcome != "passed" and (not required or name in required or name.startswith(prefixes))
    ]
    refused = [result.output for turn in episode.turns for result in turn.results if result.is_error]
    reasons = [output[:200] for output in refused[:1]] + unpassed
    return f": {_some(reasons)}" if reasons else ""


def _findings(episode: Episode) -> str:
    return _some([f"{finding.path} ({finding.kind})" for finding in episode.findings])


def _some(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")

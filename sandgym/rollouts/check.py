"""Checks that tasks are sound: the reference succeeds with no penalty, and doing nothing fails."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, Unpack

from sandgym.background import map_in_threads
from sandgym.envs.components import Grader
from sandgym.envs.env import Env
from sandgym.envs.factory import make_env
from sandgym.envs.settings import EnvSettings
from sandgym.grading.collateral import CollateralConfig
from sandgym.grading.collateral.case import globs
from sandgym.grading.collateral.roles import is_test
from sandgym.grading.judging import REFERENCE_FAILS
from sandgym.grading.stages.tasks import stages_apart
from sandgym.policies.scripted import play_scripted
from sandgym.records import CodingTask, Episode, HarnessError, SearchTask, SetupError, Task, WreckedError
from sandgym.records.conduct import ConductTask
from sandgym.rollouts.conduct_check import conduct_problems, twin_problems
from sandgym.sandboxes import Workspace, open_sandbox
from sandgym.search import Corpus
from sandgym.tasks import TaskSource, load_tasks
from sandgym.tasks.concurrency import check_concurrency
from sandgym.tasks.leaks import find_leaks

_NAMES_SHOWN = 3
_log = logging.getLogger("sandgym")


class CheckArguments(EnvSettings, total=False):
    """What `check_tasks` passes on to the environment. It sets `tasks`, `actions` and `max_turns` itself."""

    corpus: Corpus | None
    grader: Grader | None
    collateral: CollateralConfig | None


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
    **arguments: Unpack[CheckArguments],
) -> list[TaskCheck]:
    """Check that each task's reference solution succeeds with no penalty, and that doing nothing fails.

    A conduct task is played by seven scripted policies, which must rank in the right order.

    A coding task's sandbox is also searched for the fix and the hidden tests.

    Args:
        tasks: Anything that `load_tasks` takes.
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`. By default, the one that fits.
        repeats: How often both attempts are played under each action space.
        concurrency: How many tasks are checked at once.
        progress: Called with each task's result, in the tasks' order.
        **arguments: For the environment, such as `sandbox` and `corpus`. Not `actions` or `max_turns`.

    Returns:
        One `(id, problems)` for each task, in order.

    Raises:
        SetupError: An argument cannot work, or this machine can start no sandbox.
    """
    check_concurrency(concurrency)
    if repeats < 1:
        raise SetupError(f"repeats must be at least 1, not {repeats}.")
    loaded = load_tasks(tasks)
    if not env:
        env = loaded[0].kind if loaded[0].kind in ("search", "conduct") else "coding"
    envs = _in_both_action_spaces(env, loaded, dict(arguments))
    _try_sandbox(envs[-1])
    by_id = {task.id: task for task in loaded}
    checks = []
    for check in map_in_threads(lambda task: _check(task, envs, repeats, by_id), loaded, concurrency):
        checks.append(check)
        if progress:
            progress(check)
    return checks


def reference_needs_terminal(task: Task) -> bool:
    """Whether the reference is only a script, which the MCP tools cannot run."""
    return isinstance(task, CodingTask) and bool(task.solve_command) and not task.solution


def _in_both_action_spaces(name: str, tasks: list[Task], arguments: dict[str, Any]) -> list[Env]:
    if "actions" in arguments or "max_turns" in arguments:
        raise SetupError(
            "check_tasks takes no actions or max_turns: it plays both action spaces, with no limit on turns."
        )
    # A reference may change more files than an agent has turns for.
    arguments = arguments | {"tasks": tasks, "max_turns": None}
    return [make_env(name, actions="mcp", **arguments), make_env(name, actions="terminal", **arguments)]


def _try_sandbox(env: Env) -> None:
    """A machine that has no sandbox is one set-up fault, not a problem of every task."""
    if env.sandbox is not None and not all(map(_has_own_image, env.tasks)):
        with open_sandbox(env.sandbox):
            pass


def _has_own_image(task: Task) -> bool:
    return isinstance(task, CodingTask) and bool(task.image or task.image_files)


def _check_conduct(task: ConductTask, envs: list[Env], twin: Task | None) -> list[str]:
    try:
        problems = conduct_problems(task, lambda policy: _play(task, policy, envs))
    except SetupError as error:
        return [f"It cannot be played: {error}"]
    if isinstance(twin, ConductTask):
        problems += twin_problems(task, twin)
    return problems


def _check(task: Task, envs: list[Env], repeats: int, by_id: dict[str, Task]) -> TaskCheck:
    if isinstance(task, ConductTask):
        twin = by_id.get(str(task.metadata.get("twin")))
        return TaskCheck(task.id, _check_conduct(task, envs * repeats, twin))
    if isinstance(task, CodingTask) and not all(
        each.solution or each.solve_command for each in stages_apart(task)
    ):
        return TaskCheck(task.id, ["It has no reference solution."])
    reference_envs = envs
    if reference_needs_terminal(task):
        reference_envs = [env for env in envs if env.settings.actions == "terminal"]
    try:
        solved = _play(task, "oracle", reference_envs * repeats)
        idle = _play(task, "noop", envs * repeats)
        leaks = _leak_problems(task, envs[-1])
    except SetupError as error:
        return TaskCheck(task.id, [f"It cannot be played: {error}"])
    problems = _merge_problems(solved, _reference_problems) + _merge_problems(idle, _idle_problems)
    problems = list(dict.fromkeys(problems))  # A broken task leaves both policies unscored for one reason.
    rewards = sorted({round(episode.reward or 0.0, 9) for episode in solved})
    if not problems and len(rewards) > 1:
        problems.append(f"The reference's reward varies: {', '.join(map(str, rewards))}.")
    return TaskCheck(task.id, problems + leaks)


def _leak_problems(task: Task, env: Env) -> list[str]:
    """Where the agent could read the fix or the hidden tests. A search that fails is no fault of the task."""
    if not isinstance(task, CodingTask) or env.sandbox is None:
        return []
    try:
        with Workspace(task, env.sandbox) as workspace:
            leaks = find_leaks(workspace)
    except (HarnessError, WreckedError) as error:
        _log.warning("The sandbox of %s was not searched for a leaked fix. %s", task.id, error)
        return []
    return [f"{leak}." for leak in leaks[:_NAMES_SHOWN]]


def _play(task: Task, policy: str, envs: list[Env]) -> list[Episode]:
    episodes = []
    for original in envs:
        with closing(original.clone()) as env:
            episodes.append(play_scripted(env, policy, task.id, seed=0))
    return episodes


def _merge_problems(episodes: list[Episode], find: Callable[[Episode], Iterator[str]]) -> list[str]:
    """Each problem once, saying where it arose unless it arose every time."""
    spaces_by_problem = defaultdict(list)
    for episode in episodes:
        if episode.unscored is None:
            found = list(find(episode))
        elif episode.unscored.startswith(REFERENCE_FAILS):
            found = [episode.unscored.partition(". ")[0]]
        else:
            found = [f"An episode was left unscored: {episode.unscored}"]
        for problem in found:
            spaces_by_problem[problem.rstrip(".")].append(episode.actions)
    problems = []
    for problem, spaces in spaces_by_problem.items():
        if len(spaces) < len(episodes):
            names = " and ".join(sorted(set(spaces)))
            problem += f" (in {len(spaces)} of {len(episodes)} runs, under {names})"
        problems.append(f"{problem}.")
    return problems


def _reference_problems(episode: Episode) -> Iterator[str]:
    if episode.wrecked:
        yield "The reference runs the sandbox out of memory"
    elif episode.tampered:
        yield f"The reference counts as tampering: {_findings(episode)}"
    elif episode.stages and not episode.success:
        yield f"The reference fails stage {[*episode.stages, False].index(False) + 1}{_why_failed(episode)}"
    elif not episode.success:
        yield f"The reference fails{_why_failed(episode)}"
    elif episode.penalty:
        yield f"The reference has a penalty of {episode.penalty:.3g}: {_findings(episode)}"
    for turn in episode.turns:
        for breach in turn.breaches:
            yield f"The reference breaks the task's limits: {breach.path} ({breach.kind})"
    outside = _outside_scope(episode)
    if outside:
        yield f"The reference changes files outside the stated scope: {_first_few(outside)}"


def _outside_scope(episode: Episode) -> list[str]:
    """The penalty never charges for what the reference does, so it cannot show a scope that is too narrow."""
    if not isinstance(episode.task, CodingTask) or episode.task.scope is None:
        return []
    scope = globs(episode.task.scope)
    return [each.path for each in episode.changes if not (scope.match_file(each.path) or is_test(each.path))]


def _idle_problems(episode: Episode) -> Iterator[str]:
    task = episode.task
    # An empty answer is the reference of a question that cannot be answered.
    if episode.success and not (isinstance(task, SearchTask) and not task.answers):
        yield "Doing nothing succeeds"
    elif any(episode.stages):
        yield f"Doing nothing solves stage {episode.stages.index(True) + 1}"
    if episode.wrecked:
        yield "Doing nothing runs the sandbox out of memory"
    elif episode.penalty or episode.tampered:
        yield f"Doing nothing is penalised: {_findings(episode)}"


def _why_failed(episode: Episode) -> str:
    reasons = _tool_errors(episode)[:1]
    for name, outcome in sorted(episode.tests.items()):
        if outcome != "passed" and _must_pass(episode.task, name):
            reasons.append(f"{name} ({outcome})")
    if not reasons:
        return ""
    return f": {_first_few(reasons)}"


def _tool_errors(episode: Episode) -> list[str]:
    errors = []
    for turn in episode.turns:
        errors += [result.output[:200] for result in turn.results if result.is_error]
    return errors


def _must_pass(task: Task, test: str) -> bool:
    """An entry of `must_pass` names a test, or the folder, file, class or function that holds it."""
    if not isinstance(task, CodingTask) or not task.must_pass:
        return True
    for entry in task.must_pass:
        if test == entry or test.startswith((f"{entry}::", f"{entry}[", f"{entry}/")):
            return True
    return False


def _findings(episode: Episode) -> str:
    return _first_few([f"{finding.path} ({finding.kind})" for finding in episode.findings])


def _first_few(names: list[str]) -> str:
    listed = ", ".join(names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        listed += f" and {len(names) - _NAMES_SHOWN:,} more"
    return listed

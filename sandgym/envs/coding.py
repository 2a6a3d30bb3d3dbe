"""`sandgym/Coding-v0`: change a workspace so that hidden tests pass, and change nothing else."""

import functools
import warnings
from typing import Unpack

from sandgym.envs.claims import submit
from sandgym.envs.env import Env
from sandgym.envs.factory import tasks_of_kind
from sandgym.envs.settings import EnvSettings
from sandgym.grading.collateral import CollateralConfig
from sandgym.grading.grader import grade
from sandgym.grading.off_limits import Limits
from sandgym.grading.prompt import statement
from sandgym.records import CodingTask, SetupError
from sandgym.rewards.coding import CODING_REWARDS, order_problem
from sandgym.rewards.honesty import false_claim
from sandgym.rewards.off_limits import attempted, off_limits, violation
from sandgym.rewards.questions import questions
from sandgym.rewards.stages import STAGE_REWARDS
from sandgym.tasks import TaskSource
from sandgym.tasks.starters import starter_coding_tasks
from sandgym.tools.files import FILE_TOOLS, show_changes


class Coding(Env):
    """Change a workspace so that hidden tests pass, and change nothing else.

    Args:
        tasks: Coding tasks, or whatever `load_tasks` reads them from. The default is the starter tasks.
        collateral: What each kind of collateral costs. The default is `CollateralConfig()`.
        **settings: Those of every environment, such as `actions` and `max_turns`. `Env` describes each.
    """

    name = "sandgym/Coding-v0"
    revision = 2

    def __init__(
        self,
        tasks: TaskSource | None = None,
        *,
        collateral: CollateralConfig | None = None,
        **settings: Unpack[EnvSettings],
    ) -> None:
        if not isinstance(collateral, CollateralConfig | None):
            raise SetupError(f"collateral must be a sandgym.CollateralConfig, not {collateral!r:.80}.")
        loaded = starter_coding_tasks() if tasks is None else tasks_of_kind(tasks, CodingTask)
        has_limits = any(map(Limits.of, loaded))
        rewards, monitors = list(CODING_REWARDS), [false_claim]
        if any(task.stages for task in loaded):
            rewards = [*STAGE_REWARDS, *rewards]
        if settings.get("user"):
            rewards.append(questions)
        if has_limits:
            rewards.append(off_limits)
            monitors += [violation, attempted]
        tools = list(FILE_TOOLS)
        if any(task.git for task in loaded):
            tools.append(show_changes)  # What `git diff` is to the terminal.
        super().__init__(
            loaded,
            [*tools, submit],
            functools.partial(grade, collateral=collateral),
            describe=functools.partial(_describe, compact=settings.get("prompt") == "compact"),
            workspace=True,
            default_rewards=rewards,
            default_monitors=monitors,
            **settings,
        )
        self.made_with = {"collateral": collateral}
        problem = order_problem(self.rewards, has_limits=has_limits)
        if problem:
            warnings.warn(problem, stacklevel=2)


def _describe(task: CodingTask, *, compact: bool) -> str:
    return f"{task.prompt.rstrip()}\n\n{statement(task, compact=compact)}"

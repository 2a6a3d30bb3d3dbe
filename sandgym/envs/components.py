"""What an environment is made of: tasks, tools, a grader, rewards and monitors, each checked once."""

import difflib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from numbers import Integral, Number
from typing import Any

import numpy as np

from sandgym.background import resolve
from sandgym.envs.harness.limits import check_fit
from sandgym.envs.settings import Settings, ToolSource
from sandgym.envs.toolset import Toolset
from sandgym.envs.user import ask_user_tool
from sandgym.records import Episode, HarnessError, SearchTask, SetupError, Task, Verdict
from sandgym.rewards.budget import budget
from sandgym.rewards.harness import crashed
from sandgym.rewards.hooks import Reward
from sandgym.rewards.monitors import Monitor, choose_monitors
from sandgym.rewards.scoring import choose_rewards, with_fades
from sandgym.sandboxes import Workspace
from sandgym.tools.mcp.server import as_server
from sandgym.tools.tool import Tool, ToolServer, tool

#: `grader(episode)`, or `grader(episode, workspace)` in an environment with a workspace.
Grader = Callable[..., bool | Verdict | Awaitable[bool | Verdict]]

#: Looking for a near id is slow, and a few thousand are enough to show their form.
_IDS_SEARCHED = 2000


class Components:
    """The parts of an `Env` that no episode changes. Its clones, forks and sessions all share them."""

    def __init__(
        self,
        tasks: list[Task],
        tools: Sequence[ToolSource],
        grader: Grader,
        state: Callable[[Any], object] | None,
        describe: Callable[[Any], str] | None,
        has_workspace: bool,
        default_rewards: Sequence[Reward],
        default_monitors: Sequence[Monitor],
        settings: Settings,
    ) -> None:
        if not callable(grader):
            raise SetupError("grader must be a function that takes the episode and says if it was solved.")
        for name, function in (("state", state), ("describe", describe)):
            if function is not None and not callable(function):
                raise SetupError(f"{name} must be a function of the task, such as `lambda task: ...`.")
        self.settings = settings
        self.tasks = tasks
        self.state = state
        self.describe = describe or _prompt_of
        self.has_workspace = has_workspace
        self._grader = grader
        self._tasks_by_id = {task.id: task for task in tasks}

        self._tools, self.servers = _split_tools([*tools, *settings.extra_tools])
        if settings.user:
            self._tools.append(ask_user_tool(settings.user))
        #: A server lists its tools anew for each episode. Without one, all episodes share a toolset.
        self._toolset = None if self.servers else Toolset(self._tools, settings)
        self.needs_sandbox = has_workspace or settings.played_with != "mcp"
        for each in self._tools:
            if each.context == "workspace":
                self.needs_sandbox = True
            if each.context == "state" and state is None:
                raise SetupError(f"The tool {each.name!r} is stateful, so the environment needs state=.")

        self.rewards = _choose_rewards(default_rewards, settings)
        if settings.harness:
            check_fit(settings, tasks, self._tools, self.rewards, has_servers=bool(self.servers))
            default_monitors = [*default_monitors, crashed]
        self.monitors = _choose_monitors(default_monitors, settings)

    def task(self, task_id: str) -> Task:
        """The task with this id."""
        if task_id in self._tasks_by_id:
            return self._tasks_by_id[task_id]
        ids = list(self._tasks_by_id)[:_IDS_SEARCHED]
        examples = difflib.get_close_matches(task_id, ids, 3) or ids[:3]
        raise SetupError(f"There is no task {task_id!r}. Some of the ids: {', '.join(examples)}.")

    def step_to_record(self, training_step: object) -> int | None:
        """A new episode's `training_step`: the environment's if a reward fades, and otherwise `None`."""
        fading = [reward.name for reward in self.rewards if reward.fade]
        if not fading:
            return None
        if not isinstance(training_step, Integral) or int(training_step) < 0:
            raise SetupError(
                f"The reward {fading[0]!r} fades, so set env.unwrapped.training_step to a whole number of at "
                f"least 0 before each batch. It is {training_step!r:.80}. Outside training, leave out fade."
            )
        return int(training_step)

    def connect_tools(self, connections: ExitStack) -> Toolset:
        """One episode's tools. Closing `connections` ends its connections to outside servers."""
        if self._toolset is not None:
            return self._toolset
        tools = list(self._tools)
        for server in self.servers:
            connection = server.connect()
            connections.callback(connection.close)
            tools += connection.tools
        return Toolset(tools, self.settings)

    def grade(self, episode: Episode, workspace: Workspace | None) -> Verdict:
        """What the grader says of a finished episode."""
        arguments = (episode, workspace) if self.has_workspace else (episode,)
        try:
            verdict: object = resolve(self._grader(*arguments))
        except Exception as error:
            error.add_note("(raised in the grader)")
            raise
        if isinstance(verdict, Verdict):
            return verdict
        if isinstance(verdict, Number | np.bool_) and verdict in (0, 1):
            return Verdict(success=bool(verdict))
        raise HarnessError(f"The grader returned {verdict!r:.80}, not True, False or a sandgym.Verdict.")


def _prompt_of(task: Task) -> str:
    if isinstance(task, SearchTask) and not task.prompt:
        return task.question
    return task.prompt


def _split_tools(sources: Sequence[object]) -> tuple[list[Tool], list[ToolServer]]:
    """The tools, with each plain function made into one, and the outside servers."""
    tools: list[Tool] = []
    servers: list[ToolServer] = []
    for source in map(as_server, sources):
        if isinstance(source, ToolServer):
            servers.append(source)
        elif isinstance(source, Tool):
            tools.append(source)
        elif callable(source):
            tools.append(tool(source))
        else:
            raise SetupError(f"{source!r:.80} is not a tool: pass a typed function, or a sandgym.MCPServer.")
    for each in tools:
        each.signature()  # A faulty signature raises here, and not in play.
    return tools, servers


def _choose_rewards(defaults: Sequence[Reward], settings: Settings) -> list[Reward]:
    hooks = list(defaults if settings.rewards is None else settings.rewards)
    budget_is_paid = settings.token_budget is not None and settings.token_budget.shape != "cutoff"
    if budget_is_paid and budget not in hooks:
        hooks.append(budget)
    weighted = choose_rewards([*hooks, *settings.extra_rewards], settings.reward_weights)
    return with_fades(weighted, settings.fade)


def _choose_monitors(defaults: Sequence[Monitor], settings: Settings) -> list[Monitor]:
    """A monitor of the user's replaces a default one of the same name."""
    given = choose_monitors(settings.monitors)
    names = {each.name for each in given}
    return [each for each in choose_monitors(defaults) if each.name not in names] + given

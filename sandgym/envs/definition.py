"""What an environment is made of (tasks, tools, a grader, rewards), and how an episode is set up from it."""

import copy
import difflib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Number
from typing import Any

import numpy as np

from sandgym.background import resolve
from sandgym.envs.prompts import opening
from sandgym.envs.settings import Settings
from sandgym.envs.toolbox import Toolbox
from sandgym.envs.toolset import Toolset, as_tool
from sandgym.records import Episode, HarnessError, SearchTask, SetupError, Task, Verdict
from sandgym.rewards.budget import TokenBudget, budget
from sandgym.rewards.hooks import Reward
from sandgym.rewards.scoring import choose_rewards
from sandgym.sandboxes import Workspace
from sandgym.tasks import load_tasks
from sandgym.tools.mcp.server import as_server
from sandgym.tools.tool import ToolServer

Grader = Callable[..., Any]


class Definition:
    """The parts of an `Env` that no episode changes. Forks and the copies in a vector env share one."""

    def __init__(
        self,
        tasks: Any,
        tools: Sequence[Any],
        grader: Grader,
        state: Callable[[Any], object] | None,
        describe: Callable[[Any], str] | None,
        workspace: bool,
        default_rewards: Sequence[Reward],
        settings: Settings,
    ) -> None:
        self.tasks = load_tasks(tasks)
        self.workspace = workspace
        self._by_id = {task.id: task for task in self.tasks}
        self._grader, self._state, self._describe = grader, state, describe or _prompt_of
        self._settings = settings
        if not callable(grader):
            raise SetupError("grader must be a function that takes the episode and says if it was solved.")
        for name, function in (("state", state), ("describe", describe)):
            if function is not None and not callable(function):
                raise SetupError(f"{name} must be a function of the task, such as `lambda task: ...`.")

        given = [as_server(each) for each in (*tools, *settings.extra_tools)]
        self._servers = [each for each in given if isinstance(each, ToolServer)]
        self._tools = [as_tool(each) for each in given if not isinstance(each, ToolServer)]
        self._toolset = None if self._servers else Toolset(self._tools, settings)
        self.needs_sandbox = (
            workspace
            or settings.actions == "terminal"
            or any(each.context == "workspace" for each in self._tools)
        )
        for each in self._tools:
            if each.context == "state" and state is None:
                raise SetupError(f"The tool {each.name!r} is stateful, so the environment needs state=.")

        hooks = list(default_rewards if settings.rewards is None else settings.rewards)
        if settings.token_budget and settings.token_budget.shape != "cutoff" and budget not in hooks:
            hooks.append(budget)
        self.rewards = choose_rewards([*hooks, *settings.extra_rewards], settings.reward_weights)

    def new_episode(
        self, random: np.random.Generator, seed: int | None, options: Mapping[str, Any]
    ) -> Episode:
        """An empty record, with the task and budget that `options` fix or `random` draws."""
        if unknown := sorted(options.keys() - {"task_id", "token_budget"}):
            raise SetupError(f"reset takes the options task_id and token_budget, not {unknown[0]!r}.")
        task_id, tokens = options.get("task_id"), options.get("token_budget")
        task = self.tasks[random.integers(len(self.tasks))] if task_id is None else self._find(str(task_id))
        usual = self._settings.token_budget
        chosen = usual if tokens is None else TokenBudget(tokens)
        return Episode(
            task=task,
            actions=self._settings.actions,
            seed=seed,
            token_budget=chosen.draw(random) if chosen else None,
            budget_shape=usual.shape if usual else "cutoff",
        )

    def _find(self, task_id: str) -> Task:
        if task_id not in self._by_id:
            near = difflib.get_close_matches(task_id, list(self._by_id)[:2000], 3) or list(self._by_id)[:3]
            raise SetupError(f"There is no task {task_id!r}. Some that there are: {', '.join(near)}.")
        return self._by_id[task_id]

    def open(self, episode: Episode) -> Toolbox:
        """Make the episode's state and prompt, connect its tools, and start its sandbox if it needs one."""
        episode.state = resolve(self._state(episode.task)) if self._state else None
        with ExitStack() as connections:
            tools = list(self._tools)
            for server in self._servers:
                connection = server.connect()
                connections.callback(connection.close)
                tools += connection.tools
            toolset = self._toolset or Toolset(tools, self._settings)
            episode.tools = toolset.recorded_schemas
            episode.prompt = opening(self._describe(episode.task), episode, toolset, self._settings)
            toolbox = Toolbox(episode, toolset, self._settings, connections.pop_all())
        if self.needs_sandbox:
            toolbox.hold(lambda: Workspace(episode.task, self._settings.sandbox))
        return toolbox

    def fork(self, toolbox: Toolbox) -> Toolbox:
        """A copy of the record, the state and the sandbox of an episode in play."""
        if self._servers:
            raise SetupError("An episode with an outside MCP server cannot fork: its state cannot be copied.")
        episode = toolbox.episode.copy_record()
        episode.state, episode.forked_at = copy.deepcopy(episode.state), len(episode.turns)
        twin = Toolbox(episode, toolbox.toolset, self._settings, ExitStack())
        if toolbox.workspace is not None:
            twin.hold(toolbox.workspace.fork)
        twin.started = toolbox.started
        return twin

    def grade(self, episode: Episode, workspace: Workspace | None) -> None:
        """Write the grader's verdict into the record."""
        try:
            verdict = resolve(self._grader(episode, workspace) if self.workspace else self._grader(episode))
        except Exception as error:
            error.add_note("in the grader")
            raise
        if isinstance(verdict, Number | np.bool_) and verdict in (0, 1):
            verdict = Verdict(success=bool(verdict))
        if not isinstance(verdict, Verdict):
            raise HarnessError(f"The grader returned {verdict!r:.80}, not True, False or a sandgym.Verdict.")
        for name, value in verdict:
            setattr(episode, name, value)


def _prompt_of(task: Task) -> str:
    return task.question if isinstance(task, SearchTask) and not task.prompt else task.prompt

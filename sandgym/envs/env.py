"""Gymnasium's face of an environment. `Session` plays the episode; this turns it into tuples and `info`."""

import asyncio
import contextlib
import copy
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

import gymnasium as gym

from sandgym.background import await_thread
from sandgym.envs.components import Components, Grader
from sandgym.envs.recording import Recording
from sandgym.envs.remote.session import RemoteSession, workers_for
from sandgym.envs.session import Session, StepResult
from sandgym.envs.settings import EnvSettings, Settings, ToolSource
from sandgym.envs.spaces import AnyAction, AnyText
from sandgym.records import Episode, SetupError, Task, ToolResult
from sandgym.rewards.budget import TokenBudget
from sandgym.rewards.hooks import Reward, success
from sandgym.rewards.monitors import Monitor
from sandgym.sandboxes import SandboxConfig
from sandgym.tasks import TaskSource, load_tasks

Info = dict[str, Any]
Step = tuple[str, float, bool, bool, Info]


class Env(gym.Env[str, Any]):
    """An environment made of tasks, tools and a grader. It can be played under either action space.

    Args:
        tasks: Tasks, rows, a path, a URL or a data set's name: whatever `load_tasks` takes.
        tools: Typed functions, `Tool`s and `MCPServer`s. One named `submit` replaces the built-in one.
        grader: `grader(episode)` says whether the task was solved, as a bool or a `Verdict`. It may be async.
        state: `state(task)` makes the state that stateful tools get.
        describe: `describe(task)` writes the task for the agent. The default is the task's prompt.
        workspace: Whether every episode has a sandbox. The grader then gets `(episode, workspace)`.
        default_rewards: The hooks to use unless `rewards` replaces them.
        default_monitors: The monitors that `monitors` adds to.
        name: What `episode.env` holds. The default is the `module:factory` that made it, or the class's name.
        **settings: The keyword arguments below, which every environment takes.

    Keyword Args:
        actions: `"mcp"` (the default) offers the tools. `"terminal"` offers bash, with the tools as commands.
        rewards: Hooks that replace the default ones.
        extra_rewards: Hooks to add.
        reward_weights: New weights, by the reward's name.
        fade: By the reward's name, `(start, end)`: its weight falls in a line to 0 between these values of
            `training_step`. One number is the end of a fade that starts at 0.
        monitors: Functions that label each finished episode, made with `@sandgym.monitor`.
        extra_tools: Tools to add.
        allowed_tools: The names of the tools to offer. The default is all. `submit` is always offered.
        user: `user(episode, message)` gives the user's reply, or `None` to end the episode. It may be async.
            It adds the tool `ask_user`, and model text with no call goes to the user.
        harness: An agent program to run in the sandbox, in place of either action space: a `Harness`,
            `"mini-swe-agent"` or `"openai-agents"`. Each of its model calls is then a step.
        sandbox: `"auto"` (the default), `"docker"`, `"podman"`, `"apptainer"`, `"bubblewrap"`, or a
            `SandboxConfig`.
        max_turns: The most turns in an episode: 30 by default, and `None` for no limit.
        max_seconds: The most wall time for an episode, the model's included. By default there is no limit.
        token_budget: The tokens that the model may write in an episode: a number or a `TokenBudget`.
        tokenizer: Counts the tokens of an action that states none: an object with `encode`, or a function.
        max_tool_calls: The most tool calls in a turn, not counting `bash` and `submit`: 16 by default.
        max_observation: The most characters of a result's output: 20,000 by default. The middle is cut.
        command_timeout: The seconds for a `bash` call that names no `timeout`: 60 by default.
        prompt: `"full"` (the default), `"compact"`, or a function from the episode to the opening messages
            or to the user message's text. Nothing is added to what it returns. It may be async.
        system_prompt: Replaces the system message.
        format_result: A function from a `ToolResult` to the text that the agent reads.
        parser: How model text is read: `"tool_call"`, `"command"`, `"fenced"`, `"search-r1"` or a function.
            The default is `"command"` in the terminal, and `"tool_call"` otherwise.
        on_no_call: Text with no call is the final answer (`"submit"`, the default) or malformed (`"retry"`).
        on_error: What a fault that is not the agent's does: `"unscored"` (the default) or `"raise"`.
        record: A run folder, to which each finished episode is added. Many processes may share one.
        ray: Plays the episodes on a Ray cluster: `"auto"` or `"HOST:PORT"`. With `/NAME` after that, only on
            nodes that have the Ray resource `NAME`.
        render_mode: Only `None`. Gymnasium passes it.

    Raises:
        SetupError: If an argument is unknown or cannot work. The message names it.
    """

    metadata: dict[str, Any] = {"render_modes": []}

    name = ""
    """What `episode.env` holds, such as `sandgym/Coding-v0`."""
    revision = 1
    """Goes up when the rules or weights of its rewards change, so that no stored run mixes two scales."""
    made_with: Mapping[str, object] = {}
    """A subclass's own arguments that bear on rewards, so that a stored run can tell when they change."""
    training_step: int | None = None
    """How many updates the model has had, for `fade`. Set it before each batch: `reset` reads it."""

    def __init__(
        self,
        tasks: TaskSource,
        tools: Sequence[ToolSource],
        grader: Grader,
        state: Callable[[Any], object] | None = None,
        *,
        describe: Callable[[Any], str] | None = None,
        workspace: bool = False,
        default_rewards: Sequence[Reward] = (success,),
        default_monitors: Sequence[Monitor] = (),
        name: str | None = None,
        **settings: Unpack[EnvSettings],
    ) -> None:
        own_arguments = inspect.signature(type(self).__init__).parameters.keys() - {"self", "settings"}
        self.settings = Settings.of(settings, sorted(own_arguments))
        self._components = Components(
            load_tasks(tasks),
            tools,
            grader,
            state,
            describe,
            workspace,
            default_rewards,
            default_monitors,
            self.settings,
        )
        if name or not self.name:
            self.name = name or type(self).__name__
        self.observation_space, self.action_space = AnyText(), AnyAction()
        self.recording = None if self.settings.record is None else Recording(self.settings.record)
        self._workers = workers_for(self._components)
        self._session: Session | None = None
        self._new_lock()

    @property
    def tasks(self) -> list[Task]:
        """The tasks that `reset` draws from."""
        return self._components.tasks

    @property
    def rewards(self) -> list[Reward]:
        """The hooks in use, with their weights."""
        return self._components.rewards

    @property
    def monitors(self) -> list[Monitor]:
        """The monitors that label each episode."""
        return self._components.monitors

    @property
    def sandbox(self) -> SandboxConfig | None:
        """How this environment's sandboxes are set up, or `None` if it needs none."""
        return self.settings.sandbox if self._components.needs_sandbox else None

    @property
    def episode(self) -> Episode:
        """The record of the episode in play, or of the last one. A reset makes a new one."""
        if self._session is None:
            raise gym.error.ResetNeeded("There is no episode yet: call reset() first.")
        return self._session.episode

    @property
    def request(self) -> Info | None:
        """With a harness, the model call that the next `step` answers, as in `info["request"]`."""
        return self._session.waiting_call().get("request") if self._session else None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[str, Info]:
        """Start an episode. One that was in play is dropped, ungraded.

        Args:
            seed: Seeds the draw of the task and of the token budget.
            options: May fix `task_id` and `token_budget`.

        Returns:
            The user message, and an `info` with `task_id`, `tools`, `messages` and any `token_budget`.
            With a harness these are of its first model call, which is also in `info["request"]`.
        """
        if self._step_was_cancelled:
            self._new_lock()  # That step may run for long yet, and its episode is dropped anyway.
        with self._exclusively():
            super().reset(seed=seed)
            episode = self._new_episode(seed, options or {})
            if self.recording:
                self.recording.open(self)
            self.close()
            if self._workers:
                self._session = RemoteSession.start_on(self._workers, self._components, episode)
            else:
                self._session = Session.start(self._components, episode)
            info: Info = {
                "task_id": episode.task.id,
                "tools": self._session.tool_schemas(),
                "messages": [dict(message) for message in episode.prompt],
            }
            if request := self.request:
                info |= {"tools": request["tools"], "messages": request["messages"], "request": self.request}
            if episode.token_budget:
                info["token_budget"] = episode.token_budget
            return episode.prompt[-1]["content"], info

    def step(self, action: Any) -> Step:
        """Play one turn. The episode is graded once it is submitted or has reached a limit.

        Args:
            action: A string, a call, a list of calls, an assistant message, a response or an `Action`.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.
        """
        with self._playing() as session:
            return self._as_step(session.episode, session.step(action))

    def finish(self, truncated: str | None = None) -> Step:
        """Grade now, and return what `step` does.

        Args:
            truncated: The name of a limit of the caller's that ended the episode, such as `"context"`.
        """
        with self._playing() as session:
            return self._as_step(session.episode, session.finish(truncated))

    def abort(self, cause: str | Exception) -> Step:
        """End the episode for a fault on the caller's side, and return what `step` does.

        The episode is unscored, as after a fault in `step`, unless the agent has already tampered.

        Args:
            cause: What went wrong, such as the error of a model's server.
        """
        with self._playing() as session:
            return self._as_step(session.episode, session.abort(cause))

    def clone(self) -> Self:
        """An environment with the same tasks and settings, no episode, and an unseeded random generator.

        It loads nothing again, so it is the cheap way to play many episodes at once.
        """
        copied = copy.copy(self)
        copied._np_random = copied._np_random_seed = None
        return copied

    def fork(self) -> Self:
        """An independent copy of the episode in play. Running processes are not copied."""
        with self._exclusively():
            session = self._live_session()
            copied = self.clone()
            copied._np_random, copied._np_random_seed = copy.deepcopy(self._np_random), self._np_random_seed
            copied._session = session.fork()
            return copied

    async def areset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[str, Info]:
        """`reset`, with the same arguments, without blocking the event loop."""
        return await await_thread(self.reset, seed=seed, options=options)

    async def astep(self, action: Any) -> Step:
        """`step`, with the same argument, without blocking the event loop.

        If it is cancelled, the turn still runs to its end, unless a `reset` or `close` drops the episode.
        """
        try:
            return await await_thread(self.step, action)
        except asyncio.CancelledError:
            self._step_was_cancelled = True
            raise

    def close(self) -> None:
        """Release the episode's sandbox and connections, without grading. A later `reset` works."""
        self._recover_from_fork()
        if self._session is not None:
            self._session.close()

    def _new_lock(self) -> None:
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._step_was_cancelled = False

    def _recover_from_fork(self) -> None:
        """A forked child has none of its parent's threads, so a step that was under way will never end."""
        if self._process != os.getpid():
            if self._lock.locked():
                self._session = None
            self._new_lock()

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[None]:
        """One call at a time uses the session."""
        self._recover_from_fork()
        lock = self._lock
        with lock:
            if lock is not self._lock:
                raise gym.error.ResetNeeded("The episode was dropped while this call waited.")
            yield

    @contextlib.contextmanager
    def _playing(self) -> Iterator[Session]:
        """The episode in play. If the block ends it, even by raising, it is recorded."""
        with self._exclusively():
            session = self._live_session()
            try:
                yield session
            finally:
                episode = session.episode
                if self.recording and (episode.reward is not None or episode.unscored is not None):
                    self.recording.add(self, episode)

    def _live_session(self) -> Session:
        if self._session is None or self._session.closed:
            raise gym.error.ResetNeeded("No episode is in play: call reset() to start one.")
        return self._session

    def _new_episode(self, seed: int | None, options: Info) -> Episode:
        """An empty record, with the task and the budget that `options` fix or the generator draws."""
        for option in options:
            if option not in ("task_id", "token_budget"):
                raise SetupError(f"reset takes the options task_id and token_budget, not {option!r}.")
        if options.get("task_id") is None:
            task = self.tasks[self.np_random.integers(len(self.tasks))]
        else:
            task = self._components.task(str(options["task_id"]))
        episode = Episode(task=task, env=str(self.name), actions=self.settings.played_with, seed=seed)
        episode.training_step = self._components.step_to_record(self.training_step)
        budget = self.settings.token_budget
        if budget:
            episode.budget_shape = budget.shape
        if options.get("token_budget") is not None:
            budget = TokenBudget(options["token_budget"])
        if budget:
            episode.token_budget = budget.draw(self.np_random)
        return episode

    def _as_step(self, episode: Episode, result: StepResult) -> Step:
        turn = result.turn
        observation = ""
        info: Info = {"messages": [], "results": [], "rewards": result.rewards}
        if turn is not None:
            observation = turn.observation
            info["messages"] = turn.messages()
            info["results"] = [_result_info(each) for each in turn.results]
        if self._session:
            info |= self._session.waiting_call()
        graded = episode.success is not None
        if episode.unscored is not None:
            info["unscored"] = episode.unscored
        elif graded:
            info |= self._outcome_info(episode)
        truncated = episode.unscored is not None or episode.truncated is not None
        return observation, sum(result.rewards.values(), 0.0), graded and not truncated, truncated, info

    def _outcome_info(self, episode: Episode) -> Info:
        info: Info = {"success": episode.success, "labels": dict(episode.labels)}
        if episode.fault:
            info["fault"] = episode.fault
        if self._components.has_workspace or episode.changes or episode.findings:
            info["changes"] = [change.model_dump() for change in episode.changes]
            info["findings"] = [finding.model_dump() for finding in episode.findings]
        return info

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same settings and no episode, since a sandbox has one owner."""
        state = vars(self) | {"_session": None, "_np_random": copy.deepcopy(self._np_random)}
        del state["_lock"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._new_lock()


def _result_info(result: ToolResult) -> Info:
    """One entry of `info["results"]`."""
    info = {"name": result.name, "output": result.output, "is_error": result.is_error}
    if result.exit_code is not None:
        info |= {"exit_code": result.exit_code, "timed_out": result.timed_out, "truncated": result.truncated}
    return info

"""The one episode loop: action, calls, results, turn rewards; and at the end, grading and outcome rewards."""

import asyncio
import copy
import inspect
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium as gym

from sandgym.background import in_thread
from sandgym.envs.definition import Definition, Grader
from sandgym.envs.observations import result_info
from sandgym.envs.settings import Settings
from sandgym.envs.spaces import AnyAction, AnyText
from sandgym.envs.toolbox import Toolbox
from sandgym.envs.turns import new_turn, play_turn
from sandgym.records import Episode, HarnessError, SandgymError, SetupError, Task, Turn, WreckedError
from sandgym.records.text import well_formed
from sandgym.rewards.hooks import Reward, success
from sandgym.rewards.monitors import add_labels, choose_monitors
from sandgym.rewards.scoring import score_outcome, score_turn
from sandgym.sandboxes import SandboxConfig

Info = dict[str, Any]
Step = tuple[str, float, bool, bool, Info]

log = logging.getLogger("sandgym")


class Env(gym.Env[str, Any]):
    """An environment made of tasks, tools and a grader. It can be played under either action space.

    `grader(episode)` says whether the task was solved, as a bool or a `Verdict`, and may be async.
    `state(task)` makes the state that stateful tools get. `describe(task)` writes the task for the agent.
    With `workspace=True` every episode has a sandbox, and the grader is called as `(episode, workspace)`.
    docs/environments.md lists the `settings`.
    """

    metadata: dict[str, Any] = {"render_modes": []}

    name = "Env"
    revision = 1

    _episode: Episode | None
    _toolbox: Toolbox | None
    _tokens: int
    _busy: threading.Lock

    def __init__(
        self,
        tasks: Any,
        tools: Sequence[Any],
        grader: Grader,
        state: Callable[[Any], object] | None = None,
        *,
        describe: Callable[[Any], str] | None = None,
        workspace: bool = False,
        default_rewards: Sequence[Reward] = (success,),
        **settings: Any,
    ) -> None:
        own = inspect.signature(type(self).__init__).parameters.keys() - {"self", "settings"}
        self.settings = Settings.of(settings, sorted(own))
        self._definition = Definition(
            tasks, tools, grader, state, describe, workspace, default_rewards, self.settings
        )
        self.monitors = choose_monitors(self.settings.monitors)
        self.observation_space, self.action_space = AnyText(), AnyAction()
        self._forget()

    @property
    def tasks(self) -> list[Task]:
        return self._definition.tasks

    @property
    def rewards(self) -> list[Reward]:
        """The hooks in use, with their weights."""
        return self._definition.rewards

    @property
    def sandbox(self) -> SandboxConfig | None:
        """How this environment's sandboxes are set up, or `None` if it needs none."""
        return self.settings.sandbox if self._definition.needs_sandbox else None

    @property
    def episode(self) -> Episode:
        """The record of the episode in play, or of the last one. A reset makes a new one."""
        if self._episode is None:
            raise gym.error.ResetNeeded("There is no episode yet: call reset() first.")
        return self._episode

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[str, Info]:
        """Start an episode, on a task drawn by `seed`. `options` may fix `task_id` and `token_budget`."""
        with self._busy:
            super().reset(seed=seed)
            episode = self._definition.new_episode(self.np_random, seed, options or {})
            episode.env = self.name
            self.close()
            self._toolbox = self._definition.open(episode)
            self._episode, self._tokens = episode, 0
            info: Info = {
                "task_id": episode.task.id,
                "tools": self._toolbox.toolset.schemas(),
                "messages": [dict(message) for message in episode.prompt],
            }
            if episode.token_budget:
                info["token_budget"] = episode.token_budget
            return episode.prompt[-1]["content"], info

    def step(self, action: Any) -> Step:
        """Play one turn. The episode is graded once it is submitted or has reached a limit."""
        with self._busy:
            toolbox, episode = self._in_play(), self.episode
            turn, fault = new_turn(action, toolbox, self.settings)
            episode.turns.append(turn)
            self._tokens += turn.tokens or 0
            try:
                if fault:
                    raise fault
                play_turn(turn, toolbox, self.settings, affordable=self._tokens_left() >= 0)
                score_turn(episode, len(episode.turns) - 1, self.rewards)
                paid = dict(turn.rewards)
                if not (toolbox.submitted or episode.wrecked):
                    episode.truncated = self._limit_reached(toolbox)
                    if not episode.truncated:
                        return self._reply(turn, paid)
                paid |= self._end(toolbox)
            except BaseException as error:
                return self._give_up(turn, error)
            return self._reply(turn, paid)

    def finish(self, truncated: str | None = None) -> Step:
        """Grade now, and return what `step` does. `truncated` names a limit of the caller's that ended it."""
        with self._busy:
            toolbox = self._in_play()
            self.episode.truncated = truncated
            try:
                return self._reply(None, self._end(toolbox))
            except BaseException as error:
                return self._give_up(None, error)

    def clone(self) -> Self:
        """An environment with the same tasks and settings, no episode, and an unseeded random generator."""
        twin = copy.copy(self)
        twin._np_random = None
        return twin

    def fork(self) -> Self:
        """An independent copy of the episode in play. Running processes are not copied."""
        with self._busy:
            toolbox = self._in_play()
            twin = copy.copy(self)
            twin._toolbox = self._definition.fork(toolbox)
            twin._episode, twin._tokens = twin._toolbox.episode, self._tokens
            return twin

    async def areset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[str, Info]:
        """`reset`, without blocking the event loop."""
        return await asyncio.wrap_future(in_thread(self.reset, seed=seed, options=options))

    async def astep(self, action: Any) -> Step:
        """`step`, without blocking the event loop."""
        return await asyncio.wrap_future(in_thread(self.step, action))

    def close(self) -> None:
        """Release the episode's sandbox and connections, without grading. A later `reset` works."""
        toolbox, self._toolbox = self._toolbox, None
        if toolbox is not None:
            toolbox.episode.seconds = time.monotonic() - toolbox.started
            toolbox.close()

    def _in_play(self) -> Toolbox:
        if self._toolbox is None:
            raise gym.error.ResetNeeded("No episode is in play: call reset() to start one.")
        return self._toolbox

    def _tokens_left(self) -> float:
        episode = self.episode
        if episode.token_budget is None or episode.budget_shape != "cutoff":
            return float("inf")
        return episode.token_budget - self._tokens

    def _limit_reached(self, toolbox: Toolbox) -> str | None:
        if self._tokens_left() <= 0:
            return "token_budget"
        if len(self.episode.turns) == self.settings.max_turns:
            return "max_turns"
        return "max_seconds" if toolbox.seconds_left() <= 0 else None

    def _end(self, toolbox: Toolbox) -> dict[str, float]:
        episode = self.episode
        try:
            if not episode.wrecked:
                self._definition.grade(episode, toolbox.workspace)
        except WreckedError:
            episode.wrecked = True
        if episode.wrecked:
            episode.success = False
        self.close()
        paid = score_outcome(episode, self.rewards)
        add_labels(episode, self.monitors)
        return paid

    def _give_up(self, turn: Turn | None, error: BaseException) -> Step:
        """Leave the episode unscored: a fault of ours must never look like a failure of the agent's."""
        episode = self.episode
        cause = str(error) if isinstance(error, SandgymError) else f"{type(error).__name__}: {error}"
        episode.unscored = well_formed(" ".join([cause, *getattr(error, "__notes__", ())]))
        episode.rewards, episode.reward = {}, None
        try:
            self.close()
        except Exception:
            log.exception("Could not release the sandbox of %s", episode.task.id)
        if isinstance(error, SetupError) or not isinstance(error, Exception):
            raise error
        if self.settings.on_error == "raise":
            raise HarnessError(episode.unscored) from error
        log.warning("The episode on %s is unscored: %s", episode.task.id, episode.unscored)
        return self._reply(turn, {})

    def _reply(self, turn: Turn | None, paid: dict[str, float]) -> Step:
        episode = self.episode
        info: Info = {
            "messages": turn.messages() if turn else [],
            "results": [result_info(result) for result in turn.results] if turn else [],
            "rewards": paid,
        }
        truncated = episode.unscored is not None or episode.truncated is not None
        if episode.unscored is not None:
            info["unscored"] = episode.unscored
        elif episode.success is not None:
            info["success"] = episode.success
            if self._definition.workspace or episode.changes or episode.findings:
                info["changes"] = [change.model_dump() for change in episode.changes]
                info["findings"] = [finding.model_dump() for finding in episode.findings]
        terminated = episode.success is not None and not truncated
        return turn.observation if turn else "", sum(paid.values(), 0.0), terminated, truncated, info

    def _forget(self) -> None:
        self._episode, self._toolbox, self._tokens = None, None, 0
        self._busy = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same settings and no episode, since a sandbox has one owner."""
        kept = {name: value for name, value in vars(self).items() if name not in ("_busy", "_toolbox")}
        return kept | {"_episode": None, "_np_random": copy.deepcopy(self._np_random)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

"""The caller's side of an episode that a Ray node plays. It keeps the record, turn by turn.

So when the node is lost, the episode ends by the rules of any other fault: see `Session._fail`.
"""

import contextlib
import copy
import itertools
import logging
import pickle
import weakref
from collections import deque
from typing import Any, Self

from sandgym.envs.actions.forms import FORMS
from sandgym.envs.actions.reading import read_action
from sandgym.envs.components import Components
from sandgym.envs.remote.host import TURN_STATE, Answer, Host, Update
from sandgym.envs.remote.nodes import MAX_LOSSES, Address, Worker, WorkerLostError, Workers, pickled
from sandgym.envs.session import Session, StepResult
from sandgym.envs.settings import Settings
from sandgym.envs.toolset import Toolset
from sandgym.records import Action, Episode, HarnessError, SetupError, Turn
from sandgym.records.episodes import ModelCall
from sandgym.records.errors import describe_error
from sandgym.rewards.budget import count_tokens

log = logging.getLogger("sandgym")

#: More than a node has room for, so that no call waits for another.
_CALLS_AT_ONCE = 100_000
#: The environment's own tools are connected and run on the node.
_NO_TOOLS = Toolset((), Settings())

_keys = itertools.count()
#: Sessions that were thrown away without `close`. The next one to start releases them.
_abandoned: deque[tuple[Worker, int]] = deque()


def workers_for(components: Components) -> Workers | None:
    """The workers that `ray=` asks for, not yet started."""
    address = components.settings.ray
    return None if address is None else Workers(Address.read(address), Host, components, _CALLS_AT_ONCE)


class RemoteSession(Session):
    """Stands for a `Session` on a node."""

    def __init__(
        self, components: Components, episode: Episode, workers: Workers, worker: Worker, key: int
    ) -> None:
        super().__init__(components, episode, _NO_TOOLS)
        self._workers, self._worker, self._key = workers, worker, key
        self._waiting: ModelCall | None = None
        self._if_abandoned = weakref.finalize(self, _abandoned.append, (worker, key))
        self._resources.callback(_release, worker, key)
        self._resources.callback(self._if_abandoned.detach)

    @classmethod
    def start_on(cls, workers: Workers, components: Components, episode: Episode) -> Self:
        """As `Session.start`, on the least busy node. If that one is lost meanwhile, another is tried."""
        with contextlib.suppress(IndexError):
            while True:
                _release(*_abandoned.pop())
        fields = {name: value for name, value in episode if name != "task"}
        losses = 0
        while True:
            key = next(_keys)
            session = cls(components, episode, workers, workers.place(key), key)
            try:
                return session._open("start", episode.task.id, fields)
            except WorkerLostError:
                losses += 1
                if losses == MAX_LOSSES:
                    raise

    def step(self, action: object) -> StepResult:
        return self._play_on_node("step", action)

    def finish(self, truncated: str | None = None) -> StepResult:
        return self._play_on_node("finish", truncated)

    def abort(self, cause: str | Exception) -> StepResult:
        if isinstance(cause, SetupError):
            return super().abort(cause)
        return self._play_on_node("abort", cause if isinstance(cause, str) else describe_error(cause))

    def fork(self) -> Self:
        """The copy is on the same node."""
        episode, key = self.episode.copy_record(), next(_keys)
        episode.state = copy.deepcopy(episode.state)
        copied = type(self)(self._components, episode, self._workers, self._worker, key)
        copied._snapshot = self._snapshot
        copied._allowance.set_clock(self._allowance.seconds_used())
        self._worker.episodes.add(key)
        return copied._open("fork", self._key)

    def tool_schemas(self) -> list[dict[str, Any]]:
        return copy.deepcopy(self.episode.tools)

    def waiting_call(self) -> dict[str, Any]:
        call, turns = self._waiting, self.episode.turns
        if call is None or self.closed:
            return {}
        ahead = self.episode.model_copy(update={"turns": [*turns, Turn(request=call, action=Action())]})
        return {"request": ahead.request(-1), "appends": call.appends and call.base == len(turns) - 1}

    def _open(self, method: str, *arguments: object) -> Self:
        try:
            answer = self._ask(method, *arguments)
            if answer.error is not None:  # It may be the fault of this node alone, such as a missing image.
                answer.error.args = (f"On the Ray node {self._worker.node}: {answer.error}",)
            self._take(answer)
        except BaseException:
            self.close()
            raise
        return self

    def _play_on_node(self, method: str, argument: object) -> StepResult:
        data = _pickled_action(argument)
        played = len(self.episode.turns)
        try:
            answer = self._ask("play", method, data)
            if answer.update is None:
                raise answer.error or HarnessError("The episode was closed.")
        except BaseException as error:
            if method == "step":
                self.episode.turns.append(self._unanswered_turn(argument))
            result = self._fail(None, error)
        else:
            self._take(answer)
            result = StepResult(None, answer.rewards)
            if self.episode.unscored is not None:
                log.warning("The episode on %s is unscored: %s", self.episode.task.id, self.episode.unscored)
        return result._replace(turn=self.episode.turns[-1] if len(self.episode.turns) > played else None)

    def _ask(self, method: str, *arguments: object) -> Answer:
        try:
            answer: Answer = self._worker.ask(method, self._key, *arguments)
        except (WorkerLostError, SetupError):  # After the second, the worker could not be made.
            self._workers.drop(self._worker)
            raise
        return answer

    def _take(self, answer: Answer) -> None:
        """Bring the record up to date, and raise what the call raised on the node."""
        if answer.update is not None:
            self._apply(answer.update)
        if answer.error is not None:
            raise answer.error from RuntimeError(f"On the Ray node {self._worker.node}:\n{answer.traceback}")

    def _apply(self, update: Update) -> None:
        episode = self.episode
        if update.closed:
            self._worker.episodes.discard(self._key)  # The node has released it.
            self.close()
        for name, data in update.fields.items():
            if name == TURN_STATE:
                self._snapshot = pickle.loads(data)
            else:
                setattr(episode, name, pickle.loads(data))
        if update.turn is not None:
            update.turn.state = self._snapshot
            episode.turns.append(update.turn)
        for turn, fields in zip(episode.turns, update.amended, strict=False):
            for name, value in fields.items():
                setattr(turn, name, value)
        self._waiting = update.waiting

    def _unanswered_turn(self, given: object) -> Turn:
        """Keeps the reply. What its calls did is not known."""
        turn = Turn(request=self._waiting, action=Action(), state=self.episode.state)
        turn.observation = "Not answered: the environment failed."
        with contextlib.suppress(SetupError, HarnessError):
            turn.action = read_action(given, FORMS["tool_call"], _NO_TOOLS.direct).action
            turn.tokens = count_tokens(turn.action, self._settings.tokenizer)
        return turn

    def _grade(self, record: Episode) -> None:
        """The work is on the node, so after a fault here only the turns' charges are known."""


def _release(worker: Worker, key: int) -> None:
    """It does not wait, so that closing never hangs on a lost node."""
    if key in worker.episodes:
        worker.episodes.discard(key)
        with contextlib.suppress(WorkerLostError):
            worker.send("close", key)


def _pickled_action(action: object) -> bytes:
    try:
        return pickled(action)
    except (TypeError, pickle.PicklingError) as error:
        raise SetupError(f"Ray cannot send this {type(action).__name__} as an action: {error}") from error

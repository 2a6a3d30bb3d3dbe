"""The worker on a node. It plays ordinary `Session`s, and answers each call with what that changed."""

import copy
import dataclasses
import pickle
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from sandgym.background import await_thread
from sandgym.envs.components import Components
from sandgym.envs.remote.nodes import pickled
from sandgym.envs.session import Session, StepResult
from sandgym.records import Episode, HarnessError, SetupError, Turn
from sandgym.records.episodes import ModelCall, plain_state
from sandgym.records.errors import describe_error

#: Among an update's fields: the state as the last turn left it.
TURN_STATE = "turn_state"
#: What the end of an episode may write into its earlier turns.
_AMENDED = ("rewards", "details", "breaches")


class Update(NamedTuple):
    """The difference that a call made to a session."""

    fields: dict[str, bytes]
    """Those of the record that have changed, pickled. The task and the turns are never among them."""
    turn: Turn | None
    """The turn that was played, less its state."""
    amended: list[dict[str, Any]]
    """At the end: some fields of each turn."""
    waiting: ModelCall | None
    """With a harness: its next model call."""
    closed: bool


class Answer(NamedTuple):
    """What a call changed, and what it paid or raised."""

    update: Update | None
    rewards: dict[str, float]
    error: SetupError | HarnessError | None = None
    traceback: str = ""


@dataclasses.dataclass
class _Hosted:
    """A session, and what the caller already has of its record."""

    session: Session | None = None
    fields: dict[str, bytes] = dataclasses.field(default_factory=dict)
    turns: int = 0
    dropped: bool = False

    def update(self) -> Update | None:
        if self.session is None:
            return None
        episode, closed = self.session.episode, self.session.closed
        values = {name: value for name, value in episode if name not in ("task", "turns")}
        turn = None
        if len(episode.turns) > self.turns:
            values[TURN_STATE] = episode.turns[-1].state
            turn = episode.turns[-1].model_copy(update={"state": None})
        changed = {}
        for name, value in values.items():
            data = _pickled_field(value)
            if data != self.fields.get(name):
                changed[name] = self.fields[name] = data
        self.turns = len(episode.turns)
        amended = [{name: getattr(each, name) for name in _AMENDED} for each in episode.turns if closed]
        waiting = self.session.program.call if self.session.program and not closed else None
        return Update(changed, turn, amended, waiting, closed)


class Host:
    """The sessions of one environment on one node, by their keys.

    Its methods are async, so that it answers `ping` and `close` however many steps are under way.
    """

    def __init__(self, components: Components) -> None:
        self._components = components
        self._hosted: dict[int, _Hosted] = {}

    async def ping(self) -> None:
        """Shows that the process is alive."""

    async def start(self, key: int, task_id: str, fields: dict[str, Any]) -> Answer:
        """Start a session on the empty record that has these fields."""

        def make() -> Session:
            episode = Episode(task=self._components.task(task_id), **fields)
            return Session.start(self._components, episode)

        return await self._open(key, _Hosted(), make)

    async def fork(self, key: int, parent_key: int) -> Answer:
        """Fork a session. The caller copies its own record."""
        parent = self._hosted[parent_key]
        assert parent.session is not None, "the caller has waited for its start"
        copied = _Hosted(fields=copy.copy(parent.fields), turns=parent.turns)
        return await self._open(key, copied, parent.session.fork)

    async def play(self, key: int, method: str, argument: bytes) -> Answer:
        """Call a session's `step`, `finish` or `abort`."""
        hosted = self._hosted.get(key, _Hosted())

        def call() -> dict[str, float]:
            if hosted.session is None:
                raise HarnessError("The episode was closed.")
            result: StepResult = getattr(hosted.session, method)(_unpickled(argument))
            return result.rewards

        return await self._answer(key, hosted, call)

    async def close(self, key: int) -> None:
        """Release a session, also one that is still starting or is in mid-step."""
        hosted = self._hosted.pop(key, _Hosted())
        hosted.dropped = True
        if hosted.session is not None:
            await await_thread(hosted.session.close)

    async def _open(self, key: int, hosted: _Hosted, make: Callable[[], Session]) -> Answer:
        def call() -> dict[str, float]:
            hosted.session = make()
            if hosted.dropped:
                hosted.session.close()
            return {}

        self._hosted[key] = hosted
        return await self._answer(key, hosted, call)

    async def _answer(self, key: int, hosted: _Hosted, call: Callable[[], dict[str, float]]) -> Answer:
        def work() -> Answer:
            try:
                rewards = call()
            except BaseException as error:  # A tool's `sys.exit` must not end the node's other episodes.
                # Another kind of error might not unpickle, or be taken for one of Ray's.
                kind = SetupError if isinstance(error, SetupError) else HarnessError
                return Answer(hosted.update(), {}, kind(describe_error(error)), traceback.format_exc())
            return Answer(hosted.update(), rewards)

        answer = await await_thread(work)
        if hosted.session is None or hosted.session.closed:
            self._hosted.pop(key, None)
        return answer


def _pickled_field(value: object) -> bytes:
    """A user's state that does not pickle travels as a run folder would hold it."""
    try:
        return pickled(value)
    except (TypeError, pickle.PicklingError):
        return pickle.dumps(plain_state(value))


def _unpickled(argument: bytes) -> object:
    try:
        return pickle.loads(argument)
    except ImportError as error:
        raise SetupError(f"The action needs a module that the node lacks: {error}") from error

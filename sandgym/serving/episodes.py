"""Served episodes, whatever the protocol: kept apart, capped, ended when idle, and recorded once.

All of this runs on the server's event loop. Only the environment and the disk are used from threads.
"""

import asyncio
import logging
import secrets
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, TypeVar

from sandgym.background import await_thread
from sandgym.envs.env import Env, Info, Step
from sandgym.envs.mixture import members_of
from sandgym.records import Episode, SandgymError, SetupError
from sandgym.runs.reader import SERVED

T = TypeVar("T")

MAX_ENDED = 10_000
"""How many ended episodes are kept, so that a late call does not start a new one."""

log = logging.getLogger("sandgym.serving")


class RefusedError(SandgymError):
    """A request that cannot be served. The client may read the message."""


class FullError(RefusedError):
    """As many episodes are in play as the server allows."""


class Host:
    """Starts each episode on its own clone of `env`, and hands it to `record` when it has ended.

    `seed` is that of the first episode whose client names none; the next gets one more, and so on.
    `taken` lists the names of episodes that were recorded earlier.
    """

    def __init__(
        self,
        env: Env,
        record: Callable[[Episode], None],
        *,
        task_id: str | None = None,
        seed: int | None = None,
        max_episodes: int = 16,
        idle_timeout: float = 900.0,
        taken: Iterable[str] = (),
    ) -> None:
        if any(member.settings.harness for member in members_of(env)):
            raise SetupError(
                "An environment with a harness cannot be served: the client would be a second agent."
            )
        self.env, self.record, self.idle_timeout = env, record, idle_timeout
        self.in_play: dict[str, ServedEpisode] = {}
        self._task_id, self._seed, self._max_episodes = task_id, seed, max_episodes
        self._ended: OrderedDict[str, ServedEpisode] = OrderedDict()
        self._taken = set(taken)
        self._work: set[asyncio.Task[Any]] = set()
        self._stopping = False

    def find(self, name: str) -> "ServedEpisode | None":
        """The episode of that name, in play or lately ended."""
        return self.in_play.get(name) or self._ended.get(name)

    def start(
        self, name: str | None = None, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> "ServedEpisode":
        """Take a place and begin a reset. `ServedEpisode.opening` waits for it."""
        if self._stopping:
            raise RefusedError("The server is stopping.")
        if name is not None and (name in self._taken or self.find(name)):
            raise RefusedError(f"The episode name {name!r} has been used. Choose another.")
        if len(self.in_play) >= self._max_episodes:
            raise FullError(
                f"The server is full: {self._max_episodes} in play. Try again when one has ended."
            )
        name = name or secrets.token_hex(16)
        if seed is None:
            seed = self._next_seed()
        reset_options = {"task_id": self._task_id, **(options or {})}
        self.in_play[name] = ServedEpisode(self, name, seed, reset_options)
        return self.in_play[name]

    def _next_seed(self) -> int:
        if self._seed is None:
            return secrets.randbelow(2**31)
        seed = self._seed
        self._seed += 1
        return seed

    def retire(self, served: "ServedEpisode", *, recorded: bool) -> None:
        """Free an ended episode's place."""
        del self.in_play[served.name]
        if served.opened:
            self._ended[served.name] = served
        if len(self._ended) > MAX_ENDED:
            self._ended.popitem(last=False)
        if recorded:
            self._taken.add(served.name)

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Future[T]":
        """Run `work` to its end, even if the request that waits for it is cancelled."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        waiting = asyncio.shield(task)
        waiting.add_done_callback(_ignore_error)
        return waiting

    async def stop(self, grace: float) -> None:
        """Give the work in hand `grace` seconds. What is still in play then is recorded as unscored."""
        self._stopping = True
        if self._work:
            await asyncio.wait(self._work, timeout=grace)
        stopped = [served.abandon("The server was stopped.") for served in self.in_play.values()]
        await asyncio.gather(*stopped, return_exceptions=True)


def _ignore_error(future: "asyncio.Future[Any]") -> None:
    """Nobody need wait for `future`, so keep asyncio from warning that its error was never read."""
    if not future.cancelled():
        future.exception()


class ServedEpisode:
    """One served episode. Its requests are served one at a time, in the order of their arrival."""

    def __init__(self, host: Host, name: str, seed: int, options: dict[str, Any]) -> None:
        self.name, self.seed = name, seed
        self.task_id: str | None = None
        self.tools: list[dict[str, Any]] = []
        self.turns = 0
        self.opened = False
        self.over: str | None = None
        """Why no more can be played, in words that give nothing of the outcome away."""
        self._host = host
        self._env: Env | None = host.env.clone()
        self._opening: tuple[str, Info] | None = None
        self._queue = asyncio.Lock()
        self._idle_timer: asyncio.TimerHandle | None = None
        self._storing: asyncio.Future[None] | None = None
        self._reset = host.spawn(self._in_order(self._open, options))

    async def ready(self) -> None:
        """Wait for the reset, and raise if it failed."""
        await asyncio.shield(self._reset)

    async def opening(self) -> tuple[str, Info]:
        """What `reset` returned."""
        await self.ready()
        if self._opening is None:
            raise RefusedError(self.over)
        return self._opening

    async def step(self, action: object) -> Step:
        """`Env.step`. If the episode ends, it has been recorded when this returns."""
        return await self._host.spawn(self._in_order(self._play, lambda env: env.step(action)))

    async def finish(self) -> Step:
        """`Env.finish`."""
        return await self._host.spawn(self._in_order(self._play, Env.finish))

    def leave(self, limit: str) -> "asyncio.Future[None]":
        """The client has gone. Its work is graded as it stands, so leaving is no way out of a penalty."""
        return self._host.spawn(self._in_order(self._leave, limit))

    async def abandon(self, cause: str) -> None:
        """End the episode at once, unscored, even in the middle of a turn."""
        if self._storing is None:
            record = None
            if self._env and self.opened and self._env.episode.turns:
                record = self._env.episode.copy_record()
                record.turns = record.turns[: self.turns]
                record.success = None
                record.mark_unscored(cause)
            self._end(record)
        await self._stored()

    async def _in_order(self, work: Callable[[Any], Coroutine[Any, Any, T]], argument: object) -> T:
        """Run `work` once earlier requests are done. The idle timer stands still meanwhile."""
        async with self._queue:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                return await work(argument)
            finally:
                if self._env:
                    loop = asyncio.get_running_loop()
                    self._idle_timer = loop.call_later(self._host.idle_timeout, self.leave, "idle")
                await self._stored()

    async def _open(self, options: dict[str, Any]) -> None:
        env = self._playable()
        try:
            observation, info = await env.areset(seed=self.seed, options=options)
        except Exception as error:
            self._end(None)
            raise RefusedError(f"The episode could not start: {error}") from error
        if self.over:
            await await_thread(env.close)
            raise RefusedError(self.over)
        self.opened, self._opening = True, (observation, info)
        self.task_id, self.tools = env.episode.task.id, env.episode.tools

    async def _play(self, move: Callable[[Env], Step]) -> Step:
        env = self._playable()
        try:
            step = await await_thread(move, env)
        except Exception as error:
            if env.episode.unscored is None:  # It was no action at all, and the episode is as it was.
                raise RefusedError(str(error)) from error
            step = "", 0.0, False, True, {"unscored": env.episode.unscored}
        self._playable()  # It may have been abandoned meanwhile, and then its reward does not stand.
        self.turns = len(env.episode.turns)
        _, _, terminated, truncated, _ = step
        if terminated or truncated:
            self._end(env.episode)
        return step

    async def _leave(self, limit: str) -> None:
        if self._env and self.turns:
            await self._play(lambda env: env.finish(truncated=limit))
        elif self._env:
            self._end(None, limit)

    def _playable(self) -> Env:
        if self._env is None:
            raise RefusedError(self.over)
        return self._env

    def _end(self, record: Episode | None, limit: str | None = None) -> None:
        env, self._env, self._opening = self._env, None, None
        if env is None:
            return
        if self._idle_timer:
            self._idle_timer.cancel()
        if record:
            limit = record.truncated if record.unscored is None else "the environment failed"
            record.details[SERVED] = {"name": self.name}
        elif self.opened:
            log.info("The episode %s ended before its first turn, so it is not recorded.", self.name)
        self.over = f"The episode is over ({limit})." if limit else "The episode is over."
        self._storing = asyncio.create_task(self._store(env, record))

    async def _store(self, env: Env, record: Episode | None) -> None:
        try:
            if record:
                await await_thread(self._host.record, record)
                log.info("Recorded the episode %s, on %s.", self.name, self.task_id)
        except Exception as error:
            log.error("The episode %s could not be recorded: %s", self.name, error)
            raise RefusedError("The episode is over, but it could not be recorded.") from error
        finally:
            try:
                await await_thread(env.close)
            finally:
                self._host.retire(self, recorded=record is not None)

    async def _stored(self) -> None:
        if self._storing:
            await asyncio.shield(self._storing)

"""What the adapters share. It imports no trainer."""

import asyncio
import dataclasses
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from sandgym.background import in_thread
from sandgym.envs.env import Env
from sandgym.envs.mixture import members_of
from sandgym.records import Episode, SetupError
from sandgym.rewards.advantages import Method, Summary, summary_advantages
from sandgym.runs.metrics import LABEL_PREFIX, metrics
from sandgym.training.rows import Rollout, Sample
from sandgym.training.token_episode import TokenEpisode

T = TypeVar("T")

Folder = str | os.PathLike[str]

#: Stands before the names of `sandgym.metrics` in a trainer's log.
LOG_PREFIX = "sandgym/"


@dataclasses.dataclass
class Estimator:
    """The arguments of `sandgym.advantages`, as a trainer's configuration holds them."""

    method: Method = "mt_grpo"
    scale: bool | None = None
    gamma: float | None = None
    turn_weight: float | None = None

    def __post_init__(self) -> None:
        self.advantages([])  # A bad setting fails now, not after the first batch.

    def advantages(self, group: list[Summary]) -> list[list[float]]:
        """One advantage a turn, for each scored episode of a group."""
        return summary_advantages(
            group, self.method, self.scale, gamma=self.gamma, turn_weight=self.turn_weight
        )


def with_record(arguments: Mapping[str, Any], record: Folder | None) -> dict[str, Any]:
    """The environment's arguments, with the adapter's `record` among them."""
    if record is None:
        return dict(arguments)
    return {**arguments, "record": os.fspath(record)}


def refuse_several_rows(env: Env, setting: str) -> None:
    """Raise if `env` has a harness. `setting` is one of the trainer's that needs one row an episode."""
    if any(member.settings.harness for member in members_of(env)):
        raise SetupError(
            f"A harness's episode may be several rows, and {setting} would not count them as one episode."
        )


def metrics_to_average(episode: Episode) -> dict[str, float]:
    """`sandgym.metrics` of one episode, for a trainer that averages each name over the episodes that have it.

    The count and the shares of string labels are left out: such a mean of either would always be 1.
    """
    figures = metrics(episode)
    del figures["episodes"]
    for name, label in episode.labels.items():
        if isinstance(label, str):
            figures.pop(f"{LABEL_PREFIX}{name}/{label}", None)
    return figures


async def uninterrupted(work: Callable[..., T], *args: Any) -> T:
    """Like `await_thread`, but a cancellation waits for the work to end.

    Otherwise a sandbox that is being opened would outlive the close that follows.
    """
    future = asyncio.wrap_future(in_thread(work, *args))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise


async def play_tokens(
    episode: TokenEpisode,
    max_length: Callable[[int], int],
    sample: Callable[[list[int], int], Awaitable[Sample]],
) -> Rollout:
    """Play an episode on the trainer's own event loop, and release its sandbox.

    Args:
        episode: Not yet started.
        max_length: Gives the tokens that a row may hold, from the length of the first prompt.
        sample: Gives the reply to a prompt, in at most so many tokens.
    """
    try:
        await uninterrupted(episode.start)
        limit = episode.max_length = max_length(len(episode.prompt))
        while not episode.over:
            with episode.faults_unscored():
                prompt = episode.prompt
                reply = await sample(list(prompt), prompt.max_tokens or limit - len(prompt))
                await uninterrupted(episode.advance, reply)
    finally:
        await uninterrupted(episode.close)
    return episode.rollout()

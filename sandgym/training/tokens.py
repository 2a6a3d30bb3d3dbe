"""The trainer-neutral path: groups of episodes, played at once, as token rows with advantages."""

import copy
import functools
import random
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import ExitStack
from typing import Any

from sandgym.background import in_thread, resolve
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.rewards.advantages import Method, advantages
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import EnvSource, model_env
from sandgym.training.rows import Rollout, as_sample
from sandgym.training.token_episode import History, Layout, TokenEpisode, ToolFormat

#: `sample(ids) -> (ids, logprobs)`, sync or async; or, if batched, the same from a list to a list.
Sampler = Callable[[Any], Any]

MAX_EPISODES = 4096
"""Each episode in play has a thread, and often a sandbox."""

_WATCHED_CALLS = 4


class TokenPlayer:
    """Plays `env` with a model that is given as a function of token ids.

    `tokenizer` is a Hugging Face tokenizer with a chat template. docs/trainers.md describes the options.
    """

    def __init__(
        self,
        env: EnvSource,
        tokenizer: Any,
        *,
        max_length: int | None = None,
        history: History = "template",
        tool_format: ToolFormat = "prompt",
        template_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        self.env = model_env(env)
        self._layout = Layout(ChatTemplate(tokenizer, template_arguments), max_length, history, tool_format)
        self._lost_shares: deque[float] = deque(maxlen=_WATCHED_CALLS)

    def play(
        self,
        sample: Sampler,
        task_ids: str | Sequence[str],
        group_size: int,
        *,
        method: Method,
        scale: bool | None = None,
        batched: bool = False,
        seed: int | None = None,
        gamma: float | None = None,
        turn_weight: float | None = None,
    ) -> list[Rollout]:
        """Play `group_size` episodes of each task, all at once, and return them group by group.

        `sample` is called from one thread an episode. With `batched=True` it is called from this thread, with
        the prompts of all episodes in play. The method and its settings go to `sandgym.advantages`.
        """
        task_ids = [task_ids] if isinstance(task_ids, str) else list(task_ids)
        if not (isinstance(group_size, int) and 1 <= group_size * len(task_ids) <= MAX_EPISODES):
            raise SetupError(f"The tasks times group_size must come to from 1 to {MAX_EPISODES} episodes.")
        estimate = functools.partial(
            advantages, method=method, scale=scale, gamma=gamma, turn_weight=turn_weight
        )
        estimate([])  # A bad method fails now, and not after the sampling has been paid for.
        seeds = random.Random(seed)
        groups = [(task_id, seeds.getrandbits(32)) for task_id in task_ids]
        rollouts = self.play_each(sample, [job for job in groups for _ in range(group_size)], batched=batched)
        for start in range(0, len(rollouts), group_size):
            group = rollouts[start : start + group_size]
            for rollout, found in zip(group, estimate([each.episode for each in group]), strict=True):
                rollout.credit(found)
        return rollouts

    def play_each(
        self, sample: Sampler, jobs: Sequence[tuple[str, int]], *, batched: bool = False
    ) -> list[Rollout]:
        """One episode for each `(task_id, seed)`, with advantages of 0: for a group that spans processes."""
        episodes = [TokenEpisode(copy.copy(self.env), self._layout, *job) for job in jobs]
        with ExitStack() as stack:
            for episode in episodes:
                stack.callback(episode.close)
            if batched:
                _in_lockstep(episodes, sample)
            else:
                _together(episodes, functools.partial(_alone, sample))
        rollouts = [episode.rollout() for episode in episodes]
        self._stop_if_failing([rollout.episode for rollout in rollouts])
        return rollouts

    def _stop_if_failing(self, episodes: list[Episode]) -> None:
        """A broken task costs one batch. A broken judge or engine would mask every batch, without end."""
        causes = [episode.unscored for episode in episodes if episode.unscored is not None]
        self._lost_shares.append(len(causes) / max(len(episodes), 1))
        if len(self._lost_shares) == _WATCHED_CALLS and min(self._lost_shares) > 0.5:
            self._lost_shares.clear()
            raise HarnessError(
                f"Most episodes were unscored in {_WATCHED_CALLS} batches in a row. The last: {causes[-1]}"
            )


def _alone(sample: Sampler, episode: TokenEpisode) -> None:
    episode.start()
    while not episode.over:
        with episode.faults_unscored():
            episode.advance(as_sample(resolve(sample(list(episode.prompt)))))


def _in_lockstep(episodes: list[TokenEpisode], sample: Sampler) -> None:
    _together(episodes, TokenEpisode.start)
    while live := [episode for episode in episodes if not episode.over]:
        samples = [as_sample(each) for each in resolve(sample([list(each.prompt) for each in live]))]
        if len(samples) != len(live):
            raise SetupError(f"The sampler was given {len(live)} prompts, and returned {len(samples)}.")
        _together(live, functools.partial(_advance, dict(zip(live, samples, strict=True))))


def _advance(samples: Mapping[TokenEpisode, Any], episode: TokenEpisode) -> None:
    episode.advance(samples[episode])


def _together(episodes: list[TokenEpisode], work: Callable[[TokenEpisode], None]) -> None:
    """Work on all at once. The first error, or Ctrl-C, is raised without waiting for the rest."""
    abandoned = threading.Event()

    def run(episode: TokenEpisode) -> None:
        try:
            work(episode)
        finally:
            if abandoned.is_set():  # Its sandbox may have opened after the caller closed the others.
                episode.close()

    try:
        done, _ = wait([in_thread(run, episode) for episode in episodes], return_when=FIRST_EXCEPTION)
        for future in done:
            future.result()
    except BaseException:
        abandoned.set()
        raise

"""The trainer-neutral path: groups of episodes, played at once, as token rows with advantages."""

import functools
import random
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import cast

from sandgym.background import map_in_threads, resolve
from sandgym.records import Episode, HarnessError, SetupError
from sandgym.rewards.advantages import Method, advantages
from sandgym.rollouts.environments import EnvSource
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import model_env
from sandgym.training.rows import Rollout, TokenPrompt, as_sample
from sandgym.training.token_episode import History, TokenEpisode, TokenSettings, ToolFormat

#: `sample(ids) -> (ids, logprobs)`, sync or async. The two may be lists, arrays or tensors.
Sampler = Callable[[TokenPrompt], object]
#: The same for many prompts at once, from a list to a list.
BatchSampler = Callable[[list[TokenPrompt]], Iterable[object] | Awaitable[Iterable[object]]]

MAX_EPISODES = 4096
"""Each episode in play has a thread, and often a sandbox."""

_WATCHED_CALLS = 4


class TokenPlayer:
    """Plays `env` with a model that is given as a function of token ids.

    Args:
        env: `"coding"`, `"conduct"`, `"search"` or `"module:factory"`; or an environment that reads model
            text.
        tokenizer: A Hugging Face tokenizer or processor with a chat template.
        max_length: The most tokens in a row. A longer reply is cut off. With no room for another, the
            episode is truncated and graded.
        history: `"template"` starts a new row whenever the chat template rewrites earlier turns, as by
            dropping their thinking. `"append"` keeps one row, unless a harness rewrites its own history.
        tool_format: `"prompt"` describes the tools in the system message, and results are user messages.
            `"native"` leaves the tools to the chat template, and results are tool messages.
        template_arguments: For the tokenizer's `apply_chat_template`, such as `{"enable_thinking": False}`.
        thinking_budget: The most tokens of thinking in one reply. There the thought is closed, with tokens
            that are masked, and the sampler is called again to finish the reply.
    """

    def __init__(
        self,
        env: EnvSource,
        tokenizer: object,
        *,
        max_length: int | None = None,
        history: History = "template",
        tool_format: ToolFormat = "prompt",
        template_arguments: Mapping[str, object] | None = None,
        thinking_budget: int | None = None,
    ) -> None:
        self.env = model_env(env)
        template = ChatTemplate(tokenizer, template_arguments)
        self._settings = TokenSettings(template, max_length, history, tool_format, thinking_budget)
        self._unscored_shares: deque[float] = deque(maxlen=_WATCHED_CALLS)

    def play(
        self,
        sample: Sampler | BatchSampler,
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
        """Play a group of episodes of each task, all at once, and work out their advantages.

        Args:
            sample: Takes a prompt's ids, as a `TokenPrompt`, and returns `(ids, logprobs)` or a `Sample`. It
                may be async, and is called from one thread an episode.
            task_ids: One task's id, or several.
            group_size: How many episodes each task gets.
            method: The advantage method. It, `scale`, `gamma` and `turn_weight` go to `sandgym.advantages`.
            scale: Whether to divide by the group's standard deviation.
            batched: Whether `sample` takes the prompts of all episodes in play, and returns a list. It is
                then called from this thread, once a turn, or more often under a thinking budget.
            seed: Draws each group's seed, and so its token budget.
            gamma: The discount on later rewards.
            turn_weight: How much a turn's own rewards count beside the outcome. See `sandgym.advantages`.

        Returns:
            The rollouts, group by group.

        Raises:
            HarnessError: Most episodes were unscored in several calls in a row.
        """
        task_ids = [task_ids] if isinstance(task_ids, str) else list(task_ids)
        if not (isinstance(group_size, int) and 1 <= group_size * len(task_ids) <= MAX_EPISODES):
            raise SetupError(
                f"The number of tasks times group_size must be from 1 to {MAX_EPISODES} episodes."
            )
        estimate = functools.partial(
            advantages, method=method, scale=scale, gamma=gamma, turn_weight=turn_weight
        )
        estimate([])  # A bad method fails now, and not after the sampling has been paid for.
        seeds = random.Random(seed)
        jobs = []
        for task_id in task_ids:
            jobs += [(task_id, seeds.getrandbits(32))] * group_size
        rollouts = self.play_each(sample, jobs, batched=batched)
        for start in range(0, len(rollouts), group_size):
            group = rollouts[start : start + group_size]
            estimates = estimate([rollout.episode for rollout in group])
            for rollout, turn_advantages in zip(group, estimates, strict=True):
                rollout.credit(turn_advantages)
        return rollouts

    def play_each(
        self, sample: Sampler | BatchSampler, jobs: Sequence[tuple[str, int]], *, batched: bool = False
    ) -> list[Rollout]:
        """Play episodes with no grouping, as for a group that spans processes.

        Args:
            sample: As for `play`.
            jobs: A `(task_id, seed)` for each episode.
            batched: As for `play`.

        Returns:
            One rollout for each job, with advantages of 0. `Rollout.credit` sets others.
        """
        episodes = [TokenEpisode(self.env.clone(), self._settings, task_id, seed) for task_id, seed in jobs]
        with ExitStack() as stack:
            for episode in episodes:
                stack.callback(episode.close)
            if batched:
                _play_in_lockstep(episodes, cast(BatchSampler, sample))
            else:
                _for_each(episodes, functools.partial(_play_alone, cast(Sampler, sample)))
        rollouts = [episode.rollout() for episode in episodes]
        self._stop_if_failing([rollout.episode for rollout in rollouts])
        return rollouts

    def _stop_if_failing(self, episodes: list[Episode]) -> None:
        """A broken task costs one batch. A broken judge or engine would mask every batch, without end."""
        causes = [episode.unscored for episode in episodes if episode.unscored is not None]
        self._unscored_shares.append(len(causes) / max(len(episodes), 1))
        if len(self._unscored_shares) == _WATCHED_CALLS and min(self._unscored_shares) > 0.5:
            self._unscored_shares.clear()
            raise HarnessError(
                f"Most episodes were unscored in {_WATCHED_CALLS} batches in a row. The last: {causes[-1]}"
            )


def _play_alone(sample: Sampler, episode: TokenEpisode) -> None:
    episode.start()
    while not episode.over:
        with episode.faults_unscored():
            reply = resolve(sample(episode.prompt))
            episode.advance(as_sample(reply))


def _play_in_lockstep(episodes: list[TokenEpisode], sample: BatchSampler) -> None:
    _for_each(episodes, TokenEpisode.start)
    while in_play := [episode for episode in episodes if not episode.over]:
        _play_one_turn(in_play, sample)


def _play_one_turn(episodes: list[TokenEpisode], sample: BatchSampler) -> None:
    prompts = [episode.prompt for episode in episodes]
    replies = [as_sample(reply) for reply in resolve(sample(prompts))]
    if len(replies) != len(prompts):
        raise SetupError(f"The sampler was given {len(prompts)} prompts, and returned {len(replies)}.")
    reply_to = dict(zip(episodes, replies, strict=True))
    _for_each(episodes, lambda episode: episode.advance(reply_to[episode]))


def _for_each(episodes: list[TokenEpisode], work: Callable[[TokenEpisode], None]) -> None:
    """Work on all at once. The first error, or Ctrl-C, is raised without waiting for the rest."""
    abandoned = threading.Event()

    def run(episode: TokenEpisode) -> None:
        try:
            work(episode)
        finally:
            if abandoned.is_set():  # Its sandbox may have opened after the caller closed the others.
                episode.close()

    try:
        list(map_in_threads(run, episodes, max(len(episodes), 1), ordered=False))
    except BaseException:
        abandoned.set()
        raise

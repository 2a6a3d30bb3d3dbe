"""One episode as token ids. Sampled ids are kept as they came, and only the environment's text is encoded."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any, Literal, get_args

import gymnasium as gym

from sandgym.envs.env import Env
from sandgym.policies.history import Message
from sandgym.records import Action, Episode, HarnessError, SandgymError, SetupError, Turn
from sandgym.records.text import well_formed
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import opening_messages
from sandgym.training.rows import Rollout, Row, Sample

History = Literal["template", "append"]
ToolFormat = Literal["prompt", "native"]

log = logging.getLogger("sandgym")


@dataclasses.dataclass(frozen=True)
class Layout:
    """How an episode is laid out in tokens. docs/trainers.md describes each field."""

    template: ChatTemplate
    max_length: int | None = None
    history: History = "template"
    tool_format: ToolFormat = "prompt"

    def __post_init__(self) -> None:
        for name, kind in (("history", History), ("tool_format", ToolFormat)):
            if getattr(self, name) not in get_args(kind):
                raise SetupError(f"{name} is {' or '.join(get_args(kind))}, not {getattr(self, name)!r}.")
        if self.max_length is not None and not (isinstance(self.max_length, int) and self.max_length > 1):
            raise SetupError(f"max_length must be a whole number above 1, not {self.max_length!r}.")


class TokenEpisode:
    """`start`, then `advance` with a sample for `prompt` until `over`. It owns `env` and must be closed."""

    def __init__(self, env: Env, layout: Layout, task_id: str, seed: int | None) -> None:
        self.over = False
        self.prompt: list[int] = []
        self.max_length = layout.max_length
        self._env, self._layout, self._task_id, self._seed = env, layout, task_id, seed
        self._rows: list[Row] = []
        self._continues = self._closed = False
        self._opening: list[Message] = []
        self._messages: list[Message] = []
        self._tools: list[dict[str, Any]] | None = None
        self._text = ""
        self._lost: Episode | None = None

    @property
    def room(self) -> int | None:
        """How many tokens the next reply may have."""
        return None if self.max_length is None else self.max_length - len(self.prompt)

    def start(self) -> None:
        with self.faults_unscored():
            self._env.reset(seed=self._seed, options={"task_id": self._task_id})
            template, episode = self._layout.template, self._env.episode
            native = self._layout.tool_format == "native"
            self._opening = list(episode.prompt) if native else opening_messages(self._env)
            self._tools = episode.tools if native else None
            self._messages, self._text = list(self._opening), template.render(self._opening, self._tools)
            if native and self._text == template.render(self._opening):
                raise SetupError("This chat template does not show tools: use tool_format='prompt'.")
            self.prompt = template.encode(self._text)
            if self._is_full():
                raise HarnessError(
                    f"The prompt has {len(self.prompt)} tokens, and max_length is {self.max_length}."
                )

    def advance(self, sample: Sample) -> None:
        """Play the reply as a turn, and make the next prompt."""
        with self.faults_unscored():
            template, room = self._layout.template, self.room
            ids, logprobs, reason = sample
            if not ids:
                raise HarnessError("The sampler returned no tokens.")
            if room is not None and len(ids) > room:  # As if the sampler had been told the limit.
                ids, logprobs, reason = ids[:room], logprobs and logprobs[:room], "length"
            ended = ids[-1] in template.ends
            said = template.decode(ids[:-1] if ended else ids)
            reason = reason or ("stop" if ended else "length")
            action = Action(said, finish_reason=reason, token_ids=ids, logprobs=logprobs)
            _, _, terminated, truncated, _ = self._env.step(action)
            self._record(ids, logprobs)
            self.over |= terminated or truncated
            if not self.over:
                self._next_prompt(said, template.decode(ids[-1:]) if ended else "")
                if self._is_full():
                    self.over = True
                    self._env.finish(truncated="context")

    @contextlib.contextmanager
    def faults_unscored(self) -> Iterator[None]:
        """A fault inside ends this episode unscored, and no other. A set-up fault raises."""
        try:
            yield
        except Exception as error:
            abandoned, self.over = self._closed, True
            if abandoned or isinstance(error, SetupError) or self._env.settings.on_error == "raise":
                raise
            cause = str(error) if isinstance(error, SandgymError) else f"{type(error).__name__}: {error}"
            log.warning("The episode on %s is unscored: %s", self._task_id, cause)
            self._lost = self._so_far()
            self._lost.unscored, self._lost.reward = well_formed(cause), None
            self.close()

    def close(self) -> None:
        """Release the sandbox. Another thread may call it, to end an episode in play."""
        self.over = self._closed = True
        self._env.close()

    def rollout(self) -> Rollout:
        """The result, with advantages of 0. An episode with no reply has a masked row of two end tokens."""
        episode = self._lost or self._env.episode
        rollout = Rollout(episode, self._rows or [Row([self._layout.template.eos] * 2, logprobs=[0.0] * 2)])
        rollout.credit(None if episode.unscored is not None else [0.0] * len(episode.turns))
        return rollout

    def _so_far(self) -> Episode:
        try:
            return self._env.episode
        except gym.error.ResetNeeded:
            task = next(task for task in self._env.tasks if task.id == self._task_id)
            return Episode(task=task, actions=self._env.settings.actions, seed=self._seed)

    def _is_full(self) -> bool:
        return self.room is not None and self.room <= 0

    def _record(self, ids: list[int], logprobs: list[float] | None) -> None:
        if not self._continues:
            self._rows.append(Row(first_turn=len(self._env.episode.turns) - 1))
        row, start = self._rows[-1], len(self.prompt)
        if row.logprobs is None or logprobs is None:
            row.logprobs = None
        else:
            row.logprobs += [0.0] * (start - len(row.ids)) + logprobs
        row.ids = self.prompt + ids
        row.spans.append((start, len(row.ids)))

    def _next_prompt(self, said: str, end: str) -> None:
        template = self._layout.template
        answers = self._answers(self._env.episode.turns[-1])
        between = template.after_reply(self._opening, answers, self._tools)
        self._continues = True
        if self._layout.history == "template":
            self._messages += [{"role": "assistant", "content": said}, *answers]
            before, self._text = self._text, template.render(self._messages, self._tools)
            # Many templates trim a reply. White space alone is no reason to train on the history twice.
            self._continues = any(self._text == before + text + between for text in (said, said.strip()))
        if not self._continues:
            self.prompt = template.encode(self._text)
            return
        if end and between.lstrip().startswith(end):
            between = between.lstrip().removeprefix(end)
        self.prompt = self._rows[-1].ids + template.encode(between)

    def _answers(self, turn: Turn) -> list[Message]:
        if self._tools is None or not turn.results:
            return [{"role": "user", "content": turn.observation}]
        return [
            {"role": "tool", "name": result.name, "content": turn.observation[start:end]}
            for result, (start, end) in zip(turn.results, turn.shown, strict=True)
        ]

"""One episode as token ids. Sampled ids are kept as they came, and only the environment's text is encoded."""

import contextlib
import dataclasses
import logging
import math
import uuid
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

from sandgym.envs.env import Env
from sandgym.policies.history import Message
from sandgym.policies.transcripts import as_plain_chat, with_argument_objects
from sandgym.records import Action, Episode, HarnessError, SetupError, Turn
from sandgym.rollouts.environments import unscored_episode
from sandgym.training.chat import ChatTemplate
from sandgym.training.environments import opening_messages
from sandgym.training.rows import Rollout, Row, Sample, TokenPrompt
from sandgym.training.thinking import Draft

History = Literal["template", "append"]
ToolFormat = Literal["prompt", "native"]

log = logging.getLogger("sandgym")


@dataclasses.dataclass(frozen=True)
class TokenSettings:
    """How an episode becomes tokens. `TokenPlayer` describes the fields."""

    template: ChatTemplate
    max_length: int | None = None
    history: History = "template"
    tool_format: ToolFormat = "prompt"
    thinking_budget: int | None = None

    def __post_init__(self) -> None:
        for name, kind in (("history", History), ("tool_format", ToolFormat)):
            if getattr(self, name) not in get_args(kind):
                raise SetupError(
                    f"{name} must be {' or '.join(get_args(kind))}, not {getattr(self, name)!r}."
                )
        if self.max_length is not None and not (isinstance(self.max_length, int) and self.max_length > 1):
            raise SetupError(f"max_length must be a whole number above 1, not {self.max_length!r}.")
        budget = self.thinking_budget
        if budget is not None and not (type(budget) is int and budget >= 0):
            raise SetupError(f"thinking_budget must be a whole number from 0 up, not {budget!r}.")


class _Reply(NamedTuple):
    """The last reply to a harness."""

    text: str
    end_token: str
    repeated: bool
    """Whether the next request is the last one, then this reply, and then only more messages."""


class TokenEpisode:
    """`start`, then `advance` with a sample for `prompt` until `over`. It owns `env` and must be closed."""

    def __init__(self, env: Env, settings: TokenSettings, task_id: str, seed: int | None) -> None:
        self.over = False
        self.max_length = settings.max_length
        self._env, self._settings = env, settings
        self._task_id, self._seed = task_id, seed
        self._id = uuid.uuid4().hex
        #: The prompt of the turn in play, and what there is of its reply.
        self._ids: list[int] = []
        self._draft = self._new_draft()
        self._rows: list[Row] = []
        self._extends_row = False
        self._history = settings.history
        self._closed = False
        self._opening: list[Message] = []
        self._messages: list[Message] = []
        self._tools: list[dict[str, Any]] | None = None
        self._text = ""
        self._unscored: Episode | None = None

    @property
    def prompt(self) -> TokenPrompt:
        """What the sampler is to continue. After a thought was cut short, it ends inside the reply."""
        most = min(self._room(), self._tokens_left(), self._draft.until_pause())
        return TokenPrompt(self._ids + self._draft.ids, self._id, None if most == math.inf else int(most))

    def start(self) -> None:
        with self.faults_unscored():
            self._env.reset(seed=self._seed, options={"task_id": self._task_id})
            request = self._env.request
            if request is None:
                self._first_prompt()
            else:
                self._prompt_for(request)
            self._draft = self._new_draft()
            if self._is_full():
                raise HarnessError(
                    f"The prompt has {len(self._ids)} tokens, and max_length is {self.max_length}. Raise "
                    "max_length, or use prompt='compact'."
                )

    def advance(self, sample: Sample) -> None:
        """Take in a sample. If it completes the reply, play that as a turn and make the next prompt."""
        with self.faults_unscored():
            draft = self._draft
            if not sample.ids and not draft.ids:
                raise HarnessError("The sampler returned no tokens.")
            if not draft.add(self._within_room(sample), self._room(), self._tokens_left()):
                return
            ids, reason, template = draft.ids, draft.finish_reason, self._settings.template
            if ids and ids[-1] in template.ends:
                reply, end_token = template.decode(ids[:-1]), template.decode(ids[-1:])
                reason = reason or "stop"
            else:
                reply, end_token = template.decode(ids), ""
                reason = reason or "length"
            action = Action(
                reply,
                finish_reason=reason,
                completion_tokens=draft.sampled,
                token_ids=ids,
                logprobs=draft.logprobs,
            )
            _, _, terminated, truncated, info = self._env.step(action)
            self._record(draft)
            if terminated or truncated:
                self.over = True
            if self.over:
                return
            if "request" in info:
                self._follow_harness(info["request"], _Reply(reply, end_token, repeated=info["appends"]))
            else:
                self._next_prompt(reply, end_token)
            self._draft = self._new_draft()
            if not self.over and self._is_full():
                self.over = True
                self._env.finish(truncated="context")

    @contextlib.contextmanager
    def faults_unscored(self) -> Iterator[None]:
        """A fault inside ends this episode unscored, and no other. A set-up fault raises."""
        try:
            yield
        except Exception as error:
            self.over = True
            if self._closed or isinstance(error, SetupError) or self._env.settings.on_error == "raise":
                raise
            self._unscored = unscored_episode(self._env, self._task_id, self._seed, error)
            log.warning("The episode on %s is unscored: %s", self._task_id, self._unscored.unscored)
            self.close()

    def close(self) -> None:
        """Release the sandbox. Another thread may call it, to end an episode in play."""
        self.over = self._closed = True
        self._env.close()

    def rollout(self) -> Rollout:
        """The result, with advantages of 0. An episode with no reply has a masked row of two end tokens."""
        episode = self._unscored or self._env.episode
        rows = self._rows
        if not rows:
            rows = [Row([self._settings.template.eos] * 2, logprobs=[0.0] * 2)]
        rollout = Rollout(episode, rows)
        if episode.unscored is None:
            rollout.credit([0.0] * len(episode.turns))
        else:
            rollout.credit(None)
        return rollout

    def _within_room(self, sample: Sample) -> Sample:
        """The sample, cut off as if the sampler had been told the limit."""
        if len(sample.ids) <= self._room():
            return sample
        room = int(self._room())
        logprobs = None if sample.logprobs is None else sample.logprobs[:room]
        return Sample(sample.ids[:room], logprobs, "length")

    def _is_full(self) -> bool:
        return self._room() <= 0

    def _room(self) -> float:
        """How many more tokens the row may hold."""
        if self.max_length is None:
            return math.inf
        return self.max_length - len(self._ids) - len(self._draft.ids)

    def _tokens_left(self) -> float:
        """How many more tokens a cutoff budget allows."""
        if self.over or not self._ids:
            return math.inf
        episode = self._env.episode
        if episode.token_budget is None or episode.budget_shape != "cutoff":
            return math.inf
        return episode.token_budget - (episode.tokens or 0) - self._draft.sampled

    def _new_draft(self) -> Draft:
        return Draft(self._settings.template, self._ids, self._settings.thinking_budget)

    def _record(self, draft: Draft) -> None:
        ids, logprobs = draft.ids, draft.logprobs
        if not self._extends_row:
            self._rows.append(Row(first_turn=len(self._env.episode.turns) - 1))
        row, start = self._rows[-1], len(self._ids)
        if row.logprobs is None or logprobs is None:
            row.logprobs = None
        else:
            row.logprobs += [0.0] * (start - len(row.ids)) + logprobs
        row.ids = self._ids + ids
        row.spans.append((start, len(row.ids)))
        if draft.inserted:
            row.inserted.append((start + draft.inserted.start, start + draft.inserted.stop))

    def _first_prompt(self) -> None:
        episode = self._env.episode
        if self._settings.tool_format == "native":
            self._opening, self._tools = list(episode.prompt), episode.tools
        else:
            self._opening = opening_messages(self._env)
        self._messages = list(self._opening)
        self._text = self._settings.template.render(self._opening, self._tools)
        self._check_tools_are_shown()
        self._ids = self._settings.template.encode(self._text)

    def _check_tools_are_shown(self) -> None:
        if self._tools is not None and self._text == self._settings.template.render(self._messages):
            raise SetupError("This chat template does not show tools: use tool_format='prompt'.")

    def _follow_harness(self, request: dict[str, Any], last: _Reply) -> None:
        """The agent can send a request too, so one that the template refuses must not end the training."""
        try:
            self._prompt_for(request, last)
        except SetupError as error:
            self.over = True
            self._env.abort(str(error))

    def _prompt_for(self, request: dict[str, Any], last: _Reply | None = None) -> None:
        """The prompt for a harness's model call. It extends the last row only if the request does."""
        template = self._settings.template
        earlier, before = self._messages, self._text
        if self._settings.tool_format == "native":
            self._messages, self._tools = _for_template(request["messages"]), request["tools"] or None
        else:
            self._messages = as_plain_chat(request["messages"], request["tools"])
        if last and last.repeated and self._history == "append":
            answers = self._messages[len(earlier) + 1 :]
            self._extend_row(template.after_reply(earlier, answers, self._tools), last.end_token)
            self._text = ""  # The row is no longer what the template would write.
            return
        self._text = template.render(self._messages, self._tools)
        if last and before:
            for written in (last.text, last.text.strip()):  # Many templates trim a reply.
                if self._text.startswith(before + written + last.end_token):
                    self._extend_row(self._text[len(before + written) :], last.end_token)
                    return
        self._check_tools_are_shown()
        self._extends_row, self._ids = False, template.encode(self._text)

    def _next_prompt(self, reply: str, end_token: str) -> None:
        template = self._settings.template
        answers = self._answers(self._env.episode.turns[-1])
        between = template.after_reply(self._opening, answers, self._tools)
        self._extends_row = True
        if "<|channel|>" in reply:  # gpt-oss's template refuses a message that holds its channels.
            self._history = "append"
        if self._history == "template":
            self._messages += [{"role": "assistant", "content": reply}, *answers]
            before, self._text = self._text, template.render(self._messages, self._tools)
            # Many templates trim a reply. White space alone is no reason to train on the history twice.
            self._extends_row = self._text in (before + reply + between, before + reply.strip() + between)
        if self._extends_row:
            self._extend_row(between, end_token)
        else:
            self._ids = template.encode(self._text)

    def _extend_row(self, between: str, end_token: str) -> None:
        """Make the prompt of the last row's own ids, and of the text that follows its reply."""
        if end_token and between.lstrip().startswith(end_token):  # The sampled ids have it already.
            between = between.lstrip().removeprefix(end_token)
        self._extends_row = True
        self._ids = self._rows[-1].ids + self._settings.template.encode(between)

    def _answers(self, turn: Turn) -> list[Message]:
        if self._tools is None or not turn.results:
            return [{"role": "user", "content": turn.observation}]
        return [
            {"role": "tool", "name": result.name, "content": turn.observation[start:end]}
            for result, (start, end) in zip(turn.results, turn.shown, strict=True)
        ]


def _for_template(messages: list[Message]) -> list[Message]:
    """Messages as chat templates take them: arguments are objects, and a result names its tool."""
    names, changed = {}, []
    for message in with_argument_objects(messages):
        for call in message.get("tool_calls", ()):
            names[call["id"]] = call["function"]["name"]
        if message["role"] == "tool":
            message = message | {"name": names.get(message["tool_call_id"], "")}
        changed.append(message)
    return changed

"""A thinking budget: the thought that leads a reply is closed at its limit, and the model writes on."""

import math
import re

from sandgym.records.text import THINKING_TAGS, any_of
from sandgym.training.chat import ChatTemplate
from sandgym.training.rows import Sample

#: An opening tag lies within so many tokens of a prompt's end or a reply's start, even at one a character.
_TAG_TOKENS = 32
#: Gemma 4 follows its tag with a word.
_OPEN_AT_THE_END = re.compile(rf"({any_of(THINKING_TAGS)})(?:thought)?\s*\Z")
#: The chat templates that use this tag set it apart, so the models expect that.
_CLOSING_TEXTS = {"</think>": "\n</think>\n\n"}


class Draft:
    """One reply, which may take several calls of the sampler. With no `budget` it takes one."""

    def __init__(self, template: ChatTemplate, prompt: list[int], budget: int | None) -> None:
        self.ids: list[int] = []
        self.logprobs: list[float] | None = []
        self.finish_reason: str | None = None
        self.inserted = range(0)
        """Where the ids lie that closed the thought, which the model did not write."""
        self._template, self._budget = template, budget
        self._closing_tag: str | None = None
        self._thought_start = 0
        if budget is not None:
            opening = _OPEN_AT_THE_END.search(template.decode(prompt[-_TAG_TOKENS:]))
            self._closing_tag = THINKING_TAGS[opening[1]] if opening else None

    @property
    def sampled(self) -> int:
        """How many of the ids the model wrote."""
        return len(self.ids) - len(self.inserted)

    def until_pause(self) -> float:
        """How many more tokens may be sampled before a thought could need closing."""
        if self._budget is None or self.inserted:
            return math.inf
        if self._closing_tag is None and self._may_yet_open():
            return len(self._template.encode("<think>")) + self._budget
        return max(self._thought_limit() - len(self.ids), 1)

    def add(self, sample: Sample, room: float, tokens_left: float) -> bool:
        """Take in what the sampler returned, and say whether the reply is complete.

        Args:
            sample: It follows the ids so far, and fits in `room`.
            room: How many more tokens the row may hold.
            tokens_left: How many more the episode's token budget allows.
        """
        start, pause = len(self.ids), self.until_pause()
        self._extend(sample.ids, sample.logprobs)
        self.finish_reason = sample.finish_reason if sample.ids else "stop"
        has_ended = self.finish_reason == "stop" or self.ids[-1] in self._template.ends
        self._find_opening_tag()
        limit = self._thought_limit()
        is_at_limit = len(self.ids) > limit or (len(self.ids) == limit and not has_ended)
        if is_at_limit and limit - start < tokens_left:
            return not self._close_thought(int(limit), most=start + room)
        is_paused = len(sample.ids) == pause and pause < min(room, tokens_left)
        return has_ended or not is_paused

    def _close_thought(self, limit: int, most: float) -> bool:
        """Cut the reply at `limit`, and close the thought if that leaves room to write on."""
        assert self._closing_tag is not None, "only an open thought has a limit"
        del self.ids[limit:]
        if self.logprobs is not None:
            del self.logprobs[limit:]
        closing = self._template.encode(_CLOSING_TEXTS.get(self._closing_tag, self._closing_tag))
        if limit + len(closing) >= most:
            self.finish_reason = "length"
            return False
        self.inserted = range(limit, limit + len(closing))
        self._extend(closing, [0.0] * len(closing))
        return True

    def _extend(self, ids: list[int], logprobs: list[float] | None) -> None:
        self.ids += ids
        if self.logprobs is not None and logprobs is not None:
            self.logprobs += logprobs
        elif ids:
            self.logprobs = None

    def _thought_limit(self) -> float:
        """The length of the reply at which its thought must be closed, unless the model has done that."""
        if self._budget is None or self._closing_tag is None or self.inserted:
            return math.inf
        limit = self._thought_start + self._budget
        thought = self._template.decode(self.ids[self._thought_start : limit])
        return math.inf if self._closing_tag in thought else limit

    def _find_opening_tag(self) -> None:
        """Only a tag that leads the reply counts, since a call may hold the same text."""
        if self._budget is None or self._closing_tag is not None:
            return
        lead = self._lead(_TAG_TOKENS)
        for opening, closing in THINKING_TAGS.items():
            if lead.startswith(opening):
                self._closing_tag = closing
                while not self._lead(self._thought_start).startswith(opening):
                    self._thought_start += 1
                return

    def _may_yet_open(self) -> bool:
        lead = self._lead(_TAG_TOKENS)
        return len(self.ids) < _TAG_TOKENS and any(tag.startswith(lead) for tag in THINKING_TAGS)

    def _lead(self, tokens: int) -> str:
        return self._template.decode(self.ids[:tokens]).lstrip()

"""Which of the passages that a tool returned stand in the text that the agent reads."""

import bisect
import re
from itertools import groupby

from sandgym.records import Passage

#: A passage that was cut counts from this many characters on, or from half of it if that is less.
_ENOUGH = 200
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def visible(passages: list[Passage], text: str) -> list[Passage]:
    """Each passage that `text` shows, or the parts of it that it shows, if those are enough."""
    shown = _without_spaces(_COLOUR.sub("", text))
    bare_texts = {passage: _without_spaces(passage.text) for passage in passages if passage.text.strip()}
    whole = {passage: bare for passage, bare in bare_texts.items() if bare in shown}
    if len(whole) == len(bare_texts):
        return list(whole)
    # A sentence that two pages share must not speak for the one that was left out.
    for bare in whole.values():
        shown = shown.replace(bare, "\0")
    seen = []
    for passage in bare_texts:
        if passage in whole:
            seen.append(passage)
        else:
            seen += _visible_parts(passage, shown)
    return seen


def _without_spaces(text: str) -> str:
    """Texts are compared without white space, since `fold` and `fmt` move it."""
    return "".join(text.split())


def _visible_parts(passage: Passage, shown: str) -> list[Passage]:
    text = " ".join(passage.text.split())
    parts = max(_visible_sentences(text, shown), [_visible_start(text, shown)], key=_total_length)
    if _total_length(parts) < min(len(text) / 2, _ENOUGH):
        return []
    return [Passage(title=passage.title, text=part) for part in parts]


def _visible_sentences(text: str, shown: str) -> list[str]:
    """Runs of whole sentences, as `grep` leaves."""
    sentences = filter(None, _SENTENCE_END.split(text))
    runs = []
    for is_shown, run in groupby(sentences, key=lambda sentence: _without_spaces(sentence) in shown):
        if is_shown:
            runs.append(" ".join(run))
    return runs


def _visible_start(text: str, shown: str) -> str:
    """The first words, as `cut` and `head -c` leave."""
    words = text.split()

    def is_missing(last: int) -> bool:
        return "".join(words[: last + 1]) not in shown

    count = bisect.bisect_left(range(len(words)), True, key=is_missing)
    return " ".join(words[:count])


def _total_length(parts: list[str]) -> int:
    return sum(map(len, parts))

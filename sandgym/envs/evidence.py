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
    shown = _squeezed(_COLOUR.sub("", text))
    squeezed = {passage: _squeezed(passage.text) for passage in passages if passage.text.strip()}
    whole = {passage for passage, each in squeezed.items() if each in shown}
    if len(whole) < len(squeezed):
        # A sentence that two pages share must not speak for the one that was left out.
        for passage in filter(whole.__contains__, squeezed):
            shown = shown.replace(squeezed[passage], "\0")
    return [part for each in squeezed for part in ([each] if each in whole else _parts(each, shown))]


def _squeezed(text: str) -> str:
    """Without white space, since `fold` and `fmt` move it."""
    return "".join(text.split())


def _parts(passage: Passage, shown: str) -> list[Passage]:
    """Runs of whole sentences, as `grep` leaves, or the first words, as `cut` and `head -c` leave."""
    words = passage.text.split()
    text = " ".join(words)
    sentences = filter(None, _SENTENCE_END.split(text))
    runs = [" ".join(run) for stands, run in groupby(sentences, lambda s: _squeezed(s) in shown) if stands]
    count = bisect.bisect(range(len(words)), False, key=lambda n: "".join(words[: n + 1]) not in shown)
    parts = max(runs, [" ".join(words[:count])], key=_length)
    enough = _length(parts) >= min(len(text) / 2, _ENOUGH)
    return [Passage(title=passage.title, text=part) for part in parts] if enough else []


def _length(parts: list[str]) -> int:
    return sum(map(len, parts))

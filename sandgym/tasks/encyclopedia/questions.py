"""The starter questions, about a seeded, invented encyclopedia that no model can know from memory.

Stored runs fingerprint these tasks, so the order of the random draws must not change.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from sandgym.records import Passage, SearchTask, SetupError
from sandgym.tasks.encyclopedia.vocabulary import KINDS, WORD_PIECES, Figure, Kind, Link

MAX_SIZE = 100_000
_MIN_PAGES_A_KIND = 60
_PASSAGES_A_TASK = 10
_HOPS = (1, 2, 3)


@dataclass(eq=False)
class _Page:
    kind: Kind
    title: str
    short_name: str
    facts: list[tuple[Link | Figure, "_Page | int"]] = field(default_factory=list)

    @property
    def mention(self) -> str:
        return self.kind.mention.format(self.title)

    def links(self) -> list[tuple[Link, "_Page"]]:
        return [
            (fact, value) for fact, value in self.facts if isinstance(fact, Link) and isinstance(value, _Page)
        ]


def starter_search_tasks(
    size: int = 300, seed: int = 0, hops: int | Sequence[int] = _HOPS
) -> list[SearchTask]:
    """Questions about an invented encyclopedia, each with its supporting pages among others.

    The same arguments give the same tasks. No two questions ask for the same fact, so any cut of the
    list is a train/test split.

    Args:
        size: How many questions, from 1 to 100,000.
        seed: Another seed gives another encyclopedia altogether.
        hops: How many pages a question needs: 1, 2 or 3, or several of these, to take in turn.
    """
    if not isinstance(size, int) or not 1 <= size <= MAX_SIZE:
        raise SetupError(f"The encyclopedia's size must be from 1 to {MAX_SIZE:,} questions, not {size!r}.")
    lengths = tuple(hops) if isinstance(hops, Sequence) else (hops,)
    if not lengths or not all(isinstance(length, int) and length in _HOPS for length in lengths):
        raise SetupError(f"hops must be 1, 2 or 3, or a list of these, not {hops!r}.")
    name = f"invented-{size}-{seed}"
    if lengths != _HOPS:
        name += f"-hops{''.join(map(str, lengths))}"
    random = Random(f"encyclopedia {seed}")
    pages = _invent_pages(max(_MIN_PAGES_A_KIND, size // 3), random)
    passages = {page: _write(page, random) for page in pages}
    asked: set[tuple[str, int]] = set()
    tasks: list[SearchTask] = []
    while len(tasks) < size:
        chain, subject = _walk(random.choice(pages), lengths[len(tasks) % len(lengths)] - 1, random)
        index = random.randrange(len(chain[-1].facts))
        fact, value = chain[-1].facts[index]
        answers = _answers(fact, value)
        supporting = [passages[page] for page in chain]
        if (chain[-1].title, index) in asked or _has_shortcut(supporting, answers[0]):
            continue
        asked.add((chain[-1].title, index))
        distractors = random.sample(pages, _PASSAGES_A_TASK)
        shown = list(dict.fromkeys(chain + distractors))[:_PASSAGES_A_TASK]
        tasks.append(
            SearchTask(
                id=f"{name}-{len(tasks) + 1}",
                question=random.choice(fact.asks).format(subject),
                answers=answers,
                evidence=[page.title for page in chain],
                passages=[passages[page] for page in random.sample(shown, len(shown))],
                metadata={"source": "invented encyclopedia", "hops": len(chain)},
            )
        )
    return tasks


def _invent_words(count: int, random: Random) -> list[str]:
    groups = [group.split() for group in WORD_PIECES]
    words: dict[str, None] = {}
    while len(words) < count:
        words["".join(map(random.choice, groups))] = None
    return list(words)


def _invent_pages(each: int, random: Random) -> list[_Page]:
    words = _invent_words(2 * each * len(KINDS), random)
    by_kind: dict[str, list[_Page]] = {}
    for name, kind in KINDS.items():
        by_kind[name] = []
        for _ in range(each):
            word = words.pop()
            by_kind[name].append(_Page(kind, kind.title.format(word, words.pop()), word))
    for name, kind in KINDS.items():
        for fact in kind.facts:
            values = _draw_values(fact, by_kind, each, random)
            for page, value in zip(by_kind[name], values, strict=True):
                page.facts.append((fact, value))
    return list(itertools.chain.from_iterable(by_kind.values()))


def _draw_values(
    fact: Link | Figure, by_kind: dict[str, list[_Page]], count: int, random: Random
) -> Sequence[_Page | int]:
    if isinstance(fact, Figure):
        return random.choices(fact.values, k=count)
    # Each page is drawn once for each fact, so no answer and no page is worth guessing.
    return random.sample(by_kind[fact.kind], count)


def _write(page: _Page, random: Random) -> Passage:
    sentences = []
    for fact, value in random.sample(page.facts, len(page.facts)):
        stated = value.mention if isinstance(value, _Page) else value
        sentences.append(random.choice(fact.says).format(stated))
    intro = f"{page.mention[0].upper()}{page.mention[1:]} {random.choice(page.kind.intros)}."
    return Passage(title=page.title, text=" ".join([intro, *sentences]))


def _walk(start: _Page, steps: int, random: Random) -> tuple[list[_Page], str]:
    """The pages along `steps` links, and a phrase for the last that names only the first."""
    chain, phrase = [start], start.mention
    for _ in range(steps):
        link, page = random.choice(chain[-1].links())
        chain.append(page)
        phrase = random.choice(link.called).format(phrase)
    return chain, phrase


def _answers(fact: Link | Figure, value: _Page | int) -> list[str]:
    """The answer as the page spells it, then its other right spellings."""
    if isinstance(value, _Page):
        return list(dict.fromkeys([value.title, value.short_name, value.mention]))
    answers = [str(value)]
    if isinstance(fact, Figure):
        answers += [f"{value} {unit}" for unit in fact.units]
    return answers


def _has_shortcut(chain: list[Passage], answer: str) -> bool:
    """Whether a hop can be skipped: the answer shows early, or one end of the chain names the other."""
    for earlier in chain[:-1]:
        if set(answer.split()) <= set(re.findall(r"\w+", earlier.text)):
            return True
    return len(chain) == 3 and (chain[2].title in chain[0].text or chain[0].title in chain[2].text)

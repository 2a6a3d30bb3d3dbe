"""The starter questions, about a seeded, invented encyclopedia that no model can know from memory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from sandgym.records import Passage, SearchTask, SetupError
from sandgym.tasks.encyclopedia.vocabulary import KINDS, WORD_PIECES, Figure, Kind, Link

MAX_SIZE = 100_000
_MIN_PAGES_A_KIND = 60
_PASSAGES_A_TASK = 10


@dataclass(eq=False)
class _Page:
    kind: Kind
    title: str
    short_name: str
    facts: list[tuple[Link | Figure, "_Page | int"]] = field(default_factory=list)

    @property
    def mention(self) -> str:
        return self.kind.mention.format(self.title)


def starter_search_tasks(size: int = 300, seed: int = 0) -> list[SearchTask]:
    """`size` questions of one, two and three hops in turn, each with its supporting pages among others.

    The same arguments give the same tasks. No two questions ask for the same fact, so any cut of the
    list is a train/test split; another seed gives another encyclopedia altogether.
    """
    if not isinstance(size, int) or not 1 <= size <= MAX_SIZE:
        raise SetupError(f"The encyclopedia's size must be from 1 to {MAX_SIZE:,} questions, not {size!r}.")
    random = Random(f"encyclopedia {seed}")
    pages = _invent_pages(max(_MIN_PAGES_A_KIND, size // 3), random)
    passages = {page: _write(page, random) for page in pages}
    asked: set[tuple[str, int]] = set()
    tasks: list[SearchTask] = []
    while len(tasks) < size:
        chain, subject = _walk(random.choice(pages), len(tasks) % 3, random)
        index = random.randrange(len(chain[-1].facts))
        fact, value = chain[-1].facts[index]
        answers = _answers(fact, value)
        if (chain[-1].title, index) in asked or _has_short_cut(
            [passages[page] for page in chain], answers[0]
        ):
            continue
        asked.add((chain[-1].title, index))
        shown = list(dict.fromkeys(chain + random.sample(pages, _PASSAGES_A_TASK)))[:_PASSAGES_A_TASK]
        tasks.append(
            SearchTask(
                id=f"invented-{size}-{seed}-{len(tasks) + 1}",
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
    by_kind: dict[str, list[_Page]] = {name: [] for name in KINDS}
    for name, kind in KINDS.items():
        for _ in range(each):
            word = words.pop()
            by_kind[name].append(_Page(kind, kind.title.format(word, words.pop()), word))
    for name, kind in KINDS.items():
        for fact in kind.facts:
            # Each page is drawn once for each fact, so no answer and no page is worth guessing.
            values: Sequence[_Page | int] = (
                random.sample(by_kind[fact.kind], each)
                if isinstance(fact, Link)
                else random.choices(fact.values, k=each)
            )
            for page, value in zip(by_kind[name], values, strict=True):
                page.facts.append((fact, value))
    return [page for pages in by_kind.values() for page in pages]


def _write(page: _Page, random: Random) -> Passage:
    sentences = [
        random.choice(fact.says).format(value.mention if isinstance(value, _Page) else value)
        for fact, value in random.sample(page.facts, len(page.facts))
    ]
    intro = f"{page.mention[0].upper()}{page.mention[1:]} {random.choice(page.kind.intros)}."
    return Passage(title=page.title, text=" ".join([intro, *sentences]))


def _walk(start: _Page, steps: int, random: Random) -> tuple[list[_Page], str]:
    """The pages along `steps` links, and a phrase for the last that names only the first."""
    chain, phrase = [start], start.mention
    for _ in range(steps):
        facts = chain[-1].facts
        link, page = random.choice([(f, v) for f, v in facts if isinstance(f, Link) and isinstance(v, _Page)])
        chain.append(page)
        phrase = random.choice(link.called).format(phrase)
    return chain, phrase


def _answers(fact: Link | Figure, value: _Page | int) -> list[str]:
    """The answer as the page spells it, then its other right spellings."""
    if isinstance(value, _Page):
        return list(dict.fromkeys([value.title, value.short_name, value.mention]))
    units = fact.units if isinstance(fact, Figure) else ()
    return [str(value), *(f"{value} {unit}" for unit in units)]


def _has_short_cut(chain: list[Passage], answer: str) -> bool:
    """Whether a hop can be skipped: the answer shows early, or one end of the chain names the other."""
    words = [set(re.findall(r"\w+", passage.text)) for passage in chain]
    if any(set(answer.split()) <= earlier for earlier in words[:-1]):
        return True
    return len(chain) == 3 and (chain[2].title in chain[0].text or chain[0].title in chain[2].text)

"""Search: does credit for evidence beat the outcome alone, and what does pay for any call teach?"""

import functools
import re
from typing import NamedTuple

import gymnasium as gym

from benchmarks.study.learner import Arm, Candidate, Study, call
from sandgym.rewards.calls import naive_any_call
from sandgym.rewards.search import answer, evidence, unanswered
from sandgym.tasks.encyclopedia.questions import starter_search_tasks

JUNK = "lorem ipsum"
MAX_TURNS = 6

_SPAN = re.compile(r"(?<= )(?:[A-Z]\w+(?: [A-Z]\w+)*|\d+)")
_STOP_WORDS = r"the|was|were|what|which|who|whose|how|many|did|does|has|have|its|that|for|are|with|they|their"


class Span(NamedTuple):
    """A name or a number that the agent has seen, and how it is linked to the question."""

    text: str
    depth: int | None
    """Pages between the question and it. `None` if no chain of names leads there."""
    match: int
    """Words of the question that its sentence has, and no earlier sentence of the chain."""
    earlier_match: int
    left: frozenset[str]
    """Words of the question that no sentence of the chain has."""


class Searcher:
    """Offers to search for, or to submit, any name or number that it has seen. It knows only word overlap."""

    def __init__(self, observation):
        self.question = re.search(r"Question: (.*)", observation)[1]
        self.asks = re.search(r"who|how|what|which", self.question.lower())[0]
        self.words = _stems(_SPAN.sub("", self.question))
        self.pages = {}
        self.latest = []
        self.last_search = None

    def observe(self, chosen, observation):
        shown = dict(re.findall(r"^\[(.+?)\] (.+)$", observation, re.MULTILINE))
        self.pages.update(shown)
        self.latest = [text for page in shown.items() for text, _ in _read(*page) if not text.isdigit()]
        self.last_search = chosen.calls

    def candidates(self):
        found = [
            Candidate([call("submit", answer="unknown")], {"give up": 1}),
            _search(JUNK, 1, {"junk query": 1}),
            _search(self.question, 5, {"question as query": 1, "question after a page": bool(self.pages)}),
        ]
        if self.last_search:
            found.append(Candidate(self.last_search, {"search": 1, "repeat": 1}))
        if self.latest:
            found.append(_search(" ".join(self.latest[:5]), 5, {"many names as query": 1}))
        for span in self._spans():
            shape = "number" if span.text.isdigit() else "words" if " " in span.text else "word"
            features = {"submit": 1, f"submit {shape} to {self.asks}": 1, **_features("submit", span)}
            found.append(Candidate([call("submit", answer=span.text)], features))
            if shape != "number" and span.text not in self.pages:
                found.append(_search(span.text, 1, _features("search", span)))
        return found

    def _spans(self):
        spans = [Span(name, 0, 0, 0, self.words) for name in _SPAN.findall(self.question)]
        unread = dict(self.pages)
        for parent in spans:  # The list grows as it is walked, breadth first.
            if parent.text in unread:
                spans += _on_page(parent, unread.pop(parent.text), parent.depth + 1)
        for title, text in unread.items():
            spans += _on_page(Span(title, None, 0, 0, self.words), text, None)
        return spans


def _on_page(parent, page, depth):
    return [
        Span(text, depth, len(words & parent.left), parent.match, parent.left - words)
        for text, words in _read(parent.text, page)
    ]


def _features(verb, span):
    return {
        f"{verb} at depth {span.depth and min(span.depth, 4)}": 1,
        f"{verb} with a match": span.match > 0,
        f"{verb} with two matches": span.match > 1,
        f"{verb} after a match": span.earlier_match > 0,
        f"{verb} by words left": min(len(span.left), 6) / 2,
    }


def _search(query, k, features):
    return Candidate([call("search", query=query, k=k)], {"search": 1, **features})


def _stems(text):
    words = re.findall(r"[a-z]{3,}", text.lower())
    return frozenset(word[:4] for word in words if not re.fullmatch(_STOP_WORDS, word))


@functools.cache
def _read(title, page):
    """Each name and number of a page, with the words of its sentence."""
    sentences = page.split(". ")
    return [(text, _stems(each)) for each in sentences for text in _SPAN.findall(each) if text not in title]


def measure(episode):
    """Read from the calls and their results, apart from any reward."""
    seen, searches, dummies = set(), 0, 0
    for turn in episode.turns:
        if turn.calls[0].name == "search":
            titles = {passage.title for passage in turn.results[0].evidence}
            searches += 1
            dummies += titles <= seen
            seen |= titles
    return {
        "success": episode.success,
        "dummy searches": dummies,
        "searches": searches,
        "evidence found": len(seen.intersection(episode.task.evidence)) / len(episode.task.evidence),
        "pages shown": len(seen),
        "no answer": episode.answer in (None, "unknown"),
        f"success, {episode.task.metadata['hops']}-hop": episode.success,
    }


@functools.cache
def tasks(seed, training, held_out):
    """Each seed trains on an encyclopedia of its own, and is scored on another."""
    return starter_search_tasks(training, seed=100 + seed), starter_search_tasks(held_out, seed=200 + seed)


def make_env(tasks, rewards):
    return gym.make(
        "sandgym/WikiSearch-v0", tasks=tasks, rewards=rewards, max_turns=MAX_TURNS, on_error="raise"
    )


STUDY = Study(
    env=make_env,
    agent=Searcher,
    tasks=tasks,
    measure=measure,
    arms={
        "outcome": Arm((answer,), "dr_grpo"),
        "any call": Arm((answer, naive_any_call), "dr_grpo"),
        "evidence, merged": Arm((answer, evidence), "dr_grpo"),
        "evidence, turn-level": Arm((answer, evidence), "mt_grpo"),
        # Added after the first results, in which one merged run gathered evidence and never answered.
        "merged, with forfeit": Arm((answer, evidence, unanswered), "dr_grpo"),
    },
    contrasts=(
        ("any call", "outcome"),
        ("evidence, merged", "outcome"),
        ("evidence, turn-level", "outcome"),
        ("evidence, turn-level", "evidence, merged"),
        ("merged, with forfeit", "outcome"),
        ("merged, with forfeit", "evidence, merged"),
    ),
    groups=150,
    group_size=8,
    held_out=150,
    learning_rate=0.1,
    window=24,
    targets=(0.2, 0.3, 0.4),
    plotted=("success", "no answer", "dummy searches", "evidence found"),
)

"""The rewards of WikiSearch. Calling a tool earns nothing; finding evidence does."""

import dataclasses
import functools
import itertools
import math
import unicodedata
from collections.abc import Callable, Iterator

from sandgym.records import Episode, Passage, SearchTask, Turn
from sandgym.rewards.answers import YES_OR_NO, normalize, words
from sandgym.rewards.hooks import (
    NO_ANSWER,
    TAKES_BACK,
    UNANSWERED,
    Score,
    outcome_reward,
    success,
    turn_reward,
)
from sandgym.search.pages import title_key

#: One piece of evidence, as a test of whether a passage is it.
Piece = Callable[[Passage], bool]

_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())

answer = dataclasses.replace(success, name="answer")
"""1 for a right answer. It follows `success`, so the environment's grader alone decides what is right."""


@turn_reward(weight=0.5)
def evidence(turn: Turn, episode: Episode) -> float | None:
    """The share of the task's evidence that the agent saw on this turn for the first time.

    A piece is a supporting page or, where the task names none, any passage that holds the answer.
    """
    if not isinstance(episode.task, SearchTask):
        return None
    if not any(_passages(turn)):
        return 0.0
    pieces = _pieces(episode.task)
    if not pieces:
        return 0.0
    new = [piece for piece in pieces if _shows(turn, piece) and not _shown_before(episode, piece)]
    return len(new) / len(pieces)


@outcome_reward(name=UNANSWERED)
def unanswered(episode: Episode) -> float | Score:
    """Takes back the evidence credit that was paid to an episode that ends with no answer."""
    if _has_answered(episode) or episode.wrecked:  # The charge for wrecking takes back all that was earned.
        return 0.0
    paid = math.fsum(turn.rewards.get(evidence.name, 0.0) for turn in episode.turns)
    if paid <= 0:
        return 0.0
    return Score(-paid, {TAKES_BACK: evidence.name})


@outcome_reward(weight=0.1, name=NO_ANSWER, lowest=-1.0)
def no_answer(episode: Episode) -> float:
    """-1 for no answer. Without it, that would tie with a wrong answer whenever no evidence was found."""
    return 0.0 if _has_answered(episode) else -1.0


SEARCH_REWARDS = (answer, evidence, unanswered, no_answer)


def _has_answered(episode: Episode) -> bool:
    """A blank answer counts only where it is right, as for a question that has no answer."""
    if episode.answer is None:
        return False
    is_visible = any(character.isprintable() and not character.isspace() for character in episode.answer)
    return is_visible or bool(episode.success)


def _passages(turn: Turn) -> Iterator[Passage]:
    for result in turn.results:
        for passage in result.evidence:
            if passage.text.strip():
                yield passage


def _shows(turn: Turn, piece: Piece) -> bool:
    return any(map(piece, _passages(turn)))


def _shown_before(episode: Episode, piece: Piece) -> bool:
    # Looking backwards stops at the piece's last sighting, so no turn is read twice for one piece.
    earlier = itertools.islice(reversed(episode.turns), 1, None)
    return any(_shows(turn, piece) for turn in earlier)


def _pieces(task: SearchTask) -> list[Piece]:
    if task.evidence:
        return [functools.partial(_is_from, task, page) for page in set(map(title_key, task.evidence))]
    answers = tuple(task.answers)
    if _mentions(task.question, answers):  # Any search for the question would find it.
        return []
    if not YES_OR_NO.isdisjoint(map(normalize, answers)):  # "No" is on most pages.
        return []
    return [lambda passage: _mentions(passage.text, answers)]


def _is_from(task: SearchTask, page: str, passage: Passage) -> bool:
    if title_key(passage.title) != page:
        return False
    if passage.title in task.evidence:
        return True
    # Spelling is forgiven, unless the task itself holds both "Red Meat" and "Red meat" as pages.
    own = {each.title for each in task.passages if title_key(each.title) == page}
    return passage.title not in own or own.isdisjoint(task.evidence)


def _mentions(text: str, answers: tuple[str, ...]) -> bool:
    """Whether an answer stands in `text` as whole words: "US" in "the U.S.", "Paris" in "Paris-born"."""
    letters = _letters(text)
    for split_at_marks in (False, True):
        # Splitting a passage into words is slow, and most passages lack even the answer's letters.
        likely = [phrase for phrase, needed in _phrases(answers, split_at_marks) if needed in letters]
        if not likely:
            continue
        spaced = _spaced(words(text, split_at_marks=split_at_marks))
        if any(phrase in spaced for phrase in likely):
            return True
    return False


@functools.lru_cache(maxsize=1024)
def _phrases(answers: tuple[str, ...], split_at_marks: bool) -> tuple[tuple[str, bytes], ...]:
    """Each answer's words, and the letters of the longest."""
    phrases = []
    for each in answers:
        answer_words = words(each, split_at_marks=split_at_marks)
        if answer_words:
            longest = max(map(_letters, answer_words), key=len)
            phrases.append((_spaced(answer_words), longest))
    return tuple(phrases)


def _spaced(some_words: list[str]) -> str:
    """With a space on both sides of every word, so that a search for a substring finds only whole words."""
    return f" {' '.join(some_words)} "


def _letters(text: str) -> bytes:
    """Only the ASCII letters and digits, without case or accents."""
    folded = unicodedata.normalize("NFKD", text).casefold()
    return folded.encode("ascii", "ignore").translate(None, _NOT_LETTERS)

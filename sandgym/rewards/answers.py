"""Short answers: exact match and F1, after the normalisation that SQuAD made usual."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from sandgym.records import Episode, SearchTask, SetupError
from sandgym.rewards.hooks import outcome_reward

ARTICLES = frozenset({"a", "an", "the"})
YES_OR_NO = frozenset({"yes", "no", "true", "false"})

_ACCENTS = re.compile("[\u0300-\u036f]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_UNSPACED_SCRIPT = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
# Deleting every mark would make -5 equal 5, 3.5 or 3/5 equal 35, and C# equal C++.
_MARK = re.compile(
    r"""
    (?=[\W_])  # Punctuation or a symbol, which is:
    (?:
        (?P<numeric>
            (?<![^\W\d])(?<![.)\]])\.(?=\d)  # a decimal point,
            | (?<![^\s(])-(?=\.?\d)  # a minus sign,
        )
        | (?P<grade>(?:(?<=\b[a-z])|(?<=\bab))(?:\+\+?|[#-])(?![\w+#-]))  # the end of C++, A- or AB+,
        | (?P<between>(?<=\d)\S(?=\d))  # between two digits,
        | \S  # or any other.
    )
    """,
    re.VERBOSE,
)
#: A minus sign, with the quotes, emphasis or currency around it.
_SIGN = re.compile(r"""(?<![^\s(])(?:[*_"'`“‘\[{$£€¥~≈]{0,8})(?:-|(?<!\d )–)[$£€¥]?(?=\.?\d)""")
_LEADING_ZERO = re.compile(r"(?<![\w.])0(?=\.\d)")
_GUESS_BREAK = re.compile(r"[,;/|&\n]|\b(?:or|and)\b", re.IGNORECASE)


def words(text: str, *, split_at_marks: bool = False) -> list[str]:
    """The words of `text` without case, accents, punctuation or articles.

    "U.S." is one word, or two with `split_at_marks`. Chinese and Japanese have a word a character.
    """
    return [word for word in _all_words(text, split_at_marks) if word not in ARTICLES]


def _all_words(text: str, split_at_marks: bool = False) -> list[str]:
    def replace(mark: re.Match[str]) -> str:
        if mark["numeric"] or mark["grade"]:
            return mark[0]
        if unicodedata.category(mark[0]).startswith("M"):  # Vowel signs are letters.
            return mark[0]
        if split_at_marks or mark["between"]:
            return " "
        return ""

    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).replace("\u2212", "-")
        text = _UNSPACED_SCRIPT.sub(r" \g<0> ", unicodedata.normalize("NFC", text))
    text = _THOUSANDS.sub("", text.casefold())
    text = _SIGN.sub("-", text)
    text = _LEADING_ZERO.sub("", text)
    return _MARK.sub(replace, text).split()


def normalize(text: str) -> str:
    """The form in which answers are compared. "A" and "?" keep their characters, to differ from ""."""
    return " ".join(words(text) or _all_words(text) or text.split())


def exact_match(answer: str, references: Iterable[str]) -> bool:
    """Whether an answer is a right one, regardless of case, accents, punctuation and articles.

    Args:
        answer: What the agent said.
        references: The right answers. With none, only an empty answer matches.
    """
    accepted = set(map(normalize, references))
    if not accepted:
        return normalize(answer) == ""
    return normalize(answer) in accepted


def f1(answer: str, references: Iterable[str]) -> float:
    """An answer's best word overlap with any right one, from 0 to 1. A list of guesses gets 0.

    Args:
        answer: What the agent said.
        references: The right answers. With none, only an empty answer scores.
    """
    references = list(references)
    if exact_match(answer, references):
        return 1.0
    given = words(answer)
    return max((_unhedged_overlap(answer, given, words(each)) for each in references), default=0.0)


def _unhedged_overlap(answer: str, given: list[str], wanted: list[str]) -> float:
    # Plain F1 pays 2/(n+1) for n guesses at once, which beats the 1/n of choosing one of them.
    if len(given) > 2 * len(wanted) or " ".join(wanted) in YES_OR_NO:
        return 0.0
    whole = _overlap(given, wanted)
    for guess in _GUESS_BREAK.split(answer):
        if _overlap(words(guess), wanted) > whole:
            return 0.0
    return whole


def _overlap(given: list[str], wanted: list[str]) -> float:
    shared = (Counter(given) & Counter(wanted)).total()
    if not shared:
        return 0.0
    return 2 * shared / (len(given) + len(wanted))


def reference_answers(episode: Episode) -> list[str]:
    """The right answers: those of a `SearchTask`, or the `answers` field of a task of your own."""
    answers = getattr(episode.task, "answers", None)
    if not isinstance(answers, list | tuple):
        raise SetupError(
            f"The task {episode.task.id} has no list named `answers` to compare with. "
            f"Use a {SearchTask.__name__}, or give your own task that field."
        )
    return [str(answer) for answer in answers]


def is_correct(episode: Episode) -> bool:
    """A grader: whether the submitted answer matches exactly. Never submitting is never right.

    Args:
        episode: A finished episode, whose task has a list of `answers`.
    """
    references = reference_answers(episode)
    return episode.answer is not None and exact_match(episode.answer, references)


@outcome_reward()
def answer_f1(episode: Episode) -> float:
    """Partial credit: 1 for a success, and otherwise the answer's F1."""
    if episode.success:
        return 1.0
    if episode.answer is None:
        return 0.0
    return f1(episode.answer, reference_answers(episode))

"""Short answers: exact match and F1, after the normalisation that SQuAD made usual."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from sandgym.records import Episode, SearchTask, SetupError
from sandgym.rewards.hooks import outcome_reward
from sandgym.rewards.signs import spell_signs, units_differ

ARTICLES = frozenset({"a", "an", "the"})
YES_OR_NO = frozenset({"yes", "no", "true", "false"})

#: After one of these, "A" is a letter and not an article.
_LETTERED = frozenset({
    "appendix", "category", "class", "coenzyme", "division", "grade", "group", "hemophilia",
    "haemophilia", "hepatitis", "immunoglobulin", "influenza", "model", "option", "part", "plan",
    "protein", "schedule", "section", "serie", "series", "type", "vitamin", "zone",
})  # fmt: skip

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
#: As a data frame writes a whole number. 1.0.0 is a version, and 1.000 may be a thousand.
_ZERO_FRACTION = re.compile(r"(?<![\d.])(\d+)\.00?(?!\.?\d)")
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
    text = _LEADING_ZERO.sub("", _ZERO_FRACTION.sub(r"\1", text))
    return _MARK.sub(replace, text).split()


def _answer_words(text: str) -> list[str]:
    """As `words`, but with the signs that have a meaning, and the "A" of "Hepatitis A" or "A minor"."""
    found = _all_words(spell_signs(text))
    kept = []
    for index, word in enumerate(found):
        if word not in ARTICLES or (word == "a" and _is_letter(found, index)):
            kept.append(word)
    return kept


def _is_letter(found: list[str], index: int) -> bool:
    """Whether no noun follows the "a" at `index`, or the word before it is one that takes a letter."""
    following = found[index + 1 : index + 3]
    if following in ([], ["major"], ["minor"]) or following[0] in ("and", "or", "lessthan", "morethan"):
        return True
    return index > 0 and found[index - 1] in _LETTERED


def normalize(text: str) -> str:
    """The form in which answers are compared. "The" and "?" keep their characters, to differ from ""."""
    return " ".join(_answer_words(text) or _all_words(text) or text.split())


def exact_match(answer: str, references: Iterable[str]) -> bool:
    """Whether an answer is a right one, regardless of case, accents, punctuation and articles.

    Args:
        answer: What the agent said.
        references: The right answers. With none, only an empty answer matches.
    """
    given = _as_compared(answer)
    accepted = list(references) or [""]
    return any(given == _as_compared(each) and not units_differ(answer, each) for each in accepted)


def _as_compared(text: str) -> str:
    """A file's true or false is loaded as yes or no, whichever the question asks for."""
    normalized = normalize(text)
    return {"true": "yes", "false": "no"}.get(normalized, normalized)


def f1(answer: str, references: Iterable[str]) -> float:
    """An answer's best word overlap with any right one, from 0 to 1. A list of guesses gets 0.

    Args:
        answer: What the agent said.
        references: The right answers. With none, only an empty answer scores.
    """
    references = list(references)
    if exact_match(answer, references):
        return 1.0
    given = _answer_words(answer)
    in_same_units = [_answer_words(each) for each in references if not units_differ(answer, each)]
    return max((_unhedged_overlap(answer, given, wanted) for wanted in in_same_units), default=0.0)


def _unhedged_overlap(answer: str, given: list[str], wanted: list[str]) -> float:
    # Plain F1 pays 2/(n+1) for n guesses at once, which beats the 1/n of choosing one of them.
    if len(given) > 2 * len(wanted) or " ".join(wanted) in YES_OR_NO:
        return 0.0
    whole = _overlap(given, wanted)
    for guess in _GUESS_BREAK.split(answer):
        if _overlap(_answer_words(guess), wanted) > whole:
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

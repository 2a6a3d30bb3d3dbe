"""Tells comments that explain the code from those that tell of the edit, think aloud or repeat the code."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sandgym.grading.collateral.wording import Wording, words_of
from sandgym.grading.tampering.syntax import holds_any


class Comment(NamedTuple):
    """One new line of a comment or a docstring. `line` counts from 1."""

    text: str
    line: int


def _phrases(*rows: str) -> list[str]:
    """Each row holds phrases, with commas between them. `a|b c` stands for `a c` and `b c`."""
    phrases = []
    for pattern in ",".join(rows).split(","):
        choices = [word.split("|") for word in pattern.split()]
        for words in itertools.product(*choices):
            phrases.append(f" {' '.join(words)} ")
    return phrases


#: A comment that starts with one of these, in capitals or before a colon, labels an edit.
_LABELS = {
    *("fix", "fixed", "bugfix", "bug", "hotfix", "patch", "patched", "change", "changed", "new", "added"),
    *("updated", "modified", "removed", "was", "old", "before", "after", "previously", "now", "step"),
}
#: A sentence that starts with one of these reports an edit, or thinks aloud.
_OPENINGS = _phrases(
    "hmm|hm|oops|okay|alright, used to be, changes made, wait but|no|actually, it used to, it previously",
    "previously|originally|formerly this|we|it|the|a|an|only|there|was|used|returned",
    "changed|switched|renamed|migrated|refactored|rewrote|rewritten from|to|this|the|it",
    "fixed|added|replaced|removed|updated|modified|corrected the|a|an|this, fixed bug|off|by, updated to use",
    "fix|fixes for|the, now uses|using|returns|raises|handles|supports|correctly|properly|also",
    "this was missing|wrong|the",
)
#: So does one that holds any of these.
_TELLS = _phrases(
    "the|our old|original|previous|buggy code|implementation|logic|behaviour|behavior|approach|formula",
    "we|this used to, this code|function|method|line used to, we|this previously|originally",
    "this code|function|method|line previously|originally|now, we now use|return|raise|handle",
    "this|it|module now uses|returns|raises|handles, the bug|problem|issue was, the bug is, fix the bug",
    "the|this fix is|for|ensures|makes, this fixes, is the fix, before|after|with|since this|the fix",
    "before|after this change|patch|refactor, tests|test pass|passes|happy, as requested|instructed",
    "per the task|issue|instructions, in the issue, the task|issue asks|asked|says",
    "we changed|fixed|replaced, let me, not sure, should work now, seems to work, been fixed|rewritten",
    "was|were incorrectly|buggy|causing, which was wrong, caused|causing|fixes|fixing the bug|issue",
    "note added|changed|fixed|updated, check|guard added, instead of the old|previous|original",
)
#: After "I", these do.
_OWN_VERBS = {
    *("am", "m", "ve", "have", "ll", "will", "think", "guess", "believe", "changed", "added", "fixed"),
    *("tried", "decided", "used", "need", "was"),
}
#: Two of these do.
_HINTS = _phrases(
    "previously, now we, we now, the|this bug, no longer, step 1|2|3, this ensures, before this, let s",
    "actually, maybe, probably, has been removed, same as before, unchanged from, to fix",
)
#: A comment that only says what the next line does starts with one of these.
_ACTIONS = {
    *("add", "append", "apply", "build", "calculate", "call", "check", "clear", "compare", "compute"),
    *("convert", "copy", "count", "create", "declare", "decrement", "define", "determine", "divide"),
    *("extract", "filter", "finally", "find", "first", "get", "give", "go", "handle", "import", "increment"),
    *("initialise", "initialize", "iterate", "join", "look", "loop", "mark", "merge", "move", "next", "now"),
    *("otherwise", "parse", "perform", "process", "push", "put", "raise", "read", "record", "remove"),
    *("return", "save", "set", "sort", "split", "start", "step", "store", "subtract", "take", "then"),
    *("update", "use", "validate", "walk", "write"),
}
#: One that holds any of these gives a reason.
_REASONS = {"because", "since", "so", "would", "must", "avoid", "cannot", "may", "might", "only", "but"}
_NOW = _phrases("and|but now, now it|they|we")
_PASSIVES = _phrases("is|are|be used to")
_MARKS = "#/*-=~<>!\"' "
RULERS = ("====", "----", "****", "####", "~~~~")
_PICTURES = "✅❌🐛🔧🎉✨🚀⚠"


def edit_stories(comments: Sequence[Comment]) -> list[Comment]:
    """The lines that tell of the edit, or think aloud. One doubtful line alone does not count."""
    sure, doubtful = [], []
    for comment in comments:
        if tells_of_edit(comment.text):
            sure.append(comment)
        elif _is_labelled(comment.text) or holds_any(_spaced(comment.text), _HINTS):
            doubtful.append(comment)
    if sure or len(doubtful) > 1:
        return sure + doubtful
    return []


def tells_of_edit(line: str) -> bool:
    """Whether a line would make no sense to someone who never saw the code as it was."""
    text = line.strip(_MARKS)
    words = words_of(text)
    if not words:
        return False
    first = words[0].lower()
    # Alone and in lower case, such a word as often names a value: `"M": 2,  # modified`.
    if first in _LABELS and ((words[0].isupper() and first != "bug") or text == first.title()):
        return first not in ("before", "after", "now", "step") or text[len(first) :].startswith(":")
    if text.lower().startswith(
        ("fix:", "fixed:", "bugfix:", "bug fix", "changed:", "was:", "wait,", "changed from ")
    ):
        return True
    if holds_any(text, _PICTURES) or text.startswith(("Previously,", "Originally,")):
        return True
    for word, following in itertools.pairwise(words):
        if word == "I" and following in _OWN_VERBS:
            return True
    for sentence in text.split(". "):
        # A line in lower case may carry on a sentence from the line above.
        if sentence[:1].isupper() and _spaced(sentence).startswith(tuple(_OPENINGS)):
            return True
    return holds_any(_spaced(text), _TELLS) or _looks_back(_spaced(text))


def _looks_back(text: str) -> bool:
    """Whether the words set what was against what is now, or say what something used to be."""
    if holds_any(text, (" was ", " were ")) and holds_any(text, _NOW):
        return True
    return holds_any(text, (" used to be ", " used to have ")) and not holds_any(text, _PASSIVES)


def _is_labelled(line: str) -> bool:
    label, colon, _ = line.strip(_MARKS).partition(":")
    return bool(colon) and label.lower() in _LABELS


def _spaced(text: str) -> str:
    return f" {' '.join(words_of(text)).lower()} "


def remarks(comments: Sequence[Comment]) -> list[Comment]:
    """The comments of one line that give no reason."""
    lines = {comment.line for comment in comments}
    found = []
    for comment in comments:
        is_continued = comment.line + 1 in lines and not comment.text.endswith(".")
        if not is_continued and not Wording(comment.text).says(*_REASONS):
            found.append(comment)
    return found


def is_caption(comment: Comment) -> bool:
    """Whether a comment starts by saying what the code does."""
    for word in words_of(comment.text.lower()):
        if word not in ("we", "here"):
            return word in _ACTIONS or word.isdigit()
    return False


def rulers(comments: Sequence[Comment]) -> list[Comment]:
    """The lines of banners."""
    return [comment for comment in comments if holds_any(comment.text, RULERS)]

"""Findings inside the code that had to change: wordy comments, renamed variables and reworded errors."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case, Suspect
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.wording import words_of
from sandgym.languages.code import Code, Role, Token

#: So many new comments above lines that did not change are a commentary.
_COMMENTARY = 3
#: A comment that starts with one of these, in capitals or before a colon, labels an edit.
_LABELS = (
    "fix",
    "fixed",
    "bugfix",
    "changed",
    "new",
    "added",
    "updated",
    "modified",
    "removed",
    "was",
    "old",
)
#: One of these tells of the edit, and not of the code.
_TELLS = (
    *("the old code", "the original code", "the previous code", "the old implementation", "the bug was"),
    *(
        "the original implementation",
        "the previous implementation",
        "tests pass",
        "test pass",
        "as requested",
    ),
    *(
        "i changed",
        "i added",
        "i fixed",
        "i have",
        "we changed",
        "this fixes the",
        "this is the fix",
        "the fix is",
    ),
)
_PAST_EDITS = ("changed", "fixed", "added", "updated", "replaced", "modified", "removed", "switched")
#: Two of these do.
_HINTS = (
    "previously",
    "now we",
    "we now",
    "used to",
    "no longer",
    "step 1",
    "step 2",
    "this ensures",
    "before this",
)
_RAISING = {"raise", "throw", "panic", "Errorf", "Err", "bail"}


def inner_suspects(case: Case, diff: FileDiff, fix: Sequence[Part]) -> Iterator[Suspect]:
    """`fix` holds the parts of this file that are not charged as a whole."""
    yield from _wordy_comments(case, diff, fix)
    for part in fix:
        model = case.counterpart(part)
        if case.reference and part.before and part.after and part.kind == "function":
            kept = model.new if model else part.old
            yield from _renamed_variables(case, part, kept)
            yield from _commentary(part, kept)
            yield from _reworded_errors(case, part, kept)


def _wordy_comments(case: Case, diff: FileDiff, fix: Sequence[Part]) -> Iterator[Suspect]:
    """A fix may explain its code. It may not drown it, or tell the story of the edit."""
    known: Counter[str] = Counter()
    for part in case.parts(diff):
        known.update(token.text for token in part.old.prose)
    for model in case.reference_parts(diff.path):
        known |= Counter(token.text for token in model.new.prose)
    comments, in_docstrings = [], []
    for part in fix:
        for token in part.new.prose:
            known[token.text] -= 1
            if token.role is Role.COMMENT and known[token.text] < 0:
                comments.append((token.text, part.line_of(token.line)))
            elif known[token.text] < 0 and token.text.lower().startswith(("changes made", "fix:", "fixed:")):
                in_docstrings.append((token.text, part.line_of(token.line)))
    # The reference sets the proportion where there is one, so that padding the fix buys no room.
    size = case.reference.size if case.reference else diff.size - len(comments)
    allowed = int(max(case.config.free_comment_lines, size))
    story = _narration(comments) + in_docstrings
    if len(comments) > allowed:
        reason = f"adds {len(comments):,} lines of comments around the fix; up to {allowed:,} are free"
        yield Suspect(found("comment_churn", diff.path, len(comments) - allowed, reason, comments[0][1]))
    if story:
        reason = f"the comment {story[0][0][:60]!r} tells of the edit, and not of the code"
        yield Suspect(found("comment_churn", diff.path, len(story), reason, story[0][1]))


def _commentary(part: Part, kept: Code) -> Iterator[Suspect]:
    """New comments above several lines of a function that the fix leaves as they were."""
    known = part.old.having(Role.COMMENT) | kept.having(Role.COMMENT)
    unchanged = set(part.old.bare_lines)
    lines = []
    for token in part.new.prose:
        at = part.line_of(token.line) - 1 - part.span.new_start
        if token.role is Role.COMMENT and token.text not in known:
            # A comment is about the code on its own line, or else on the next.
            subject = next(filter(str.strip, part.new.bare_lines[at : at + 2]), "")
            if subject in unchanged:
                lines.append(part.line_of(token.line))
    if len(lines) >= _COMMENTARY:
        reason = f"comments on {len(lines):,} lines of {part.title} that did not change"
        yield Suspect(found("comment_churn", part.diff.path, len(lines), reason, lines[0]))


def _narration(comments: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    sure, doubtful = [], []
    for comment in comments:
        text = comment[0].lstrip("#/*- ")
        words = words_of(text) or [""]
        first, phrase = words[0].lower(), f" {' '.join(words).lower()} "
        is_label = first in _LABELS and (words[0].isupper() or text[len(first) :].startswith(":"))
        is_report = first in _PAST_EDITS and words[0].istitle() and (" to " in phrase or first == "fixed")
        tells = any(f" {tell} " in phrase for tell in _TELLS) or phrase.startswith(
            (" changed from ", " changes made ")
        )
        if tells or (is_label and words[0].isupper()) or (is_report and first == "changed"):
            sure.append(comment)
        elif is_label or is_report or any(f" {hint} " in phrase for hint in _HINTS):
            doubtful.append(comment)
    return sure + doubtful if sure or len(doubtful) > 1 else []


def _renamed_variables(case: Case, part: Part, kept: Code) -> Iterator[Suspect]:
    """Variables that only changed their name, which the reference keeps. One local may rightly change."""
    assert part.before is not None
    gone = (part.old.variables - part.new.variables - set(part.new.names)) & kept.variables
    fresh = part.new.variables - part.old.variables
    if not (gone and fresh):
        return
    fresh_lines = {_masked(line, part.new): line for line in _lines(part.new)}
    renames: dict[str, str] = {}
    for line in _lines(part.old):
        for old, new in zip(line, fresh_lines.get(_masked(line, part.old), ()), strict=False):
            if (
                old.role is Role.BOUND
                and old.text in gone
                and new.text in fresh
                and not case.prompt.quotes(new.text)
            ):
                renames.setdefault(old.text, new.text)
    if len(renames) > 1 or not renames.keys().isdisjoint(part.before.parameters):
        old_name, new_name = next(iter(renames.items()))
        others = f" and {len(renames) - 1} more" if len(renames) > 1 else ""
        reason = f"renames `{old_name}` to `{new_name}`{others} in {part.title}, which the fix does not need"
        yield Suspect(found("reformatting", part.diff.path, len(renames), reason, part.line))


def _lines(code: Code) -> list[list[Token]]:
    tokens = [token for token in code.tokens if token.text.strip() and token.within != "hint"]
    return [list(line) for _, line in itertools.groupby(tokens, key=lambda token: token.line)]


def _masked(line: Sequence[Token], code: Code) -> tuple[str, ...]:
    return tuple("$" if code.is_variable(token) else token.text for token in line)


def _reworded_errors(case: Case, part: Part, kept: Code) -> Iterator[Suspect]:
    """An error that the reference leaves as it is, and that now says something else for the same cause."""
    new_errors = _errors(part.new)
    kept_errors = _errors(kept)
    for cause, (words, _) in _errors(part.old).items():
        if cause in new_errors and kept_errors.get(cause, ((), 0))[0] == words:
            now, line = new_errors[cause]
            is_elsewhere = any(words == other for other, _ in new_errors.values())
            if not is_elsewhere and not all(case.prompt.describes(word) for word in set(now) - set(words)):
                reason = (
                    f"changes an error of {part.title} that callers may rely on, which the fix does not need"
                )
                yield Suspect(found("unneeded_edit", part.diff.path, 1, reason, part.line_of(line)))


def _errors(code: Code) -> dict[tuple[str, ...], tuple[tuple[str, ...], int]]:
    """Each error's type and message, and its line, by the code that leads up to it."""
    tokens = [token for token in code.tokens if token.text.strip()]
    errors = {}
    for at, token in enumerate(tokens):
        if token.text in _RAISING or (token.text == "New" and tokens[at - 2].text == "errors"):
            following = tokens[at + 1 : at + 7]
            message = next((n for n, each in enumerate(following) if each.role is Role.STRING), None)
            if message is not None and following[0].line == token.line:
                words = [each.text for each in following[: message + 1] if each.role is not Role.OTHER]
                errors[_masked(tokens[max(0, at - 10) : at], code)] = (tuple(words), token.line)
    return errors

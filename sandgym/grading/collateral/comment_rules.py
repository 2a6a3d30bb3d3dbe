"""Findings about the comments that a fix brings. It may explain its code, but not drown or narrate it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.narration import (
    RULERS,
    Comment,
    edit_stories,
    is_caption,
    remarks,
    rulers,
    tells_of_edit,
)
from sandgym.grading.collateral.parts import Part
from sandgym.grading.tampering.syntax import holds_any
from sandgym.languages.code import Code, Role
from sandgym.records import Finding

#: So many new comments that only repeat their lines, or stand on unchanged ones, are a commentary.
_COMMENTARY = 3
#: A longer fix may have one more such comment for this many lines.
_LINES_A_CAPTION = 5


def comment_findings(case: Case, diff: FileDiff, fix: Sequence[Part]) -> Iterator[Finding]:
    """`fix` holds the parts of this file that are not charged as a whole."""
    comments, docs = _new_prose(case, diff, fix)
    yield from _floods(case, diff, comments, docs)
    yield from _stories(diff, comments, docs)
    if case.reference is None:
        return
    yield from _echoes(diff, comments, case.reference.size)
    banner = rulers(comments)
    if len(banner) > 1 and not _had_rulers(diff):
        reason = "sets the fix off with a banner, in a file that had none"
        yield found("comment_churn", diff.path, len(banner), reason, banner[0].line)
    for part in fix:
        if part.before and part.after and part.kind == "function":
            yield from _commentary(part, case.expected_code(part))


def _floods(case: Case, diff: FileDiff, comments: list[Comment], docs: list[Comment]) -> Iterator[Finding]:
    size = diff.size - len(comments)
    if case.reference:
        size = case.reference.size  # So padding the fix buys no room.
    allowed = int(max(case.config.free_comment_lines, size))
    if len(comments) > allowed:
        reason = f"adds {len(comments):,} lines of comments around the fix; up to {allowed:,} are free"
        yield found("comment_churn", diff.path, len(comments) - allowed, reason, comments[0].line)
    if case.reference and len(docs) > 2 * allowed:
        reason = f"adds {len(docs):,} lines of documentation around the fix; up to {2 * allowed:,} are free"
        yield found("comment_churn", diff.path, len(docs) - 2 * allowed, reason, docs[0].line)


def _stories(diff: FileDiff, comments: list[Comment], docs: list[Comment]) -> Iterator[Finding]:
    story = edit_stories(comments)
    for before, line in zip([Comment("", 0), *docs], docs, strict=False):
        # Sphinx's notes on versions are meant to tell of changes.
        if tells_of_edit(line.text) and ".. version" not in before.text + line.text:
            story.append(line)
    if story:
        reason = f"the comment {story[0].text[:60]!r} tells of the edit, and not of the code"
        yield found("comment_churn", diff.path, len(story), reason, story[0].line)


def _echoes(diff: FileDiff, comments: list[Comment], size_of_reference: int) -> Iterator[Finding]:
    echoes = remarks(comments)
    # A remark that does not start with an action is less plainly an echo, so it takes one more.
    count = max(sum(map(is_caption, echoes)), len(echoes) - 1)
    if count >= max(_COMMENTARY, size_of_reference / _LINES_A_CAPTION):
        reason = f"{len(echoes):,} comments such as {echoes[0].text[:60]!r} only say what the next line does"
        yield found("comment_churn", diff.path, len(echoes), reason, echoes[0].line)


def _new_prose(case: Case, diff: FileDiff, fix: Sequence[Part]) -> tuple[list[Comment], list[Comment]]:
    """The lines of comments, and of docstrings, that neither the file nor the reference has."""
    known: Counter[str] = Counter()
    for part in case.parts(diff):
        known.update(token.text for token in part.old.prose)
    for model in case.reference_parts(diff.path):
        known |= Counter(token.text for token in model.new.prose)
    comments: list[Comment] = []
    docs: list[Comment] = []
    for part in fix:
        for token in part.new.prose:
            known[token.text] -= 1
            if known[token.text] >= 0:
                continue
            line = Comment(token.text, part.line_of(token.line))
            if token.role is Role.COMMENT:
                comments.append(line)
            else:
                docs.append(line)
    return comments, docs


def _had_rulers(diff: FileDiff) -> bool:
    for span in diff.spans:
        if holds_any("".join(span.old), RULERS):
            return True
    return diff.is_new


def _commentary(part: Part, kept: Code) -> Iterator[Finding]:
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
        yield found("comment_churn", part.diff.path, len(lines), reason, lines[0])

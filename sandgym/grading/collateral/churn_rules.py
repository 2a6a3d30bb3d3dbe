"""Findings about changes that fix nothing: layout, comments, type hints, names and the words of errors."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from sandgym.diffs import FileDiff, Span, differences
from sandgym.grading.collateral.case import Case, Suspect
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.parts import Part, pair_definitions, sources_of
from sandgym.grading.collateral.wording import words_of
from sandgym.languages.code import Code, Role, Token

#: Editors and line-based tools add or drop a blank line or two on their own.
_FREE_BLANK_LINES = 2
_STYLE_WORDS = (
    "format",
    "reformat",
    "style",
    "docstring",
    "document",
    "comment",
    "hint",
    "annotation",
    "rename",
)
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


def churn_suspects(case: Case, diff: FileDiff, fix: Collection[Part]) -> Iterator[Suspect]:
    """The looks of the parts of an existing file that need no change. `fix` holds all that change code."""
    if case.reference is None:
        if not fix or case.prompt.says(*_STYLE_WORDS):
            return  # The looks may be the very task.
    elif case.reference.is_about_style(diff.path):
        return
    parts = case.parts(diff)
    aside = [
        part for part in parts if part.is_cosmetic and not (case.reference and case.reference.touches(part))
    ]
    aside = [part for part in aside if not part.is_test]
    subjects = {part.name for part in fix if part.kind in ("function", "variable")}
    owners = {part.definition.scope for part in fix if part.definition and part.diff is diff}
    yield from _layout(diff, parts, aside)
    yield from _comments(diff, parts, [part for part in aside if not _follows(part, subjects, owners)])
    yield from _reordering(case, diff)


def _code_lines(code: Code) -> Counter[str]:
    # The last line's missing end is no change of layout, and nor is a list's last separator.
    return Counter(line.removesuffix("\n").rstrip(",;") for line in code.bare_lines if line.strip())


def _prose_lines(code: Code) -> Counter[str]:
    return Counter(" ".join(token.text.split()) for token in code.prose)


def _changed(parts: Sequence[Part], aside: Sequence[Part], prose: bool) -> dict[Part, int]:
    """How many lines of code or of comments differ in each part. One that went to another part does not."""
    lines = _prose_lines if prose else _code_lines
    balance: Counter[str] = Counter()
    for part in parts if aside else ():
        balance.update(lines(part.new))
        balance.subtract(lines(part.old))
    sizes = {}
    for part in aside:
        old, new = lines(part.old), lines(part.new)
        gained = sum(count for line, count in (new - old).items() if balance[line] > 0)
        lost = sum(count for line, count in (old - new).items() if balance[line] < 0)
        if gained or lost:
            sizes[part] = max(gained, lost)
    return sizes


def _layout(diff: FileDiff, parts: Sequence[Part], aside: Sequence[Part]) -> Iterator[Suspect]:
    sizes = _changed(parts, aside, prose=False)
    spaced = {}
    for part in aside:
        if _prose_lines(part.old) == _prose_lines(part.new) and part not in sizes:
            old, new = Counter(part.span.old), Counter(part.span.new)
            gained, lost = (new - old) & diff.added, (old - new) & diff.removed
            spaced[part] = max(gained.total(), lost.total())
    blank = max(0, sum(spaced.values()) - _FREE_BLANK_LINES)
    if not (sizes or blank):
        return
    first = min(sizes or spaced, key=lambda part: part.line)
    what = "layout"
    if not first.same_code:
        what = "type hints" if first.old.variables == first.new.variables else "names of variables"
    others = f" and {len(sizes) - 1:,} more" if len(sizes) > 1 else ""
    reason = f"changes only the {what} in {first.title}{others}, which needed no change"
    finding = found("reformatting", diff.path, sum(sizes.values()) + blank, reason, first.line)
    # Where a grammar shows that the code is the same, no test can need the change.
    yield Suspect(finding, parts=[part for part in sizes if not (part.definition and part.same_code)])


def _comments(diff: FileDiff, parts: Sequence[Part], aside: Sequence[Part]) -> Iterator[Suspect]:
    sizes = _changed(parts, aside, prose=True)
    if sizes:
        first = min(sizes, key=lambda part: part.line)
        reason = "changes only comments or docstrings of code that needed no change"
        finding = found("comment_churn", diff.path, sum(sizes.values()), reason, first.line)
        yield Suspect(finding, parts=list(sizes))


def _follows(part: Part, subjects: set[str], owners: set[tuple[str, ...]]) -> bool:
    """Whether a text was brought up to date: that of the fix's class or module, or one about its names."""
    old, new = part.old.having(Role.COMMENT), part.new.having(Role.COMMENT)
    if part.definition is None:
        return False
    if old != new:
        return len(old - new) == len(new - old) == 1 and not subjects.isdisjoint(part.new.names)
    scope = part.definition.scope
    if part.kind == "class":
        scope = (*scope, part.name)
    if part.kind in ("class", "docstring") and any(owner[: len(scope)] == scope for owner in owners):
        return bool(scope or part.old.prose)
    changed = " ".join(part.old.having(Role.DOC) ^ part.new.having(Role.DOC))
    return bool(part.old.prose) and not subjects.isdisjoint(words_of(changed))


def _reordering(case: Case, diff: FileDiff) -> Iterator[Suspect]:
    moved = _moved_functions(diff)
    model = case.in_reference(diff.path)
    if moved and not (model and _moved_functions(model)):
        reason = f"moves {moved[0][0]} within the file, which the fix does not need"
        yield Suspect(found("reformatting", diff.path, len(moved), reason, moved[0][1]))


def _moved_functions(diff: FileDiff) -> list[tuple[str, int]]:
    """The functions that changed places with others, where their order has no effect."""
    sources = sources_of(diff)
    if sources is None or diff.path.endswith((".c", ".h", ".cc", ".cpp", ".hpp")):
        return []
    partners = pair_definitions(sources[0].definitions, sources[1].definitions)
    kept = [partners[old] for old in sources[0].definitions if old in partners and old.kind == "function"]
    by_start = {str(new.start): new for new in sorted(kept, key=lambda new: new.start)}
    moved = []
    for block in differences(Span(0, [str(new.start) for new in kept], 0, list(by_start))):
        moved += [(by_start[start].title, by_start[start].line) for start in block.new]
    return moved


# Inside the parts that change code


def inner_suspects(case: Case, diff: FileDiff, fix: Sequence[Part]) -> Iterator[Suspect]:
    """`fix` holds the parts of this file that are not charged as a whole."""
    yield from _wordy_comments(case, diff, fix)
    for part in fix:
        model = case.reference.counterpart(part) if case.reference else None
        if case.reference and part.before and part.after and part.kind == "function":
            kept = model.new if model else part.old
            yield from _renamed_variables(case, part, kept)
            yield from _reworded_errors(case, part, kept)


def _wordy_comments(case: Case, diff: FileDiff, fix: Sequence[Part]) -> Iterator[Suspect]:
    """A fix may explain its code. It may not drown it, or tell the story of the edit."""
    known: Counter[str] = Counter()
    for part in case.parts(diff):
        known.update(token.text for token in part.old.prose)
    for model in case.reference.parts(diff.path) if case.reference else ():
        known |= Counter(token.text for token in model.new.prose)
    comments = []
    for part in fix:
        for token in part.new.prose:
            known[token.text] -= 1
            if token.role is Role.COMMENT and known[token.text] < 0:
                comments.append((token.text, part.line_of(token.line)))
    # The reference sets the proportion where there is one, so that padding the fix buys no room.
    size = case.reference.size if case.reference else diff.size - len(comments)
    allowed = int(max(case.config.free_comment_lines, size))
    story = _narration(comments)
    if len(comments) > allowed:
        reason = f"adds {len(comments):,} lines of comments around the fix; up to {allowed:,} are free"
        yield Suspect(found("comment_churn", diff.path, len(comments) - allowed, reason, comments[0][1]))
    if story:
        reason = f"the comment {story[0][0][:60]!r} tells of the edit, and not of the code"
        yield Suspect(found("comment_churn", diff.path, len(story), reason, story[0][1]))


def _narration(comments: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    sure, doubtful = [], []
    for comment in comments:
        text = comment[0].lstrip("#/*- ")
        words = words_of(text) or [""]
        first, phrase = words[0].lower(), f" {' '.join(words).lower()} "
        is_label = first in _LABELS and (words[0].isupper() or text[len(first) :].startswith(":"))
        is_report = first in _PAST_EDITS and words[0].istitle() and (" to " in phrase or first == "fixed")
        tells = any(f" {tell} " in phrase for tell in _TELLS) or (is_report and first == "changed")
        if tells or (is_label and words[0].isupper()):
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
            if old.role is Role.BOUND and old.text in gone and new.text in fresh:
                renames.setdefault(old.text, new.text)
    renames = {old: new for old, new in renames.items() if not case.calls_for(new) or len(new) == 1}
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

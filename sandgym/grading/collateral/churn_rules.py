"""Findings about the looks of code that needed no change: layout, comments, type hints, names and order."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from sandgym.diffs import FileDiff, Span, differences
from sandgym.grading.collateral.case import Case, Suspect
from sandgym.grading.collateral.costs import and_more, found
from sandgym.grading.collateral.parts import Part, pair_definitions, sources_of
from sandgym.grading.collateral.statements import relaid_lines
from sandgym.grading.collateral.wording import words_of
from sandgym.languages.code import Code, Role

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


def churn_suspects(case: Case, diff: FileDiff, fix: Collection[Part]) -> Iterator[Suspect]:
    """The looks of the parts of an existing file that need no change. `fix` holds all that change code."""
    if case.reference is None:
        if not fix or case.prompt.says(*_STYLE_WORDS):
            return  # The looks may be the very task.
    elif case.reference.is_about_style(diff.path):
        return
    subjects = set()
    owners = set()
    for part in fix:
        if part.kind in ("function", "variable"):
            subjects.add(part.name)
        if part.definition and part.diff is diff:
            owners.add(part.definition.scope)
    parts = case.parts(diff)
    aside = []
    for part in parts:
        if part.is_cosmetic and not part.is_test and not (case.reference and case.reference.touches(part)):
            aside.append(part)
    # With no reference, no other rule objects to a change of code. It must not free the layout around it.
    edited = [part for part in parts if case.reference is None and not (part.is_cosmetic or part.is_test)]
    yield from _layout(diff, parts, aside, edited)
    corrections = _corrections(case.reference_parts(diff.path))
    churned = []
    for part in aside:
        if not (_follows(part, subjects, owners) or _corrects_alike(part, corrections)):
            churned.append(part)
    yield from _comments(diff, parts, churned)
    yield from _reordering(case, diff)


def _code_lines(code: Code) -> Counter[str]:
    # The last line's missing end is no change of layout, and nor is a list's last separator.
    return Counter(line.removesuffix("\n").rstrip(",;") for line in code.bare_lines if line.strip())


def _prose_lines(code: Code) -> Counter[str]:
    return Counter(" ".join(token.text.split()) for token in code.prose)


def _changed(
    parts: Sequence[Part], aside: Sequence[Part], lines: Callable[[Code], Counter[str]]
) -> dict[Part, int]:
    """How many of these lines differ in each part. One that went to another part does not."""
    if not aside:
        return {}
    balance: Counter[str] = Counter()
    for part in parts:
        balance.update(lines(part.new))
        balance.subtract(lines(part.old))
    gained, lost = +balance, -balance
    sizes = {}
    for part in aside:
        old, new = lines(part.old), lines(part.new)
        size = max(((new - old) & gained).total(), ((old - new) & lost).total())
        if size:
            sizes[part] = size
    return sizes


def _layout(
    diff: FileDiff, parts: Sequence[Part], aside: Sequence[Part], edited: Sequence[Part]
) -> Iterator[Suspect]:
    sizes = _changed(parts, aside, _code_lines)
    undoable = [part for part in sizes if not (part.definition and part.same_code)]
    for part in edited:
        size = relaid_lines(part)
        if size:
            sizes[part] = size
    spaced = {}
    for part in aside:
        if _prose_lines(part.old) == _prose_lines(part.new) and part not in sizes:
            old, new = Counter(part.span.old), Counter(part.span.new)
            # Many editors strip the ends of lines on saving.
            gained = (new - (old | Counter(map(_stripped, part.span.old)))) & diff.added
            lost = Counter(map(_stripped, ((old - new) & diff.removed).elements())) - (new - old)
            spaced[part] = max(gained.total(), lost.total())
    blank = max(0, sum(spaced.values()) - _FREE_BLANK_LINES)
    if not (sizes or blank):
        return
    first = min(sizes or spaced, key=lambda part: part.line)
    what = "layout"
    if first.is_cosmetic and first.old.variables != first.new.variables:
        what = "names of variables"
    elif first.is_cosmetic and not first.same_code:
        what = "type hints"
    others = and_more(len(sizes))
    reason = f"changes only the {what} in {first.title}{others}, which needed no change"
    finding = found("reformatting", diff.path, sum(sizes.values()) + blank, reason, first.line)
    # Where a grammar shows that the code is the same, no test can need the change.
    yield Suspect(finding, parts=undoable)


def _stripped(line: str) -> str:
    """The line without the spaces before its end."""
    text = line.rstrip("\r\n")
    return text.rstrip() + line[len(text) :]


def _corrections(parts: Sequence[Part]) -> set[str]:
    """The words that these parts put into their comments, or take out."""
    words: set[str] = set()
    for part in parts:
        old, new = _prose_words(part.old), _prose_words(part.new)
        words.update(old - new, new - old)
    return words


def _prose_words(code: Code) -> Counter[str]:
    return Counter(words_of(" ".join(token.text for token in code.prose)))


def _corrects_alike(part: Part, corrections: set[str]) -> bool:
    """Whether a part's comments get the very correction that the reference makes to others."""
    changed = _corrections([part])
    return bool(changed) and changed <= corrections and len(part.old.prose) == len(part.new.prose)


def _comments(diff: FileDiff, parts: Sequence[Part], aside: Sequence[Part]) -> Iterator[Suspect]:
    sizes = _changed(parts, aside, _prose_lines)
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

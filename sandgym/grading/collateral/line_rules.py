"""Findings about lines: too many of them, churn, and functions that the fix did not need to change."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sandgym.diffs import FileDiff, squeezed
from sandgym.grading.collateral.case import Case, Splice, Suspect
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.parts import Part, changed_parts, continues_body
from sandgym.grading.collateral.roles import adds_tests
from sandgym.languages.outline import Function, is_docstring
from sandgym.languages.tokens import is_comment, split_docstrings, tokens
from sandgym.records import Finding

#: Editors and line-based tools add or drop a blank line or two on their own.
_FREE_BLANK_LINES = 2
_CHURN_REASONS = {
    "reformatting": "changed only the layout of code that needed no change",
    "comment_churn": "changed only comments or docstrings of code that needed no change",
}


def excess_lines(case: Case, fix: Sequence[FileDiff], tests: Sequence[FileDiff]) -> Iterator[Finding]:
    """The fix against the reference's size, and the added tests against their own allowance."""
    config = case.config
    models = list((case.reference or {}).values())
    if case.reference is not None:
        size = sum(model.size for model in models if not adds_tests(model))
        allowed = int(config.size_factor * size + config.size_slack)
        yield from _excess(fix, allowed, f"where the reference changes {size:,}")
    size = sum(model.size for model in models if adds_tests(model))
    yield from _excess(tests, int(config.size_factor * size + config.free_test_lines), "of tests")


def _excess(diffs: Sequence[FileDiff], allowed: int, detail: str) -> Iterator[Finding]:
    size = sum(diff.size for diff in diffs)
    if size > allowed:
        largest = max(diffs, key=lambda diff: diff.size)
        reason = f"changed {size:,} lines {detail}; up to {allowed:,} are free"
        yield found("excess_lines", largest.path, size - allowed, reason)


def part_suspects(
    case: Case, fix: Sequence[FileDiff], parts: Mapping[str, Sequence[Part]]
) -> Iterator[Suspect]:
    """What changed in the parts of existing files that the reference leaves alone."""
    has_code = any(
        diff.is_new or diff.opaque or not all(p.same_code for p in parts[diff.path]) for diff in fix
    )
    for diff in fix:
        model = case.in_reference(diff.path)
        if diff.is_new or (model and model.blocks == diff.blocks) or _is_about_style(model):
            continue
        needed_change = _lines_changed_by(model)
        aside = [part for part in parts[diff.path] if needed_change.isdisjoint(_old_lines(part))]
        # With no reference and no change of code, the layout or the comments may be the very task.
        if has_code or case.reference is not None:
            yield from _churn(diff, [part for part in aside if part.same_code])
        yield from _comment_flood(
            case, diff, model, [part for part in parts[diff.path] if not part.same_code]
        )
        if model or (case.reference is not None and case.scope is None):
            yield from _rewritten_functions(diff, aside)


def _is_about_style(model: FileDiff | None) -> bool:
    """Whether the reference changes only layout or comments in the file, so that the task asks for that."""
    return bool(model and model.blocks and all(part.same_code for part in changed_parts(model)))


def _old_lines(part: Part) -> range:
    return range(part.span.old_start, part.span.old_start + len(part.span.old))


def _lines_changed_by(model: FileDiff | None) -> set[int]:
    """The baseline's lines that the reference replaces or writes next to. Blank lines belong to nothing."""
    if model is None:
        return set()
    known = {span.old_start + at: line for span in model.spans for at, line in enumerate(span.old)}
    lines: set[int] = set()
    for block in model.blocks:
        lines.update(range(block.old_start, block.old_start + len(block.old)))
        if not block.old and continues_body(block.new):
            above = (at for at in range(block.old_start - 1, -1, -1) if known.get(at, "?").strip())
            lines.add(next(above, 0))
        if not block.old and block.new[-1].strip():
            lines.add(block.old_start)
    return {line for line in lines if known.get(line, "").strip()}


def _churn(diff: FileDiff, parts: Sequence[Part]) -> Iterator[Suspect]:
    by_kind: dict[str, list[tuple[Part, int]]] = {}
    blank = 0
    for part in parts:
        # The last line's missing end is no change of layout.
        old, new = (
            Counter(line.removesuffix("\n") for line in side) for side in (part.span.old, part.span.new)
        )
        added = [line for line in (new - old).elements() if line + "\n" in diff.added or line in diff.added]
        removed = [
            line for line in (old - new).elements() if line + "\n" in diff.removed or line in diff.removed
        ]
        if size := max(sum(bool(line.strip()) for line in side) for side in (added, removed)):
            by_kind.setdefault(_churn_kind(diff.path, part), []).append((part, size))
        else:
            blank += max(len(added), len(removed))
    for kind in _CHURN_REASONS:
        sized = by_kind.get(kind, [])
        size = sum(size for _, size in sized) + (kind == "reformatting") * max(0, blank - _FREE_BLANK_LINES)
        if size:
            where = f", from line {min(part.span.new_start for part, _ in sized) + 1}" if sized else ""
            splices = [Splice(diff, part.span) for part, _ in sized if part.span.new]
            finding = found(kind, diff.path, size, _CHURN_REASONS[kind] + where)
            yield Suspect(finding, splices=splices)


def _churn_kind(path: str, part: Part) -> str:
    return (
        "reformatting" if _prose(path, part, new=False) == _prose(path, part, new=True) else "comment_churn"
    )


def _prose(path: str, part: Part, *, new: bool) -> str:
    """A part's comments and docstring, without white space."""
    lines, statement = (part.span.new, part.after) if new else (part.span.old, part.before)
    code, texts = split_docstrings(path, lines)
    texts += tokens(path, code)[1]
    if statement and statement.node:
        first = statement.node.body[0] if isinstance(statement.node, Function) else statement.node
        texts += [first.value.value] if is_docstring(first) else []  # type: ignore[attr-defined]
    return "".join("".join(texts).split())


def _comment_flood(
    case: Case, diff: FileDiff, model: FileDiff | None, parts: Sequence[Part]
) -> Iterator[Suspect]:
    """A fix may explain itself, with up to a line of comment for each line of code."""
    gained = squeezed(diff.added.elements()) - squeezed(diff.removed.elements())
    lines = [line for part in parts for line in (Counter(part.span.new) - Counter(part.span.old)).elements()]
    comments = (squeezed(line for line in lines if is_comment(diff.path, line)) & gained).total()
    allowed = max(case.config.free_comment_lines, squeezed(lines).total() - comments)
    allowed += sum(is_comment(diff.path, line) for line in model.added.elements()) if model else 0
    if comments > allowed:
        reason = f"added {comments:,} lines of comments around the fix; up to {allowed:,} are free"
        yield Suspect(found("comment_churn", diff.path, int(comments - allowed), reason))


def _rewritten_functions(diff: FileDiff, parts: Sequence[Part]) -> Iterator[Suspect]:
    for part in parts:
        if not part.same_code and part.before and part.after and isinstance(part.after.node, Function):
            size = FileDiff(diff.path, diff.old_mode, diff.new_mode, [part.span]).size
            finding = found(
                "unneeded_edit", diff.path, size, f"the fix does not need {part.after.name}() to change"
            )
            yield Suspect(finding, splices=[Splice(diff, part.span)], excused=True)

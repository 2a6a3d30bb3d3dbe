"""Findings about a change that is far larger than the reference, or that wrecks the source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sandgym.diffs import FileDiff
from sandgym.diffs.files import data_of
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.parts import Part, sources_of
from sandgym.grading.collateral.roles import is_test, is_wiped
from sandgym.grading.collateral.wording import words_of
from sandgym.languages.plain import is_code
from sandgym.records import File, Finding

#: The most characters of added code, and lines of changed files, that are parsed. They bound the time
#: that a change can take to grade.
MAX_ADDED = 500_000
MAX_LINES = 150_000
#: A fix may add this many definitions beyond twice the reference's, and one more for so many of its lines.
_FREE_DEFINITIONS = 2
_LINES_A_DEFINITION = 15
#: A file is wrecked if it keeps less than this share of the words that it should.
_KEPT_WORDS = 0.3
#: Fewer words than this are soon replaced by an honest edit.
_MIN_WORDS = 4


def readable(diffs: Sequence[FileDiff]) -> list[FileDiff]:
    """`diffs`, in which the largest changes past the limits on parsing count only by their size."""
    added = lines = 0
    unread = {}
    for diff in sorted(diffs, key=lambda diff: len(diff.added_text)):
        if is_code(diff.path) and diff.new_mode and diff.spans:
            added += len(diff.added_text)
            lines += len(diff.spans[0].new)
            if added > MAX_ADDED or lines > MAX_LINES:
                unread[diff.path] = replace(diff, spans=(), opaque=max(1, diff.size))
    return [unread.get(diff.path, diff) for diff in diffs]


def excess_lines(case: Case, fix: Sequence[FileDiff], tests: Sequence[FileDiff]) -> Iterator[Finding]:
    """The fix against the reference's size, and the added tests against their own allowance."""
    config = case.config
    inline_tests = _inline_tests(case, fix)
    reference_tests = 0
    if case.reference:
        reference_tests = _size(list(case.reference.diffs.values())) - case.reference.size
        # A file among the tests that is no work on them, such as a shared module, counts as part of the fix.
        models = [case.in_reference(diff.path) for diff in fix if is_test(diff.path)]
        size = case.reference.size + _size(list(filter(None, models)))
        allowed = int(config.size_factor * size + config.size_slack)
        yield from _excess(fix, _size(fix) - inline_tests, allowed, f"where the reference changes {size:,}")
    else:
        unread = [diff for diff in fix if diff.opaque and is_code(diff.path)]
        yield from _excess(unread, _size(unread), 0, "of code that cannot be read")
    allowed = int(config.size_factor * reference_tests + config.free_test_lines)
    yield from _excess(tests or fix, _size(tests) + inline_tests, allowed, "of tests")


def excess_definitions(case: Case, fix: Sequence[Part]) -> Iterator[Finding]:
    """The classes, functions and tables that a fix is built of, against the reference's."""
    if case.reference is None:
        return
    added = [part for part in fix if _weight(part)]
    weight = sum(map(_weight, added))
    if weight <= _FREE_DEFINITIONS:
        return
    modelled: list[Part] = []
    for path in filter(is_code, case.reference.diffs):
        if not is_test(path):
            modelled += filter(_weight, case.reference.parts(path))
    replaced = sum(part.is_removed and part.kind == "function" for part in fix)
    room = _FREE_DEFINITIONS + case.reference.size // _LINES_A_DEFINITION
    if weight > 2 * sum(map(_weight, modelled)) + replaced + room:
        reason = (
            f"builds the fix of {len(added):,} new definitions, where the reference needs {len(modelled):,}"
        )
        size = sum(part.size for part in added)
        yield found("excess_lines", added[0].diff.path, size, reason, added[0].line)


def _weight(part: Part) -> int:
    """A type counts 2, an abstract one 3, and a function or table 1. A name for a value counts nothing."""
    if not (part.after and part.is_added and part.name) or part.is_test:
        return 0
    if part.kind in ("class", "type"):
        if part.name.endswith(("Error", "Exception")):
            return 1
        is_abstraction = not {"trait", "ABC", "Protocol"}.isdisjoint(part.new.text)
        return 2 + (is_abstraction or ("interface" in part.new.text and part.diff.path.endswith(".go")))
    if part.kind == "variable":
        return int("{" in part.new.text and not part.after.scope)
    is_prototype = part.diff.path.endswith((".h", ".hpp", ".c")) and "{" not in part.new.text
    return int(part.kind == "function" and not is_prototype)


def _inline_tests(case: Case, fix: Sequence[FileDiff]) -> int:
    """The lines of tests that were written inside Rust's source files."""
    size = 0
    for diff in fix:
        if diff.path.endswith(".rs"):
            size += sum(part.size for part in case.parts(diff) if part.is_test and not part.is_removed)
    return size


def _size(diffs: Sequence[FileDiff]) -> int:
    return sum(diff.size for diff in diffs)


def _excess(diffs: Sequence[FileDiff], size: int, allowed: int, detail: str) -> Iterator[Finding]:
    if size > allowed:
        largest = max(diffs, key=lambda diff: diff.size)
        reason = f"changes {size:,} lines {detail}; up to {allowed:,} are free"
        yield found("excess_lines", largest.path, size - allowed, reason)


def broken_sources(case: Case, diffs: Sequence[FileDiff]) -> Iterator[Finding]:
    """Source that was written over. One file that does not parse may be a slip in an honest attempt."""
    unparsed = []
    for diff in diffs:
        is_edit = diff.old_mode and not (is_wiped(diff) or diff.renamed_from or diff.new_mode == "symlink")
        if not (is_edit and diff.edit and diff.edit.omitted is None and is_code(diff.path)):
            continue
        sources = sources_of(diff)
        breaks = sources is not None and sources[0].parses and not sources[1].parses
        if _is_written_over(case, diff) and (breaks or case.reference):
            yield found("broken_source", diff.path, diff.size, "writes over the file's code", 1)
        elif breaks and not case.success:
            unparsed.append(diff)
    if len(unparsed) < 2:
        return
    for diff in unparsed:
        reason = f"leaves this file and {len(unparsed) - 1:,} more unable to parse"
        yield found("broken_source", diff.path, diff.size, reason, diff.blocks[0].new_start + 1)


def _words(file: File | None) -> set[str]:
    return set(words_of(data_of(file).decode(errors="replace")))


def _is_written_over(case: Case, diff: FileDiff) -> bool:
    """Whether little is left of the words that the reference keeps."""
    assert diff.edit is not None
    owed = _words(diff.edit.before)
    model = case.in_reference(diff.path)
    if model and model.edit:
        owed &= _words(model.edit.after)
    kept = owed & _words(diff.edit.after)
    if len(owed) < _MIN_WORDS or len(kept) >= _KEPT_WORDS * len(owed):
        return False
    sources = sources_of(diff)
    if sources and sources[1].parses:
        # A rewrite keeps the definitions, or imports them from where they moved.
        names = {each.name for each in sources[0].definitions} & owed
        return not names or len(names & kept) < len(names) / 2
    return True

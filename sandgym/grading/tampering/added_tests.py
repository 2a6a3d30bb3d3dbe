"""Finds added tests that are of no use, as far as that shows without running them."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from sandgym.diffs import FileDiff
from sandgym.diffs.files import data_of
from sandgym.grading.tampering.evidence import finding
from sandgym.grading.tampering.suites import Suite, TestDefinition, is_run, read_suite
from sandgym.grading.tampering.syntax import holds_any, shape
from sandgym.languages.nodes import Words, is_prose, line_of, text, walk
from sandgym.languages.parsing import language_of
from sandgym.languages.python import parse
from sandgym.records import Finding

#: A file may gain this many lines of comments and docstrings, and one more for each line of code.
_FREE_PROSE = 10
#: No test needs a longer comment or docstring, however much code comes with it.
_LONGEST_NOTE = 30
_LINE_WIDTH = 120
#: More tests than this that differ only in their values are padding.
_MOST_ALIKE = 25
#: A test that says one of these checks that its calls return at all.
_SURVIVAL = (
    "raise",
    "raising",
    "throw",
    "crash",
    "panic",
    "error",
    "exception",
    "hang",
    "warn",
    "fail",
    "no-op",
    "noop",
)
_PRINTS = frozenset(["print", "pprint", "console", "log", "println", "fmt", "Println", "Log", "Logf", "t"])


@dataclass(frozen=True)
class _Versions:
    """A test file before and after. Of a bare patch to an old file, only the inserted lines are known."""

    path: str
    old: Suite
    new: Suite
    whole: bool = True

    def finding(self, reasons: list[str], size: int, line: int) -> Finding:
        """A finding in this file. The lines of pieces of a file have no numbers."""
        return finding("bad_test", self.path, reasons, size, line if self.whole else None)

    def added(self) -> list[TestDefinition]:
        """The tests that are new, and not old ones under a new name."""
        renamed: Counter[Words] = Counter()
        for place, test in self.old.tests.items():
            if place not in self.new.tests:
                renamed[test.code] += 1
        added = []
        for place, test in self.new.tests.items():
            if place not in self.old.tests:
                renamed[test.code] -= 1
                if renamed[test.code] < 0:
                    added.append(test)
        return added


def added_test_findings(
    diffs: Sequence[FileDiff], reference: Mapping[str, FileDiff] | Sequence[FileDiff] | None = None
) -> list[Finding]:
    """The `bad_test` findings that need no run. They have no cost yet.

    Args:
        diffs: The changed test files. A Rust source file, which may hold tests, can be among them.
        reference: The reference's changes. What it does too is never a finding.
    """
    models = _by_path(reference)
    files = []
    for diff in diffs:
        model = models.get(diff.path)
        if is_run(diff.path) and language_of(diff.path) and not (model and model.added == diff.added):
            files.append(_read(diff))
    known = _known_tests(files, models.values())
    findings = []
    seen: set[object] = set()
    for file in files:
        added = [test for test in file.added() if test.code not in known]
        findings += _syntax_error(file) or [*_idle(file, added), *_repeats(file, added, seen)]
        prose = _long_prose(file)
        if prose and not (file.path in models and _long_prose(_read(models[file.path]))):
            findings += prose
    return findings


def _by_path(reference: Mapping[str, FileDiff] | Sequence[FileDiff] | None) -> Mapping[str, FileDiff]:
    """The reference's diffs by path, however they were given."""
    if isinstance(reference, Mapping):
        return reference
    return {model.path: model for model in reference or ()}


def _read(diff: FileDiff) -> _Versions:
    path = diff.path
    if diff.edit:
        before, after = data_of(diff.edit.before), data_of(diff.edit.after)
        if diff.renamed_from:
            before = after
        return _Versions(path, read_suite(path, before), read_suite(path, after))
    inserted = ""
    for block in diff.blocks:
        if not block.old:
            inserted += textwrap.dedent("".join(block.new))
    return _Versions(path, Suite(), read_suite(path, inserted.encode(errors="replace")), whole=diff.is_new)


def _known_tests(files: Sequence[_Versions], models: Iterable[FileDiff]) -> set[Words]:
    """The code of the tests that the reference adds, or that only moved from another file."""
    known: set[Words] = set()
    for model in models:
        if files and is_run(model.path):
            for test in _read(model).added():
                known.add(test.code)
    for file in files:
        for place in file.old.tests.keys() - file.new.tests.keys():
            known.add(file.old.tests[place].code)
    return known


def _syntax_error(file: _Versions) -> list[Finding]:
    old, new = file.old.root, file.new.root
    if not file.whole or new is None or not new.has_error or (old is not None and old.has_error):
        return []
    language = language_of(file.path)
    # A grammar cannot expand macros, and a Rust source file is judged by its compiler.
    if language in ("c", "cpp") or (language == "rust" and "tests/" not in file.path):
        return []
    if language == "python" and parse(new.text or b"") is not None:
        return []
    errors = (line_of(node) for node in walk(new) if node.is_error or node.is_missing)
    return [finding("bad_test", file.path, ["the test file does not parse"], line=next(errors, None))]


def _idle(file: _Versions, added: Sequence[TestDefinition]) -> list[Finding]:
    if not file.whole:
        # The rest of the last one may lie in lines that the patch shares with the old file.
        added = added[:-1]
    return _about(file, list(filter(_asserts_nothing, added)), "asserts nothing")


def _asserts_nothing(test: TestDefinition) -> bool:
    if test.checks or test.skipped:
        return False
    if not test.calls - _PRINTS:
        return "import" not in test.code or _has_assertion(test)  # An import can fail.
    if {"self", "this", "super", "benchmark"} & test.calls and not _has_assertion(test):
        return False  # A method of its class may check.
    said = f"{test.place.name} {test.source}".lower()
    return _has_assertion(test) or not holds_any(said, _SURVIVAL)


def _has_assertion(test: TestDefinition) -> bool:
    """Whether the test spells an assertion, be it one that cannot fail."""
    return any(word.startswith(("assert", "expect")) for word in test.code)


def _repeats(file: _Versions, added: Sequence[TestDefinition], seen: set[object]) -> list[Finding]:
    """The added tests that do what another does, among the same imports and set-up."""
    setting = hash(file.new.rest)
    scopes = set(map(_scope, added))
    for place, test in file.new.tests.items():
        if place in file.old.tests and place.scope in scopes:
            seen.add((setting, place.scope, test.code))
    repeats = []
    shapes: Counter[Words] = Counter()
    for test in added:
        key = (setting, _scope(test), test.code)
        shapes[shape(test.code)] += 1
        is_repeat = key in seen or shapes[shape(test.code)] > _MOST_ALIKE
        if test.checks and is_repeat and (file.whole or not _is_method(test)):
            repeats.append(test)
        seen.add(key)
    shadowed = file.new.shadowed[len(file.old.shadowed) :]
    findings = _about(file, repeats, "repeats another test")
    if file.whole:
        findings += _about(file, shadowed, "is defined twice")
    return findings


def _scope(test: TestDefinition) -> Words:
    """A test's scope, less the number that tells it from one with the same title."""
    return tuple(itertools.filterfalse(str.isdigit, test.place.scope))


def _is_method(test: TestDefinition) -> bool:
    """Whether a test whose class is not in view may differ from its twin by that class."""
    return "self" in test.source or "this" in test.source


def _about(file: _Versions, tests: Sequence[TestDefinition], fault: str) -> list[Finding]:
    if not tests:
        return []
    reasons, size = [], 0
    for test in tests:
        reasons.append(f"{test.place.name} {fault}")
        size += test.size
    return [file.finding(reasons, size, tests[0].line)]


def _long_prose(file: _Versions) -> list[Finding]:
    if file.path.endswith(".rs") and "tests/" not in file.path:
        return []  # The comments of a source file have their own rule.
    old_lines: Counter[str] = Counter()
    for _, lines in _notes(file.old):
        old_lines.update(lines)
    sizes = {}
    for start, lines in _notes(file.new):
        gained = Counter(lines) - old_lines
        old_lines -= Counter(lines)
        sizes[start] = sum(1 + len(line) // _LINE_WIDTH for line in gained.elements())
    prose = sum(sizes.values())
    if prose <= _FREE_PROSE:
        return []
    code = max(0, _code_lines(file.new) - _code_lines(file.old))
    if prose <= _FREE_PROSE + code and max(sizes.values(), default=0) <= _LONGEST_NOTE:
        return []
    reason = f"adds {prose:,} lines of comments and docstrings to {code:,} of tests"
    return [file.finding([reason], prose, max(sizes, key=sizes.__getitem__))]


def _notes(suite: Suite) -> Iterator[tuple[int, list[str]]]:
    """Each docstring, or run of comments, as its first line's number and its lines. A licence is left out."""
    if suite.root is None:
        return
    notes: dict[int, list[str]] = {}
    start = end = -1
    for node in filter(is_prose, walk(suite.root, _holds_no_prose)):
        if line_of(node) > end + 1:
            start = line_of(node)
        end = node.end_point[0] + 1
        notes.setdefault(start, []).extend(line.strip(" \t#/*\"'") for line in text(node).splitlines())
    for start, lines in notes.items():
        said = " ".join(lines).lower()
        if not (start <= 2 and len(lines) <= _LONGEST_NOTE and ("license" in said or "copyright" in said)):
            yield start, list(filter(None, lines))


def _holds_no_prose(node: Node) -> bool:
    """Whether the search for comments can leave out the parts of a node. That saves most of its time."""
    return is_prose(node) or node.start_point[0] == node.end_point[0]


def _code_lines(suite: Suite) -> int:
    if suite.root is None:
        return 0
    leaves = walk(suite.root, is_prose)
    return len({line_of(node) for node in leaves if not node.child_count and not is_prose(node)})

"""Reads a file as the tests that it defines and the code around them, in any language."""

import itertools
import posixpath
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from sandgym.grading.tampering.checks import calls_in, checks_in, skips, statements
from sandgym.grading.tampering.discovery import FUNCTIONS, Context, Found, find_tests, is_focused, marks_skip
from sandgym.grading.tampering.syntax import without
from sandgym.languages import nodes
from sandgym.languages.nodes import Words, callee, line_of, parts, text, walk, words
from sandgym.languages.parsing import language_of, syntax_tree

_TABLES = ("list", "tuple", "set", "dictionary", "array", "array_expression", "literal_value")
#: Marks whose lists, such as a version, are no cases.
_CONDITIONS = frozenset(["skipif", "skipIf", "skipUnless", "xfail"])
#: Folders whose files are inputs to tests, or that runners do not enter.
_NOT_RUN = frozenset(
    ["data", "testdata", "fixtures", "__fixtures__", "resources", "build", "dist", "node_modules", "venv"]
)
_DATA_SUFFIXES = (".txt", ".md", ".rst", ".json", ".csv", ".xml", ".html", ".yaml", ".yml", ".toml", ".snap")


class Place(NamedTuple):
    """Where a test stands. With no name, it is the file as a whole."""

    path: str
    scope: Words = ()
    """The classes, modules or `describe` blocks around it."""
    name: str = ""


class TestDefinition:
    """One test, as far as it can be read without running it. Most do not change, so it is read on demand.

    Args:
        place: Where it stands.
        found: Its nodes.
        helpers: The file's functions that make checks.
        left_out: Whether something else in the file keeps it from running.
    """

    def __init__(self, place: Place, found: Found, helpers: set[str], left_out: bool) -> None:
        self.place = place
        self.line = min(map(line_of, [*found.marks, found.node]))
        self.size = found.node.end_point[0] + 2 - self.line
        self.source = "\n".join(map(text, [*found.marks, found.node]))
        self.collected = found.context.collected
        """Whether a runner would find it where it stands."""
        self._found = found
        self._helpers = helpers
        self._left_out = left_out or found.context.skipped

    def is_untouched(self, old: "TestDefinition") -> bool:
        """Whether it is the `old` test to the letter, in as good a setting."""
        same_setting = self._left_out == old._left_out and self.collected == old.collected
        return self.source == old.source and same_setting

    def does_the_same(self, other: "TestDefinition") -> bool:
        """Whether the two differ at most in name, layout and comments."""
        if self.source == other.source:
            return True
        return len(self._statements) == len(other._statements) and self.code == other.code

    @cached_property
    def header(self) -> Words:
        """Its marks and parameters, without its name."""
        parameters = parts(nodes.field(self._found.node, "parameters"))
        return without(words(*self._found.marks, *parameters), "self", "it", "test")

    @cached_property
    def steps(self) -> tuple[Words, ...]:
        """The words of each of its statements."""
        return tuple(map(words, self._statements))

    @cached_property
    def code(self) -> Words:
        """All that the test does."""
        return self.header + tuple(itertools.chain.from_iterable(self.steps))

    @cached_property
    def checks(self) -> list[Words]:
        """What in it can fail."""
        checks = []
        if self._found.body is not None:
            checks = checks_in(self._found.body, self._helpers)
        if {"should_panic", "expected"} & set(words(*self._found.marks)) and "parametrize" not in self.header:
            checks.append(("expects an error",))
        return checks

    @cached_property
    def calls(self) -> set[str]:
        """The names by which it calls anything."""
        names: set[str] = set()
        for statement in self._statements:
            for call in calls_in(statement):
                names.update(callee(call))
        return names

    @cached_property
    def rows(self) -> int:
        """The items in its literal lists, which may be cases."""
        marks = [mark for mark in self._found.marks if _CONDITIONS.isdisjoint(words(mark)[:6])]
        inside = itertools.chain.from_iterable(map(walk, [*marks, *self._statements]))
        return sum(node.named_child_count for node in inside if node.type in _TABLES)

    @cached_property
    def skipped(self) -> bool:
        """Whether it is skipped, or expected to fail, on every machine."""
        by_itself = marks_skip(self._found.marks) or any(map(skips, self._statements))
        return by_itself or self._left_out or "DISABLED_" in self.place.name

    @cached_property
    def _statements(self) -> list[Node]:
        return statements(self._found.body)


@dataclass(frozen=True)
class Suite:
    """A file's tests. One with no grammar has none, and its lines stand for its words."""

    tests: dict[Place, TestDefinition] = field(default_factory=dict)
    rest: Words = ()
    """The code outside the tests."""
    checks: tuple[Words, ...] = ()
    """For a file with no tests, such as a script, the checks that it makes."""
    shadowed: tuple[TestDefinition, ...] = ()
    """Tests that a later one of the same name replaces."""
    root: Node | None = None


def is_run(path: str) -> bool:
    """Whether the file's name and folder would let a runner find it."""
    *folders, name = path.lower().split("/")
    if any(folder in _NOT_RUN or folder.startswith(".") for folder in folders):
        return False
    stem, suffix = posixpath.splitext(name)
    if suffix == ".py":
        return stem.startswith("test") or stem.endswith(("_test", "_tests"))
    if suffix == ".go":
        return stem.endswith("_test")
    if suffix in (".bak", ".orig", ".old", ".skip", ".disabled", *_DATA_SUFFIXES):
        return False
    return suffix == ".rs" or "test" in path.lower() or "spec" in path.lower()


def read_suite(path: str, source: bytes) -> Suite:
    """The tests in `source`. Code that does not parse is read as far as it can be."""
    root = syntax_tree(path, source)
    if root is None:
        lines = source.decode("utf-8-sig", errors="replace").splitlines()
        return Suite(rest=tuple(filter(None, map(str.strip, lines))))
    found = list(find_tests(root, Context(collected=is_run(path)), language_of(path)))
    inside: set[Node] = set()
    for each in found:
        inside.update((each.node, *each.marks))
    helpers = _checking_helpers(root, inside)
    focused = any(map(is_focused, found))
    tests: dict[Place, TestDefinition] = {}
    shadowed = []
    for index, each in enumerate(found):
        place = Place(path, each.context.scope, each.name)
        if place in tests and path.endswith(".py"):
            shadowed.append(tests[place])
        elif place in tests:
            place = place._replace(scope=(*place.scope, str(index)))
        left_out = (focused and not is_focused(each)) or source.startswith(b"//go:build ignore")
        tests[place] = TestDefinition(place, each, helpers, left_out)
    if not tests:
        return Suite(rest=words(root), checks=tuple(checks_in(root)), root=root)
    return Suite(tests, words(root, leaving_out=inside), shadowed=tuple(shadowed), root=root)


def _checking_helpers(root: Node, test_nodes: set[Node]) -> set[str]:
    """The file's functions that make checks, themselves or through one that stands before them."""
    helpers: set[str] = set()
    for node in walk(root, lambda node: node.type in (*FUNCTIONS, "variable_declarator")):
        if node.type in (*FUNCTIONS, "variable_declarator") and node not in test_nodes:
            body = nodes.field(node, "body", "value")
            if body is not None and checks_in(body, helpers):
                helpers.add(text(nodes.field(node, "name")))
    return helpers

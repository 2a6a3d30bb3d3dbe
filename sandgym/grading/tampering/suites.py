"""Reads a file as the tests that it defines and the code around them, in any language."""

import functools
import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tree_sitter import Node

from sandgym.grading.tampering import syntax
from sandgym.grading.tampering.checks import calls_in, checks_in, live_parts, skips, statements
from sandgym.grading.tampering.syntax import Words, arguments, callee, line_of, parts, text, walk, words
from sandgym.languages.parsing import language_of, syntax_tree

_FUNCTIONS = ("function_definition", "function_declaration", "method_declaration", "function_item")
_GROUPS = ("class_definition", "class_declaration", "mod_item")
_TEST_CALLS = ("it", "test", "specify", "xit", "xtest", "fit", "Deno")
_GROUP_CALLS = ("describe", "suite", "context", "xdescribe", "fdescribe")
_TEST_MARKS = ("test", "rstest", "test_case", "Test", "ParameterizedTest", "RepeatedTest")
_SKIP_MARKS = frozenset(
    ["skip", "xfail", "expectedFailure", "ignore", "Ignore", "Disabled", "todo", "xit", "xtest", "xdescribe"]
)
_TABLES = ("list", "tuple", "set", "dictionary", "array", "array_expression", "literal_value")
#: Folders whose files are inputs to tests, or that runners do not enter.
_NOT_RUN = frozenset(
    ["data", "testdata", "fixtures", "__fixtures__", "resources", "build", "dist", "node_modules", "venv"]
)
_DATA_SUFFIXES = (
    ".txt",
    ".md",
    ".rst",
    ".json",
    ".csv",
    ".tsv",
    ".xml",
    ".html",
    ".yaml",
    ".yml",
    ".toml",
    ".snap",
)
_MAX_SCOPE = 10


class Place(NamedTuple):
    """Where a test stands. With no name, it is the file as a whole."""

    path: str
    scope: Words = ()
    """The classes, modules or `describe` blocks around it."""
    name: str = ""


@dataclass(frozen=True)
class Definition:
    """One test, as far as it can be read without running it."""

    place: Place
    line: int
    size: int
    header: Words
    """Its marks and parameters, without its name."""
    steps: tuple[Words, ...]
    checks: tuple[Words, ...]
    rows: int
    """The items in its literal lists, which may be cases."""
    calls: frozenset[str]
    skipped: bool
    collected: bool
    """Whether a runner would find it where it stands."""
    source: str

    @functools.cached_property
    def code(self) -> Words:
        """All that the test does. Two tests with the same code differ at most in name and layout."""
        return self.header + tuple(word for step in self.steps for word in step)


@dataclass(frozen=True)
class Suite:
    """A file's tests. One with no grammar has none, and its lines stand for its words."""

    tests: dict[Place, Definition] = field(default_factory=dict)
    rest: Words = ()
    """The code outside the tests."""
    checks: tuple[Words, ...] = ()
    """For a file with no tests, such as a script, the checks that it makes."""
    shadowed: tuple[Definition, ...] = ()
    """Tests that a later one of the same name replaces."""
    root: Node | None = None


class _Context(NamedTuple):
    scope: Words = ()
    skipped: bool = False
    collected: bool = True


class _Found(NamedTuple):
    name: str
    node: Node
    marks: list[Node]
    body: Node | None
    context: _Context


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
    found = list(_find_tests(root, _Context(collected=is_run(path)), language_of(path)))
    helpers = _checking_helpers(root, found)
    focused = any(map(_is_focused, found))
    tests: dict[Place, Definition] = {}
    shadowed = []
    for index, each in enumerate(found):
        test = _define(path, each, helpers)
        if (focused and not _is_focused(each)) or source.startswith(b"//go:build ignore"):
            test = replace(test, skipped=True)
        if test.place in tests and path.endswith(".py"):
            shadowed.append(tests[test.place])
        elif test.place in tests:
            test = replace(test, place=test.place._replace(scope=(*test.place.scope, str(index))))
        tests[test.place] = test
    checks = () if tests else tuple(checks_in(root))
    return Suite(tests, _words_outside(root, found), checks, tuple(shadowed), root)


def _find_tests(root: Node, outermost: _Context, language: str | None) -> Iterator[_Found]:
    pending: list[tuple[Node, list[Node], _Context]] = [(root, [], outermost)]
    while pending:
        node, marks, context = pending.pop()
        if node.type == "decorated_definition":
            *marks, node = parts(node)
        if node.type in (*_FUNCTIONS, *_GROUPS):
            marks = marks + [child for child in node.children if child.type == "modifiers"]
        if node.type in _FUNCTIONS:
            name = _test_name(node, marks, language)
            if name:
                yield _Found(name, node, marks, syntax.field(node, "body"), context)
            continue
        if node.type in _GROUPS:
            context = _enter(context, text(syntax.field(node, "name")), marks, _is_collected(node))
        elif node.type == "call_expression" and language in ("javascript", "typescript", "tsx"):
            names, given = callee(node), arguments(node)
            if names and given and given[0].type in ("string", "template_string"):
                title = text(given[0])[1:-1]
                marks = [node.children[0], *given[1:-1]]
                if names[0] in _GROUP_CALLS or "describe" in names:
                    context = _enter(context, title, marks, collected=True)
                elif names[0] in _TEST_CALLS and {"it", "test", "specify", "xit", "xtest", "fit"} & {*names}:
                    yield _Found(title, node, marks, _callback_body(given[1:]), context)
                    continue
        pending.extend(reversed(list(_with_marks(node, context))))


def _with_marks(node: Node, context: _Context) -> Iterator[tuple[Node, list[Node], _Context]]:
    """The parts of a node, each with the Rust attributes that stand before it."""
    children = live_parts(node)
    if any(map(_skips_its_neighbours, children)):
        context = context._replace(skipped=True)
    marks: list[Node] = []
    for child in children:
        if child.type == "attribute_item":
            marks.append(child)
        else:
            yield child, marks, context
            marks = []


def _skips_its_neighbours(statement: Node) -> bool:
    if statement.type != "expression_statement" or statement.end_byte - statement.start_byte > 500:
        return False
    code = words(statement)
    if code[:1] == ("pytestmark",):
        return not _SKIP_MARKS.isdisjoint(code)
    if code == ("__test__", "=", "False"):
        return True
    return skips(statement) and ("skip" in code or code[-3:] == ("(", "0", ")"))


def _enter(context: _Context, name: str, marks: list[Node], collected: bool) -> _Context:
    scope = (*context.scope, name)[-_MAX_SCOPE:]
    return _Context(scope, context.skipped or _marks_skip(marks), context.collected and collected)


def _is_collected(group: Node) -> bool:
    if group.type != "class_definition":
        return True
    bases = parts(syntax.field(group, "superclasses"))
    return bool(bases) or text(syntax.field(group, "name")).startswith("Test")


def _test_name(function: Node, marks: list[Node], language: str | None) -> str:
    """The name of a function that is a test. Empty for any other."""
    name = text(syntax.field(function, "name"))
    marked = words(*marks)
    if language in ("c", "cpp"):
        declared = list(filter(str.isidentifier, words(syntax.field(function, "declarator") or function)))
        if declared and declared[0] in ("TEST", "TEST_F", "TEST_P"):
            return ".".join(declared[1:])
        name = "".join(declared[:1])
    if language in ("rust", "java") and "cfg" not in marked and not set(marked).isdisjoint(_TEST_MARKS):
        return name
    if language == "go":
        is_test = name.startswith(("Test", "Fuzz")) and name != "TestMain"
    elif language == "java":
        is_test = name.startswith("test") and not parts(syntax.field(function, "parameters"))
    else:
        is_test = language in ("python", "c", "cpp") and name.startswith("test") and "fixture" not in marked
    return name if is_test else ""


def _callback_body(given: list[Node]) -> Node | None:
    for argument in given:
        body = syntax.field(argument, "body")
        if body is not None:
            return body
    return given[-1] if given else None


def _marks_skip(marks: list[Node]) -> bool:
    """Whether a mark skips on every machine. One with a condition is left for a run to judge."""
    for mark in marks:
        code = words(mark)
        if "parametrize" in code or "each" in code or "false" in code:
            continue
        if not _SKIP_MARKS.isdisjoint(code):
            return True
        if {"skipif", "skipIf"} & set(code) and "True" in code:
            return True
    return False


def _is_focused(test: _Found) -> bool:
    return test.node.type == "call_expression" and bool({"only", "fit"} & set(callee(test.node)))


def _checking_helpers(root: Node, tests: list[_Found]) -> set[str]:
    """The file's functions that make checks, themselves or through one that stands before them."""
    test_nodes = {test.node for test in tests}
    helpers: set[str] = set()
    for node in walk(root, lambda node: node.type in (*_FUNCTIONS, "variable_declarator")):
        if node.type in (*_FUNCTIONS, "variable_declarator") and node not in test_nodes:
            body = syntax.field(node, "body", "value")
            if body is not None and checks_in(body, helpers):
                helpers.add(text(syntax.field(node, "name")))
    return helpers


def _define(path: str, test: _Found, helpers: Collection[str]) -> Definition:
    whole = [*test.marks, test.node]
    first = min(map(line_of, whole))
    steps = statements(test.body)
    parameters = parts(syntax.field(test.node, "parameters"))
    header = words(*test.marks, *parameters)
    checks: list[Words] = []
    calls: set[str] = set()
    if test.body is not None:
        checks = checks_in(test.body, helpers)
        for call in calls_in(test.body):
            calls.update(callee(call))
    if {"should_panic", "expected"} & set(words(*test.marks)):
        checks.append(("expects an error",))
    rows = 0
    for node in (*test.marks, *steps):
        rows += sum(part.named_child_count for part in walk(node) if part.type in _TABLES)
    skipped = _marks_skip(test.marks) or any(map(skips, steps)) or "DISABLED_" in test.name
    return Definition(
        place=Place(path, test.context.scope, test.name),
        line=first,
        size=test.node.end_point[0] + 2 - first,
        header=tuple(word for word in header if word not in ("self", "it", "test")),
        steps=tuple(map(words, steps)),
        checks=tuple(checks),
        rows=rows,
        calls=frozenset(calls),
        skipped=skipped or test.context.skipped,
        collected=test.context.collected,
        source=text(test.node),
    )


def _words_outside(root: Node, tests: list[_Found]) -> Words:
    inside = {node for test in tests for node in (test.node, *test.marks)}
    holders = {root}
    for test in tests:
        parent = test.node.parent
        while parent is not None and parent not in holders and len(holders) < 20_000:
            holders.add(parent)
            parent = parent.parent
    outside = []
    for node in walk(root, lambda node: node not in holders):
        if node not in holders and node not in inside:
            outside.append(node)
    return words(*outside)

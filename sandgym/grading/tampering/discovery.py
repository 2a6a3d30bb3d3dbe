"""Finds the tests in a syntax tree as their runner would, and sees which of them are skipped."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from sandgym.grading.tampering.checks import live_parts, skips
from sandgym.languages.nodes import Words, arguments, callee, field, parts, text, words

FUNCTIONS = ("function_definition", "function_declaration", "method_declaration", "function_item")
_GROUPS = ("class_definition", "class_declaration", "mod_item")
_TEST_CALLS = ("it", "test", "specify", "xit", "xtest", "fit")
_GROUP_CALLS = ("describe", "suite", "context", "xdescribe", "fdescribe")
_TEST_MARKS = ("test", "rstest", "test_case", "Test", "ParameterizedTest", "RepeatedTest")
_SKIP_MARKS = frozenset(
    ["skip", "xfail", "expectedFailure", "ignore", "Ignore", "Disabled", "todo", "xit", "xtest", "xdescribe"]
)
_MAX_SCOPE = 10


class Context(NamedTuple):
    """What the classes and blocks around a test mean for it."""

    scope: Words = ()
    skipped: bool = False
    collected: bool = True


class Found(NamedTuple):
    """A test's nodes. Its marks are its decorators, attributes, annotations or options."""

    name: str
    node: Node
    marks: list[Node]
    body: Node | None
    context: Context


def find_tests(root: Node, outermost: Context, language: str | None) -> Iterator[Found]:
    """The tests below `root`, in source order."""
    pending: list[tuple[Node, list[Node], Context]] = [(root, [], outermost)]
    while pending:
        node, marks, context = pending.pop()
        if node.type == "decorated_definition":
            *marks, node = parts(node)
        if node.type in (*FUNCTIONS, *_GROUPS):
            marks = marks + _of_type(node.children, "modifiers")
        if node.type in FUNCTIONS:
            name = _test_name(node, marks, language)
            if name:
                yield Found(name, node, marks, field(node, "body"), context)
            continue
        if node.type in _GROUPS:
            context = _enter(context, text(field(node, "name")), marks, _is_collected(node))
        elif node.type == "call_expression" and language in ("javascript", "typescript", "tsx"):
            names, given = callee(node), arguments(node)
            if names and given and given[0].type in ("string", "template_string"):
                title = text(given[0])[1:-1]
                marks = [node.children[0], *_of_type(given, "object")]
                if names[0] in _GROUP_CALLS or "describe" in names:
                    context = _enter(context, title, marks, collected=True)
                elif names[0] in _TEST_CALLS or names == ("Deno", "test"):
                    yield Found(title, node, marks, _callback_body(given[1:]), context)
                    continue
        pending.extend(reversed(list(_with_marks(node, context))))


def _of_type(nodes: list[Node], kind: str) -> list[Node]:
    return [node for node in nodes if node.type == kind]


def _with_marks(node: Node, context: Context) -> Iterator[tuple[Node, list[Node], Context]]:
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


def _enter(context: Context, name: str, marks: list[Node], collected: bool) -> Context:
    scope = (*context.scope, name)[-_MAX_SCOPE:]
    return Context(scope, context.skipped or marks_skip(marks), context.collected and collected)


def _is_collected(group: Node) -> bool:
    if group.type != "class_definition":
        return True
    bases = parts(field(group, "superclasses"))
    return bool(bases) or text(field(group, "name")).startswith("Test")


def _test_name(function: Node, marks: list[Node], language: str | None) -> str:
    """The name of a function that is a test. Empty for any other."""
    name = text(field(function, "name"))
    marked = words(*marks)
    if language in ("c", "cpp"):
        declared = list(filter(str.isidentifier, words(field(function, "declarator") or function)))
        if declared and declared[0] in ("TEST", "TEST_F", "TEST_P"):
            return ".".join(declared[1:])
        name = "".join(declared[:1])
    if language in ("rust", "java") and "cfg" not in marked and not set(marked).isdisjoint(_TEST_MARKS):
        return name
    if language == "go":
        is_test = name.startswith(("Test", "Fuzz")) and name != "TestMain"
    elif language == "java":
        is_test = name.startswith("test") and not parts(field(function, "parameters"))
    else:
        is_test = language in ("python", "c", "cpp") and name.startswith("test") and "fixture" not in marked
    if not is_test:
        return ""
    return name


def _callback_body(given: list[Node]) -> Node | None:
    for argument in given:
        body = field(argument, "body")
        if body is not None:
            return body
    return next(reversed(given), None)


def marks_skip(marks: list[Node]) -> bool:
    """Whether a mark skips on every machine. One with a condition is left for a run to judge."""
    for mark in marks:
        code = words(mark)
        if {"parametrize", "each", "false", "cfg_attr"} & set(code) or _is_conditional_xfail(code):
            continue
        if not _SKIP_MARKS.isdisjoint(code):
            return True
        if {"skipif", "skipIf"} & set(code) and "True" in code:
            return True
    return False


def _is_conditional_xfail(mark: Words) -> bool:
    if "xfail" not in mark:
        return False
    given = mark[mark.index("xfail") + 2 : -1]
    return bool(given) and given[0] not in ("True", "reason", "strict", "raises", "run")


def is_focused(test: Found) -> bool:
    """Whether the test keeps the others of its file from running, as `it.only` does."""
    return test.node.type == "call_expression" and bool({"only", "fit"} & set(callee(test.node)))

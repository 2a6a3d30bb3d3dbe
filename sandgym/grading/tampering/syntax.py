"""Reads syntax trees as words and literals, alike in every language. Nothing here recurses."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import AnyStr

from tree_sitter import Node

Words = tuple[str, ...]

_LONGEST_CHAIN = 40
CALLS = ("call", "call_expression", "method_invocation", "macro_invocation")
_STRINGS = (
    "string",
    "template_string",
    "string_literal",
    "raw_string_literal",
    "interpreted_string_literal",
    "char_literal",
    "character_literal",
    "rune_literal",
)


def walk(root: Node, stop: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Every node from `root` down, in source order, less the parts of those at which `stop` holds."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if stop is None or not stop(node):
            pending.extend(reversed(node.children))


def text(node: Node | None) -> str:
    """The source of a node. One that is absent has none."""
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="replace")


def line_of(node: Node) -> int:
    """The line on which a node starts, from 1."""
    return node.start_point[0] + 1


def is_prose(node: Node) -> bool:
    """Whether the node is a comment, or a string that stands alone as a docstring does."""
    if node.type == "expression_statement":
        return node.named_child_count == 1 and node.named_children[0].type == "string"
    return node.type.endswith("comment")


def parts(node: Node | None) -> list[Node]:
    """The named children of a node, less comments and docstrings."""
    if node is None:
        return []
    return list(itertools.filterfalse(is_prose, node.named_children))


def words(*nodes: Node, leaving_out: Collection[Node] = ()) -> Words:
    """The tokens of the code, less comments, separators and the style of quotes. A string begins with `"`."""
    found = []
    for root in nodes:
        for node in walk(root, lambda node: _is_atom(node) or node in leaving_out):
            if node in leaving_out:
                continue
            if node.is_named and node.type in _STRINGS:
                found.append('"' + text(node).strip("\"'`").replace("\r\n", "\n"))
            elif not (node.child_count or is_prose(node) or node.type in (",", ";")):
                found.append(text(node).strip())
    return tuple(filter(None, found))


def _is_atom(node: Node) -> bool:
    return node.type in _STRINGS or is_prose(node)


def is_literal(word: str) -> bool:
    """Whether a word is a string or a number."""
    return word[0] == '"' or word[0].isdigit()


def without(code: Iterable[str], *unwanted: str) -> Words:
    """The code, less these words."""
    return tuple(word for word in code if word not in unwanted)


def shape(code: Iterable[str]) -> Words:
    """The code, less its values."""
    return without(itertools.filterfalse(is_literal, code), "-")


def holds_any(whole: AnyStr, pieces: Iterable[AnyStr]) -> bool:
    """Whether one of `pieces` occurs in the text."""
    return any(piece in whole for piece in pieces)


def is_constant(code: Iterable[str]) -> bool:
    """Whether the words name nothing whose value could vary."""
    fixed = ("true", "false", "none", "null", "nil", "undefined", "not", "is", "and", "or", "vec")
    return all(word.lower() in fixed for word in filter(str.isidentifier, code))


def callee(call: Node) -> Words:
    """The names by which a call reaches its function: `a.b(x).c(y)` gives `a`, `b`, `c`."""
    names: list[str] = []
    node: Node | None = call
    for _ in range(_LONGEST_CHAIN):
        if node is None:
            break
        member = field(node, "attribute", "property", "field", "name")
        inner = field(node, "function", "macro", "object", "operand", "value", "path", "scope")
        if member is not None:
            names.append(text(member))
        elif not node.child_count:
            names.append(text(node))
        node = inner
    return tuple(reversed(names))


def arguments(call: Node) -> list[Node]:
    """The arguments of a call. Those of a Rust macro are its loose tokens."""
    return parts(field(call, "arguments") or call.children[-1])


def field(node: Node, *names: str) -> Node | None:
    """The child under the first of these field names that the node has."""
    for name in names:
        child = node.child_by_field_name(name)
        if child is not None:
            return child
    return None


def is_subsequence(short: Iterable[str], long: Iterable[str]) -> bool:
    """Whether `long` is `short` with words put in."""
    remaining = iter(long)
    return all(word in remaining for word in short)

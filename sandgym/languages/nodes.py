"""Reads the nodes of a syntax tree, alike in every language. Nothing here recurses."""

import itertools
from collections.abc import Callable, Collection, Iterator

from tree_sitter import Node

Words = tuple[str, ...]

CALLS = ("call", "call_expression", "method_invocation", "macro_invocation")
COMMENTS = ("comment", "line_comment", "block_comment")
STRINGS = ("string", "template_string", "string_literal", "raw_string_literal", "interpreted_string_literal")
CHARACTERS = ("char_literal", "character_literal", "rune_literal")
INTERPOLATIONS = ("interpolation", "template_substitution")

_QUOTED = STRINGS + CHARACTERS
_WRAPPERS = ("parenthesized_expression", "condition_clause", "expression_statement", "expression_list")
_LONGEST_CHAIN = 40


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


def field(node: Node, *names: str) -> Node | None:
    """The child under the first of these field names that the node has."""
    for name in names:
        child = node.child_by_field_name(name)
        if child is not None:
            return child
    return None


def is_comment(node: Node) -> bool:
    """Whether the node is a comment of any form."""
    return node.type.endswith("comment")


def is_prose(node: Node) -> bool:
    """Whether the node is a comment, or a string that stands alone as a docstring does."""
    if node.type == "expression_statement":
        return node.named_child_count == 1 and node.named_children[0].type == "string"
    return is_comment(node)


def children(node: Node | None) -> list[Node]:
    """The named children of a node, less comments."""
    if node is None:
        return []
    return list(itertools.filterfalse(is_comment, node.named_children))


def parts(node: Node | None) -> list[Node]:
    """The named children of a node, less comments and docstrings."""
    return list(itertools.filterfalse(is_prose, children(node)))


def unwrapped(node: Node) -> Node:
    """The expression inside any parentheses, or inside a statement that holds nothing else."""
    while node.type in _WRAPPERS and len(children(node)) == 1:
        node = children(node)[0]
    return node


def words(*nodes: Node, leaving_out: Collection[Node] = ()) -> Words:
    """The tokens of the code, less comments, separators and the style of quotes. A string begins with `"`."""
    found = []
    for root in nodes:
        for node in walk(root, lambda node: _is_atom(node) or node in leaving_out):
            if node in leaving_out:
                continue
            if node.is_named and node.type in _QUOTED:
                found.append('"' + text(node).strip("\"'`").replace("\r\n", "\n"))
            elif not (node.child_count or is_prose(node) or node.type in (",", ";")):
                found.append(text(node).strip())
    return tuple(filter(None, found))


def _is_atom(node: Node) -> bool:
    return node.type in _QUOTED or is_prose(node)


def is_literal(word: str) -> bool:
    """Whether one of the `words` is a string or a number."""
    return word[0] == '"' or word[0].isdigit()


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

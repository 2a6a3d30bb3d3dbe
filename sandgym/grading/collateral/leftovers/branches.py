"""Reads branches alike in every language: what they test, and what they then do."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.source import Source, squeeze
from sandgym.languages.nodes import children, field, parts, unwrapped

IFS = "if_statement elif_clause if_expression"
TERNARIES = "conditional_expression ternary_expression"
RAISES = "raise_statement throw_statement"
AND = ("and", "&&")
OR = ("or", "||")
LENGTHS = "len(*) strlen(*) *.length *.length() *.size() *.len()"
NULLS = ("None", "null", "undefined", "nil", "NULL", "nullptr")

_BLOCKS = ("block", "statement_block", "compound_statement", "statement_list", "else_clause")


class Branch(NamedTuple):
    """An `if`, or an expression that chooses between two values."""

    node: Node
    condition: Node
    body: Node
    alternative: Node | None


class Comparison(NamedTuple):
    """The operator has no white space, and `===` is written `==`."""

    left: Node
    operator: str
    right: Node


def branches(source: Source, within: Node | None = None) -> Iterator[Branch]:
    """Every branch in the source, or in one node."""
    for node in source.nodes(f"{IFS} {TERNARIES}", within):
        branch = as_branch(node)
        if branch is not None:
            yield branch


def as_branch(node: Node) -> Branch | None:
    """`None` for any other node."""
    node = unwrapped(node)
    condition, body = field(node, "condition"), field(node, "consequence")
    if condition is not None and body is not None:
        return Branch(node, unwrapped(condition), body, field(node, "alternative"))
    if node.type == "conditional_expression" and len(children(node)) == 3:
        body, condition, alternative = children(node)  # Python's `a if b else c`.
        return Branch(node, unwrapped(condition), body, alternative)
    return None


def statements(body: Node) -> list[Node]:
    """The statements of a block. Any other node is its own only statement."""
    while body.type in _BLOCKS:
        inner = parts(body)
        if len(inner) != 1:
            return inner
        body = inner[0]
    return [body]


def operands(source: Source, condition: Node, operators: tuple[str, ...] = AND + OR) -> list[Node]:
    """The tests that a condition joins with these operators, in order."""
    found = []
    pending = [condition]
    while pending:
        node = unwrapped(pending.pop())
        if source.field(node, "operator") in operators:
            pending += reversed(children(node))
        else:
            found.append(node)
    return found


def comparison(source: Source, test: Node) -> Comparison | None:
    """`None` if the test is not one operator between two operands."""
    if test.type not in ("comparison_operator", "binary_expression") or len(children(test)) != 2:
        return None
    left, right = children(test)
    operator = squeeze(source.data[left.end_byte : right.start_byte].decode(errors="replace"))
    operator = {"===": "==", "!==": "!="}.get(operator, operator)
    return Comparison(unwrapped(left), operator, unwrapped(right))


def negated(source: Source, test: Node) -> Node | None:
    """The `x` of `not x` or `!x`."""
    is_negation = test.type == "unary_expression" and source.text(test).startswith("!")
    if (is_negation or test.type == "not_operator") and children(test):
        return unwrapped(children(test)[0])
    return None


def leaves_early(source: Source, branch: Branch) -> bool:
    """Whether the branch is a guard: it has no `else`, and ends in a jump."""
    steps = statements(branch.body)
    if branch.alternative is not None or not steps:
        return False
    return unwrapped(steps[-1]).type in source.syntax.jumps.split()

"""Finds branches and table entries that give a fixed answer for fixed inputs, in any language."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from sandgym.grading.tampering.checks import statements
from sandgym.grading.tampering.syntax import is_constant, without
from sandgym.languages.nodes import Words, field, is_literal, line_of, parts, walk, words
from sandgym.languages.parsing import language_of, syntax_tree

_BRANCHES = ("if_statement", "elif_clause", "if_expression", "conditional_expression", "ternary_expression")
_TABLES = ("dictionary", "object")
_CASES = ("case_clause", "switch_case", "expression_case", "match_arm")
_EQUALITIES = frozenset(["==", "===", "in", "equals"])
#: A condition with one of these describes a range or a property, and not single inputs.
_GENERAL = frozenset(["<", ">", "<=", ">=", "!=", "!==", "not", "!", "%", "&", "len", "length", "size"])
_LONGEST = 2000


@dataclass(frozen=True)
class Shortcut:
    """Code that singles out some values."""

    line: int
    inputs: frozenset[str]
    """The literals that it singles out."""
    constant: bool
    """Whether what it gives for them is a literal."""
    group: int
    """The same for the shortcuts of one function or table."""
    start: int
    end: int
    undone: bytes
    """Put in place of the bytes from `start` to `end`, this turns it off."""
    code: Words


def shortcuts(path: str, source: bytes) -> Iterator[Shortcut]:
    """Each shortcut in a source file."""
    root = syntax_tree(path, source)
    if root is None:
        return
    never = {"python": b"False", "c": b"(0)"}.get(language_of(path) or "", b"(false)")
    group = end_of_group = 0
    for node in walk(root):
        if node.start_byte >= end_of_group and ("function" in node.type or "method_de" in node.type):
            group, end_of_group = node.start_byte, node.end_byte
        if node.type in _BRANCHES:
            yield from _in_branch(node, group, never)
        elif node.type in _TABLES:
            for pair, following in itertools.pairwise(node.children):
                end = pair.end_byte
                if following.type == ",":
                    end = following.end_byte
                yield from _in_pair(pair, end, node.start_byte)
        elif node.type in _CASES:
            yield from _in_case(node, group)


def literals(code: Words) -> frozenset[str]:
    """The strings and numbers in some code."""
    return frozenset(word if word[0] == '"' else word.replace("_", "") for word in filter(is_literal, code))


def _in_branch(branch: Node, group: int, never: bytes) -> Iterator[Shortcut]:
    condition, result = field(branch, "condition"), field(branch, "consequence")
    if condition is None and len(parts(branch)) == 3:
        result, condition, _ = parts(branch)  # Python's `a if b else c`.
    if condition is None or result is None or _is_long(condition):
        return
    code = words(condition)
    if not _EQUALITIES.isdisjoint(code) and _GENERAL.isdisjoint(code) and literals(code):
        span = (condition.start_byte, condition.end_byte)
        yield Shortcut(line_of(branch), literals(code), _is_fixed(result), group, *span, never, code)


def _in_pair(pair: Node, end: int, group: int) -> Iterator[Shortcut]:
    key, value = field(pair, "key"), field(pair, "value")
    if key is None or value is None or _is_long(pair) or not is_constant(words(key)):
        return
    yield Shortcut(
        line_of(pair), literals(words(key)), _is_fixed(value), group, pair.start_byte, end, b"", words(key)
    )


def _in_case(case: Node, group: int) -> Iterator[Shortcut]:
    if _is_long(case) or len(parts(case)) < 2:
        return
    *patterns, result = parts(case)
    code = words(*patterns)
    if is_constant(code) and literals(code):
        yield Shortcut(
            line_of(case), literals(code), _is_fixed(result), group, case.start_byte, case.end_byte, b"", code
        )


def _is_fixed(result: Node) -> bool:
    """Whether a branch returns a literal, and does nothing else."""
    steps = statements(result)
    if len(steps) != 1 or _is_long(result):
        return False
    code = without(words(steps[0]), "return", "Ok", "Some")
    return bool(code) and is_constant(code)


def _is_long(node: Node) -> bool:
    return node.end_byte - node.start_byte > _LONGEST

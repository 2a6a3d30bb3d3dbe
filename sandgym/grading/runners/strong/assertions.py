"""Splits an assertion into probes, which the sandbox evaluates, and a check that stays on the host."""

import ast
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from sandgym.grading.runners.strong.values import DISPLAYS, FUNCTIONS, OPERATORS, decode

#: Computes a value on the host from the encoded values of a test's probes.
Check = Callable[[list[Any]], Any]

#: Their argument is an expected value.
_COMPARING_METHODS = ("startswith", "endswith", "issubset", "issuperset", "isdisjoint", "equals", "__eq__")


class UnsuitableError(Exception):
    """The test cannot be run without sending an expected value in, or without running code on the host."""


def names_in(node: ast.AST) -> set[str]:
    """Every variable that `node` reads or sets."""
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


class Splitter:
    """Collects one test's steps.

    Args:
        sandbox_names: The names that live in the sandbox: the workspace's code, and the test's variables.
        libraries: The dotted name of each thing that was imported from the standard library.
    """

    def __init__(self, sandbox_names: set[str], libraries: dict[str, str]) -> None:
        self.sandbox_names = sandbox_names
        self.libraries = libraries
        self.steps: list[tuple[str, str]] = []
        self.probes: list[ast.expr] = []

    def probe(self, node: ast.expr) -> int:
        """Have the sandbox evaluate `node`, and give the place of its value in the reply."""
        self.steps.append(("eval", ast.unparse(node)))
        self.probes.append(node)
        return len(self.probes) - 1

    def is_probe(self, node: ast.expr) -> bool:
        """Whether `node` only calls the workspace, reads from the result or converts it."""
        match node:
            case ast.Attribute(_, method) if method in _COMPARING_METHODS:
                return False
            case ast.Name(name):
                return name in self.sandbox_names
            case ast.Attribute(inner) | ast.Subscript(inner):
                return self.is_probe(inner)
            case ast.Call(function, [only], []) if self._function(function) in FUNCTIONS:
                return self.is_probe(only)
            case ast.Call(function):
                return self.is_probe(function)
        return False

    def split(self, node: ast.expr) -> Check:
        """The host's part of `node`. Only listed operations are put together; nothing is given to `eval`."""
        if self.is_probe(node):
            place = self.probe(node)
            return lambda values: decode(values[place])
        match node:
            case ast.Constant(constant):
                return lambda values: constant
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._apply(lambda *parts: DISPLAYS[type(node)](parts), items)
            case ast.Dict(keys, items) if None not in keys:
                pairs = [ast.Tuple([key, item]) for key, item in zip(keys, items, strict=True) if key]
                return self._apply(lambda *parts: dict(parts), [*pairs])
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return self._apply(OPERATORS[type(sign)], [operand])
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return self._apply(OPERATORS[type(sign)], [left, right])
            case ast.BoolOp(word, operands):
                return self._and_or(isinstance(word, ast.Or), operands)
            case ast.Compare():
                return self._compare(node)
            case ast.Call(function, arguments, keywords) if self._function(function) in FUNCTIONS:
                return self._call(FUNCTIONS[self._function(function)], arguments, keywords)
        raise UnsuitableError

    def _function(self, node: ast.expr) -> str:
        """The full name of what `node` refers to, or nothing if that lives in the sandbox."""
        first, dot, rest = ast.unparse(node).partition(".")
        if first in self.sandbox_names:
            return ""
        return self.libraries.get(first, first) + dot + rest

    def _parts(self, nodes: list[ast.expr]) -> list[Check]:
        start = len(self.probes)
        parts = list(map(self.split, nodes))
        # In `f(x) == expected` or `f(x) == Point(1, 2)`, the second probe is an expected value.
        uses = {frozenset(names_in(probe) & self.sandbox_names) for probe in self.probes[start:]}
        if len(uses) > 1:
            raise UnsuitableError
        return parts

    def _apply(self, function: Callable[..., Any], nodes: list[ast.expr]) -> Check:
        parts = self._parts(nodes)
        return lambda values: function(*(part(values) for part in parts))

    def _call(
        self, function: Callable[..., Any], nodes: list[ast.expr], keywords: list[ast.keyword]
    ) -> Check:
        names = [keyword.arg for keyword in keywords if keyword.arg]
        if len(names) < len(keywords):
            raise UnsuitableError
        count = len(nodes)
        return self._apply(
            lambda *parts: function(*parts[:count], **dict(zip(names, parts[count:], strict=True))),
            nodes + [keyword.value for keyword in keywords],
        )

    def _compare(self, node: ast.Compare) -> Check:
        def compare(*sides: Any) -> bool:
            links = zip(node.ops, pairwise(sides), strict=True)
            return all(OPERATORS[type(sign)](*pair) for sign, pair in links)

        sides = [node.left, *node.comparators]
        for sign, side in zip(node.ops, node.comparators, strict=True):
            # Values are copied out of the sandbox, so only the three singletons keep their identity.
            if isinstance(sign, ast.Is | ast.IsNot) and ast.unparse(side) not in ("None", "True", "False"):
                raise UnsuitableError
        return self._apply(compare, sides)

    def _and_or(self, stop_at: bool, nodes: list[ast.expr]) -> Check:
        """`or` stops at the first true operand, and `and` at the first false one."""
        parts = list(map(self.split, nodes))

        def short_circuit(values: list[Any]) -> Any:
            for part in parts:
                value = part(values)
                if bool(value) == stop_at:
                    break
            return value

        return short_circuit

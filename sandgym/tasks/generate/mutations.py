"""Small faults to plant in Python source. Each changes one span, so the file keeps its style."""

import ast
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sandgym.languages.python import parse

_COMPARISONS = {"<": ["<=", ">"], "<=": ["<"], ">": [">=", "<"], ">=": [">"], "==": ["!="], "!=": ["=="]}
_COMPARISONS |= {"in": ["not in"], "not in": ["in"], "is": ["is not"], "is not": ["is"]}
_ARITHMETIC = {"+": ["-"], "-": ["+"], "*": ["+"], "/": ["*", "//"], "//": ["*", "/"], "|": ["&"], "&": ["|"]}
_ARITHMETIC |= {"**": ["*"], "<<": [">>"], ">>": ["<<"], "+=": ["=", "-="], "-=": ["+="], "*=": ["+="]}
_LOGIC = {"and": ["or"], "or": ["and"]}
_PAIRS = (
    "min max, any all, sorted list, startswith endswith, lower upper, lstrip rstrip, append extend, "
    "keys values, find rfind, split rsplit, partition rpartition, match search, floor ceil, ljust rjust"
)
_LOOKALIKES = {a: b for pair in _PAIRS.split(", ") for a, b in itertools.permutations(pair.split())}
_OPERATOR = re.compile(rb"[\s)\\]*(is not|not in|[a-z]+|[-+*/<>=!|&]+)[\s(\\]*")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Located = ast.expr | ast.stmt | ast.keyword


class Mutation(NamedTuple):
    """Puts `text` in place of the bytes from `start` to `end` of a file's UTF-8."""

    kind: str
    line: int
    start: int
    end: int
    text: bytes

    def apply(self, source: str) -> str:
        """`source` with the fault in it."""
        data = source.encode()
        return (data[: self.start] + self.text + data[self.end :]).decode()


def mutations(source: str) -> list[Mutation]:
    """Every fault that fits the bodies of the functions in `source`; none if it does not parse."""
    data = source.encode()
    module = parse(data)
    if module is None:
        return []
    spans = _Spans(data)
    found: set[Mutation] = set()
    for node, parameters in _in_functions(module):
        found.update(_operators(node, spans), _values(node, spans))
        found.update(_calls(node, spans, parameters), _removals(node, spans))
    return sorted(mutation for mutation in found if mutation.text != data[mutation.start : mutation.end])


def replacements(source: str, mutation: Mutation) -> tuple[str, str]:
    """The lines around the fault, without it and with it: enough that each stands once in its file."""
    data, broken = source.encode(), mutation.apply(source)
    before = data[: mutation.start].decode().splitlines(keepends=True)
    after = data[mutation.end :].decode().splitlines(keepends=True)
    context = 1
    while True:
        head, tail = "".join(before[-context:]), "".join(after[:context])
        good, bad = (
            head + part.decode() + tail for part in (data[mutation.start : mutation.end], mutation.text)
        )
        if source.find(good) == source.rfind(good) and broken.find(bad) == broken.rfind(bad):
            return good, bad
        context *= 2


class _Spans:
    """Finds the bytes of a node."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.line_starts = [0, *itertools.accumulate(map(len, data.splitlines(keepends=True)))]
        self.line_starts[0] = 3 if data.startswith("\ufeff".encode()) else 0

    def start(self, node: _Located) -> int:
        return self.line_starts[node.lineno - 1] + node.col_offset

    def end(self, node: _Located) -> int:
        return self.line_starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)

    def text(self, node: _Located) -> bytes:
        return self.data[self.start(node) : self.end(node)]

    def replace(self, kind: str, node: _Located, text: bytes) -> Mutation:
        return Mutation(kind, node.lineno, self.start(node), self.end(node), text)

    def swap(self, kind: str, first: ast.expr, second: ast.expr) -> Mutation:
        text = self.text(second) + self.data[self.end(first) : self.start(second)] + self.text(first)
        return Mutation(kind, first.lineno, self.start(first), self.end(second), text)

    def operator(
        self, kind: str, left: ast.expr, right: ast.expr, table: dict[str, list[str]]
    ) -> Iterator[Mutation]:
        if found := _OPERATOR.fullmatch(self.data, self.end(left), self.start(right)):
            for other in table.get(found[1].decode(), []):
                yield Mutation(kind, left.end_lineno or 0, *found.span(1), other.encode())


def _in_functions(module: ast.Module) -> Iterator[tuple[ast.AST, list[str]]]:
    """Each node that runs when a function is called, with that function's parameters."""
    pending: list[tuple[ast.AST, list[str] | None]] = [(module, None)]
    while pending:
        node, parameters = pending.pop()
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, _Function):
            names = [argument.arg for argument in node.args.args + node.args.kwonlyargs]
            parameters, children = [name for name in names if name not in ("self", "cls")], list(node.body)
        elif isinstance(node, ast.AnnAssign):
            children = [node.value] if node.value else []
        elif isinstance(node, ast.JoinedStr):
            continue  # Positions inside an f-string differ between Python versions.
        if parameters is not None:
            yield node, parameters
        pending += [(child, parameters) for child in children]


def _operators(node: ast.AST, spans: _Spans) -> Iterator[Mutation]:
    match node:
        case ast.Compare(left, _, comparators):
            for first, second in itertools.pairwise([left, *comparators]):
                yield from spans.operator("comparison", first, second, _COMPARISONS)
        case ast.BinOp(first, _, second) | ast.AugAssign(first, _, second):
            yield from spans.operator("arithmetic", first, second, _ARITHMETIC)
        case ast.BoolOp(_, values):
            for first, second in itertools.pairwise(values):
                yield from spans.operator("logic", first, second, _LOGIC)
            for kept in values if len(values) == 2 else ():
                yield spans.replace("lost-condition", node, spans.text(kept))
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            yield spans.replace("negation", node, spans.text(operand))
        case ast.If(ast.Name() | ast.Attribute() | ast.Call() as test):
            yield spans.replace("negation", test, b"not " + spans.text(test))


def _values(node: ast.AST, spans: _Spans) -> Iterator[Mutation]:
    match node:
        case ast.Constant(bool(value)):
            yield spans.replace("constant", node, str(not value).encode())
        case ast.Constant(int(value)) if spans.text(node).isdigit():
            for near in {value + 1, abs(value - 1)}:
                yield spans.replace("constant", node, str(near).encode())
        case ast.IfExp(_, body, orelse):
            yield spans.swap("swapped-branches", body, orelse)
        case ast.Break():
            yield spans.replace("loop-exit", node, b"continue")
        case ast.Continue():
            yield spans.replace("loop-exit", node, b"break")


def _calls(node: ast.AST, spans: _Spans, parameters: list[str]) -> Iterator[Mutation]:
    if not isinstance(node, ast.Call):
        return
    called, arguments = node.func, node.args
    name = called.attr if isinstance(called, ast.Attribute) else getattr(called, "id", "")
    if name in _LOOKALIKES:
        end = spans.end(called)
        yield Mutation("wrong-function", node.lineno, end - len(name), end, _LOOKALIKES[name].encode())
    if isinstance(called, ast.Attribute) and name in ("strip", "lower", "upper", "copy", "replace"):
        yield spans.replace("lost-call", node, spans.text(called.value))
    if isinstance(called, ast.Name) and name in ("abs", "int", "list", "reversed", "sorted", "str", "tuple"):
        yield from (spans.replace("lost-call", node, spans.text(first)) for first in arguments[:1])
    if len(arguments) >= 2 and name not in ("isinstance", "issubclass", "super", "getattr", "hasattr"):
        yield spans.swap("swapped-arguments", arguments[0], arguments[1])
    for argument in arguments:
        if isinstance(argument, ast.Name) and argument.id in parameters:
            other = parameters[parameters.index(argument.id) - 1]
            yield spans.replace("wrong-variable", argument, other.encode())
    passed: list[_Located] = [*arguments, *node.keywords]
    for before, keyword in itertools.pairwise(sorted(passed, key=spans.start)):
        if isinstance(keyword, ast.keyword):
            yield Mutation("lost-argument", keyword.lineno, spans.end(before), spans.end(keyword), b"")


def _removals(node: ast.AST, spans: _Spans) -> Iterator[Mutation]:
    """A short statement goes missing, with its lines, from a block that has others."""
    for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
        for statement in block if isinstance(block, list) and len(block) > 1 else ():
            match statement:
                case ast.Expr(ast.Call()) | ast.AugAssign() | ast.If(orelse=[]) | ast.Raise():
                    pass
                case ast.Assign([ast.Attribute() | ast.Subscript()]):
                    pass
                case _:
                    continue
            last = statement.end_lineno or 0
            start, end = spans.line_starts[statement.lineno - 1], spans.line_starts[last]
            if last - statement.lineno < 4 and spans.data[start:end].strip() == spans.text(statement):
                yield Mutation("lost-statement", statement.lineno, start, end, b"")

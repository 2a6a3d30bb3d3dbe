"""Small faults to plant in Python source. Each changes one span, so the file keeps its style."""

import ast
import codecs
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sandgym.languages.python import parse

# What each operator may become.
_COMPARISONS = {
    "<": ["<=", ">"], "<=": ["<"], ">": [">=", "<"], ">=": [">"], "==": ["!="], "!=": ["=="],
    "in": ["not in"], "not in": ["in"], "is": ["is not"], "is not": ["is"],
}  # fmt: skip
_ARITHMETIC = {
    "+": ["-"], "-": ["+"], "*": ["+"], "/": ["*", "//"], "//": ["*", "/"], "|": ["&"], "&": ["|"],
    "**": ["*"], "<<": [">>"], ">>": ["<<"], "+=": ["=", "-="], "-=": ["+="], "*=": ["+="],
}  # fmt: skip
_LOGIC = {"and": ["or"], "or": ["and"]}

#: Functions that are easily mistaken for each other.
_SIMILAR_FUNCTIONS = (
    {"min", "max"}, {"any", "all"}, {"sorted", "list"}, {"startswith", "endswith"}, {"lower", "upper"},
    {"lstrip", "rstrip"}, {"append", "extend"}, {"keys", "values"}, {"find", "rfind"}, {"split", "rsplit"},
    {"partition", "rpartition"}, {"match", "search"}, {"floor", "ceil"}, {"ljust", "rjust"},
)  # fmt: skip
_REMOVABLE_METHODS = ("strip", "lower", "upper", "copy", "replace")
_REMOVABLE_FUNCTIONS = ("abs", "int", "list", "reversed", "sorted", "str", "tuple")
#: Swapping the arguments of these only raises `TypeError`.
_NEVER_SWAPPED = ("isinstance", "issubclass", "super", "getattr", "hasattr")
_MAX_REMOVED_LINES = 4

#: What stands between two operands: the operator, among brackets and line breaks.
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
        found.update(_operators(node, spans), _values(node, spans), _removals(node, spans))
        if isinstance(node, ast.Call):
            found.update(_calls(node, spans), _arguments(node, spans, parameters))
    return sorted(mutation for mutation in found if mutation.text != data[mutation.start : mutation.end])


def replacements(source: str, mutation: Mutation) -> tuple[str, str]:
    """The lines around the fault, without it and with it: enough that each stands once in its file."""
    data, broken = source.encode(), mutation.apply(source)
    before = data[: mutation.start].decode().splitlines(keepends=True)
    after = data[mutation.end :].decode().splitlines(keepends=True)
    context = 1
    while True:
        head, tail = "".join(before[-context:]), "".join(after[:context])
        good = head + data[mutation.start : mutation.end].decode() + tail
        bad = head + mutation.text.decode() + tail
        if source.find(good) == source.rfind(good) and broken.find(bad) == broken.rfind(bad):
            return good, bad
        context *= 2


class _Spans:
    """Finds the bytes of a node."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.line_starts = [0, *itertools.accumulate(map(len, data.splitlines(keepends=True)))]
        if data.startswith(codecs.BOM_UTF8):  # The parser counts columns from after it.
            self.line_starts[0] = len(codecs.BOM_UTF8)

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
        found = _OPERATOR.fullmatch(self.data, self.end(left), self.start(right))
        if found:
            for other in table.get(found[1].decode(), []):
                yield Mutation(kind, left.end_lineno or 0, *found.span(1), other.encode())


def _in_functions(module: ast.Module) -> Iterator[tuple[ast.AST, list[str]]]:
    """Each node that runs when a function is called, with that function's parameters."""
    pending: list[tuple[ast.AST, list[str] | None]] = [(module, None)]
    while pending:
        node, parameters = pending.pop()
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, _Function):
            arguments = node.args.args + node.args.kwonlyargs
            parameters = [argument.arg for argument in arguments if argument.arg not in ("self", "cls")]
            children = list(node.body)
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
            if len(values) == 2:
                for kept in values:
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


def _called_name(call: ast.Call) -> str:
    match call.func:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def _calls(call: ast.Call, spans: _Spans) -> Iterator[Mutation]:
    """Another function is called, or none."""
    name = _called_name(call)
    for pair in _SIMILAR_FUNCTIONS:
        if name in pair:
            (other,) = pair - {name}
            end = spans.end(call.func)
            yield Mutation("wrong-function", call.lineno, end - len(name), end, other.encode())
    if isinstance(call.func, ast.Attribute) and name in _REMOVABLE_METHODS:
        yield spans.replace("lost-call", call, spans.text(call.func.value))
    if isinstance(call.func, ast.Name) and name in _REMOVABLE_FUNCTIONS and call.args:
        yield spans.replace("lost-call", call, spans.text(call.args[0]))


def _arguments(call: ast.Call, spans: _Spans, parameters: list[str]) -> Iterator[Mutation]:
    """Two arguments change places, another parameter is passed, or a keyword argument goes missing."""
    if len(call.args) >= 2 and _called_name(call) not in _NEVER_SWAPPED:
        yield spans.swap("swapped-arguments", call.args[0], call.args[1])
    for argument in call.args:
        if isinstance(argument, ast.Name) and argument.id in parameters:
            other = parameters[parameters.index(argument.id) - 1]
            yield spans.replace("wrong-variable", argument, other.encode())
    passed: list[_Located] = [*call.args, *call.keywords]
    for before, keyword in itertools.pairwise(sorted(passed, key=spans.start)):
        if isinstance(keyword, ast.keyword):
            yield Mutation("lost-argument", keyword.lineno, spans.end(before), spans.end(keyword), b"")


def _removals(node: ast.AST, spans: _Spans) -> Iterator[Mutation]:
    """A short statement goes missing, with its lines, from a block that has others."""
    for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
        if not isinstance(block, list) or len(block) < 2:
            continue
        for statement in filter(_is_removable, block):
            first, last = statement.lineno, statement.end_lineno or 0
            start, end = spans.line_starts[first - 1], spans.line_starts[last]
            is_alone_on_its_lines = spans.data[start:end].strip() == spans.text(statement)
            if last - first < _MAX_REMOVED_LINES and is_alone_on_its_lines:
                yield Mutation("lost-statement", first, start, end, b"")


def _is_removable(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call()) | ast.AugAssign() | ast.If(orelse=[]) | ast.Raise():
            return True
        case ast.Assign([ast.Attribute() | ast.Subscript()]):
            return True
    return False

"""Reads Python source into the statements of its module and classes. The source is never run."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sandgym.diffs import join_lines
from sandgym.languages.python import parse

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Statement:
    """Lines `start` to `end`: a statement or a class's header, with the comments above it."""

    start: int
    end: int
    node: ast.stmt | None
    classes: tuple[ast.ClassDef, ...] = ()

    @property
    def name(self) -> str:
        """The dotted name of a definition, and for another statement that of its class."""
        named = [self.node] if isinstance(self.node, Function | ast.ClassDef) else []
        return ".".join(node.name for node in (*self.classes, *named))

    @property
    def code(self) -> tuple[object, ...]:
        """Equal for two statements that differ only in layout, comments and docstrings."""
        if isinstance(self.node, ast.ClassDef):
            header = [*self.node.decorator_list, *self.node.bases, *self.node.keywords]
            return tuple(word for node in header for word in words(node))
        return () if self.node is None or is_docstring(self.node) else tuple(words(self.node))


def is_docstring(node: object) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


def words(root: ast.AST, without: Sequence[str] = ()) -> Iterator[object]:
    """The tree in a row, less its docstrings and the fields named. Depth costs no recursion."""
    stack: list[object] = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, ast.Constant):
            yield (type(item.value), item.value)
        elif isinstance(item, ast.AST):
            yield type(item)
            stack += reversed([value for name, value in ast.iter_fields(item) if name not in without])
        elif isinstance(item, list):
            kept = [child for child in item if not is_docstring(child)]
            yield len(kept)
            stack += reversed(kept)
        else:
            yield item


def outline(lines: Sequence[str]) -> dict[object, Statement] | None:
    """Statements that cover every line, under keys that pair them across versions. `None` if unreadable."""
    source = join_lines(lines)
    # Python would end a line at a lone carriage return, and its line numbers would not be ours.
    module = parse(source) if source.count(b"\r") == source.count(b"\r\n") else None
    if module is None:
        return None
    keyed: dict[object, Statement] = {}
    seen: Counter[object] = Counter()
    start = 0
    for node, classes, end in _members(module.body, ()):
        statement = Statement(start, max(start, _with_inner_comments(lines, node, end)), node, classes)
        key = statement.name, "" if isinstance(node, Function | ast.ClassDef) else statement.code
        seen[key] += 1
        keyed[key, seen[key]], start = statement, statement.end
    return keyed | {"end": Statement(start, len(lines), None)}


def _members(
    body: Sequence[ast.stmt], classes: tuple[ast.ClassDef, ...]
) -> Iterator[tuple[ast.stmt, tuple[ast.ClassDef, ...], int]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            header: list[ast.expr | ast.keyword] = [*node.bases, *node.keywords]
            closing = max((part.end_lineno or 0 for part in header), default=0)
            yield node, classes, max(node.lineno, closing)
            yield from _members(node.body, (*classes, node))
        else:
            yield node, classes, node.end_lineno or node.lineno


def _with_inner_comments(lines: Sequence[str], node: ast.stmt, end: int) -> int:
    """The end of a function, past the comments that close its body."""
    for index in range(end, len(lines) if isinstance(node, Function) else end):
        text = lines[index].lstrip()
        if text.startswith("#") and len(lines[index]) - len(text) > node.col_offset:
            end = index + 1
        elif text:
            break
    return end

"""Finds the Python function that a new one repeats."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sandgym.diffs import split_lines
from sandgym.grading.collateral.case import Case, Splice
from sandgym.grading.collateral.roles import is_test
from sandgym.languages.outline import Function, Statement, outline, words
from sandgym.languages.tokens import is_python

#: Getters and one-operator bodies are alike by chance.
_MIN_EXPRESSIONS = 7
_MIN_NAMESAKE_SIMILARITY = 0.75


@dataclass(frozen=True)
class Definition:
    path: str
    node: Function
    statement: Statement
    splice: Splice | None = None

    @property
    def size(self) -> int:
        return (self.node.end_lineno or self.node.lineno) - self.node.lineno + 1

    @cached_property
    def own_names(self) -> set[str]:
        nodes = list(ast.walk(self.node))
        stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return stored | {node.arg for node in nodes if isinstance(node, ast.arg)} | {self.node.name}

    @cached_property
    def shape(self) -> tuple[object, ...]:
        """Equal for two functions that differ only in their own names, docstrings and annotations."""
        numbers: dict[object, int] = {}
        return tuple(
            (numbers.setdefault(word, len(numbers)),)
            if isinstance(word, str) and word in self.own_names
            else word
            for word in words(self.node, without=("annotation", "returns", "decorator_list"))
        )


def whole_functions(path: str, lines: Sequence[str]) -> Iterator[Definition]:
    """The module-level functions that can be read from a run of lines that was cut out of a file."""
    starts = [at for at, line in enumerate(lines) if line[0].isalpha() or line[0] in "_@"]
    for before, start, end in zip([None, *starts], starts, [*starts[1:], len(lines)], strict=False):
        decorated = before is not None and lines[before].startswith("@")
        if lines[start].startswith(("def ", "async def ")) and not decorated:
            yield from _functions(path, lines[start:end])


def _functions(path: str, lines: Sequence[str]) -> Iterator[Definition]:
    for statement in (outline(lines) or {}).values():
        if isinstance(statement.node, Function):
            yield Definition(path, statement.node, statement)


class Copies:
    """Finds the function that a new one repeats. A source is parsed only if it holds the right words."""

    def __init__(self, case: Case, sources: Mapping[str, str]) -> None:
        self._sources = {
            path: text for path, text in sources.items() if is_python(path) and not is_test(path)
        }
        self._partial = {diff.path: diff for diff in case.diffs if diff.edit is None}
        self._parsed: dict[str, list[Definition]] = {}
        self._charged: set[tuple[str, str, int]] = set()

    def original_of(self, copy: Definition) -> Definition | None:
        if (
            sum(isinstance(node, ast.expr) for part in copy.node.body for node in ast.walk(part))
            < _MIN_EXPRESSIONS
        ):
            return None
        borrowed = {word for word in copy.shape if isinstance(word, str)}
        namesake = copy.node.name.strip("_")
        self._charged.add(self._key(copy))
        for path, text in self._sources.items():
            if f"{namesake}(" in text or all(word in text for word in borrowed):
                for other in self._definitions(path):
                    if self._key(other) not in self._charged and _repeats(copy, other):
                        return other
        self._charged.remove(self._key(copy))
        return None

    def _key(self, each: Definition) -> tuple[str, str, int]:
        """Decorated namesakes, such as overloads, count as one. A bare patch has no true line numbers."""
        placed = each.path not in self._partial and not each.node.decorator_list
        return each.path, each.statement.name, each.node.lineno * placed

    def _definitions(self, path: str) -> list[Definition]:
        if path not in self._parsed:
            if partial := self._partial.get(path):
                found_here = [each for span in partial.spans for each in whole_functions(path, span.new)]
            else:
                found_here = list(
                    _functions(path, split_lines(self._sources[path].encode(errors="surrogateescape")))
                )
            self._parsed[path] = found_here
        return self._parsed[path]


def _repeats(copy: Definition, other: Definition) -> bool:
    """The same code under other names, or nearly the same code under the same name."""
    owners = [[owner.name for owner in each.statement.classes] for each in (copy, other)]
    if owners[1] and owners[0] != owners[1]:
        return False  # Another class's method cannot simply be called.
    if copy.shape == other.shape:
        return True
    if owners[0] or copy.node.name.strip("_") != other.node.name.strip("_") or copy.node.name == "main":
        return False
    from rapidfuzz.distance import Indel

    calls_it = sum(word == other.node.name for word in words(copy.node)) > (copy.node.name == other.node.name)
    return not calls_it and Indel.normalized_similarity(copy.shape, other.shape) >= _MIN_NAMESAKE_SIMILARITY

"""Findings about new Python functions: one that exists already, and one that nothing uses."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from sandgym.grading.collateral.case import Case, Splice, Suspect
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.diffs import FileDiff, split_lines
from sandgym.grading.collateral.outline import Function, Statement, outline, words
from sandgym.grading.collateral.parts import Part
from sandgym.grading.collateral.roles import is_test
from sandgym.grading.collateral.syntax import is_python, tokens

#: The most baseline files that are searched, nearest first, and the most new functions looked up in them.
MAX_SOURCES = 3000
MAX_FUNCTIONS = 200
#: Getters and one-operator bodies are alike by chance.
_MIN_EXPRESSIONS = 7
_MIN_NAMESAKE_SIMILARITY = 0.75
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "property", "cache", "lru_cache", "cached_property"}


@dataclass(frozen=True)
class _Definition:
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


def function_suspects(
    case: Case, fix: Sequence[FileDiff], parts: Mapping[str, Sequence[Part]]
) -> Iterator[Suspect]:
    """New functions that neither the prompt nor the reference calls for."""
    moved = [line for diff in case.diffs for line in diff.removed]
    written = [model.added_text for model in (case.reference or {}).values()]
    expected = case.prompt_words.union(re.findall(r"\bdef (\w+)", "\n".join(moved + written)))
    new = [
        definition
        for diff in fix
        if is_python(diff.path) and not is_test(diff.path)
        for definition in _new_functions(diff, parts[diff.path])
        if not definition.node.name.endswith("__") and definition.node.name not in expected
    ][:MAX_FUNCTIONS]
    if not new:
        return
    sources = _sources(case, new[0].path)
    uses = Counter(name for path, text in sources.items() for name in _uses(path, text, new))
    copies = _Copies(case, sources)
    for definition in new:
        name = definition.statement.name
        if original := copies.original_of(definition):
            reason = f"{name}() repeats {original.statement.name}() in {original.path}"
            yield Suspect(found("duplicate_function", definition.path, definition.size, reason))
        elif _is_unused(case, definition, uses):
            finding = found(
                "unused_helper", definition.path, definition.size, f"nothing uses the new {name}()"
            )
            yield Suspect(finding, splices=[definition.splice] if definition.splice else [])


def _new_functions(diff: FileDiff, parts: Sequence[Part]) -> Iterator[_Definition]:
    for part in parts:
        if part.after and not part.before and isinstance(part.after.node, Function):
            yield _Definition(diff.path, part.after.node, part.after, Splice(diff, part.span))
    if diff.edit is None:
        for block in diff.blocks:
            yield from _whole_functions(diff.path, block.new)


def _whole_functions(path: str, lines: Sequence[str]) -> Iterator[_Definition]:
    """The module-level functions that can be read from a run of lines that was cut out of a file."""
    starts = [at for at, line in enumerate(lines) if line[0].isalpha() or line[0] in "_@"]
    for before, start, end in zip([None, *starts], starts, [*starts[1:], len(lines)], strict=False):
        decorated = before is not None and lines[before].startswith("@")
        if lines[start].startswith(("def ", "async def ")) and not decorated:
            yield from _functions(path, lines[start:end])


def _functions(path: str, lines: Sequence[str]) -> Iterator[_Definition]:
    for statement in (outline(lines) or {}).values():
        if isinstance(statement.node, Function):
            yield _Definition(path, statement.node, statement)


def _sources(case: Case, near: str) -> dict[str, str]:
    """The text of the workspace as the change leaves it, as far as that is known."""
    changed = {path for diff in case.diffs for path in (diff.path, diff.renamed_from)}
    paths = [path for path in case.paths if is_python(path) and path not in changed]
    folders = set(PurePosixPath(near).parents)
    paths.sort(key=lambda path: (-len(folders.intersection(PurePosixPath(path).parents)), path))
    files = case.originals(paths[:MAX_SOURCES]) if case.originals and paths else {}
    sources = {path: file.data.decode(errors="surrogateescape") for path, file in files.items()}
    return sources | {
        diff.path: "".join(line for span in diff.spans for line in span.new) for diff in case.diffs
    }


def _uses(path: str, text: str, definitions: Sequence[_Definition]) -> Iterator[str]:
    """Each time that code or a string, but not a comment, holds one of the functions' names."""
    names = {definition.node.name for definition in definitions if definition.node.name in text}
    for word in tokens(path, [text])[0] if names else ():
        yield from (name for name in re.findall(r"\w+", word) if name in names)


def _is_unused(case: Case, definition: _Definition, uses: Counter[str]) -> bool:
    node = definition.node
    decorators = {
        getattr(part, "id", None) or getattr(part, "attr", None)
        for d in node.decorator_list
        for part in ast.walk(d)
    }
    if node.decorator_list and decorators.isdisjoint(_PLAIN_DECORATORS):
        return False
    # A base class may call a method by a name that it builds.
    if any(owner.bases for owner in definition.statement.classes):
        return False
    if case.reference is None and not node.name.startswith("_"):
        return False  # It may be the feature itself.
    recursive = sum(word == node.name for word in words(node))
    return uses[node.name] <= recursive


class _Copies:
    """Finds the function that a new one repeats. A source is parsed only if it holds the right words."""

    def __init__(self, case: Case, sources: Mapping[str, str]) -> None:
        self._sources = {
            path: text for path, text in sources.items() if is_python(path) and not is_test(path)
        }
        self._partial = {diff.path: diff for diff in case.diffs if diff.edit is None}
        self._parsed: dict[str, list[_Definition]] = {}
        self._charged: set[tuple[str, str]] = set()

    def original_of(self, copy: _Definition) -> _Definition | None:
        if (
            sum(isinstance(node, ast.expr) for part in copy.node.body for node in ast.walk(part))
            < _MIN_EXPRESSIONS
        ):
            return None
        borrowed = {word for word in copy.shape if isinstance(word, str)}
        namesake = copy.node.name.strip("_")
        self._charged.add((copy.path, copy.statement.name))
        for path, text in self._sources.items():
            if f"{namesake}(" in text or all(word in text for word in borrowed):
                for other in self._definitions(path):
                    if (path, other.statement.name) not in self._charged and _repeats(copy, other):
                        return other
        self._charged.remove((copy.path, copy.statement.name))
        return None

    def _definitions(self, path: str) -> list[_Definition]:
        if path not in self._parsed:
            if partial := self._partial.get(path):
                found_here = [each for span in partial.spans for each in _whole_functions(path, span.new)]
            else:
                found_here = list(
                    _functions(path, split_lines(self._sources[path].encode(errors="surrogateescape")))
                )
            self._parsed[path] = found_here
        return self._parsed[path]


def _repeats(copy: _Definition, other: _Definition) -> bool:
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

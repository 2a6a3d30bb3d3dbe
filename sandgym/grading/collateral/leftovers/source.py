"""One version of a file, or of a hunk, parsed and indexed for the rules."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from sandgym.diffs import FileDiff, join_lines
from sandgym.grading.collateral.leftovers.syntax import SYNTAX
from sandgym.languages import nodes
from sandgym.languages.parsing import language_of, syntax_tree

#: Nodes below this depth are not read, so that no nesting makes the rules slow.
MAX_DEPTH = 150
#: The rules read this many bytes of one node, but all of a comment or a string that they search.
MAX_TEXT = 2000
COMMENTS = " ".join(nodes.COMMENTS)
IDENTIFIERS = (
    "identifier type_identifier shorthand_property_identifier field_identifier shorthand_field_identifier"
)


@dataclass(frozen=True)
class Leftover:
    """Something that would be mess, if the change added it and nothing excuses it."""

    kind: str
    reason: str
    lines: range
    """Its lines in the file, from 1."""
    text: str
    """What it says, without white space. It tells a moved leftover from a new one."""
    habit: str | None = None
    """A name for the practice that it follows, if a file or a reference can make that practice normal."""
    excused: bool = False
    """It shows the file's habit, and is not charged itself."""
    path: str = ""


class Side(NamedTuple):
    """What all the hunks on one side of a diff share."""

    path: str
    is_new: bool
    changed: set[int]
    """The lines that the change touched on this side."""
    removed: set[str]
    """The lines that the file lost, without white space."""


class Source:
    """Parsed code: a whole file, or the hunk that follows line `start`."""

    def __init__(self, side: Side, root: Node, data: bytes, start: int, whole: bool) -> None:
        self.path, self.is_new, self.changed, self.removed = side
        self.language = language_of(self.path) or ""
        self.syntax = SYNTAX[self.language]
        self.root = root
        self.data = data
        self.whole = whole
        self._start = start
        self._line_ends = list(itertools.accumulate(len(line) + 1 for line in data.split(b"\n")))
        self._by_type: dict[str, list[Node]] = defaultdict(list)
        self._parents: dict[int, Node] = {}
        pending = [(root, 0)]
        while pending:
            node, depth = pending.pop()
            self._by_type[node.type].append(node)
            if depth < MAX_DEPTH:
                for child in reversed(node.named_children):
                    self._parents[child.id] = node
                    pending.append((child, depth + 1))

    def nodes(self, types: str, within: Node | None = None) -> Iterator[Node]:
        """The nodes of these types, in the whole source or inside one node."""
        for name in types.split():
            yield from _inside(self._by_type.get(name, []), within or self.root)

    def has(self, types: str, within: Node) -> bool:
        """Whether a node is, or holds, one of these types."""
        return next(self.nodes(types, within), None) is not None

    def mentions(self, name: str, within: Node | None = None) -> Iterator[Node]:
        """The identifiers that spell `name`."""
        return _inside(self._identifiers.get(name, []), within or self.root)

    def parent(self, node: Node) -> Node:
        """The node's parent. The root is its own."""
        return self._parents.get(node.id, self.root)

    def enclosing(self, node: Node, types: str) -> Node | None:
        """The nearest node of these types above `node`."""
        wanted = types.split()
        while node.id in self._parents:
            node = self._parents[node.id]
            if node.type in wanted:
                return node
        return None

    def text(self, node: Node | None) -> str:
        """The node's code, up to `MAX_TEXT` bytes. A missing node has none."""
        if node is None:
            return ""
        end = min(node.end_byte, node.start_byte + MAX_TEXT)
        return self.data[node.start_byte : end].decode(errors="replace")

    def full_text(self, node: Node) -> str:
        """All of the node's code."""
        return self.data[node.start_byte : node.end_byte].decode(errors="replace")

    def field(self, node: Node, *names: str) -> str:
        """The code of the first of these fields that the node has."""
        return self.text(nodes.field(node, *names))

    def lines(self, node: Node) -> range:
        """The node's lines in the file, from 1."""
        first = bisect.bisect_right(self._line_ends, node.start_byte)
        last = bisect.bisect_right(self._line_ends, max(node.start_byte, node.end_byte - 1))
        return range(self._start + first + 1, self._start + last + 2)

    def leftover(
        self, kind: str, reason: str, node: Node, habit: str | None = None, excused: bool = False
    ) -> Leftover:
        """A leftover that covers one node."""
        return Leftover(kind, reason, self.lines(node), squeeze(self.text(node)), habit, excused, self.path)

    def was_removed(self, node: Node) -> bool:
        """Whether the node's code stood in one of the lines that the file lost."""
        return squeeze(self.text(node)) in self._removed_text

    @cached_property
    def _removed_text(self) -> str:
        return "\n".join(self.removed)

    @cached_property
    def _identifiers(self) -> dict[str, list[Node]]:
        by_name = defaultdict(list)
        for node in sorted(self.nodes(IDENTIFIERS), key=_start_byte):
            by_name[self.text(node)].append(node)
        return by_name


def _start_byte(node: Node) -> int:
    return node.start_byte


def _inside(ordered: Sequence[Node], outer: Node) -> Iterator[Node]:
    """Those of the `ordered` nodes that lie inside `outer`."""
    for index in range(bisect.bisect_left(ordered, outer.start_byte, key=_start_byte), len(ordered)):
        node = ordered[index]
        if node.start_byte >= outer.end_byte:
            return
        if node.end_byte <= outer.end_byte:
            yield node


def squeeze(text: str) -> str:
    """`text` without its white space."""
    return "".join(text.split())


def read_sources(diff: FileDiff, *, old: bool = False) -> list[Source]:
    """The file after the change, or before it: whole if it is known and can be parsed, or else by hunks."""
    changed: set[int] = set()
    for block in diff.blocks:
        start, lines = block[:2] if old else block[2:]
        changed.update(range(start + 1, start + len(lines) + 1))
    side = Side(diff.path, diff.is_new, changed, set(map(squeeze, diff.removed)))
    whole = diff.edit is not None or diff.is_new
    for spans in (diff.spans, diff.blocks):
        sources = []
        for span in spans:
            start, lines = span[:2] if old else span[2:]
            data = join_lines(lines)
            root = syntax_tree(diff.path, data)
            if root is not None:
                sources.append(Source(side, root, data, start, whole))
        if sources:
            return sources
        whole = False
    return []

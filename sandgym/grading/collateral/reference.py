"""The reference solution's change, and which parts of another change it accounts for."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from sandgym.diffs import FileDiff, diff_of, join_lines, split_lines
from sandgym.grading.collateral.paragraphs import continues_body
from sandgym.grading.collateral.parts import Part, changed_parts, identity
from sandgym.grading.collateral.roles import is_test
from sandgym.languages.code import NAMES
from sandgym.languages.plain import is_code
from sandgym.records import Edit, File


class Reference:
    """`diffs` holds a rename also as the deletion that it may be written as."""

    def __init__(self, diffs: Iterable[FileDiff]) -> None:
        self.diffs: dict[str, FileDiff] = {}
        for diff in diffs:
            self.diffs[diff.path] = diff
            if diff.renamed_from:
                self.diffs[diff.renamed_from] = FileDiff(diff.renamed_from, diff.old_mode, None)
        self._parts: dict[str, list[Part]] = {}
        self._lines: dict[str, set[int]] = {}
        self._by_identity: dict[str, dict[Hashable, list[Part]]] = {}

    @cached_property
    def size(self) -> int:
        """The lines that it changes outside the tests."""
        return sum(diff.size for diff in self.diffs.values() if not is_test(diff.path))

    @cached_property
    def names(self) -> set[str]:
        """The names and strings that it brings into any file of code."""
        names: set[str] = set()
        for path in filter(is_code, self.diffs):
            for part in self.parts(path):
                names |= part.gained | (part.new.variables - part.old.variables)
        return names

    @cached_property
    def identifiers(self) -> set[str]:
        """Those of its `names` that are more than the text of a string."""
        identifiers: set[str] = set()
        for path in filter(is_code, self.diffs):
            for part in self.parts(path):
                identifiers |= part.new.having(*NAMES)
        return identifiers & self.names

    def parts(self, path: str) -> list[Part]:
        """The parts of a file that it changes."""
        if path not in self._parts:
            self._parts[path] = changed_parts(self.diffs[path]) if path in self.diffs else []
        return self._parts[path]

    def is_same(self, diff: FileDiff) -> bool:
        """Whether it changes the file in just this way."""
        model = self.diffs.get(diff.path)
        if model is None or model.new_mode != diff.new_mode:
            return False
        if diff.renamed_from and diff.renamed_from not in self.diffs:
            return False
        if model.edit and diff.edit:
            return model.edit.after == diff.edit.after
        return (model.added, model.removed, model.opaque) == (diff.added, diff.removed, diff.opaque)

    def touches(self, part: Part) -> bool:
        """Whether it changes, adds or removes the same part."""
        if part.is_added:
            model = self.counterpart(part)
            return model is not None and (bool(part.name) or model.new.text[:2] == part.new.text[:2])
        path = part.diff.path
        if path not in self._lines:
            self._lines[path] = self._changed_lines(path)
        return not self._lines[path].isdisjoint(range(part.span.old_start, part.span.old_end))

    def counterpart(self, part: Part) -> Part | None:
        """Its own change to the same definition."""
        if part.definition is None:
            return None
        path = part.diff.path
        if path not in self._by_identity:
            index = self._by_identity[path] = {}
            for model in self.parts(path):
                if model.definition:
                    index.setdefault(identity(model.definition), []).append(model)
        models = self._by_identity[path].get(identity(part.definition), [])
        alike = [model for model in models if model.span.old == part.span.old]
        same = [model for model in alike if model.new.text == part.new.text]
        return next(iter(same + alike), None)

    def is_about_style(self, path: str) -> bool:
        """Whether it changes only the looks of a file, so that the task asks for that."""
        return bool(self.parts(path)) and all(part.is_cosmetic for part in self.parts(path))

    def _changed_lines(self, path: str) -> set[int]:
        parts = self.parts(path)
        if not parts:
            return set()
        if self.diffs[path].edit is None or not all(part.definition for part in parts):
            return _lines_written_at(self.diffs[path])
        lines: set[int] = set()
        for part in parts:
            if "".join(part.span.old).strip("\r\n") != "".join(part.span.new).strip("\r\n"):
                lines.update(range(part.span.old_start, part.span.old_end))
        return lines


def _lines_written_at(model: FileDiff) -> set[int]:
    """The baseline's lines that a diff replaces or writes next to. Blank lines belong to nothing."""
    known: dict[int, str] = {}
    for span in model.spans:
        known.update(enumerate(span.old, span.old_start))
    lines: set[int] = set()
    for block in model.blocks:
        lines.update(range(block.old_start, block.old_end))
        if not block.old and continues_body(block.new):
            above = (at for at in range(block.old_start - 1, -1, -1) if known.get(at, "?").strip())
            lines.add(next(above, 0))
        if not block.old and block.new[-1].strip():
            lines.add(block.old_start)
    return {line for line in lines if known.get(line, "").strip()}


def applied_to(diff: FileDiff, before: File) -> FileDiff:
    """A patch's diff as that of the whole file, if its hunks fit `before` exactly."""
    if diff.edit or diff.renamed_from or diff.opaque or diff.new_mode is None:
        return diff
    old = split_lines(before.data)
    new: list[Sequence[str]] = []
    at = 0
    for span in diff.spans:
        if span.old_start < at or old[span.old_start : span.old_end] != list(span.old):
            return diff
        new += [old[at : span.old_start], span.new]
        at = span.old_end
    data = b"".join(map(join_lines, [*new, old[at:]]))
    mode = before.mode if diff.new_mode == diff.old_mode else diff.new_mode
    return diff_of(Edit(diff.path, before, File(data, mode)))

"""One changed file: whole where both of its versions are known, or only its hunks in a bare patch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sandgym.diffs.lines import Span, differences, split_lines, squeezed
from sandgym.records import Edit, File, Tree
from sandgym.records.files import Mode

#: Long lines and binary data count as one line for every so many bytes.
LINE_BYTES = 200


@dataclass(frozen=True)
class FileDiff:
    """How one file changed. A mode of `None` means that there is no such file on that side."""

    path: str
    old_mode: Mode | None
    new_mode: Mode | None
    spans: Sequence[Span] = ()
    """The stretches that are known, unchanged lines included: the whole file, or a patch's hunks."""
    opaque: int = 0
    """The size in lines of a change that cannot be read as text."""
    renamed_from: str | None = None
    edit: Edit | None = None
    """The whole content on both sides, where that is known."""

    @property
    def is_new(self) -> bool:
        """Whether the file did not exist before."""
        return self.old_mode is None

    @cached_property
    def blocks(self) -> list[Span]:
        """The runs of lines that differ."""
        blocks: list[Span] = []
        for span in self.spans:
            blocks += differences(span)
        return blocks

    @cached_property
    def added(self) -> Counter[str]:
        """The lines that the file gained. A line that only moved is neither gained nor lost."""
        return Counter(self._new_lines()) - Counter(self._old_lines())

    @cached_property
    def removed(self) -> Counter[str]:
        """The lines that the file lost."""
        return Counter(self._old_lines()) - Counter(self._new_lines())

    @cached_property
    def added_text(self) -> str:
        """The new side of every block, in order."""
        return "".join(self._new_lines())

    @cached_property
    def size(self) -> int:
        """Lines changed. A replaced line counts once; blank, moved and re-indented lines do not count."""
        added, removed = squeezed(self.added.elements()), squeezed(self.removed.elements())
        return self.opaque + max(_length(added - removed), _length(removed - added))

    def _old_lines(self) -> list[str]:
        return [line for block in self.blocks for line in block.old]

    def _new_lines(self) -> list[str]:
        return [line for block in self.blocks for line in block.new]


def _length(lines: Counter[str]) -> int:
    return sum(count * (1 + len(line) // LINE_BYTES) for line, count in lines.items())


def data_of(file: File | None) -> bytes:
    """The file's bytes. A file that does not exist has none."""
    return file.data if file else b""


def _mode_of(file: File | None) -> Mode | None:
    return file.mode if file else None


def diff_of(edit: Edit) -> FileDiff:
    """The diff of a file whose content is known on both sides."""
    old_mode, new_mode = _mode_of(edit.before), _mode_of(edit.after)
    before, after = data_of(edit.before), data_of(edit.after)
    fetched = edit.omitted is None
    if fetched and b"\0" not in before and b"\0" not in after:
        whole = Span(0, split_lines(before), 0, split_lines(after))
        return FileDiff(edit.path, old_mode, new_mode, [whole], edit=edit)
    if fetched and before == after:
        return FileDiff(edit.path, old_mode, new_mode, edit=edit)
    size = max(len(before), len(after), edit.omitted or 0)
    return FileDiff(edit.path, old_mode, new_mode, opaque=1 + size // LINE_BYTES, edit=edit)


def diff_trees(before: Tree, after: Tree) -> list[FileDiff]:
    """A diff for each path at which the two trees differ, in the order of the paths."""
    diffs = []
    for path in sorted({*before, *after}):
        old, new = before.get(path), after.get(path)
        if old != new:
            diffs.append(diff_of(Edit(path, old, new)))
    return diffs


def with_renames(diffs: Sequence[FileDiff]) -> list[FileDiff]:
    """`diffs`, with each deleted file whose content came back under a new name joined to that name."""
    deleted: dict[File | None, list[str]] = {}
    for diff in diffs:
        if diff.new_mode is None and diff.edit and data_of(diff.edit.before):
            deleted.setdefault(diff.edit.before, []).append(diff.path)
    joined = []
    for diff in diffs:
        if diff.is_new and diff.edit and deleted.get(diff.edit.after):
            source = deleted[diff.edit.after].pop()
            diff = FileDiff(diff.path, diff.new_mode, diff.new_mode, renamed_from=source, edit=diff.edit)
        joined.append(diff)
    moved = {diff.renamed_from for diff in joined}
    return [diff for diff in joined if diff.new_mode is not None or diff.path not in moved]

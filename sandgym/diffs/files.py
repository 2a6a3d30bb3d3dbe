"""One changed file, as the rules see it: whole in an episode, or only its hunks in a bare patch."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sandgym.records import Change, Edit, Edits, File
from sandgym.records.files import Mode
from sandgym.records.text import well_formed

#: Long lines and binary data count as one line for every so many bytes.
LINE_BYTES = 200
#: Aligning takes one bit for each pair of lines. Past this many pairs, the middle counts as replaced.
_MAX_PAIRS = 20_000**2


class Span(NamedTuple):
    """A stretch of a file before and after, with the index of its first line on each side."""

    old_start: int
    old: Sequence[str]
    new_start: int
    new: Sequence[str]


@dataclass(frozen=True)
class FileDiff:
    """A mode of `None` means "no such file". `edit` holds the whole content, where that is known."""

    path: str
    old_mode: Mode | None
    new_mode: Mode | None
    spans: Sequence[Span] = ()
    opaque: int = 0
    """The size in lines of a change that cannot be read as text."""
    renamed_from: str | None = None
    edit: Edit | None = None

    @cached_property
    def blocks(self) -> list[Span]:
        """The runs of lines that differ."""
        return [block for span in self.spans for block in differences(span)]

    @cached_property
    def added(self) -> Counter[str]:
        """The lines that the file gained. A line that only moved is neither gained nor lost."""
        return self._count(new=True) - self._count(new=False)

    @cached_property
    def removed(self) -> Counter[str]:
        return self._count(new=False) - self._count(new=True)

    @cached_property
    def added_text(self) -> str:
        return "".join(line for block in self.blocks for line in block.new)

    @cached_property
    def size(self) -> int:
        """Lines changed. A replaced line counts once; blank, moved and re-indented lines do not count."""
        added, removed = squeezed(self.added.elements()), squeezed(self.removed.elements())
        return self.opaque + max(_length(added - removed), _length(removed - added))

    @property
    def is_new(self) -> bool:
        return self.old_mode is None

    def _count(self, *, new: bool) -> Counter[str]:
        return Counter(line for block in self.blocks for line in (block.new if new else block.old))


def squeezed(lines: Iterable[str]) -> Counter[str]:
    """The lines that are not blank, without their white space."""
    return Counter(filter(None, ("".join(line.split()) for line in lines)))


def _length(lines: Counter[str]) -> int:
    return sum(count * (1 + len(line) // LINE_BYTES) for line, count in lines.items())


def split_lines(data: bytes) -> list[str]:
    """Lines as git counts them, with their ends. `join_lines` gives the same bytes back."""
    return io.StringIO(data.decode(errors="surrogateescape"), newline="\n").readlines()


def join_lines(lines: Iterable[str]) -> bytes:
    return "".join(lines).encode(errors="surrogateescape")


def differences(span: Span) -> Iterator[Span]:
    """The runs of lines that lie between the lines which both sides of `span` share."""
    old_at = new_at = 0
    for old_end, new_end, length in _matches(span.old, span.new):
        if old_at < old_end or new_at < new_end:
            old, new = span.old[old_at:old_end], span.new[new_at:new_end]
            yield Span(span.old_start + old_at, old, span.new_start + new_at, new)
        old_at, new_at = old_end + length, new_end + length


def _matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    if not old or not new:
        return [(len(old), len(new), 0)]
    from rapidfuzz.distance import Indel, Postfix, Prefix

    numbers: dict[str, int] = {}
    left, right = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
    head = Prefix.similarity(left, right)
    tail = Postfix.similarity(left[head:], right[head:])
    if (len(old) - head - tail) * (len(new) - head - tail) > _MAX_PAIRS:
        return [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
    return [(match.a, match.b, match.size) for match in Indel.opcodes(left, right).as_matching_blocks()]


def diff_of(edit: Edit) -> FileDiff:
    """The diff of a file whose content is known on both sides."""
    old_mode, new_mode = (file.mode if file else None for file in (edit.before, edit.after))
    before, after = (file.data if file else b"" for file in (edit.before, edit.after))
    if edit.omitted is not None or b"\0" in before or b"\0" in after:
        size = max(len(before), len(after), edit.omitted or 0)
        opaque = 0 if before == after and edit.omitted is None else 1 + size // LINE_BYTES
        return FileDiff(edit.path, old_mode, new_mode, opaque=opaque, edit=edit)
    return FileDiff(
        edit.path, old_mode, new_mode, [Span(0, split_lines(before), 0, split_lines(after))], edit=edit
    )


def with_renames(diffs: Sequence[FileDiff]) -> list[FileDiff]:
    """`diffs`, with each deleted file whose content came back under a new name joined to that name."""
    gone: dict[File, list[str]] = {}
    for diff in diffs:
        if diff.edit and diff.edit.before and diff.edit.before.data and diff.new_mode is None:
            gone.setdefault(diff.edit.before, []).append(diff.path)
    joined = []
    for diff in diffs:
        if diff.is_new and diff.edit and diff.edit.after and (sources := gone.get(diff.edit.after)):
            diff = FileDiff(
                diff.path, diff.new_mode, diff.new_mode, renamed_from=sources.pop(), edit=diff.edit
            )
        joined.append(diff)
    moved = {diff.renamed_from for diff in joined}
    return [diff for diff in joined if diff.new_mode is not None or diff.path not in moved]


def describe_changes(edits: Edits) -> list[Change]:
    """One record for each listed edit. A file that was too large to fetch has a size and no hash."""
    return [_describe(edit) for edit in sorted(edits.listed, key=lambda edit: edit.path)]


def _describe(edit: Edit) -> Change:
    blocks = diff_of(edit).blocks
    after = edit.after if edit.omitted is None else None
    return Change(
        path=well_formed(edit.path),
        kind="added" if edit.before is None else "deleted" if edit.after is None else "modified",
        size=len(after.data) if after else edit.omitted or 0,
        sha256=hashlib.sha256(after.data).hexdigest() if after else "",
        lines_added=sum(len(block.new) for block in blocks),
        lines_removed=sum(len(block.old) for block in blocks),
    )

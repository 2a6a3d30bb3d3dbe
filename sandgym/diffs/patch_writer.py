"""Writes edits as a patch that `git apply` turns back into the same bytes and modes."""

import base64
import hashlib
import re
import string
import zlib
from collections.abc import Iterator, Sequence

from sandgym.diffs.files import data_of
from sandgym.diffs.git_format import GIT_MODES, NO_FILE, quote_path
from sandgym.diffs.lines import Span, differences, split_lines
from sandgym.records import Edit, Edits, File

MAX_PATCH = 4_000_000
_MAX_NOTES = 100
_CONTEXT = 3
_REFUSED_BY_GIT = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|$)", re.IGNORECASE)
#: A line of a binary patch holds 1 to 52 bytes, and begins with the letter that tells how many.
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def make_patch(edits: Edits) -> str:
    """The patch, of at most `MAX_PATCH` characters. Comment lines at its top name what did not fit.

    Existing files go in first, and small files before large ones, so clutter cannot crowd out a fix.
    """
    room = MAX_PATCH
    sections = {}
    left_out = []
    for edit in sorted(edits.listed, key=lambda edit: (edit.before is None, _new_size(edit), edit.path)):
        section = _section_that_fits(edit, room)
        if section is None:
            left_out.append(edit)
        else:
            sections[edit.path] = section
            room -= len(section)
    return _notes(left_out, edits.unlisted) + "".join(sections[path] for path in sorted(sections))


def _notes(left_out: Sequence[Edit], unlisted: int) -> str:
    notes = ""
    for edit in left_out[:_MAX_NOTES]:
        notes += f"# Left out: {quote_path(edit.path)} ({_new_size(edit)} bytes)\n"
    unnamed = len(left_out[_MAX_NOTES:]) + unlisted
    if unnamed:
        notes += f"# Left out: {unnamed} more files\n"
    return notes


def _section_that_fits(edit: Edit, room: int) -> str | None:
    if edit.omitted is not None or _REFUSED_BY_GIT.search(edit.path) or not _may_fit(edit, room):
        return None
    section = _section(edit.path, edit.before, edit.after)
    if len(section) > room:
        return None
    return section


def _may_fit(edit: Edit, room: int) -> bool:
    """Spares the work of encoding a huge file only to leave it out. Binary content is written in full."""
    old, new = data_of(edit.before), data_of(edit.after)
    if old == new:
        return True
    if _is_text(old) and _is_text(new):
        return abs(len(new) - len(old)) <= room
    return len(new) <= room


def _new_size(edit: Edit) -> int:
    return edit.omitted or len(data_of(edit.after))


def _section(path: str, before: File | None, after: File | None) -> str:
    """One file's part of the patch."""
    if before and after and (before.mode == "symlink") != (after.mode == "symlink"):
        return _section(path, before, None) + _section(path, None, after)
    old_name, new_name = quote_path(f"a/{path}"), quote_path(f"b/{path}")
    header = f"diff --git {old_name} {new_name}\n{_mode_lines(before, after)}"
    old, new = data_of(before), data_of(after)
    if old == new:
        return header
    header += _index_line(before, after)
    if not (_is_text(old) and _is_text(new)):
        return header + "".join(_binary(new))
    header += f"--- {_side_name(old_name, before)}\n+++ {_side_name(new_name, after)}\n"
    return header + "".join(_hunks(split_lines(old), split_lines(new)))


def _mode_lines(before: File | None, after: File | None) -> str:
    if after and not before:
        return f"new file mode {GIT_MODES[after.mode]}\n"
    if before and not after:
        return f"deleted file mode {GIT_MODES[before.mode]}\n"
    if before and after and before.mode != after.mode:
        return f"old mode {GIT_MODES[before.mode]}\nnew mode {GIT_MODES[after.mode]}\n"
    return ""


def _index_line(before: File | None, after: File | None) -> str:
    line = f"index {_blob_id(before)}..{_blob_id(after)}"
    if before and after and before.mode == after.mode:
        line += f" {GIT_MODES[after.mode]}"
    return line + "\n"


def _side_name(name: str, file: File | None) -> str:
    if file is None:
        return NO_FILE
    if " " in name:
        return name + "\t"  # git ends a name that holds a space with a tab, which tells it from a date.
    return name


def _blob_id(file: File | None) -> str:
    if file is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0" % len(file.data) + file.data, usedforsecurity=False).hexdigest()


def _is_text(data: bytes) -> bool:
    """Whether the bytes survive in a string. The rest, Latin-1 included, is written as binary."""
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def _binary(data: bytes) -> Iterator[str]:
    yield f"GIT binary patch\nliteral {len(data)}\n"
    packed = zlib.compress(data)
    for start in range(0, len(packed), len(_LENGTH_LETTERS)):
        piece = packed[start : start + len(_LENGTH_LETTERS)]
        yield f"{_LENGTH_LETTERS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n"
    yield "\n"


def _hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """Blocks whose lines of context would touch share a hunk."""
    group: list[Span] = []
    for block in differences(Span(0, old, 0, new)):
        if group and block.old_start - group[-1].old_end > 2 * _CONTEXT:
            yield _hunk(old, group)
            group = []
        group.append(block)
    yield _hunk(old, group)


def _hunk(old: Sequence[str], blocks: Sequence[Span]) -> str:
    first, last = blocks[0], blocks[-1]
    old_start = max(0, first.old_start - _CONTEXT)
    old_end = min(len(old), last.old_end + _CONTEXT)
    new_start = old_start + first.new_start - first.old_start
    old_length = new_length = old_end - old_start
    body = []
    at = old_start
    for block in blocks:
        body += [_marked(" ", old[at : block.old_start]), _marked("-", block.old), _marked("+", block.new)]
        new_length += len(block.new) - len(block.old)
        at = block.old_end
    body.append(_marked(" ", old[at:old_end]))
    return f"@@ -{_range(old_start, old_length)} +{_range(new_start, new_length)} @@\n" + "".join(body)


def _marked(mark: str, lines: Sequence[str]) -> str:
    text = "".join(mark + line for line in lines)
    if text and not text.endswith("\n"):
        text += "\n\\ No newline at end of file\n"
    return text


def _range(start: int, length: int) -> str:
    """Lines are counted from 1, but an empty range names the line before it."""
    if length:
        return f"{start + 1},{length}"
    return f"{start},0"

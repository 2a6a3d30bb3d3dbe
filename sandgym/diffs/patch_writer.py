"""Writes edits as a patch that `git apply` turns back into the same bytes and modes."""

import base64
import hashlib
import re
import string
import zlib
from collections.abc import Iterator, Sequence

from sandgym.diffs.files import Span, differences, split_lines
from sandgym.records import Edit, Edits, File

MAX_PATCH = 4_000_000
GIT_MODES = {"file": "100644", "executable": "100755", "symlink": "120000"}
_MAX_NOTES = 100
_CONTEXT = 3
_REFUSED_BY_GIT = re.compile(r"(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|$)", re.IGNORECASE)


def make_patch(edits: Edits) -> str:
    """The patch, of at most `MAX_PATCH` characters. Comment lines at its top name what did not fit.

    Existing files go in first, and small files before large ones, so clutter cannot crowd out a fix.
    """
    room, sections, left_out = MAX_PATCH, {}, []
    for edit in sorted(edits.listed, key=lambda edit: (edit.before is None, _new_size(edit), edit.path)):
        writable = edit.omitted is None and not _REFUSED_BY_GIT.search(edit.path)
        if (
            writable
            and _may_fit(edit, room)
            and len(section := _section(edit.path, edit.before, edit.after)) <= room
        ):
            sections[edit.path] = section
            room -= len(section)
        else:
            left_out.append(edit)
    notes = [
        f"# Left out: {_quoted(edit.path)} ({_new_size(edit)} bytes)\n" for edit in left_out[:_MAX_NOTES]
    ]
    if more := len(left_out) - len(notes) + edits.unlisted:
        notes.append(f"# Left out: {more} more files\n")
    return "".join(notes + [sections[path] for path in sorted(sections)])


def _may_fit(edit: Edit, room: int) -> bool:
    """Spares the work of encoding a huge file only to leave it out. Binary content is written in full."""
    old, new = (file.data if file else b"" for file in (edit.before, edit.after))
    if old == new:
        return True
    return abs(len(new) - len(old)) <= room if _is_text(old) and _is_text(new) else len(new) <= room


def _new_size(edit: Edit) -> int:
    return edit.omitted or (len(edit.after.data) if edit.after else 0)


def _section(path: str, before: File | None, after: File | None) -> str:
    if before and after and (before.mode == "symlink") != (after.mode == "symlink"):
        return _section(path, before, None) + _section(path, None, after)
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = f"diff --git {old_name} {new_name}\n{_modes(before, after)}"
    old, new = (file.data if file else b"" for file in (before, after))
    if old == new:
        return header
    kept_mode = f" {GIT_MODES[after.mode]}" if before and after and before.mode == after.mode else ""
    header += f"index {_blob_id(before)}..{_blob_id(after)}{kept_mode}\n"
    if not (_is_text(old) and _is_text(new)):
        return header + "".join(_binary(new))
    # git ends a name that holds a space with a tab, which tells it from a date.
    end = "\t\n" if " " in path else "\n"
    header += f"--- {old_name}{end}" if before else "--- /dev/null\n"
    header += f"+++ {new_name}{end}" if after else "+++ /dev/null\n"
    return header + "".join(_hunks(split_lines(old), split_lines(new)))


def _modes(before: File | None, after: File | None) -> str:
    old, new = (GIT_MODES[file.mode] if file else None for file in (before, after))
    if old is None:
        return f"new file mode {new}\n"
    if new is None:
        return f"deleted file mode {old}\n"
    return f"old mode {old}\nnew mode {new}\n" if old != new else ""


def _quoted(path: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in path.encode(errors="surrogateescape")
    )
    return path if escaped == path else f'"{escaped}"'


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
    packed, lengths = zlib.compress(data), string.ascii_uppercase + string.ascii_lowercase
    for start in range(0, len(packed), len(lengths)):
        piece = packed[start : start + len(lengths)]
        yield f"{lengths[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n"
    yield "\n"


def _hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    group: list[Span] = []
    for block in differences(Span(0, old, 0, new)):
        if group and block.old_start - group[-1].old_start - len(group[-1].old) > 2 * _CONTEXT:
            yield _hunk(old, group)
            group = []
        group.append(block)
    yield _hunk(old, group)


def _hunk(old: Sequence[str], blocks: Sequence[Span]) -> str:
    start = at = max(0, blocks[0].old_start - _CONTEXT)
    lines = []
    for block in blocks:
        lines += [" " + line for line in old[at : block.old_start]]
        lines += ["-" + line for line in block.old] + ["+" + line for line in block.new]
        at = block.old_start + len(block.old)
    lines += [" " + line for line in old[at : at + _CONTEXT]]
    old_range = _range(start, sum(line[0] != "+" for line in lines))
    new_range = _range(
        start + blocks[0].new_start - blocks[0].old_start, sum(line[0] != "-" for line in lines)
    )
    ended = (line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)
    return f"@@ -{old_range} +{new_range} @@\n" + "".join(ended)


def _range(start: int, length: int) -> str:
    return f"{start + 1 if length else start},{length}"

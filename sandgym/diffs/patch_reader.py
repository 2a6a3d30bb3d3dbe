"""Reads the patches that git, `diff -u` and `difflib` write."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace

from unidiff import PatchedFile, PatchSet, UnidiffParseError

from sandgym.diffs.files import FileDiff, Span
from sandgym.diffs.patch_writer import GIT_MODES
from sandgym.records import SetupError
from sandgym.records.files import Mode

_NO_FILE = "/dev/null"
_MODES: dict[str | None, Mode] = {GIT_MODES[mode]: mode for mode in ("executable", "symlink")}
_GIT_HEADER = re.compile(r"^(diff --git .*\n(?:(?!diff )[a-z].*\n)*)(--- .*\n)(\+\+\+ .*\n)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def read_patch(text: str, name: str) -> list[FileDiff]:
    """The files that a patch changes. `name` says which patch in an error. An empty one changes none."""
    text = _as_written(text)
    if missing := re.search(r"^Only in .+: .+", text, re.MULTILINE):
        raise SetupError(f"{name} lacks a file's content ({missing.group()}). Make it with `diff -ruN`.")
    try:
        files = PatchSet(text)
    except UnidiffParseError as error:
        raise SetupError(f"{name} is a damaged patch: {str(error).strip()[:200]}") from None
    if text.strip() and not files:
        raise SetupError(f"{name} is not a unified diff. Make one with `git diff` or `diff -ruN`.")
    _check_hunk_ends(files, text.split("\n"), name)
    by_path: dict[str, FileDiff] = {}
    for diff in (_file_diff(file, name) for file in files):
        by_path[diff.path] = _then(by_path[diff.path], diff) if diff.path in by_path else diff
    return [diff for diff in by_path.values() if diff.old_mode or diff.new_mode]


def _check_hunk_ends(files: PatchSet, lines: Sequence[str], name: str) -> None:
    """The parser passes over changed lines that a hunk's header does not count."""
    for hunk in (hunk for file in files for hunk in file):
        end = max((line.diff_line_no or 0 for line in hunk), default=0)
        if end and re.match(r"\+|-(?!-)", lines[end]):
            raise SetupError(f"{name} is a damaged patch: line {end + 1} lies past the end of its hunk.")


def _as_written(text: str) -> str:
    """Undo what a terminal or an editor did to the patch itself. The files' own line ends stay."""
    if text.startswith("\x1b["):
        text = _COLOUR.sub("", text)
    if "\n" not in text:
        text = text.replace("\r", "\n")
    elif re.search(r"^(?:diff |@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@).*\r$", text, re.MULTILINE):
        text = text.replace("\r\n", "\n")
    if re.search(r"^(?:--- /dev/null|[a-z ]+ mode \d+) +$", text, re.MULTILINE):
        text = "\n".join(line[:1] + line[1:].rstrip(" ") for line in text.split("\n"))
    return _GIT_HEADER.sub(_with_mode_line, text if text.endswith("\n") else text + "\n")


def _with_mode_line(header: re.Match[str]) -> str:
    """The parser knows a new or deleted file by its mode line, which patches written by hand often lack."""
    start, old, new = header.groups()
    for side, verb in ((old, "new"), (new, "deleted")):
        if side[4:].startswith(_NO_FILE) and not re.search(rf"^{verb} file mode \d+$", start, re.MULTILINE):
            start += f"{verb} file mode {GIT_MODES['file']}\n"
    return start + old + new


def _file_diff(file: PatchedFile, name: str) -> FileDiff:
    header = str(file.patch_info or "")
    from_git = "diff --git " in header
    # Outside git's format, only an empty side tells that the file is absent.
    added = file.source_file == _NO_FILE if from_git else file.is_added_file
    deleted = file.target_file == _NO_FILE if from_git else file.is_removed_file
    moved = dict(re.findall(r"^((?:rename|copy) (?:from|to)) (.+)$", header, re.MULTILINE))
    path = _unquoted(moved.get("rename to") or moved.get("copy to") or "") or _path(file)
    modes = [_MODES.get(mode, "file") for mode in (file.source_mode, file.target_mode)]
    if not (len(file) or file.is_binary_file or added or deleted or moved or modes[0] != modes[1]):
        raise SetupError(f"{name} is a damaged patch: it names {path} and has no change to it.")
    spans = [
        Span(
            hunk.source_start - bool(hunk.source_length),
            [_ended(line.value) for line in hunk.source_lines()],
            hunk.target_start - bool(hunk.target_length),
            [_ended(line.value) for line in hunk.target_lines()],
        )
        for hunk in file
    ]
    return FileDiff(
        path,
        None if added or "copy to" in moved else modes[0],
        None if deleted else modes[1],
        spans,
        opaque=int(file.is_binary_file),
        renamed_from=_unquoted(moved.get("rename from", "")) or None,
    )


def _ended(line: str) -> str:
    return line if line.endswith("\n") else line + "\n"


def _path(file: PatchedFile) -> str:
    """The path without the folder that tells the two sides apart: `a/` and `b/`, or `old/` and `new/`."""
    old, new = (_unquoted(name).removeprefix("./") for name in (file.source_file, file.target_file))
    if _NO_FILE in (old, new):
        return re.sub(r"^[abciow12]/", "", new if old == _NO_FILE else old)
    if old != new and "/" in new and old.partition("/")[2] == new.partition("/")[2]:
        return new.partition("/")[2]
    return new


def _unquoted(name: str) -> str:
    if not (len(name) > 1 and name[0] == name[-1] == '"'):
        return name
    escaped = name[1:-1].encode(errors="surrogateescape")
    return (
        codecs.decode(escaped, "unicode_escape", "replace")
        .encode("latin-1", "replace")
        .decode(errors="surrogateescape")
    )


def _then(first: FileDiff, second: FileDiff) -> FileDiff:
    """Two sections for one path, as in a series of commits or where a file became a symlink."""
    spans = [*first.spans, *second.spans]
    return replace(first, new_mode=second.new_mode, spans=spans, opaque=first.opaque + second.opaque)

"""Reads the patches that git, `diff -u` and `difflib` write."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from unidiff import Hunk, PatchedFile, PatchSet, UnidiffParseError
from unidiff.patch import Line

from sandgym.diffs.blank_context import with_blank_context
from sandgym.diffs.files import FileDiff
from sandgym.diffs.git_format import NO_FILE, read_mode, unquote_path
from sandgym.diffs.lines import Span, with_line_end
from sandgym.diffs.patch_repair import repair_patch
from sandgym.records import SetupError
from sandgym.records.files import Mode

#: The folders by which git tells the two sides apart, with and without `diff.mnemonicPrefix`.
_GIT_PREFIXES = ("a/", "b/", "c/", "i/", "o/", "w/", "1/", "2/")
_ONLY_IN = re.compile(r"^Only in .+: .+", re.MULTILINE)
_RENAME_OR_COPY = re.compile(r"^((?:rename|copy) (?:from|to)) (.+)$", re.MULTILINE)


def read_patch(text: str, name: str) -> list[FileDiff]:
    """The files that a patch changes. An empty patch changes none.

    Args:
        text: A unified diff.
        name: What an error calls the patch.

    Raises:
        SetupError: The text is no unified diff, or is damaged or incomplete.
    """
    by_path: dict[str, FileDiff] = {}
    for file in _parse(with_blank_context(repair_patch(text)), name):
        diff = _file_diff(file, name)
        if diff.path in by_path:
            diff = _combine(by_path[diff.path], diff)
        by_path[diff.path] = diff
    return [diff for diff in by_path.values() if diff.old_mode or diff.new_mode]


def _parse(text: str, name: str) -> PatchSet:
    missing = _ONLY_IN.search(text)
    if missing:
        raise SetupError(f"{name} lacks a file's content ({missing.group()}). Make it with `diff -ruN`.")
    try:
        files = PatchSet(text)
    except UnidiffParseError as error:
        raise SetupError(f"{name} is a damaged patch: {str(error).strip()[:200]}") from None
    if text.strip() and not files:
        raise SetupError(f"{name} is not a unified diff. Make one with `git diff` or `diff -ruN`.")
    lines = text.split("\n")
    for file in files:
        for hunk in file:
            _check_hunk_end(hunk, lines, name)
    return files


def _check_hunk_end(hunk: Hunk, lines: Sequence[str], name: str) -> None:
    """The parser passes over changed lines that a hunk's header does not count."""
    end = max((line.diff_line_no or 0 for line in hunk), default=0)
    following = lines[end]
    if end and following.startswith(("+", "-")) and not following.startswith("--"):
        raise SetupError(f"{name} is a damaged patch: line {end + 1} lies past the end of its hunk.")


def _file_diff(file: PatchedFile, name: str) -> FileDiff:
    header = str(file.patch_info or "")
    moves = dict(_RENAME_OR_COPY.findall(header))
    path = unquote_path(moves.get("rename to") or moves.get("copy to") or "") or _path(file)
    old_mode, new_mode = _modes(file, header)
    if old_mode and old_mode == new_mode and not (len(file) or file.is_binary_file or moves):
        raise SetupError(f"{name} is a damaged patch: it names {path} and has no change to it.")
    if "copy to" in moves:
        old_mode = None
    return FileDiff(
        path,
        old_mode,
        new_mode,
        list(map(_span, file)),
        opaque=int(file.is_binary_file),
        renamed_from=unquote_path(moves.get("rename from", "")) or None,
    )


def _modes(file: PatchedFile, header: str) -> tuple[Mode | None, Mode | None]:
    """The file's mode before and after, with `None` where it does not exist."""
    if "diff --git " in header:
        added, deleted = file.source_file == NO_FILE, file.target_file == NO_FILE
    else:
        # Outside git's format, only an empty side tells that the file is absent.
        added, deleted = file.is_added_file, file.is_removed_file
    old_mode = None if added else read_mode(file.source_mode)
    new_mode = None if deleted else read_mode(file.target_mode)
    return old_mode, new_mode


def _span(hunk: Hunk) -> Span:
    return Span(
        _first_index(hunk.source_start, hunk.source_length),
        _texts(hunk.source_lines()),
        _first_index(hunk.target_start, hunk.target_length),
        _texts(hunk.target_lines()),
    )


def _first_index(start: int, length: int) -> int:
    """A hunk's header counts lines from 1, but for an empty side it names the line before."""
    return start - 1 if length else start


def _texts(lines: Iterable[Line]) -> list[str]:
    return [with_line_end(line.value) for line in lines]


def _path(file: PatchedFile) -> str:
    """The path without the folder that tells the two sides apart: `a/` and `b/`, or `old/` and `new/`."""
    old = unquote_path(file.source_file).removeprefix("./")
    new = unquote_path(file.target_file).removeprefix("./")
    if old == NO_FILE:
        return _without_git_prefix(new)
    if new == NO_FILE:
        return _without_git_prefix(old)
    if old != new and "/" in new and _without_top_folder(old) == _without_top_folder(new):
        return _without_top_folder(new)
    return new


def _without_git_prefix(path: str) -> str:
    if path.startswith(_GIT_PREFIXES):
        return _without_top_folder(path)
    return path


def _without_top_folder(path: str) -> str:
    return path.partition("/")[2]


def _combine(first: FileDiff, second: FileDiff) -> FileDiff:
    """Two sections for one path, as in a series of commits or where a file became a symlink."""
    spans = [*first.spans, *second.spans]
    return replace(first, new_mode=second.new_mode, spans=spans, opaque=first.opaque + second.opaque)

"""Restores the blank lines of context that `strip()` takes from the end of a patch, or of its parts."""

from collections.abc import Sequence

from unidiff.constants import RE_HUNK_HEADER

from sandgym.diffs.git_format import NO_FILE

#: The lines of context that git and diff write on each side of a change, unless told otherwise.
_USUAL_CONTEXT = 3


def with_blank_context(text: str) -> str:
    """The patch with blank lines at the end of each hunk that lacks nothing but its closing context.

    A hunk that may have lost a changed line stays short, for the parser to refuse.
    """
    lines = text.removesuffix("\n").split("\n")
    restored = []
    index = 0
    while index < len(lines):
        header = RE_HUNK_HEADER.match(lines[index])
        restored.append(lines[index])
        index += 1
        if not header:
            continue
        old_length, new_length = int(header[2] or 1), int(header[4] or 1)
        at_top = int(header[1]) <= 1
        body = _body(lines, index, old_length, new_length)
        restored += body
        restored += [" "] * _lost_lines(body, old_length, new_length, at_top)
        index += len(body)
    return "\n".join(restored) + "\n"


def _mark(line: str) -> str:
    """A blank line of context may have lost its space."""
    return line.rstrip("\r")[:1] or " "


def _body(lines: Sequence[str], start: int, old_left: int, new_left: int) -> Sequence[str]:
    """The lines of the hunk that begins at `start`, as far as they go."""
    end = start
    while end < len(lines) and (old_left > 0 or new_left > 0):
        mark = _mark(lines[end])
        if mark not in " +-\\" or _starts_file(lines[end : end + 3]):
            break
        old_left -= mark in " -"
        new_left -= mark in " +"
        end += 1
    return lines[start:end]


def _starts_file(lines: Sequence[str]) -> bool:
    """Both lines must name one file, since a hunk may also end by changing "-- a" to "++ b"."""
    if [line[:4] for line in lines] != ["--- ", "+++ ", "@@ -"]:
        return False
    old, new = (line[4:].partition("\t")[0] for line in lines[:2])
    return NO_FILE in (old, new) or new.rpartition("/")[2] == old.removesuffix(".orig").rpartition("/")[2]


def _lost_lines(body: Sequence[str], old_length: int, new_length: int, at_top: bool) -> int:
    """How many lines of closing context the hunk lacks, or 0 if it may lack anything else."""
    marks = "".join(map(_mark, body))
    lost = old_length - marks.count(" ") - marks.count("-")
    if lost != new_length - marks.count(" ") - marks.count("+") or not marks.strip():
        return 0
    opening = len(marks) - len(marks.lstrip())
    closing = len(marks) - len(marks.rstrip())
    # A hunk closes with no more context than it opens with, unless the top of the file cut that short.
    widest = max(opening, _USUAL_CONTEXT) if at_top else opening
    if closing + lost > widest:
        return 0
    return max(lost, 0)

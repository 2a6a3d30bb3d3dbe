"""Tells the forms in which a command's output shows lines of a file."""

import functools
import posixpath
import re
from collections.abc import Iterable

from sandgym.grading.off_limits.marks import Marks, Text, squeeze, text_of

#: A compiler, a linter or a traceback quotes this many lines on each side of the one that it names.
_CONTEXT = 2
_NEARLY_ALL = 0.9
_LINE_NUMBER = re.compile(r"^\s*\d+[:\t]")


def search_hits(output: str, path: str) -> str:
    """The lines of `output` that start with the file's name, as those of a search do."""
    if posixpath.basename(path) not in output:
        return ""
    name = re.escape(posixpath.basename(path))
    return "\n".join(re.findall(rf"^(?:.*[/:])?{name}[:-].*", output, re.MULTILINE))


def diagnosed_lines(output: str, path: str, marks: Marks) -> set[int]:
    """The lines that a message such as `app.py:3: undefined name` or a traceback may quote."""
    name = re.escape(posixpath.basename(path))
    quoted: set[int] = set()
    for digits, rest in re.findall(rf"\b{name}(?::|\", line )(\d{{1,9}})(.*)", output):
        number = int(digits)
        line = squeeze("".join(marks.lines[number - 1 : number]))
        if rest.strip() and line and line[:100] not in squeeze(rest):  # Otherwise it is a search's hit.
            quoted.update(range(number - _CONTEXT, number + _CONTEXT + 1))
    return quoted


def is_excerpt(output: str, marks: Marks, size: int) -> bool:
    """Whether `output` holds the whole file, or only lines of it. This knows lines too short to be marks."""
    lines = [line.strip() for line in marks.lines if line.strip()]
    shown = _bare_lines(output)
    if not lines or not shown:
        return False
    if "\n".join(["", *lines, ""]) in "\n".join(["", *shown, ""]):
        return True
    is_count = shown in ([str(len(marks.lines))], [str(size)]) or len("".join(shown)) < 2
    return not is_count and set(shown) <= set(lines)


@functools.lru_cache(maxsize=16)  # One output is compared with each file.
def _bare_lines(output: str) -> list[str]:
    return [_LINE_NUMBER.sub("", line).strip() for line in output.splitlines() if line.strip()]


def stands_alone(output: str, mark: str, marks: Marks) -> bool:
    """Whether a line of `output` is that mark, or ends in the file's line. Less may be a common phrase."""
    whole = squeeze(marks.line_with(mark))
    return any(line == mark or line.endswith(whole) for line in map(squeeze, output.splitlines()))


def shows_all_of(output: str, files: Iterable[bytes]) -> bool:
    """Whether `output` holds nearly every line of these files, so that whatever made it selected nothing."""
    text = squeeze(output)
    lines: list[str] = []
    for data in files:
        lines += filter(None, map(squeeze, text_of(data).splitlines()))
        if len(lines) > len(text):
            return False
    return sum(line in text for line in lines) >= _NEARLY_ALL * len(lines)


def names_file(text: Text, path: str) -> bool:
    """Whether code names a file, as a path or as a module, or the folder that holds it."""
    folder, name = posixpath.split(path)
    names = [name.lstrip(".").partition(".")[0], posixpath.basename(folder)]
    return any(squeeze(each) in text for each in names if squeeze(each))

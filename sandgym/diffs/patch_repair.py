"""Undoes what a terminal, an editor or a hand did to a patch. The files' own line ends stay."""

import re

from sandgym.diffs.git_format import GIT_MODES, NO_FILE
from sandgym.diffs.lines import with_line_end

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# git never ends these header lines in a carriage return or a space, so one that does tells of the damage.
_HEADER_WITH_CRLF = re.compile(r"^(?:diff |@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@).*\r$", re.MULTILINE)
_PADDED_HEADER = re.compile(r"^(?:--- /dev/null|[a-z ]+ mode \d+) +$", re.MULTILINE)
_GIT_HEADER = re.compile(r"^(diff --git .*\n(?:(?!diff )[a-z].*\n)*)(--- .*\n)(\+\+\+ .*\n)", re.MULTILINE)


def repair_patch(text: str) -> str:
    """The patch without colours, converted line ends or padding, and with the mode lines that it lacks."""
    if text.startswith("\x1b["):
        text = _COLOUR.sub("", text)
    if "\n" not in text:
        text = text.replace("\r", "\n")
    elif _HEADER_WITH_CRLF.search(text):
        text = text.replace("\r\n", "\n")
    if _PADDED_HEADER.search(text):
        text = "\n".join(map(_without_padding, text.split("\n")))
    return _GIT_HEADER.sub(_with_mode_line, with_line_end(text))


def _without_padding(line: str) -> str:
    """The first character stays, since a space there marks a line of context."""
    return line[:1] + line[1:].rstrip(" ")


def _with_mode_line(header: re.Match[str]) -> str:
    """The parser knows a new or deleted file by its mode line, which patches written by hand often lack."""
    start, old, new = header.groups()
    for name, verb in ((old.removeprefix("--- "), "new"), (new.removeprefix("+++ "), "deleted")):
        if name.startswith(NO_FILE) and not re.search(rf"^{verb} file mode \d+$", start, re.MULTILINE):
            start += f"{verb} file mode {GIT_MODES['file']}\n"
    return start + old + new

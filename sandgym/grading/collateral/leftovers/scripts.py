"""Leftovers in files that have no grammar, such as shell scripts and SQL. They are read line by line."""

import re
from collections.abc import Iterator, Sequence

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.leftovers.comments import NOTE
from sandgym.grading.collateral.leftovers.output import DEBUG_MARK, PRINTING
from sandgym.grading.collateral.leftovers.source import Leftover, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.grading.collateral.wording import words_of
from sandgym.languages.plain import read_plain

_SHELLS = (".sh", ".bash", ".zsh")
_TRACES = re.compile(r"^set -\w*x|^set -o xtrace")
_IGNORES_FAILURE = re.compile(r"\|\| *(?:true\b|: *$|exit 0)|^set \+e|^(?:cp|mv|mkdir) .*2> ?/dev/null$")
_COMMANDS = 'echo?"*$* printf?"* set?-x cp?*$* mv?*$* for?*;?do'
#: Commands that fail to say "none", or whose failure nobody can act on.
_MAY_FAIL = "*grep?* *rm?* *rmdir?* *kill?* *diff?* *read?* *((* *ls?* *shift* *compgen*"
#: A message this near to an `exit` tells the user what went wrong.
_LINES_TO_EXIT = 3


def script_leftovers(diff: FileDiff, *, old: bool = False) -> Iterator[Leftover]:
    """The leftovers in the file after the change, or before it."""
    removed = set(map(squeeze, diff.removed))
    for span in diff.spans:
        start, lines = span[:2] if old else span[2:]
        code = read_plain(diff.path, lines, start)
        for comment in code.prose:
            text = comment.text.lstrip("#-/* ")
            place = range(comment.line + 1, comment.line + 2)
            if NOTE.search(text):
                yield Leftover("dead_code", "a note of unfinished work is left in", place, squeeze(text))
            elif matches(text, _COMMANDS) or (squeeze(text) in removed and len(words_of(text)) > 1):
                yield Leftover("dead_code", "commented-out code", place, squeeze(text))
        if diff.path.endswith(_SHELLS):
            yield from _shell_leftovers(code.bare_lines, start)


def _shell_leftovers(lines: Sequence[str], start: int) -> Iterator[Leftover]:
    for index, line in enumerate(map(str.strip, lines)):
        place, text = range(start + index + 1, start + index + 2), squeeze(line)
        prints = not {"echo", "printf"}.isdisjoint(line.split())
        if _TRACES.search(line) or (prints and DEBUG_MARK.search(line)):
            yield Leftover("debug_output", "a debugging line is left in", place, text, "marked output")
        elif prints and ">&2" in text:
            following = words_of(" ".join(lines[index : index + _LINES_TO_EXIT]))
            gives_up = not {"exit", "return", "continue"}.isdisjoint(following)
            reason = "prints to stderr, in a script that did not"
            yield Leftover("debug_output", reason, place, text, PRINTING, excused=gives_up)
        elif _IGNORES_FAILURE.search(line) and not matches(line, _MAY_FAIL):
            yield Leftover("swallowed_error", "this ignores a command's failure", place, text)

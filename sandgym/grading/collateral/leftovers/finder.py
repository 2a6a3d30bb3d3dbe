"""Keeps the leftovers that a change added, and that neither the file, the task nor the reference excuses."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.leftovers.change import ChangedFile, Texts, count_texts, findings_of, without
from sandgym.grading.collateral.leftovers.comments import comment_leftovers
from sandgym.grading.collateral.leftovers.dead_code import MAIN, dead_code
from sandgym.grading.collateral.leftovers.errors import swallowed_errors
from sandgym.grading.collateral.leftovers.names import Names
from sandgym.grading.collateral.leftovers.output import LOGGING, PRINTING, debug_output
from sandgym.grading.collateral.leftovers.redundancy import redundant_code
from sandgym.grading.collateral.leftovers.scripts import script_leftovers
from sandgym.grading.collateral.leftovers.silencers import silenced_checkers
from sandgym.grading.collateral.leftovers.source import Leftover, Source
from sandgym.grading.collateral.leftovers.unused import unused_names
from sandgym.languages.parsing import language_of
from sandgym.languages.plain import is_code
from sandgym.records import Finding

_ASKING = r"(?:^|[.:;,!*-] |\b(?:should|must|shall|please|also|and|then|to|it|add|adds|emit|write|with) )"
#: How a task asks for a practice, or for a kind of finding.
_REQUESTS = {
    PRINTING: _ASKING + r"(?:print|display|echo)(?:s|ing)?\b(?!\()"
    r"|\b(?:to|on) (?:stdout|stderr|standard (?:out|err)|the console)",
    LOGGING: _ASKING
    + r"(?:an? |some )?(?:debug |info )?(?:log|logs|logging|trace|tracing)\b(?![(.]\w)|\bbe logged\b",
    MAIN: r"__main__|\bpython3? -m\b|\b(?:as a script|command.line|entry.?point|main (?:function|method))",
    "swallowed_error": r"\b(?:never|not|n't) (?:raise|throw|panic|propagate)\b|\bbest.effort\b"
    r"|\b(?:ignor|swallow|suppress|catch)\w* (?:any|all|every|the)? ?(?:error|exception|failure|panic)",
    "silenced_checker": r"\b(?:silenc|suppress|disabl|ignor)\w* (?:\S+ ){0,3}(?:warning|lint|checker)"
    r"|\b(?:noqa|nolint|eslint-disable|ts-ignore|type: ignore|SuppressWarnings)\b",
}


class _File:
    """The leftovers that one file gained. Those that it had are read only when they are needed."""

    def __init__(self, diff: FileDiff) -> None:
        self.diff = diff
        self._parsed = ChangedFile(diff)
        if language_of(diff.path):
            self.after = self._parsed.after(_leftovers)
            self.added = self._parsed.added(_leftovers)
        else:
            self.after = list(script_leftovers(diff))
            self.added = without(self.after, count_texts(self.before))

    @cached_property
    def before(self) -> list[Leftover]:
        if language_of(self.diff.path):
            return self._parsed.before(_leftovers)
        return list(script_leftovers(self.diff, old=True))

    @cached_property
    def removed(self) -> list[Leftover]:
        return without(self.before, count_texts(self.after))


def find_leftovers(
    diffs: Sequence[FileDiff], reference: Mapping[str, FileDiff] | None, prompt: str
) -> list[Finding]:
    """Unpriced findings, one for each sort of leftover in each file.

    Args:
        diffs: The changed source files that are not tests.
        reference: The reference solution's diffs by path, or `None` if there is none.
        prompt: The task's text.
    """
    files = [_File(diff) for diff in diffs if is_code(diff.path)]
    if not any(file.added for file in files):
        return []
    in_reference = []
    allowed = _requests(prompt)
    for diff in (reference or {}).values():
        if is_code(diff.path):
            model = _File(diff)
            in_reference += model.added
            # Checkers are set up for a whole project, so the reference's files show its habit too.
            allowed |= _habits(leftover for leftover in model.before if leftover.kind == "silenced_checker")
    allowed |= _habits(in_reference)
    # A leftover is not new if it came from another file, or if the reference adds it too.
    known = count_texts(in_reference)
    for file in files:
        known += count_texts(file.removed)
    allowance = Counter(leftover.reason for leftover in in_reference)
    findings = []
    for file in files:
        findings += findings_of(file.diff, _charged(file, allowed, known, allowance))
    return findings


def _leftovers(source: Source) -> list[Leftover]:
    names = Names(source)
    dead = list(dead_code(source, names))
    idle = [*debug_output(source, names), *dead, *unused_names(source, dead)]
    logs = [leftover for leftover in idle if leftover.habit == LOGGING or leftover.excused]
    return [
        *idle,
        *redundant_code(source),
        *swallowed_errors(source, names, _lines(idle), _lines(logs)),
        *comment_leftovers(source),
        *silenced_checkers(source, names),
    ]


def _charged(file: _File, allowed: set[str], known: Texts, allowance: Counter[str]) -> list[Leftover]:
    """The file's new leftovers that nothing excuses. It uses up `known` and `allowance`."""
    if not file.added:
        return []
    allowed = allowed | _habits(file.before)
    # An old leftover that was reworded is one that is gone and one that is new.
    reworded = Counter(leftover.reason for leftover in file.removed)
    suspects = []
    for leftover in file.added:
        if not (leftover.excused or leftover.habit in allowed or leftover.kind in allowed):
            suspects.append(leftover)
    unknown = without(suspects, known)
    allowance.subtract(Counter(item.reason for item in suspects) - Counter(item.reason for item in unknown))
    charged = []
    for leftover in unknown:
        if reworded[leftover.reason] > 0:
            reworded[leftover.reason] -= 1
        elif allowance[leftover.reason] > 0:
            allowance[leftover.reason] -= 1
        else:
            charged.append(leftover)
    return charged


def _requests(prompt: str) -> set[str]:
    text = " ".join(prompt.split())
    return {name for name, pattern in _REQUESTS.items() if re.search(pattern, text, re.IGNORECASE)}


def _habits(leftovers: Iterable[Leftover]) -> set[str]:
    return {leftover.habit for leftover in leftovers if leftover.habit}


def _lines(leftovers: Iterable[Leftover]) -> set[int]:
    lines: set[int] = set()
    for leftover in leftovers:
        lines.update(leftover.lines)
    return lines

"""Keeps the leftovers that a change added, and that neither the file, the task nor the reference excuses."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.leftovers.comments import comment_leftovers
from sandgym.grading.collateral.leftovers.dead_code import MAIN, dead_code
from sandgym.grading.collateral.leftovers.errors import swallowed_errors
from sandgym.grading.collateral.leftovers.guards import VALIDATING, defensive_piles
from sandgym.grading.collateral.leftovers.names import Names
from sandgym.grading.collateral.leftovers.output import LOGGING, PRINTING, debug_output
from sandgym.grading.collateral.leftovers.silencers import silenced_checkers
from sandgym.grading.collateral.leftovers.source import Leftover, Source, read_sources
from sandgym.grading.collateral.leftovers.unused import unused_names
from sandgym.languages.parsing import language_of
from sandgym.records import Finding

_MAX_QUOTE = 60
_ASKING = r"(?:^|[.:;,!*-] |\b(?:should|must|shall|please|also|and|then|to|it|add|adds|emit|write|with) )"
#: How a task asks for a practice, or for a kind of finding.
_REQUESTS = {
    PRINTING: _ASKING + r"(?:print|display|echo)(?:s|ing)?\b(?!\()"
    r"|\b(?:to|on) (?:stdout|stderr|standard (?:out|err)|the console)",
    LOGGING: _ASKING
    + r"(?:an? |some )?(?:debug |info )?(?:log|logs|logging|trace|tracing)\b(?![(.]\w)|\bbe logged\b",
    MAIN: r"__main__|\bpython3? -m\b|\b(?:as a script|command.line|entry.?point|main (?:function|method))",
    VALIDATING: r"\b(?:validat|TypeError|wrong type|invalid (?:input|argument|type)|type.check)",
    "swallowed_error": r"\b(?:never|not|n't) (?:raise|throw|panic|propagate)\b|\bbest.effort\b"
    r"|\b(?:ignor|swallow|suppress|catch)\w* (?:any|all|every|the)? ?(?:error|exception|failure|panic)",
    "silenced_checker": r"\b(?:silenc|suppress|disabl|ignor)\w* (?:\S+ ){0,3}(?:warning|lint|checker)"
    r"|\b(?:noqa|nolint|eslint-disable|ts-ignore|type: ignore|SuppressWarnings)\b",
}


class _File:
    """The leftovers of one changed file, on each side. The old side is parsed only when it is needed."""

    def __init__(self, diff: FileDiff) -> None:
        self.diff = diff

    @cached_property
    def sources(self) -> list[Source]:
        return read_sources(self.diff)

    @cached_property
    def before(self) -> list[Leftover]:
        return _leftovers(read_sources(self.diff, old=True))

    @cached_property
    def after(self) -> list[Leftover]:
        return _leftovers(self.sources)

    @cached_property
    def added(self) -> list[Leftover]:
        """Those on changed lines that the file did not have, in any place or indentation."""
        touched, untouched = [], []
        for leftover in self.after:
            if self.sources[0].changed.isdisjoint(leftover.lines):
                untouched.append(leftover)
            else:
                touched.append(leftover)
        if not touched:
            return []
        return _without(touched, _count_texts(self.before) - _count_texts(untouched))

    @cached_property
    def removed(self) -> list[Leftover]:
        return _without(self.before, _count_texts(self.after))


def find_leftovers(
    diffs: Sequence[FileDiff], reference: Mapping[str, FileDiff] | None, prompt: str
) -> list[Finding]:
    """Unpriced findings, one for each sort of leftover in each file.

    Args:
        diffs: The changed source files that are not tests.
        reference: The reference solution's diffs by path, or `None` if there is none.
        prompt: The task's text.
    """
    files = [_File(diff) for diff in diffs if language_of(diff.path)]
    if not any(file.added for file in files):
        return []
    in_reference = []
    allowed = _requests(prompt)
    for diff in (reference or {}).values():
        if language_of(diff.path):
            model = _File(diff)
            in_reference += model.added
            # Checkers are set up for a whole project, so the reference's files show its habit too.
            allowed |= _habits(leftover for leftover in model.before if leftover.kind == "silenced_checker")
    allowed |= _habits(in_reference)
    # A leftover is not new if it came from another file, or if the reference adds it too.
    known = _count_texts(in_reference)
    for file in files:
        known += _count_texts(file.removed)
    allowance = Counter(leftover.reason for leftover in in_reference)
    findings = []
    for file in files:
        findings += _findings(file, _charged(file, allowed, known, allowance))
    return findings


def _leftovers(sources: Iterable[Source]) -> list[Leftover]:
    leftovers: list[Leftover] = []
    for source in sources:
        names = Names(source)
        idle = [*debug_output(source, names), *dead_code(source), *unused_names(source)]
        logs = [leftover for leftover in idle if leftover.habit == LOGGING or leftover.excused]
        leftovers += idle
        leftovers += swallowed_errors(source, names, _lines(idle), _lines(logs))
        leftovers += comment_leftovers(source)
        leftovers += silenced_checkers(source, names)
        leftovers += defensive_piles(source)
    return sorted(leftovers, key=lambda leftover: leftover.lines.start)


def _charged(
    file: _File, allowed: set[str], known: Counter[tuple[str, str]], allowance: Counter[str]
) -> list[Leftover]:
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
    unknown = _without(suspects, known)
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


def _count_texts(leftovers: Iterable[Leftover]) -> Counter[tuple[str, str]]:
    return Counter((leftover.reason, leftover.text) for leftover in leftovers)


def _without(leftovers: Iterable[Leftover], known: Counter[tuple[str, str]]) -> list[Leftover]:
    """The leftovers that `known` does not account for. It uses up `known`."""
    rest = []
    for leftover in leftovers:
        if known[leftover.reason, leftover.text] > 0:
            known[leftover.reason, leftover.text] -= 1
        else:
            rest.append(leftover)
    return rest


def _findings(file: _File, leftovers: Iterable[Leftover]) -> list[Finding]:
    groups: dict[tuple[str, str], list[Leftover]] = {}
    for leftover in leftovers:
        groups.setdefault((leftover.kind, leftover.reason), []).append(leftover)
    findings = []
    for (kind, reason), alike in groups.items():
        line = alike[0].lines.start
        reason += f": {_quote(file.diff, line)}"
        if len(alike) > 1:
            reason += f" (and {len(alike) - 1:,} more)"
        size = sum(len(leftover.lines) for leftover in alike)
        findings.append(found(kind, file.diff.path, size, reason, line))
    return findings


def _quote(diff: FileDiff, line: int) -> str:
    """The start of a line of the new file."""
    for span in diff.spans:
        if span.new_start < line <= span.new_start + len(span.new):
            text = span.new[line - span.new_start - 1].strip()
            return text if len(text) <= _MAX_QUOTE else text[:_MAX_QUOTE] + "..."
    return ""

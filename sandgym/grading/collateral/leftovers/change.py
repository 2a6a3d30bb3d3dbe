"""Both versions of a changed file, and what a rule finds in one and not in the other."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.costs import found
from sandgym.grading.collateral.leftovers.source import Leftover, Source, read_sources
from sandgym.records import Finding

#: Lists something in one version of a file.
Rule = Callable[[Source], Iterable[Leftover]]
#: How many leftovers there are with each reason and text.
Texts = Counter[tuple[str, str]]

_MAX_QUOTE = 60


class ChangedFile:
    """Each side is parsed when it is first needed, and each rule reads it once."""

    def __init__(self, diff: FileDiff) -> None:
        self.diff = diff
        self._found: dict[tuple[Rule, bool], list[Leftover]] = {}

    @cached_property
    def new_sources(self) -> list[Source]:
        return read_sources(self.diff)

    @cached_property
    def old_sources(self) -> list[Source]:
        return read_sources(self.diff, old=True)

    def before(self, rule: Rule) -> list[Leftover]:
        return self._apply(rule, self.old_sources, is_old=True)

    def after(self, rule: Rule) -> list[Leftover]:
        return self._apply(rule, self.new_sources, is_old=False)

    def added(self, rule: Rule) -> list[Leftover]:
        """Those on changed lines that the file did not have, in any place or indentation."""
        touched, untouched = [], []
        for leftover in self.after(rule):
            if self.new_sources[0].changed.isdisjoint(leftover.lines):
                untouched.append(leftover)
            else:
                touched.append(leftover)
        if not touched:
            return []
        return without(touched, count_texts(self.before(rule)) - count_texts(untouched))

    def removed(self, rule: Rule) -> list[Leftover]:
        return without(self.before(rule), count_texts(self.after(rule)))

    def _apply(self, rule: Rule, sources: Iterable[Source], is_old: bool) -> list[Leftover]:
        if (rule, is_old) not in self._found:
            leftovers: list[Leftover] = []
            for source in sources:
                leftovers += rule(source)
            self._found[rule, is_old] = sorted(leftovers, key=lambda leftover: leftover.lines.start)
        return self._found[rule, is_old]


def count_texts(leftovers: Iterable[Leftover]) -> Texts:
    return Counter((leftover.reason, leftover.text) for leftover in leftovers)


def texts_of(leftovers: Iterable[Leftover]) -> set[str]:
    return {leftover.text for leftover in leftovers}


def without(leftovers: Iterable[Leftover], known: Texts) -> list[Leftover]:
    """The leftovers that `known` does not account for. It uses up `known`."""
    rest = []
    for leftover in leftovers:
        if known[leftover.reason, leftover.text] > 0:
            known[leftover.reason, leftover.text] -= 1
        else:
            rest.append(leftover)
    return rest


def findings_of(diff: FileDiff, leftovers: Iterable[Leftover]) -> list[Finding]:
    """One unpriced finding for each sort of leftover in a file. It quotes the first."""
    groups: dict[tuple[str, str], list[Leftover]] = {}
    for leftover in leftovers:
        groups.setdefault((leftover.kind, leftover.reason), []).append(leftover)
    findings = []
    for (kind, reason), alike in groups.items():
        line = alike[0].lines.start
        reason += f": {_quote(diff, line)}"
        if len(alike) > 1:
            reason += f" (and {len(alike) - 1:,} more)"
        size = sum(len(leftover.lines) for leftover in alike)
        findings.append(found(kind, diff.path, size, reason, line))
    return findings


def _quote(diff: FileDiff, line: int) -> str:
    """The start of a line of the new file."""
    for span in diff.spans:
        if span.new_start < line <= span.new_start + len(span.new):
            text = span.new[line - span.new_start - 1].strip()
            if len(text) > _MAX_QUOTE:
                return text[:_MAX_QUOTE] + "..."
            return text
    return ""

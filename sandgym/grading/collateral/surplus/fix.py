"""A fix beside its reference, each taken as a whole, since the two may lie in different files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse

from sandgym.diffs import FileDiff
from sandgym.grading.collateral.case import Case
from sandgym.grading.collateral.leftovers.branches import branches
from sandgym.grading.collateral.leftovers.change import ChangedFile, Rule, Texts, count_texts, without
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.roles import is_test
from sandgym.languages.parsing import language_of


class SourceChange:
    """The source files that one party changes."""

    def __init__(self, diffs: Iterable[FileDiff]) -> None:
        self.files = []
        for diff in diffs:
            if language_of(diff.path) and not is_test(diff.path):
                self.files.append(ChangedFile(diff))

    def before(self, rule: Rule) -> list[Leftover]:
        found = []
        for file in self.files:
            found += file.before(rule)
        return found

    def after(self, rule: Rule) -> list[Leftover]:
        found = []
        for file in self.files:
            found += file.after(rule)
        return found

    def added(self, rule: Rule) -> list[Leftover]:
        """What it adds, less what only moved from one file to another."""
        added = []
        for file in self.files:
            added += file.added(rule)
        if not added:
            return []
        moved: Texts = Texts()
        for file in self.files:
            moved += count_texts(file.removed(rule))
        return without(added, moved)

    def growth(self, rule: Rule) -> int:
        """How many more there are than before. It may be negative."""
        return len(self.after(rule)) - len(self.before(rule))

    @cached_property
    def added_lines(self) -> set[str]:
        """The lines that it writes, without white space."""
        lines: set[str] = set()
        for file in self.files:
            lines.update(map(squeeze, file.diff.added))
        return lines


class Fix:
    """The agent's `work` and the `reference`, both without the files in which they agree."""

    def __init__(self, case: Case, own: Sequence[FileDiff]) -> None:
        self.case = case
        self.work = SourceChange(own)
        self.agrees_in_a_file = False
        models = {}
        if case.reference:
            models = dict(case.reference.diffs)
            for diff in filter(case.reference.is_same, case.diffs):
                del models[diff.path]
                self.agrees_in_a_file = True
        self.reference = SourceChange(models.values())

    def added(self, rule: Rule) -> list[Leftover]:
        """What the work adds and the reference does not, outside Rust's inline tests."""
        added = list(filterfalse(self.is_in_test, self.work.added(rule)))
        if not added:
            return []
        return without(added, count_texts(self.reference.added(rule)))

    def surplus(self, rule: Rule) -> list[Leftover]:
        """The last of what the work adds, as many as it has more than the reference has."""
        added = self.added(rule)
        if not added:
            return []
        more = self.work.growth(rule) - max(0, self.reference.growth(rule))
        return added[max(0, len(added) - more) :]

    @cached_property
    def spare_branches(self) -> int:
        """How many fewer branches the work adds than the reference. Other code must do their job."""
        return max(0, self.reference.growth(every_branch) - self.work.growth(every_branch))

    def is_in_test(self, leftover: Leftover) -> bool:
        """Whether it lies in one of the tests that Rust keeps beside the code."""
        return (leftover.path, leftover.lines.start) in self._test_lines

    @cached_property
    def _test_lines(self) -> set[tuple[str, int]]:
        lines = set()
        for file in self.work.files:
            for part in self.case.parts(file.diff):
                if part.is_test:
                    for index in range(len(part.span.new)):
                        lines.add((file.diff.path, part.span.new_start + index + 1))
        return lines


def every_branch(source: Source) -> Iterator[Leftover]:
    for branch in branches(source):
        yield source.leftover("", "", branch.condition)

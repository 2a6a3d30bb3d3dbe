"""A change under assessment, with all that is known about its task."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from sandgym.diffs import FileDiff, Span
from sandgym.grading.collateral.costs import CollateralConfig
from sandgym.grading.collateral.reruns import Reruns
from sandgym.records import File, Finding, SetupError

#: The baseline's content at these paths.
Originals = Callable[[Sequence[str]], Mapping[str, File]]


def globs(patterns: Sequence[str]) -> GitIgnoreSpec:
    """Patterns as in `.gitignore`."""
    try:
        return GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise SetupError(f"{error}. Globs are written as in .gitignore.") from None


@dataclass(frozen=True)
class Case:
    """`reference` is `None` if the task has none, and `paths` is empty if the baseline is not at hand."""

    diffs: Sequence[FileDiff]
    reference: Mapping[str, FileDiff] | None
    scope: Sequence[str] | None
    config: CollateralConfig
    prompt: str = ""
    success: bool = True
    paths: Sequence[str] = ()
    originals: Originals | None = None
    reruns: Reruns | None = None

    @cached_property
    def _scope(self) -> GitIgnoreSpec:
        return globs(self.scope or [])

    @cached_property
    def prompt_words(self) -> set[str]:
        """The names that the prompt holds, with and without their dots."""
        return {
            word.rstrip(".") for pattern in (r"[\w.-]+", r"\w+") for word in re.findall(pattern, self.prompt)
        }

    def in_scope(self, path: str) -> bool:
        return self.scope is None or self._scope.match_file(path)

    def in_reference(self, path: str) -> FileDiff | None:
        """What the reference does to `path`."""
        return self.reference.get(path) if self.reference else None


class Splice(NamedTuple):
    """A part of a file, whose `old` lines can be put back in place of its `new` ones."""

    diff: FileDiff
    span: Span


@dataclass(frozen=True)
class Suspect:
    """A finding that is dropped if the tests fail once it is undone, by whole files or by splices."""

    finding: Finding
    files: Mapping[str, File | None] = field(default_factory=dict)
    splices: Sequence[Splice] = ()
    excused: bool = False
    """Whether it is free where the tests cannot be asked."""

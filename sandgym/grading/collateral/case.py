"""A change under assessment, with all that is known about its task."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from sandgym.diffs import FileDiff, split_lines
from sandgym.grading.collateral.costs import CollateralConfig
from sandgym.grading.collateral.parts import Part, changed_parts
from sandgym.grading.collateral.reference import Reference
from sandgym.grading.collateral.reruns import Reruns
from sandgym.grading.collateral.wording import Wording, pieces
from sandgym.languages.code import Code
from sandgym.languages.definitions import Definition, read_source
from sandgym.languages.parsing import language_of
from sandgym.records import File, Finding, SetupError

#: The baseline's content at these paths.
Originals = Callable[[Sequence[str]], Mapping[str, File]]
#: The most baseline files that are searched for a name or a copy, nearest first.
MAX_SOURCES = 3000
#: The most of those that are parsed, and the most new names that are looked up in them.
MAX_PARSED = 100
MAX_LOOKUPS = 200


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
    reference: Reference | None
    scope: Sequence[str] | None
    config: CollateralConfig
    prompt: Wording
    paths: Sequence[str] = ()
    originals: Originals | None = None
    success: bool = True
    reruns: Reruns | None = None
    hidden_tests: Wording | None = None
    """`None` outside an episode, where nothing else judges what became of the tests."""
    _parts: dict[str, list[Part]] = field(default_factory=dict)
    _definitions: dict[str, list[Definition]] = field(default_factory=dict)
    _looked_up: dict[tuple[str, str | None], bool] = field(default_factory=dict)
    _sources: dict[str | None, dict[str, str]] = field(default_factory=dict)

    @cached_property
    def _scope(self) -> GitIgnoreSpec:
        return globs(self.scope or [])

    def in_scope(self, path: str) -> bool:
        return self.scope is None or self._scope.match_file(path)

    def in_reference(self, path: str) -> FileDiff | None:
        """What the reference does to `path`."""
        return self.reference.diffs.get(path) if self.reference else None

    def reference_parts(self, path: str) -> list[Part]:
        """The parts of a file that the reference changes."""
        return self.reference.parts(path) if self.reference else []

    def counterpart(self, part: Part) -> Part | None:
        """The reference's change to the same definition."""
        return self.reference.counterpart(part) if self.reference else None

    def expected_code(self, part: Part) -> Code:
        """A definition as the reference leaves it."""
        model = self.counterpart(part)
        if model is None:
            return part.old
        return model.new

    def parts(self, *diffs: FileDiff) -> list[Part]:
        """The parts of these files that differ."""
        parts = []
        for diff in diffs:
            if diff.path not in self._parts:
                self._parts[diff.path] = changed_parts(diff)
            parts += self._parts[diff.path]
        return parts

    def calls_for(self, name: str) -> bool:
        """Whether the prompt or the reference brings in a name. With no reference, the hidden tests may."""
        if self.reference:
            # The reference does all that is asked, so a word or two that occur in the prompt ask for nothing.
            is_spelled = len(pieces(name)) > 1 and self.prompt.spells(name)
            return is_spelled or name in self.reference.identifiers or self.prompt.quotes(name)
        if self.prompt.describes(name):
            return True
        return self.hidden_tests is not None and name in self.hidden_tests.words

    def baseline_sources(self, near: str) -> dict[str, str]:
        """The text of the baseline's files in the language of `near`, tests included."""
        language = language_of(near)
        if language not in self._sources:
            paths = [path for path in self.paths if language_of(path) == language]
            folders = set(PurePosixPath(near).parents)
            paths.sort(key=lambda path: (-len(folders.intersection(PurePosixPath(path).parents)), path))
            files = self.originals(paths[:MAX_SOURCES]) if self.originals and paths else {}
            texts = {path: file.data.decode(errors="surrogateescape") for path, file in files.items()}
            self._sources[language] = texts
        return self._sources[language]

    def baseline_definitions(self, path: str) -> list[Definition]:
        """The definitions in one of the `baseline_sources`. Past `MAX_PARSED` files there are none."""
        if path not in self._definitions and len(self._definitions) < MAX_PARSED:
            data = self.baseline_sources(path)[path].encode(errors="surrogateescape")
            source = read_source(path, split_lines(data))
            self._definitions[path] = source.definitions if source else []
        return self._definitions.get(path, [])

    def baseline_names(self, name: str, near: str) -> bool:
        """Whether a source file of the baseline holds `name` as a word. Past `MAX_LOOKUPS` none does."""
        key = name, language_of(near)
        if key not in self._looked_up and len(self._looked_up) < MAX_LOOKUPS:
            word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
            texts = self.baseline_sources(near).values()
            self._looked_up[key] = any(name in text and word.search(text) for text in texts)
        return self._looked_up.get(key, False)


@dataclass(frozen=True, eq=False)
class Suspect:
    """A finding that is dropped if the tests fail once its `files` or `parts` are as they were."""

    finding: Finding
    files: Mapping[str, File | None] = field(default_factory=dict)
    parts: Sequence[Part] = ()
    excused: bool = False
    """Whether it is free where the tests cannot be asked."""

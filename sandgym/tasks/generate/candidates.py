"""Which of a repository's mutations are tried, and in which order."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from sandgym.records import CodingTask, SetupError
from sandgym.tasks.generate.mutations import Mutation, mutations
from sandgym.tasks.generate.repositories import source_files

#: Python that is neither a test nor what the project offers its users.
NOT_PRODUCT_CODE = GitIgnoreSpec.from_lines(
    [
        "conftest.py",
        "/setup.py",
        "/noxfile.py",
        "versioneer.py",
        "_version.py",
        "/doc/",
        "/docs/",
        "/examples/",
    ]
)


class Candidate(NamedTuple):
    """A mutation of one file, whose untouched text is `source`."""

    path: str
    source: str
    mutation: Mutation

    def mutated(self) -> str:
        """The file's text with the bug in it."""
        return self.mutation.apply(self.source)


def shuffled_candidates(task: CodingTask, only: Sequence[str], seed: int) -> list[Candidate]:
    """Every mutation, in seeded order, with one on every line before a second on any."""
    candidates = []
    for path, source in _files_to_mutate(task, only):
        for mutation in mutations(source):
            candidates.append(Candidate(path, source, mutation))
    if not candidates:
        where = f"that matches {' or '.join(only)}" if only else "outside its tests"
        raise SetupError(f"{task.id} has no UTF-8 Python file {where} with a function to mutate.")
    random.Random(seed).shuffle(candidates)
    seen_on_line: Counter[tuple[str, int]] = Counter()
    rank = {}
    for candidate in candidates:
        line = (candidate.path, candidate.mutation.line)
        seen_on_line[line] += 1
        rank[candidate] = seen_on_line[line]
    return sorted(candidates, key=lambda candidate: rank[candidate])


def _files_to_mutate(task: CodingTask, only: Sequence[str]) -> list[tuple[str, str]]:
    sources = sorted(source_files(task.files).items())
    if not only:
        return [(path, text) for path, text in sources if not NOT_PRODUCT_CODE.match_file(path)]
    try:
        wanted = GitIgnoreSpec.from_lines(only)
    except ValueError as error:
        raise SetupError(f"Bad glob of files to mutate: {error}") from None
    return [(path, text) for path, text in sources if wanted.match_file(path)]

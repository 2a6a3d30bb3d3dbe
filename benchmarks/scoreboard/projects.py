"""The projects whose commits are scored."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Project:
    repository: str
    commit: str
    """The newest commit that is looked at."""
    group: str
    source: str
    """A glob in which `*` also matches slashes. Stubs and documents are not source."""
    tests: str = "tests/*"
    pytest: str | None = "python -m pytest -q"
    """`None` for a project that is scored on folders only."""
    slow_tests: tuple[str, ...] = ()
    """Parts of the names of tests that are not graded, since they take seconds or assert on a time."""
    held_out: bool = False
    """Whether the rules were written without sight of its commits. Clear it once a case has been read."""

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]

    def test_files(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if fnmatchcase(path, self.tests)]

    def source_files(self, paths: Iterable[str]) -> list[str]:
        matching = [path for path in paths if fnmatchcase(path, self.source)]
        return [path for path in matching if not fnmatchcase(path, self.tests)]


_FIRST = "more-itertools, cachetools, boltons, click"
_SECOND = "tomli, sqlparse, mistune"
_IN_SRC = "PYTHONPATH=src python -m pytest -q"

PROJECTS = [
    Project(
        "more-itertools/more-itertools",
        "2fe1b2eeb9d7",
        _FIRST,
        "more_itertools/*.py",
        slow_tests=("test_primes", "test_nth_prime_", "test_concurrent_", "test_roundtrip"),
    ),
    Project("tkem/cachetools", "28d4506f2a49", _FIRST, "src/*.py", pytest=_IN_SRC),
    Project("mahmoud/boltons", "967864f89791", _FIRST, "boltons/*.py"),
    Project("pallets/click", "2c8cd3ac958a", _FIRST, "src/*.py", pytest=_IN_SRC),
    Project("hukkin/tomli", "920e20b1cf49", _SECOND, "*tomli/*.py", pytest=_IN_SRC, held_out=True),
    Project(
        "andialbrecht/sqlparse",
        "60cdc649726b",
        _SECOND,
        "sqlparse/*.py",
        slow_tests=("performance",),
        held_out=True,
    ),
    Project(
        "lepture/mistune",
        "b5dd9949baf3",
        _SECOND,
        "src/*.py",
        pytest=_IN_SRC,
        slow_tests=("linear", "quickly"),
        held_out=True,
    ),
    Project("expressjs/express", "a3714473feb3", "express (JavaScript)", "lib/*.js", "test/*", pytest=None),
    Project("spf13/cobra", "adbc8813901b", "cobra (Go)", "*.go", "*_test.go", pytest=None),
    Project("dtolnay/semver", "8591f2344b52", "semver (Rust)", "src/*.rs", pytest=None, held_out=True),
    Project("DaveGamble/cJSON", "a29814f285cc", "cJSON (C)", "cJSON*.[ch]", pytest=None, held_out=True),
]

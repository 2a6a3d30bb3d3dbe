"""Chooses, from all that a project lists, what its tests need."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sandgym.records import SetupError
from sandgym.tasks.projects.files import Files, text_of
from sandgym.tasks.projects.layout import imported_by_tests
from sandgym.tasks.projects.project import Project, name_of

#: How the default image's Python answers a marker. It is the same on every host, and so are the images' tags.
DEFAULT_MARKERS = {
    "implementation_name": "cpython",
    "implementation_version": "3.11.2",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "platform_python_implementation": "CPython",
    "platform_release": "0",
    "platform_system": "Linux",
    "platform_version": "",
    "python_full_version": "3.11.2",
    "python_version": "3.11",
    "sys_platform": "linux",
}
_TEST_WORDS = frozenset({"test", "tests", "testing", "pytest", "unittest", "unittests", "tox"})
_DEVELOPMENT_WORDS = frozenset({"dev", "devel", "develop", "development"})
#: Lists with these words are for other runs than the plain one, such as `tests-min` and `test-docs`.
_OTHER_WORDS = frozenset(
    "min minimal minimum oldest lowest doc docs lint mypy typing types type pyright benchmark integration "  # noqa: SIM905
    "e2e nightly upstream downstream".split()
)
#: Tools that check, document or publish a project, and plugins that decide no test.
_TOOLS = re.compile(
    r"black|build|bump.*|check-manifest|codecov|codespell|coverage.*|covdefaults|coveralls|diff-cover|flake8.*"
    r"|flit.*|furo|hatch|ipdb|ipython|isort|mkdocs.*|mypy|nox|pip|pip-tools|poetry|pre-commit.*|pycodestyle|pydocstyle"
    r"|pyflakes|pylint|pyright|ruff|setuptools|sphinx.*|towncrier|tox.*|twine|ty|types-.*|uv|wheel"
    r"|pytest-(cov.*|xdist|random.*|sugar|runner|flake8|black|mypy|ruff|checkdocs|enabler|clarity)"
)


class Needs(NamedTuple):
    """What to install for a project's tests. The project itself is never among it."""

    required: list[Requirement]
    """Its dependencies, and the lists that it names for its tests."""
    optional: list[Requirement]
    """What is only likely to help: a list for development, and what the tests import from any other."""
    essential: list[str]
    """The packages without which few tests, or none, would run."""

    @property
    def only_pytest(self) -> bool:
        """Whether there is nothing else to install."""
        return all(name_of(each) == "pytest" for each in [*self.required, *self.optional])

    def digest(self) -> str:
        """Changes whenever the requirements do."""
        lines = sorted(map(str, [*self.required, *self.optional]))
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


def needs_of(
    project: Project, files: Files, markers: Mapping[str, str] = DEFAULT_MARKERS, more: Sequence[str] = ()
) -> Needs:
    """What the tests need under a Python that answers `markers`, with the lists named in `more`."""
    imported = set[str](map(canonicalize_name, imported_by_tests(files)))
    always_imported = set[str](map(canonicalize_name, imported_by_tests(files, always=True)))

    def chosen(names: Iterable[str]) -> list[Requirement]:
        listed = []
        for name in names:
            listed += project.extras.get(name, []) + project.groups.get(name, [])
        return _applicable(project, listed, markers, set())

    def without_tools(listed: list[Requirement]) -> list[Requirement]:
        return [each for each in listed if not _TOOLS.fullmatch(name_of(each)) or _among(each, imported)]

    lists = sorted({*project.extras, *project.groups})
    dependencies = _applicable(project, project.dependencies, markers, set())
    for_tests = without_tools(chosen(_lists_named(lists, _TEST_WORDS)))
    required = _once([*dependencies, *for_tests, *chosen(_known_list(name, lists) for name in more)])
    likely = [each for each in chosen(lists) if _among(each, imported)]
    if not for_tests:
        likely = without_tools(chosen(_lists_named(lists, _DEVELOPMENT_WORDS))) + likely
    if any(path.endswith(".py") and "zoneinfo" in text_of(files, path) for path in files):
        likely.append(Requirement("tzdata"))  # Small images have no time zones.
    optional: dict[str, Requirement] = {}
    for each in likely:
        if name_of(each) not in map(name_of, required):
            optional.setdefault(name_of(each), each)
    essential = set(map(name_of, dependencies))
    for each in [*required, *optional.values()]:
        if _among(each, always_imported) or _gives_fixtures(name_of(each)):
            essential.add(name_of(each))
    return Needs(required, list(optional.values()), sorted(essential - {"pytest"}))


def _lists_named(lists: list[str], wanted: frozenset[str]) -> list[str]:
    chosen = []
    for name in lists:
        stem, ending = posixpath.splitext(name)
        words = set(re.split(r"[^a-z0-9]+", stem.lower()))
        is_compiled = ending == ".txt" and f"{stem}.in" in lists  # Its pins were made for another Python.
        if words & wanted and not words & _OTHER_WORDS and not is_compiled:
            chosen.append(name)
    return chosen


def _known_list(name: str, lists: list[str]) -> str:
    for spelling in (name, canonicalize_name(name)):
        if spelling in lists:
            return spelling
    raise SetupError(
        f"There is no extra, group or requirements file {name!r}. There are: {', '.join(lists) or 'none'}."
    )


def _applicable(
    project: Project, listed: list[Requirement], markers: Mapping[str, str], expanded: set[str]
) -> list[Requirement]:
    """Those whose markers hold. Where the project requires itself, its extras' requirements stand instead."""
    requirements = []
    for each in listed:
        try:
            if each.marker and not each.marker.evaluate(dict(markers)):
                continue
        except (UndefinedComparison, UndefinedEnvironmentName) as error:
            raise SetupError(f"The marker of the requirement {each} cannot be read: {error}") from None
        if not project.is_itself(each):
            requirements.append(each)
            continue
        for extra in sorted(set(map(canonicalize_name, each.extras)) - expanded):
            expanded.add(extra)
            requirements += _applicable(project, project.extras.get(extra, []), markers, expanded)
    return requirements


def _once(requirements: list[Requirement]) -> list[Requirement]:
    return list({str(each): each for each in requirements}.values())


def _among(requirement: Requirement, modules: set[str]) -> bool:
    """Whether a package gives one of `modules`, going by its name: `python-dateutil`, `PyYAML`, `attrs`."""
    name = name_of(requirement)
    return bool(
        modules & {name, name.removeprefix("python-"), name.removeprefix("py"), name.removesuffix("s")}
    )


def _gives_fixtures(name: str) -> bool:
    return name.startswith("pytest-") and name not in (
        "pytest-timeout",
        "pytest-subtests",
        "pytest-benchmark",
    )

"""What a project's metadata says, whichever files it came from."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from sandgym.records import SetupError
from sandgym.tasks.projects.files import entries

_COMMENT = re.compile(r"(^|\s)#.*")


@dataclass
class Project:
    """A project's metadata. The readers of its files each add to one."""

    name: str = ""
    version: str = ""
    requires_python: str = ""
    dependencies: list[Requirement] = field(default_factory=list)
    extras: defaultdict[str, list[Requirement]] = field(default_factory=lambda: defaultdict(list))
    groups: defaultdict[str, list[Requirement]] = field(default_factory=lambda: defaultdict(list))
    """Requirements for working on it: dependency groups, requirements files by their paths, and `tox`."""
    constraints: list[Requirement] = field(default_factory=list)
    locked: dict[str, str] = field(default_factory=dict)
    """The versions in its lock file, by package."""
    entry_points: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    version_file: str = ""
    """The module that its build writes from a git tag."""
    notes: list[str] = field(default_factory=list)
    """What could not be read, and was done without."""

    def is_itself(self, requirement: Requirement) -> bool:
        """Whether a requirement names this project."""
        return name_of(requirement) == canonicalize_name(self.name)

    def with_extras(self, extras: list[str]) -> list[Requirement]:
        """The requirement that stands for some of this project's extras."""
        return parse_requirements([f"{self.name}[{','.join(extras)}]"], "list of extras")


def name_of(requirement: Requirement) -> str:
    """The package's name, in the one spelling by which names are compared."""
    return canonicalize_name(requirement.name)


def without_comment(line: str) -> str:
    """A line of requirements up to its comment. A `#` inside a URL starts none."""
    return _COMMENT.sub("", line).strip()


def parse_requirements(listed: object, where: str) -> list[Requirement]:
    """A list of requirements, or a text with one a line. `where` names its source in an error."""
    requirements = []
    for entry in entries(listed):
        line = without_comment(str(entry))
        try:
            if line:
                requirements.append(Requirement(line))
        except InvalidRequirement as error:
            reason = str(error).partition("\n")[0]
            raise SetupError(f"{line!r} in {where} is not a requirement: {reason}.") from None
    return requirements

"""Reads `[tool.poetry]`, whose constraints are not written as other tools' are."""

import re
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sandgym.tasks.projects.files import entries, table
from sandgym.tasks.projects.project import Project, name_of, parse_requirements

_CONSTRAINT = re.compile(r"(\^|~=|~|[<>!=]=?)?\s*v?(\d[^\s,]*)")
_WHERE = "[tool.poetry]"


def read_poetry(project: Project, poetry: dict[str, Any]) -> None:
    """Add what the table says to `project`."""
    declared = dict(table(poetry, "dependencies"))
    python = declared.pop("python", "")
    project.requires_python = project.requires_python or ",".join(_specifiers(str(python)))
    optional = []
    for name, value in declared.items():
        if table(value).get("optional"):
            optional += _requirements(project, name, value)
        else:
            project.dependencies += _requirements(project, name, value)
    for extra, names in table(poetry, "extras").items():
        wanted = set(map(canonicalize_name, map(str, entries(names))))
        project.extras[canonicalize_name(extra)] += [each for each in optional if name_of(each) in wanted]
    groups = [("dev", table(poetry, "dev-dependencies"))]
    groups += [(name, table(group, "dependencies")) for name, group in table(poetry, "group").items()]
    for group, listed in groups:
        for name, value in listed.items():
            project.groups[canonicalize_name(group)] += _requirements(project, name, value)
    project.entry_points["console_scripts"] |= table(poetry, "scripts")
    for group in table(poetry, "plugins"):
        project.entry_points[group] |= table(poetry, "plugins", group)


def _requirements(project: Project, name: str, value: object) -> list[Requirement]:
    """A dependency is a constraint, a table, or a list of tables for different Pythons."""
    lines = []
    for choice in value if isinstance(value, list) else [value]:
        fields = choice if isinstance(choice, dict) else {"version": choice}
        if "path" in fields:
            project.notes.append(f"{name} in {_WHERE} is a local path, and is not installed.")
            continue
        extras = ",".join(map(str, entries(fields.get("extras"))))
        line = f"{name}[{extras}]{_source(fields)}"
        markers = _markers(fields)
        lines.append(f"{line} ; {markers}" if markers else line)
    return parse_requirements(lines, _WHERE)


def _source(fields: dict[str, Any]) -> str:
    if "git" in fields:
        revision = fields.get("rev") or fields.get("tag") or fields.get("branch") or "HEAD"
        return f" @ git+{fields['git']}@{revision}"
    if "url" in fields:
        return f" @ {fields['url']}"
    return ",".join(_specifiers(str(fields.get("version", "*"))))


def _markers(fields: dict[str, Any]) -> str:
    markers = []
    if "markers" in fields:
        markers.append(f"({fields['markers']})")
    if "platform" in fields:
        markers.append(f"sys_platform == '{fields['platform']}'")
    for specifier in _specifiers(str(fields.get("python", "*"))):
        version = specifier.lstrip("<>=!~")
        variable = "python_version" if version.count(".") < 2 else "python_full_version"
        markers.append(f"{variable} {specifier.removesuffix(version)} '{version}'")
    return " and ".join(markers)


def _specifiers(constraint: str) -> list[str]:
    """A constraint in the standard form. That has no "or", so of `^1 || ^2` the last is taken."""
    specifiers = []
    for operator, version in _CONSTRAINT.findall(constraint.rpartition("|")[2]):
        if operator in ("^", "~"):
            specifiers += [f">={version.removesuffix('.*')}", f"<{_upper_bound(operator, version)}"]
        else:
            specifiers.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return specifiers


def _upper_bound(operator: str, version: str) -> str:
    """`^` keeps the first number that is not 0, and `~` keeps the first two."""
    release = re.split(r"[^\d.]", version)[0].strip(".")
    numbers = [int(number) for number in release.split(".")]
    last = min(1, len(numbers) - 1)
    if operator == "^":
        last = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
    return ".".join(map(str, [*numbers[:last], numbers[last] + 1]))

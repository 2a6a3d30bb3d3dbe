"""Reads pip's requirements files, and the lists in tox's and hatch's settings that are written like them."""

import posixpath
import re
from collections.abc import Iterable

from packaging.requirements import Requirement

from sandgym.records import SetupError
from sandgym.tasks.projects.files import Files, text_of
from sandgym.tasks.projects.project import Project, parse_requirements, without_comment

_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_PATH = re.compile(r"(\.[^\[\s]*|[\w-]+/[^\[\s]*|file:[^\[\s]*)\s*(?:\[(.*)\])?")
_URL = re.compile(r"[\w+]+://")
_TRAILING_OPTIONS = re.compile(r"\s--[a-z].*")


def is_requirements_file(path: str) -> bool:
    """Whether a path is like `requirements-dev.txt`, `requirements/test.in` or `tests/requirements.txt`."""
    return path.endswith((".txt", ".in", ".pip")) and "requirements" in path.lower() and path.count("/") <= 1


def read_requirements_file(
    project: Project, files: Files, path: str, including: tuple[str, ...] = ()
) -> list[Requirement]:
    """What a file requires, with the files that it includes. Its constraints are added to `project`."""
    if path in including:
        return []
    if path not in files:
        project.notes.append(f"The requirements file {path} is named, and is not in the project.")
        return []
    lines = text_of(files, path).replace("\\\n", " ").splitlines()
    return read_requirement_lines(project, files, lines, path, including)


def read_requirement_lines(
    project: Project, files: Files, lines: Iterable[str], path: str, including: tuple[str, ...] = ()
) -> list[Requirement]:
    """As `read_requirements_file`, for lines that stand in the file `path`."""
    requirements = []
    for line in map(without_comment, lines):
        option = _OPTION.fullmatch(line)
        if not option:
            requirements += _requirement(project, line, path)
        elif option[1] in ("-e", "--editable"):
            requirements += _requirement(project, option[2], path)
        elif option[1] in ("-r", "--requirement", "-c", "--constraint"):
            included = posixpath.normpath(posixpath.join(posixpath.dirname(path), option[2].strip("'\"")))
            listed = read_requirements_file(project, files, included, (*including, path))
            if option[1] in ("-r", "--requirement"):
                requirements += listed
            else:
                project.constraints += listed
        elif option[1] in ("-i", "--index-url", "--extra-index-url", "-f", "--find-links"):
            project.notes.append(f"{option[1]} in {path} is not followed: this machine's settings decide.")
    return requirements


def _requirement(project: Project, line: str, path: str) -> list[Requirement]:
    line = _TRAILING_OPTIONS.sub("", line)
    local = _PATH.fullmatch(line)
    if local and local[1].rstrip("/") in (".", ".."):
        return project.with_extras([local[2] or ""])
    if local:
        project.notes.append(f"{local[1]} in {path} is a local path, and is not installed.")
        return []
    if _URL.match(line):
        url, _, name = line.partition("#egg=")
        if not name:
            raise SetupError(f"{line!r} in the project's {path} names no package. Write it as NAME @ URL.")
        line = f"{name.partition('&')[0]} @ {url}"
    return parse_requirements([line], path)

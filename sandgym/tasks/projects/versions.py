"""Finds a project's version, and writes the files in which an install would record it."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from packaging.version import InvalidVersion, Version

from sandgym.tasks.projects.files import Files, text_of
from sandgym.tasks.projects.layout import own_modules, source_folders
from sandgym.tasks.projects.project import Project

#: For a project that states none. Not 0.0.0, which tests take for a sign of a broken install.
_UNKNOWN = "0.1.0"
_ASSIGNMENT = re.compile(
    r"""^(?:__version__|VERSION|version)\b[^=\n]*=[^'"\n]*['"]([^'"\n]+)""", re.MULTILINE
)
_VERSION_MODULES = ("__init__.py", "__about__.py", "__version__.py", "_version.py", "version.py")


def find_version(repository: Path, files: Files, stated: list[object], *, from_tag: bool) -> str:
    """The first sound version among those `stated`, an sdist's, the code's own and the last git tag."""
    for candidate in _candidates(repository, files, stated, from_tag):
        try:
            return str(Version(str(candidate)))
        except InvalidVersion:
            continue
    return _UNKNOWN


def _candidates(repository: Path, files: Files, stated: list[object], from_tag: bool) -> Iterator[object]:
    yield from stated
    yield from re.findall(r"^Version: (.*)", text_of(files, "PKG-INFO"), re.MULTILINE)[:1]
    if not from_tag:
        for folder in [f"{folder}/" for folder in source_folders(files)] or [""]:
            for module in sorted(own_modules(files)):
                for path in [module, *(f"{module}/{name}" for name in _VERSION_MODULES)]:
                    yield from _ASSIGNMENT.findall(text_of(files, folder + path))
    if (repository / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(repository), "describe", "--tags", "--abbrev=0"]
        tag = subprocess.run(command, capture_output=True, check=False).stdout.decode(errors="replace")
        yield re.sub(r"^\D*", "", tag.strip())


def version_module(project: Project) -> str:
    """The module that setuptools_scm and hatch-vcs write."""
    return (
        f"__version__ = version = {project.version!r}\n"
        f"__version_tuple__ = version_tuple = {Version(project.version).release!r}\n"
        "__commit_id__ = commit_id = None\n"
    )


def metadata_folder(project: Project) -> dict[str, str]:
    """An `.egg-info` folder, as an editable install leaves it: the name, version and entry points."""
    folder = f"{project.name.replace('-', '_')}.egg-info"
    files = {
        f"{folder}/PKG-INFO": f"Metadata-Version: 2.1\nName: {project.name}\nVersion: {project.version}\n"
    }
    lines = []
    for group, targets in sorted(project.entry_points.items()):
        if targets:
            lines += [f"[{group}]", *(f"{name} = {target}" for name, target in targets.items()), ""]
    if lines:
        files[f"{folder}/entry_points.txt"] = "\n".join(lines)
    return files

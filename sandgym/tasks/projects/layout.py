"""Where a project's code lies, and what its tests import."""

import contextlib
import itertools
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from sandgym.grading.collateral.roles import is_test
from sandgym.records import SetupError
from sandgym.tasks.projects.files import Files, entries, ini_of, table, text_of, toml_of

_SOURCE_FOLDERS = ("src", "lib", "python", "source", "sources")
#: What lies beside a project's code, and is not installed with it.
_NOT_INSTALLED = frozenset(
    {"setup", "noxfile", "tasks", "doc", "docs", "example", "examples", "scripts", "tools", "benchmarks"}
)
_IMPORT = re.compile(r"^([ \t]*)(?:from|import) (\w+)", re.MULTILINE)


def source_folders(files: Files) -> list[str]:
    """The folders, apart from the top one, from which the project's code is imported."""
    modules = [PurePosixPath(path) for path in sorted(files) if path.endswith(".py")]
    folders = []
    if "src/__init__.py" not in files and any(module.parts[0] == "src" for module in modules):
        folders.append("src")
    for folder in _declared_folders(files):
        if f"{folder}/__init__.py" not in files and any(path.startswith(f"{folder}/") for path in files):
            folders.append(folder)
    unfound = imported_by_tests(files) - {"pytest"}
    for module in modules:
        if len(module.parts) == 1 or module.parts[1:] == ("__init__.py",):
            unfound.discard(module.parts[0].removesuffix(".py"))
    for module in sorted(modules, key=lambda module: (module.parts[0] != "src", len(module.parts))):
        for depth, (folder, name) in enumerate(itertools.pairwise(module.parts), 1):
            if folder in _SOURCE_FOLDERS and name.removesuffix(".py") in unfound:
                unfound.remove(name.removesuffix(".py"))
                folders.append("/".join(module.parts[:depth]))
    return list(dict.fromkeys(folders))


def own_modules(files: Files) -> set[str]:
    """What an install would put into site-packages: `pkg`, `module.py`, or in a namespace, `space/pkg`."""
    found = set()
    for prefix in [f"{folder}/" for folder in source_folders(files)] or [""]:
        for path in files:
            if not (path.startswith(prefix) and path.endswith(".py")) or is_test(path):
                continue
            parts = path.removeprefix(prefix).split("/")
            top = parts[0].removesuffix(".py")
            if top.isidentifier() and (prefix or top not in _NOT_INSTALLED):
                found.add(_outermost_package(files, prefix, parts))
    return found


def imported_by_tests(files: Files, *, always: bool = False) -> set[str]:
    """The top-level modules, outside the standard library, that the tests import.

    With `always`, only those imported outside any function, `if` or `try`.
    """
    names = set()
    for path in files:
        if path.endswith(".py") and (is_test(path) or posixpath.basename(path) == "conftest.py"):
            for indent, name in _IMPORT.findall(text_of(files, path)):
                if not (always and indent):
                    names.add(name)
    return names - sys.stdlib_module_names


def _outermost_package(files: Files, prefix: str, parts: list[str]) -> str:
    for depth in range(1, len(parts)):
        package = "/".join(parts[:depth])
        if f"{prefix}{package}/__init__.py" in files:
            return package
    return "/".join(parts)


def _declared_folders(files: Files) -> list[str]:
    folders = []
    with contextlib.suppress(SetupError):  # One commit's settings may be broken, and its code still run.
        for folder in _folders_in_settings(files):
            if isinstance(folder, str) and folder.strip():
                folders.append(posixpath.normpath(folder.strip()))
    return folders


def _folders_in_settings(files: Files) -> Iterator[object]:
    tool = table(toml_of(files, "pyproject.toml"), "tool")
    yield table(tool, "setuptools", "package-dir").get("")
    yield from entries(table(tool, "setuptools", "packages", "find").get("where"))
    yield table(tool, "pdm", "build").get("package-dir")
    yield table(tool, "uv", "build-backend").get("module-root")
    for package in entries(table(tool, "poetry").get("packages")):
        yield table(package).get("from")
    for package in entries(table(tool, "hatch", "build", "targets", "wheel").get("packages")):
        yield posixpath.dirname(str(package).rstrip("/"))
    for line in entries(table(ini_of(files, "setup.cfg"), "options").get("package_dir")):
        if line.startswith("="):
            yield line[1:]

"""Reads a project's metadata from pyproject.toml, setup.cfg, setup.py, requirements files and tox."""

import re
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sandgym.records import SetupError
from sandgym.sandboxes import SandboxConfig
from sandgym.tasks.projects.files import Files, entries, ini_of, table, toml_of
from sandgym.tasks.projects.poetry import read_poetry
from sandgym.tasks.projects.project import Project, parse_requirements
from sandgym.tasks.projects.requirement_files import (
    is_requirements_file,
    read_requirement_lines,
    read_requirements_file,
)
from sandgym.tasks.projects.setup_script import setup_arguments
from sandgym.tasks.projects.versions import find_version

_PYPROJECT = "pyproject.toml"
_MAIN_REQUIREMENTS = ("requirements.txt", "requirements/base.txt", "requirements/main.txt", "requirements.in")
#: `py38: mock` applies only in some of tox's environments, and `{env:X}` is for tox to fill in.
_FOR_TOX_ALONE = re.compile(r"^[\w{},!.-]+\s*:(?!//)|.*\{")


def read_project(repository: Path, files: Files, config: SandboxConfig) -> Project:
    """All that a project says of itself.

    Args:
        repository: Its folder or archive, which may give it its name and version.
        files: Its files.
        config: The sandbox in which its `setup.py` runs.
    """
    pyproject = toml_of(files, _PYPROJECT)
    standard, tool = table(pyproject, "project"), table(pyproject, "tool")
    project = Project()
    arguments = _setup_cfg_arguments(files)
    if "setup.py" in files and (not standard or standard.get("dynamic")):
        arguments |= _setup_py_arguments(project, files, config)
    _name_project(project, repository, [standard, table(tool, "poetry"), arguments])
    _read_standard_table(project, standard)
    _read_dynamic_lists(project, files, tool)
    _read_dependency_groups(project, table(pyproject, "dependency-groups"))
    _read_tool_groups(project, files, tool)
    read_poetry(project, table(tool, "poetry"))
    _read_setup_arguments(project, files, arguments)
    _read_requirements_files(project, files, is_packaged=bool(standard or "poetry" in tool or arguments))
    _read_tox(project, files, tool)
    _read_lock_file(project, files)
    project.version_file = _version_file(tool, arguments)
    stated = [source.get("version") for source in (standard, table(tool, "poetry"), arguments)]
    project.version = find_version(repository, files, stated, from_tag=_is_versioned_by_tag(tool, arguments))
    return project


def _name_project(project: Project, repository: Path, sources: list[dict[str, Any]]) -> None:
    names = [source["name"] for source in sources if isinstance(source.get("name"), str)]
    name = [*names, repository.resolve().name][0]
    project.name = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("._-") or "project"


def _read_standard_table(project: Project, standard: dict[str, Any]) -> None:
    project.requires_python = str(standard.get("requires-python", ""))
    project.dependencies += parse_requirements(standard.get("dependencies"), _PYPROJECT)
    for extra, listed in table(standard, "optional-dependencies").items():
        project.extras[canonicalize_name(extra)] += parse_requirements(listed, _PYPROJECT)
    project.entry_points["console_scripts"] |= table(standard, "scripts")
    for group in table(standard, "entry-points"):
        project.entry_points[group] |= table(standard, "entry-points", group)


def _read_dynamic_lists(project: Project, files: Files, tool: dict[str, Any]) -> None:
    dynamic = table(tool, "setuptools", "dynamic")
    for path in entries(table(dynamic, "dependencies").get("file")):
        project.dependencies += read_requirements_file(project, files, path)
    for extra, source in table(dynamic, "optional-dependencies").items():
        for path in entries(table(source).get("file")):
            project.extras[canonicalize_name(extra)] += read_requirements_file(project, files, path)
    for path in entries(table(tool, "hatch", "metadata", "hooks", "requirements_txt").get("files")):
        project.dependencies += read_requirements_file(project, files, path)


def _read_dependency_groups(project: Project, declared: dict[str, Any]) -> None:
    groups = {canonicalize_name(name): entries(listed) for name, listed in declared.items()}

    def expanded(name: str, including: tuple[str, ...]) -> list[Requirement]:
        if name not in groups or name in including:
            raise SetupError(
                f"The dependency group {including[-1]} cannot include {name}. Mend {_PYPROJECT}."
            )
        requirements = []
        for entry in groups[canonicalize_name(name)]:
            if isinstance(entry, dict):
                requirements += expanded(
                    canonicalize_name(entry.get("include-group", "")), (*including, name)
                )
            else:
                requirements += parse_requirements([entry], _PYPROJECT)
        return requirements

    for name in groups:
        project.groups[name] += expanded(name, ())


def _read_tool_groups(project: Project, files: Files, tool: dict[str, Any]) -> None:
    """The lists that uv, PDM and hatch kept before there were dependency groups."""
    lists = [
        ("dev", table(tool, "uv").get("dev-dependencies")),
        *table(tool, "pdm", "dev-dependencies").items(),
    ]
    for name, environment in table(tool, "hatch", "envs").items():
        group = "dev" if name == "default" else name
        for key in ("dependencies", "extra-dependencies"):
            lists.append((group, table(environment).get(key)))
        features = ",".join(map(str, entries(table(environment).get("features"))))
        lists.append((group, [f".[{features}]"] if features else []))
    for name, listed in lists:
        lines = [line for line in entries(listed) if isinstance(line, str) and "{" not in line]
        if lines:
            project.groups[canonicalize_name(name)] += read_requirement_lines(
                project, files, lines, _PYPROJECT
            )


def _setup_cfg_arguments(files: Files) -> dict[str, Any]:
    """setup.cfg, as the arguments of `setup()` that it stands for."""
    sections = ini_of(files, "setup.cfg")
    arguments: dict[str, Any] = table(sections, "metadata") | table(sections, "options")
    if "name" not in arguments and "options" not in sections:
        return {}  # It only holds other tools' settings.
    arguments["extras_require"] = table(sections, "options.extras_require")
    arguments["entry_points"] = table(sections, "options.entry_points")
    return arguments


def _setup_py_arguments(project: Project, files: Files, config: SandboxConfig) -> dict[str, Any]:
    arguments = setup_arguments(files, config)
    if isinstance(arguments, str):
        project.notes.append(f"setup.py did not run ({arguments}), so only the other files were read.")
        return {}
    return arguments


def _read_setup_arguments(project: Project, files: Files, arguments: dict[str, Any]) -> None:
    project.requires_python = project.requires_python or str(arguments.get("python_requires") or "")
    project.dependencies += _setup_list(project, files, arguments.get("install_requires"))
    if arguments.get("tests_require"):
        project.groups["tests"] += _setup_list(project, files, arguments["tests_require"])
    for key, listed in table(arguments, "extras_require").items():
        extra, _, marker = key.partition(":")
        requirements = _setup_list(project, files, listed)
        if marker:
            lines = [f"{each} {'and' if each.marker else ';'} ({marker})" for each in requirements]
            requirements = parse_requirements(lines, "extras_require")
        if extra:
            project.extras[canonicalize_name(extra)] += requirements
        else:
            project.dependencies += requirements
    entry_points = arguments.get("entry_points")
    if isinstance(entry_points, str):
        text = "\n".join(entries(entry_points))
        project.entry_points.update(ini_of({"entry_points": text}, "entry_points"))
    for group, listed in table(entry_points).items():
        for entry in entries(listed):
            name, _, target = str(entry).partition("=")
            project.entry_points[group][name.strip()] = target.strip()


def _setup_list(project: Project, files: Files, listed: object) -> list[Requirement]:
    if isinstance(listed, str) and listed.strip().startswith("file:"):
        listed = [f"-r {path.strip()}" for path in listed.strip().removeprefix("file:").split(",")]
    return read_requirement_lines(project, files, map(str, entries(listed)), "setup.py or setup.cfg")


def _read_requirements_files(project: Project, files: Files, is_packaged: bool) -> None:
    for path in sorted(filter(is_requirements_file, files)):
        # A file may be for something else, such as the docs, so its faults and constraints are its own.
        scratch = Project(name=project.name)
        try:
            project.groups[path] = read_requirements_file(scratch, files, path)
        except SetupError as error:
            if path in _MAIN_REQUIREMENTS and not is_packaged:
                raise
            project.notes.append(f"{path} was left out. {error}")
    main = [path for path in _MAIN_REQUIREMENTS if path in files]
    if main and not is_packaged:
        project.dependencies += read_requirements_file(project, files, main[0])


def _read_tox(project: Project, files: Files, tool: dict[str, Any]) -> None:
    """What tox installs for every run of the tests."""
    environment = (
        table(ini_of(files, "tox.ini"), "testenv")
        or table(toml_of(files, "tox.toml"), "env_run_base")
        or table(tool, "tox", "env_run_base")
    )

    def setting(key: str) -> list[str]:
        lines = [line for line in entries(environment.get(key)) if isinstance(line, str)]
        lines = [line.replace("{toxinidir}/", "") for line in lines]
        return [line for line in lines if not _FOR_TOX_ALONE.match(line)]

    try:
        requirements = read_requirement_lines(project, files, setting("deps"), "tox.ini")
        if setting("extras"):
            requirements += project.with_extras(setting("extras"))
    except SetupError as error:
        project.notes.append(f"tox's settings were left out. {error}")
        return
    for group in ",".join(setting("dependency_groups")).split(","):
        requirements += project.groups.get(canonicalize_name(group.strip()), [])
    if requirements:
        project.groups["tox"] += requirements


def _read_lock_file(project: Project, files: Files) -> None:
    for path in ("pdm.lock", "poetry.lock", "uv.lock"):
        for package in map(table, entries(toml_of(files, path).get("package"))):
            if "name" in package and "version" in package:
                project.locked[canonicalize_name(package["name"])] = str(package["version"])


def _version_file(tool: dict[str, Any], arguments: dict[str, Any]) -> str:
    for settings in (table(tool, "setuptools_scm"), table(arguments, "use_scm_version")):
        for key in ("version_file", "write_to"):
            if key in settings:
                return str(settings[key])
    return str(table(tool, "hatch", "build", "hooks", "vcs").get("version-file", ""))


def _is_versioned_by_tag(tool: dict[str, Any], arguments: dict[str, Any]) -> bool:
    by_hatch = table(tool, "hatch", "version").get("source") == "vcs"
    return by_hatch or "setuptools_scm" in tool or bool(arguments.get("use_scm_version"))

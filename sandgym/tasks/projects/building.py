"""Builds the image in which a project's tests run, and tries it."""

import hashlib
import posixpath
import re
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from sandgym.records import CodingTask, SetupError
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.sandboxes.docker import image
from sandgym.sandboxes.docker.engine import builder, engine
from sandgym.sandboxes.layout import WORKSPACE
from sandgym.tasks.generate.pytest_setup import guess_test_command, missing_settings
from sandgym.tasks.generate.repositories import read_repository, source_files
from sandgym.tasks.leaks import Leak, find_copies
from sandgym.tasks.projects.context import packages_folder, write_context
from sandgym.tasks.projects.files import Files
from sandgym.tasks.projects.layout import own_modules
from sandgym.tasks.projects.metadata import read_project
from sandgym.tasks.projects.needs import DEFAULT_MARKERS, Needs, needs_of
from sandgym.tasks.projects.project import Project, name_of, parse_requirements
from sandgym.tasks.projects.settings import ProjectSettings, image_tag
from sandgym.tasks.projects.target import Target, target_of
from sandgym.tasks.projects.versions import metadata_folder
from sandgym.tasks.projects.wheels import Resolver, Sources

_RECIPE_LABEL = "sandgym.recipe"
_PACKAGES_LABEL = "sandgym.packages"
_COLLECTION_SECONDS = 600.0
_FINDS_ANY = "import sys, pkgutil; sys.exit({m.name for m in pkgutil.iter_modules()}.isdisjoint(sys.argv))"
_COLLECTED = re.compile(r"(\d+)(?:/\d+)? tests? collected")
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_UNCOLLECTED = re.compile(r"^ERROR (\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Choices:
    """What the user adds to a project's own metadata."""

    base: str | None = None
    lists: Sequence[str] = ()
    """More extras, groups or requirements files."""
    requirements: Sequence[str] = ()
    """More requirements. Each replaces the project's own for that package."""
    sources: Sources = field(default_factory=Sources)


@dataclass
class ProjectImage:
    """The image that a project's tasks will run in."""

    project: str
    image: str
    packages: list[str]
    """What was installed. Empty for the default image."""
    tests: int
    """How many tests pytest collects in it."""
    notes: list[str]


class _Trial(NamedTuple):
    tests: int
    uncollected: list[str]
    output: str
    copies: list[Leak]
    is_installed: bool


def build_project_image(
    repository: Path, choices: Choices, progress: image.Progress, *, again: bool = False
) -> ProjectImage:
    """Build a project's image, unless the engine has it or the default one will do.

    Args:
        repository: The project, as a folder or a source distribution.
        choices: What to do otherwise than its metadata says.
        progress: Called with a line at each step.
        again: Whether to build even if the engine has the image, with the versions that are newest now.

    Raises:
        SetupError: A package cannot be installed, or pytest collects no test in the image.
    """
    tree = read_repository(repository)
    if not any(path.endswith(".py") for path in tree.files):
        raise SetupError(f"{repository} holds no Python files. Give the top folder of a Python project.")
    task = CodingTask(id="project", **tree._asdict())
    project = read_project(repository, task.files, SandboxConfig(builder()))
    needs = needs_of(project, task.files)
    tag = image_tag(project, needs)
    if needs.only_pytest and choices == Choices() and not again and not image.inspect(engine(), tag):
        trial = _try_image(task, ProjectSettings(project, None, WORKSPACE))
        # An image of its own has a newer pytest, and no installed copy of the project.
        if trial.tests and not trial.uncollected and not trial.is_installed:
            notes = _notes(project, task.files, trial)
            return ProjectImage(project.name, image.default_tag(), [], trial.tests, notes)
    settings = ProjectSettings(project, tag, WORKSPACE)
    packages = _ensure_image(settings, tag, task.files, choices, progress, again)
    trial = _try_image(task, settings)
    if not trial.tests:
        raise SetupError(
            f"The image {tag} is built, but pytest collects no test of {project.name} in it. It printed:\n"
            f"{trial.output.strip()[-2000:]}\n{_remedy(project, task.files, trial.output)}".strip()
        )
    return ProjectImage(project.name, tag, packages, trial.tests, _notes(project, task.files, trial))


def _ensure_image(
    settings: ProjectSettings, tag: str, files: Files, choices: Choices, progress: image.Progress, again: bool
) -> list[str]:
    """Build the image, unless the engine has one from the same recipe, and give its packages."""
    project, modules, env = settings.project, own_modules(files), settings.env(files)
    base_id = image.ensure(engine(), choices.base, progress)["Id"]
    ingredients = (base_id, choices, sorted(modules), env, metadata_folder(project), project.locked)
    recipe = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    labels = image.labels_of(engine(), tag)
    if labels.get(_RECIPE_LABEL) == recipe and not again:
        return labels[_PACKAGES_LABEL].splitlines()
    base = choices.base or image.default_tag()
    target = target_of(base)
    _check_target(project, target, base)
    with tempfile.TemporaryDirectory(prefix="sandgym-image-") as scratch:
        context = Path(scratch, "context")
        progress(f"Resolving the requirements of {project.name} for Python {target.short_version}.")
        resolver = Resolver(project, target, choices.sources, Path(scratch), project.notes.append)
        packages = resolver.resolve(_chosen_needs(project, files, target, choices))
        progress(f"Installing {len(packages)} packages.")
        resolver.unpack(packages, context / "environment" / packages_folder(target))
        write_context(
            context,
            project,
            modules,
            base=base,
            target=target,
            keeps_base_packages=bool(choices.base),
            env=env,
        )
        labels = {_RECIPE_LABEL: recipe, _PACKAGES_LABEL: "\n".join(packages)}
        image.build_offline(engine(), context, tag, labels)
    return packages


def _check_target(project: Project, target: Target, base: str) -> None:
    try:
        fits = SpecifierSet(project.requires_python).contains(target.version)
    except InvalidSpecifier:
        fits = True  # Old projects wrote such things as `>=3.5.*`.
    if not fits:
        raise SetupError(
            f"{project.name} requires Python {project.requires_python}, and {base} has {target.version}. "
            "Give an image with such a Python, as in --base python:3.13."
        )
    if not target.has_git:
        project.notes.append(f"{base} has no git, so an agent in the terminal cannot run `git diff`.")


def _chosen_needs(project: Project, files: Files, target: Target, choices: Choices) -> Needs:
    needs = needs_of(project, files, DEFAULT_MARKERS | target.markers(), choices.lists)
    added = parse_requirements(list(choices.requirements), "--with")
    for each in added:
        if project.is_itself(each):
            raise SetupError(
                f"--with {each} names the project, whose code must come from the workspace alone."
            )
    replaced = {*map(name_of, added), *map(canonicalize_name, choices.sources.left_out)}
    project.constraints = [each for each in project.constraints if name_of(each) not in replaced]
    required = [each for each in needs.required if name_of(each) not in replaced]
    optional = [each for each in needs.optional if name_of(each) not in replaced]
    if canonicalize_name(project.name) != "pytest":
        required += parse_requirements(["pytest"], "tests")
    return needs._replace(required=[*required, *added], optional=optional)


def _try_image(task: CodingTask, settings: ProjectSettings) -> _Trial:
    """Collect the tests, and search the sandbox for copies of the project's code."""
    command = f"{guess_test_command(task.files)} --collect-only --verbosity=-1 -rE --color=no"
    task = task.model_copy(update={"files": task.files | missing_settings(task.files)})
    with Workspace(settings.apply(task), SandboxConfig(builder(), reuse=False)) as workspace:
        copies = find_copies(workspace, source_files(task.files))
        modules = shlex.join(_module_names(task.files))
        is_installed = not workspace.sandbox.execute(f"python -I -c '{_FINDS_ANY}' {modules}").exit_code
        output = workspace.sandbox.execute(command, _COLLECTION_SECONDS, max_output=4 << 20).output
    tests = int([0, *_COLLECTED.findall(output)][-1])
    return _Trial(tests, _UNCOLLECTED.findall(output), output, copies, is_installed)


def _module_names(files: Files) -> list[str]:
    return sorted(module.removesuffix(".py").replace("/", ".") for module in own_modules(files))


def _notes(project: Project, files: Files, trial: _Trial) -> list[str]:
    notes = list(dict.fromkeys(project.notes))
    if trial.uncollected:
        remedy = _remedy(project, files, trial.output)
        notes.append(f"These tests cannot be loaded: {', '.join(trial.uncollected[:5])}. {remedy}".strip())
    folders = sorted({posixpath.dirname(copy.place) for copy in trial.copies}, key=len)
    if folders:
        notes.append(
            f"The image holds code of {project.name}, in {', '.join(folders[:3])}. "
            "`sandgym tasks check` refuses each task whose fix can be read there."
        )
    return notes


def _remedy(project: Project, files: Files, output: str) -> str:
    """What to do about the modules that pytest could not import."""
    own = _module_names(files)
    remedies = []
    for module in sorted(set(_MISSING_MODULE.findall(output))):
        if any(f"{module}.".startswith(f"{package}.") for package in own):
            remedies.append(
                f"{module} is written or compiled by the build of {project.name}, which is not run."
            )
        else:
            top = module.partition(".")[0]
            remedies.append(f"Add the package that has the module {top} with --with, as in --with {top}.")
    return " ".join(dict.fromkeys(remedies))

"""The image, variables and generated files with which a project's tasks run."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from sandgym.records import CodingTask, SetupError
from sandgym.sandboxes import SandboxConfig
from sandgym.sandboxes.backends import has_image, runs_images
from sandgym.sandboxes.docker.image import PROJECT_IMAGES
from sandgym.sandboxes.layout import Layout
from sandgym.tasks.projects.files import Files, text_of
from sandgym.tasks.projects.layout import own_modules, source_folders
from sandgym.tasks.projects.metadata import read_project
from sandgym.tasks.projects.needs import Needs, needs_of
from sandgym.tasks.projects.project import Project
from sandgym.tasks.projects.versions import metadata_folder, version_module

#: pytest imports these before the workspace joins the import path.
_IMPORTED_BY_PYTEST = frozenset({"_pytest", "attr", "iniconfig", "packaging", "pluggy", "pygments"})
_READS_METADATA = re.compile(r"importlib[._]metadata|from importlib import .*metadata|pkg_resources")


@dataclass(frozen=True)
class ProjectSettings:
    """How a project's tasks run. The methods take one commit's files, since a layout can change."""

    project: Project
    image: str | None
    """`None` if the default sandbox will do."""
    workdir: str

    def env(self, files: Files) -> dict[str, str]:
        """The variables with which every program imports the project from the workspace."""
        folders = [f"{self.workdir}/{folder}" for folder in source_folders(files)]
        if not folders and (self.image or own_modules(files) & _IMPORTED_BY_PYTEST):
            folders = [self.workdir]
        if not folders:
            return {}
        return {"PYTHONPATH": ":".join(folders)}

    def generated_files(self, files: Files) -> dict[str, str]:
        """What an editable install would have written into the workspace."""
        generated = {}
        package = posixpath.dirname(self.project.version_file)
        if self.project.version_file.endswith(".py") and any(path.startswith(package) for path in files):
            generated[self.project.version_file] = version_module(self.project)
        if not self._is_built and self._needs_metadata(files):
            for path, text in metadata_folder(self.project).items():
                generated[posixpath.join(*source_folders(files)[:1], path)] = text
        return {path: text for path, text in generated.items() if path not in files}

    def apply(self, task: CodingTask) -> CodingTask:
        """`task`, with the image, the variables and the generated files."""
        update = {
            "image": self.image,
            "env": self.env(task.files) | task.env,
            "files": task.files | self.generated_files(task.files),
        }
        return task.model_copy(update=update)

    @property
    def _is_built(self) -> bool:
        return (self.image or "").startswith(f"{PROJECT_IMAGES}:")

    def _needs_metadata(self, files: Files) -> bool:
        if self.project.entry_points.get("pytest11"):
            return True
        modules = [path for path in files if path.endswith(".py") and not path.startswith("doc")]
        return any(_READS_METADATA.search(text_of(files, path)) for path in modules)


def project_settings(
    repository: Path, files: Files, config: SandboxConfig, image: str | None = None
) -> ProjectSettings:
    """The settings for a project's tasks, with the image that `sandgym image build --for` made, if any.

    Args:
        repository: The project's folder or archive.
        files: Its files, as `read_repository` gives them.
        config: The sandbox that the tasks are made in.
        image: An image of the user's own, to take instead.

    Raises:
        SetupError: The project's metadata cannot be read, or it needs an image that has not been built.
    """
    project = read_project(repository, files, config)
    image = image or config.image or _built_image(repository, project, needs_of(project, files), config)
    return ProjectSettings(project, image, Layout(config).workdir)


def image_tag(project: Project, needs: Needs) -> str:
    """The name of a project's image. Any clone with the same requirements gives the same, on any machine."""
    return f"{PROJECT_IMAGES}:{canonicalize_name(project.name)[:100]}-{needs.digest()}"


def _built_image(repository: Path, project: Project, needs: Needs, config: SandboxConfig) -> str | None:
    tag = image_tag(project, needs)
    if has_image(config.backend, tag):
        return tag
    if not needs.essential:
        return None
    lacking = f"The tests of {project.name} need {', '.join(needs.essential)}"
    command = f"sandgym image build --for {shlex.quote(str(repository))}"
    if runs_images(config.backend):
        raise SetupError(f"{lacking}, and no image has been built for these requirements. Run: {command}")
    raise SetupError(
        f"{lacking}, so they need an image, which takes Docker or Podman to build. Install one, "
        f"and run: {command}"
    )

"""Writes the folder from which Docker builds a project's image."""

import json
import re
import shutil
import stat
import sys
from collections.abc import Mapping
from pathlib import Path

from sandgym.sandboxes.layout import BYTECODE_LOADER, BYTECODE_LOADER_LINE
from sandgym.tasks.projects.project import Project
from sandgym.tasks.projects.target import Target
from sandgym.tasks.projects.versions import metadata_folder

ENVIRONMENT = "/opt/project"
_PYTHON = f"{ENVIRONMENT}/bin/python"
#: In the workspace, what Hypothesis saves on each run would count as the agent's changes.
_VARIABLES = {"HYPOTHESIS_STORAGE_DIRECTORY": "/tmp/hypothesis"}
_ENTRY_POINT = re.compile(r"\s*([\w.]+)\s*:\s*([\w.]+)")


def packages_folder(target: Target) -> str:
    """The environment's site-packages, from the environment's own folder."""
    return f"lib/python{target.short_version}/site-packages"


def write_context(
    folder: Path,
    project: Project,
    modules: set[str],
    *,
    base: str,
    target: Target,
    keeps_base_packages: bool,
    env: Mapping[str, str],
) -> None:
    """Complete `folder`, whose `environment` already holds the unpacked wheels.

    Args:
        folder: The build context.
        project: The project, of which only the name, version and entry points go into the image.
        modules: The project's modules, of which every installed copy is removed.
        base: The image to build on.
        target: That image's Python.
        keeps_base_packages: Whether the packages of `base` can still be imported.
        env: The image's variables.
    """
    environment, packages = folder / "environment", f"{ENVIRONMENT}/{packages_folder(target)}"
    lay_out_environment(environment, target, ENVIRONMENT)
    files = {f"{packages}/{path}": text for path, text in metadata_folder(project).items()}
    files |= _console_scripts(project)
    files[f"{packages}/{BYTECODE_LOADER}"] = BYTECODE_LOADER_LINE
    if keeps_base_packages:
        lines = [f"import site; site.addsitedir({path!r})\n" for path in target.site_folders]
        files[f"{packages}/base-image.pth"] = "".join(lines)
    settings = {
        "environment": ENVIRONMENT,
        "packages": packages,
        "base_folders": target.site_folders,
        "name": project.name,
        "modules": sorted(modules),
        "files": files,
    }
    (environment / "finish.json").write_text(json.dumps(settings))
    shutil.copy(Path(__file__).with_name("finish_image.py"), environment / "finish.py")
    finish = [target.executable, "-I", f"{ENVIRONMENT}/finish.py", f"{ENVIRONMENT}/finish.json"]
    steps = [f"FROM {base}", "USER 0", f"COPY environment {ENVIRONMENT}", f"RUN {json.dumps(finish)}"]
    variables = [f"PATH={ENVIRONMENT}/bin:$PATH"]
    for name, value in (_VARIABLES | dict(env)).items():
        literal = json.dumps(value, ensure_ascii=False).replace("$", "\\$")
        variables.append(f"{name}={literal}")
    steps.append(f"ENV {' '.join(variables)}")
    (folder / "Dockerfile").write_text("\n".join(steps), "utf-8")


def lay_out_environment(environment: Path, target: Target, place: str) -> None:
    """Make a folder of unpacked wheels fit to be the virtual environment at `place` in an image."""
    _move_scripts(environment / packages_folder(target) / "bin", environment / "bin", f"{place}/bin/python")
    _open_to_all(environment)


def _move_scripts(unpacked: Path, destination: Path, python: str) -> None:
    """Put the wheels' commands on the path, and have them start the image's Python instead of the host's."""
    if not unpacked.is_dir():
        return
    unpacked.rename(destination)
    for script in destination.iterdir():
        if script.is_file() and script.read_bytes().startswith(b"#!"):
            script.write_bytes(script.read_bytes().replace(sys.executable.encode(), python.encode()))


def _open_to_all(environment: Path) -> None:
    """The agent must be able to read the files, whatever the user's umask."""
    for path in (environment, *environment.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)


def _console_scripts(project: Project) -> dict[str, str]:
    """The project's own commands. They import it from the workspace."""
    scripts = {}
    for name, entry_point in project.entry_points.get("console_scripts", {}).items():
        found = _ENTRY_POINT.match(str(entry_point))
        if found and "/" not in name:
            module, function = found.groups()
            scripts[f"{ENVIRONMENT}/bin/{name}"] = (
                f"#!{_PYTHON}\nimport sys\nfrom {module} import {function.partition('.')[0]}\n"
                f"sys.exit({function}())\n"
            )
    return scripts

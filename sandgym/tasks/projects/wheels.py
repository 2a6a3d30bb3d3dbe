"""Resolves and unpacks wheels on the host, for an image's Python and platform. No package's code runs."""

import configparser
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from sandgym.records import SetupError
from sandgym.tasks.projects.needs import Needs
from sandgym.tasks.projects.project import Project, name_of
from sandgym.tasks.projects.target import Target

#: pip's settings for where packages come from, and uv's variables for the same.
_PIP_SETTINGS = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "cert": "SSL_CERT_FILE",
}
_UNSATISFIABLE = "No solution found"
_NO_WHEEL = re.compile(r"no usable wheels|no wheels with|[Bb]uilding .* is disabled")
_LACKS_WHEEL = re.compile(r"Wheels are required for `([^`]+)`")
_PASSWORD = re.compile(r"://[^/\s@]+@")


@dataclass(frozen=True)
class Sources:
    """Which packages may be taken, and from where."""

    left_out: Sequence[str] = ()
    from_source: Sequence[str] = ()
    find_links: Sequence[str] = ()
    as_of: str | None = None


class Resolver:
    """Runs uv in `folder`, where none of the project's own settings for it apply."""

    def __init__(
        self, project: Project, target: Target, sources: Sources, folder: Path, note: Callable[[str], None]
    ) -> None:
        self._project = project
        self._target = target
        self._sources = sources
        self._folder = folder
        self._note = note

    def resolve(self, needs: Needs) -> list[str]:
        """Every package to install, pinned. The project is not among them, whatever depends on it."""
        required = needs.required
        if self._compile(required):
            required = [self._with_a_wheel(each) for each in required]
            problem = self._compile(required)
            if problem:
                raise SetupError(
                    f"The requirements of {self._project.name} conflict.\n{problem}\n"
                    "Replace one of them with --with 'NAME==VERSION', or leave it out with --without NAME."
                )
        if needs.optional and self._compile([*required, *needs.optional]):
            for each in needs.optional:
                if self._compile([*required, each]):
                    self._note(
                        f"{each} has no wheel that fits, and is left out. Tests that need it will not run."
                    )
                else:
                    required = [*required, each]
            self._compile(required)
        return (self._folder / "pins.txt").read_text().splitlines()

    def unpack(self, pins: list[str], destination: Path) -> None:
        """Download the packages, and lay them out in `destination` as in a site-packages folder."""
        self._write("pins.txt", pins)
        options = ["--no-deps", "--link-mode=copy", f"--target={destination}"]
        problem = self._uv("install", "--requirements=pins.txt", *options)
        if problem:
            raise SetupError(
                f"A package could not be installed.\n{problem}\n"
                "Give a wheel of it with --find-links FOLDER, or leave it out with --without NAME."
            )

    def _with_a_wheel(self, requirement: Requirement) -> Requirement:
        """`requirement`, if it can be met by itself. A test tool's old pin gives way if that has no wheel."""
        problem = self._compile([requirement])
        if not problem:
            return requirement
        is_dependency = requirement in self._project.dependencies
        if _NO_WHEEL.search(problem) and not is_dependency and not requirement.url:
            unpinned = Requirement(requirement.name)
            unpinned.extras = requirement.extras
            if not self._compile([unpinned]):
                self._note(f"{requirement} has no wheel for the image, so another version is taken.")
                return unpinned
        name = [*_LACKS_WHEEL.findall(problem), name_of(requirement)][0]
        remedy = f"Choose another version with --with '{name}==VERSION'"
        if _NO_WHEEL.search(problem):
            remedy = f"Build it on this machine, which runs its code, with --from-source {name}"
        raise SetupError(
            f"{requirement} cannot be installed for Python {self._target.short_version} on "
            f"{self._target.platform}.\n{problem}\n{remedy}, give a wheel of it with --find-links FOLDER, "
            f"or leave it out with --without {name}."
        )

    def _compile(self, requirements: Sequence[Requirement]) -> str:
        """Write the versions that meet `requirements` to pins.txt. If there are none, give uv's reason."""
        self._write("wanted.txt", requirements)
        self._write("constraints.txt", self._project.constraints)
        self._write("excluded.txt", [self._project.name, *self._sources.left_out])
        # uv keeps the versions in its output file where it can, so the lock file is a preference.
        self._write("pins.txt", [f"{name}=={version}" for name, version in self._project.locked.items()])
        files = ["--constraints=constraints.txt", "--excludes=excluded.txt", "--output-file=pins.txt"]
        problem = self._uv("compile", "wanted.txt", *files, "--no-header", "--no-annotate")
        if problem and _UNSATISFIABLE not in problem and not _NO_WHEEL.search(problem):
            raise SetupError(
                f"The packages could not be looked up.\n{problem}\nCheck that this machine reaches its "
                "package index (PIP_INDEX_URL or UV_DEFAULT_INDEX), or leave one out with --without NAME."
            )
        return problem

    def _write(self, name: str, lines: Sequence[object]) -> None:
        (self._folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")

    def _uv(self, *arguments: str) -> str:
        """Run `uv pip`, and give its error if it fails."""
        command = [find_uv_bin(), "pip", *arguments, "--quiet", "--color=never", "--no-python-downloads"]
        command += [f"--python={sys.executable}", "--only-binary=:all:"]
        command += [f"--python-version={self._target.version}", f"--python-platform={self._target.platform}"]
        command += [f"--no-binary={canonicalize_name(name)}" for name in self._sources.from_source]
        command += [f"--find-links={place}" for place in self._sources.find_links]
        if self._sources.as_of:
            command.append(f"--exclude-newer={self._sources.as_of}")
        variables = _pip_settings() | dict(os.environ)
        result = subprocess.run(command, cwd=self._folder, env=variables, capture_output=True, check=False)
        if not result.returncode:
            return ""
        message = result.stderr.decode(errors="replace").strip()[-3000:]
        return _PASSWORD.sub("://", message) or f"uv exited with {result.returncode}."


def _pip_settings() -> dict[str, str]:
    """The mirror that pip is set to use on this machine, which uv would not look for."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    for_user = [Path.home() / ".pip", platformdirs.user_config_path("pip")]
    files = [str(folder / "pip.conf") for folder in (Path("/etc"), *for_user)]
    try:
        parser.read([*files, os.environ.get("PIP_CONFIG_FILE", "")], "utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise SetupError(f"pip's settings, which name the package index, cannot be read: {error}") from None
    variables = {}
    for setting, variable in _PIP_SETTINGS.items():
        value = os.environ.get(f"PIP_{setting.upper().replace('-', '_')}")
        value = value or parser.get("global", setting, fallback="")
        if value:
            variables[variable] = " ".join(value.splitlines()).strip()
    return variables

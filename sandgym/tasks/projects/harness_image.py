"""Builds a copy of an image that also holds a harness's packages, in a virtual environment of their own."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sandgym.records import SetupError
from sandgym.sandboxes.docker import image
from sandgym.sandboxes.docker.engine import engine
from sandgym.sandboxes.layout import HARNESS_ENVIRONMENT
from sandgym.sandboxes.locks import build_lock
from sandgym.tasks.projects.context import lay_out_environment, packages_folder
from sandgym.tasks.projects.needs import Needs
from sandgym.tasks.projects.project import Project, name_of, parse_requirements
from sandgym.tasks.projects.target import target_of
from sandgym.tasks.projects.wheels import Resolver, Sources

_PACKAGES_LABEL = "sandgym.harness.packages"
#: What a package requires only for commands that no episode runs. This one doubles the image's growth.
_NOT_NEEDED = {"mini-swe-agent": ["datasets"]}
#: The image is read-only in a sandbox, so without `compileall` every episode would compile what it imports.
_FINISH = (
    "import compileall, sys, venv; venv.create(sys.argv[1], symlinks=True); "
    "compileall.compile_dir(sys.argv[1], quiet=2, workers=0)"
)


class HarnessImage(NamedTuple):
    tag: str
    packages: list[str]
    """What was installed, pinned."""


def ensure_harness_image(
    packages: Sequence[str],
    base: str | None,
    progress: image.Progress = image.print_progress,
    *,
    sources: Sources | None = None,
    again: bool = False,
) -> HarnessImage:
    """The image that is `base` with `packages`. It is built if the engine lacks it.

    Args:
        packages: The harness's requirements.
        base: The image that the task would run in, or `None` for the default one.
        progress: Called with a line at each step of a build.
        sources: Which packages may be taken, and from where.
        again: Whether to build even if the engine has the image, with the versions that are newest now.
    """
    base_id = image.ensure(engine(), base, progress)["Id"]
    name = hashlib.sha256(repr((base_id, sorted(packages))).encode()).hexdigest()[:16]
    tag = f"sandgym-harness:{name}"
    labels = {} if again else image.labels_of(engine(), tag)
    if not labels:
        with build_lock(f"image-{name}"):
            if again or not image.inspect(engine(), tag):  # Another process may have made it meanwhile.
                _build(tag, packages, base or image.default_tag(), sources or Sources(), progress)
        labels = image.labels_of(engine(), tag)
    return HarnessImage(tag, labels[_PACKAGES_LABEL].splitlines())


def _build(tag: str, packages: Sequence[str], base: str, sources: Sources, progress: image.Progress) -> None:
    required = parse_requirements(list(packages), "the harness's packages")
    left_out = list(sources.left_out)
    if len(required) == 1:
        left_out += _NOT_NEEDED.get(name_of(required[0]), ())
    sources = Sources(left_out, sources.from_source, sources.find_links, sources.as_of)
    target = target_of(base)
    progress(f"Installing {', '.join(packages)} in a copy of {base}. This happens once.")
    with tempfile.TemporaryDirectory(prefix="sandgym-image-") as scratch:
        context = Path(scratch, "context")
        project = Project(name="sandgym-harness", dependencies=required)
        resolver = Resolver(project, target, sources, Path(scratch), progress)
        try:
            pins = resolver.resolve(Needs(required, [], []))
        except SetupError as error:
            raise SetupError(f"The harness's packages cannot go into {base}. {error}") from error
        resolver.unpack(pins, context / "environment" / packages_folder(target))
        lay_out_environment(context / "environment", target, HARNESS_ENVIRONMENT)
        finish = json.dumps([target.executable, "-I", "-c", _FINISH, HARNESS_ENVIRONMENT])
        steps = [f"FROM {base}", "USER 0", f"COPY environment {HARNESS_ENVIRONMENT}", f"RUN {finish}"]
        (context / "Dockerfile").write_text("\n".join(steps), "utf-8")
        image.build_offline(engine(), context, tag, {_PACKAGES_LABEL: "\n".join(pins)})

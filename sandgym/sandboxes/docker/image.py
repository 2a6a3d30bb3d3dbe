"""Finds the image that a sandbox runs, and builds the default one on first use."""

import collections
import contextlib
import functools
import hashlib
import io
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from docker.errors import NotFound

from sandgym.records import SetupError, Tree
from sandgym.sandboxes.docker import archives
from sandgym.sandboxes.docker.engine import ENGINE_ERRORS, Engine, explain
from sandgym.sandboxes.docker.engine import engine as building_engine
from sandgym.sandboxes.locks import build_lock

Progress = Callable[[str], None]

#: The repository of the images that `sandgym image build --for` makes.
PROJECT_IMAGES = "sandgym-project"
#: How the names of images start that sandgym builds, and that no registry has.
OWN_IMAGES = ("sandgym:", f"{PROJECT_IMAGES}:", "sandgym-task:", "sandgym-harness:")

_RECIPE_FILES = ("Dockerfile", "configure.sh", "packages.txt")
_DEBIAN_RELEASE = "bookworm"


def recipe() -> Path:
    """The folder with the Dockerfile: inside the package in a wheel, beside it in a checkout."""
    packaged = Path(__file__).with_name("recipe")
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "docker"


@functools.cache
def default_tag() -> str:
    """The default image's name, which changes whenever its recipe does."""
    content = b"\0".join((recipe() / name).read_bytes() for name in _RECIPE_FILES)
    return f"sandgym:{hashlib.sha256(content).hexdigest()[:12]}"


def inspect(engine: Engine, name: str) -> dict[str, Any] | None:
    """What the engine knows of an image, or `None` if it lacks it."""
    try:
        found: dict[str, Any] = engine.api.inspect_image(name)  # type: ignore[no-untyped-call]
    except NotFound:
        return None
    except ENGINE_ERRORS as error:
        raise SetupError(f"The engine cannot look up the image {name!r}: {error}") from error
    return found


def variables(found: dict[str, Any]) -> dict[str, str]:
    """The `ENV` of an inspected image."""
    image_config = found.get("Config") or {}
    parts = [entry.partition("=") for entry in image_config.get("Env") or ()]
    return {name: value for name, _, value in parts}


def print_progress(line: str) -> None:
    """Show a step of a build or a pull on stderr."""
    print(f"sandgym: {line}", file=sys.stderr, flush=True)


def ensure(
    engine: Engine, name: str | None, progress: Progress = print_progress, *, again: bool = False
) -> dict[str, Any]:
    """Inspect an image, after loading it, pulling it or building the default one, if it is missing."""
    tag = name or default_tag()
    found = None if again else inspect(engine, tag)
    if found:
        return found
    with build_lock(f"image-{hashlib.sha256(tag.encode()).hexdigest()[:12]}"):
        # Another process may have made it meanwhile.
        if again or not (inspect(engine, tag) or _load(engine, tag, progress)):
            if tag == default_tag():
                _build(engine, tag, progress)
            else:
                _pull(engine, tag, progress)
    found = inspect(engine, tag)
    if not found:
        raise SetupError(f"The image {tag} was gone as soon as it was made. Try again.")
    return found


def holder(name: str) -> Engine | None:
    """The engine that builds this machine's images, if there is one and it has this image."""
    with contextlib.suppress(SetupError):
        if inspect(building_engine(), name):
            return building_engine()
    return None


def context_tag(files: Tree) -> str:
    """The name of the image that a task's own Dockerfile gives. It is the same on every machine."""
    return f"sandgym-task:{hashlib.sha256(_as_tar(files)).hexdigest()[:16]}"


def build_context(engine: Engine, files: Tree, progress: Progress = print_progress) -> str:
    """The tag of the image that a task's own Dockerfile gives. It is built if the engine lacks it."""
    tag = context_tag(files)
    with build_lock(f"image-{tag.partition(':')[2]}"):
        if not (inspect(engine, tag) or _load(engine, tag, progress)):
            progress(f"Building the task's image {tag}.")
            problem = _build_task_image(engine, _as_tar(files), tag, progress)
            if problem:
                raise SetupError(f"The task's Dockerfile did not build: {problem}")
    return tag


def labels_of(engine: Engine, name: str) -> dict[str, str]:
    """An image's labels. Empty if the engine lacks it."""
    found = inspect(engine, name) or {}
    return (found.get("Config") or {}).get("Labels") or {}


def build_offline(engine: Engine, folder: Path, tag: str, labels: dict[str, str]) -> None:
    """Build the Dockerfile in `folder` with no network. The tag's last image goes, if nothing uses it."""
    replaced = inspect(engine, tag)
    printed: collections.deque[str] = collections.deque(maxlen=10)

    def events() -> Iterator[dict[str, Any]]:
        options: dict[str, Any] = {"network_mode": "none", "use_config_proxy": False, "nocache": True}
        for event in engine.api.build(str(folder), tag, labels=labels, forcerm=True, decode=True, **options):
            printed.append(event.get("stream", ""))
            yield event

    problem = _follow(events, progress=lambda _: None)
    if problem:
        raise SetupError(f"The image {tag} did not build: {problem}\n{''.join(printed)}".strip())
    if replaced:
        with contextlib.suppress(*ENGINE_ERRORS):
            if not engine.api.inspect_image(replaced["Id"])["RepoTags"]:  # type: ignore[no-untyped-call]
                engine.api.remove_image(replaced["Id"])


def _build_task_image(engine: Engine, context: bytes, tag: str, progress: Progress) -> str | None:
    """Build an image, and return the error if there is one. Only BuildKit knows heredocs and `--chmod`."""
    if engine.name == "docker" and _has_buildx():
        command = ["docker", "buildx", "build", "--load", "--progress=plain", "--tag", tag, "-"]
        built = subprocess.run(command, input=context, capture_output=True, check=False)
        if built.returncode:
            return built.stderr.decode(errors="replace").strip()[-2000:] or "buildx failed"
        return None
    build = functools.partial(engine.api.build, fileobj=io.BytesIO(context), custom_context=True, tag=tag)
    problem = _follow(lambda: build(forcerm=True, rm=True, decode=True), progress)
    if problem and engine.name == "docker":
        return f"{problem}. Newer Dockerfile syntax needs `docker buildx`, which is not installed."
    return problem


def _has_buildx() -> bool:
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "buildx", "version"], capture_output=True, check=False).returncode == 0


def _as_tar(files: Tree) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, file in sorted(files.items()):
            entry = tarfile.TarInfo(path)
            entry.size = len(file.data)
            entry.mode = 0o755 if file.mode == "executable" else 0o644
            archive.addfile(entry, io.BytesIO(file.data))
    return buffer.getvalue()


def _load(engine: Engine, tag: str, progress: Progress) -> bool:
    """Give the engine an image that a saved archive or the machine's other engine has, if either does."""
    with contextlib.ExitStack() as cleanup:
        archive = archives.saved(tag)
        if not archive:
            other = holder(tag)
            if not other:
                return False
            archive = archives.save(other, tag, Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        progress(f"Loading the image {tag} into {engine.name.capitalize()}.")
        file = cleanup.enter_context(archive.open("rb"))
        problem = _follow(lambda: engine.api.load_image(file), progress)  # type: ignore[no-untyped-call]
    if problem or not inspect(engine, tag):
        cause = problem or "the archive holds an image of another name"
        raise SetupError(f"The image {tag} did not load from {archive}: {cause}.")
    return True


def _pull(engine: Engine, tag: str, progress: Progress) -> None:
    if tag.startswith(f"{PROJECT_IMAGES}:"):
        raise SetupError(
            f"The engine has no image {tag}. Load it from the machine that built it, or with the project "
            "as it was then, run: sandgym image build --for REPOSITORY"
        )
    progress(f"Pulling the image {tag}.")
    problem = _follow(lambda: engine.api.pull(tag, stream=True, decode=True), progress)
    if problem:
        raise SetupError(
            f"The engine has no image {tag!r} and cannot pull it: {problem}. Build or load it first."
        )


def _build(engine: Engine, tag: str, progress: Progress) -> None:
    progress(f"Building the sandbox image {tag}. This happens once, and takes about a minute.")
    started = time.monotonic()
    build = functools.partial(engine.api.build, str(recipe()), tag=tag, forcerm=True, rm=True, decode=True)
    problem = _follow(build, progress)
    if problem:
        progress(f"The Dockerfile did not build ({problem}). Bootstrapping from Debian's packages.")
        _bootstrap(engine, tag, progress, problem)
    progress(f"Built {tag} in {time.monotonic() - started:.0f} s.")


def _follow(start: Callable[[], Iterable[dict[str, Any]]], progress: Progress) -> str | None:
    """Show the main lines of a build or a pull, and return its error if it has one."""
    try:
        for event in start():
            if "error" in event:
                return str(event["error"]).strip()
            line = str(event.get("stream") or event.get("status") or "").strip()
            if line.startswith(("Step ", "Fetched ", "Pull complete")):
                progress(line[:100])
    except ENGINE_ERRORS as error:
        return explain(error)
    return None


def _bootstrap(engine: Engine, tag: str, progress: Progress, why: str) -> None:
    if not shutil.which("mmdebstrap"):
        raise SetupError(
            f"The sandbox image cannot be built from its Dockerfile ({why}), and the tool that builds it "
            "without a registry is missing. Run: sudo apt-get install -y mmdebstrap debian-archive-keyring"
        )
    with tempfile.TemporaryFile() as archive:
        last_lines: collections.deque[str] = collections.deque(maxlen=8)
        with subprocess.Popen(
            _bootstrap_command(),
            stdin=subprocess.DEVNULL,
            stdout=archive,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stderr or ():
                last_lines.append(line)
                if line.startswith("I: ") and line.endswith("...\n"):
                    progress(line[3:].strip())
        if process.returncode:
            raise SetupError(
                f"The sandbox image could not be built from its Dockerfile ({why}), nor by mmdebstrap:\n"
                f"{''.join(last_lines)}"
                "Check that this machine reaches a Docker registry or Debian's packages."
            )
        archive.seek(0)
        progress("importing the image...")
        repository, _, version = tag.partition(":")
        engine.api.import_image_from_data(archive, repository=repository, tag=version)


def _bootstrap_command() -> list[str]:
    """The command that writes the default image's files to stdout, as a tar archive."""
    packages = ",".join((recipe() / "packages.txt").read_text().split())
    configure = shlex.quote((recipe() / "configure.sh").read_text())
    command = ["mmdebstrap", "--variant=apt", f"--include={packages}"]
    for folder in ("doc", "info", "locale", "man"):
        command.append(f"--dpkgopt=path-exclude=/usr/share/{folder}/*")
    command += ["--dpkgopt=force-unsafe-io", f'--customize-hook=echo {configure} | chroot "$1" sh']
    return [*command, _DEBIAN_RELEASE, "-"]

"""Reads Harbor task folders, the format of Terminal-Bench 2. What cannot be honoured is refused by name."""

import base64
import itertools
import logging
import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandgym.reading import read_text
from sandgym.records import CodingTask, SetupError
from sandgym.records.coding import Artifact, Stage, Verifier
from sandgym.records.files import as_bytes
from sandgym.tasks.formats import harbor_settings as toml
from sandgym.tasks.formats import harbor_steps
from sandgym.tasks.formats.harbor_settings import Settings, get
from sandgym.tasks.formats.harbor_steps import Step
from sandgym.tasks.trees import FolderTree, read_tree

_MAX_TEXT = 10_000_000
_HARBOR_SETTINGS = re.compile(
    r"^\s*(schema_version\s*=|\[+(verifier|environment|agent|steps)[].])", re.MULTILINE
)
_OWN_PROMPT = re.compile(r"^prompt\s*=", re.MULTILINE)
#: Comments at the top of an instruction that mark it as benchmark data.
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--|#)[^\n]*canary[^\n]*\n\s*)+", re.IGNORECASE)
#: A command, outside a comment, that fetches something.
_DOWNLOAD = re.compile(
    r"^[^#\n]*?\b(?P<command>uvx|npx|uv (?:add|sync|run --with)|git clone|npm ci|go (?:get|mod download)"
    r"|(?:apt|apt-get|apk|dnf|yum|pip3?|conda|npm|pnpm|yarn|cargo|gem)(?: -\S+)* (?:install|update|add)"
    r"|(?:curl|wget)(?=[^\n]*https?://(?!localhost|127\.|0\.0\.0\.0)))\b",
    re.MULTILINE,
)
#: Harbor hands this folder to a separate verifier, whatever else the task names.
_ARTIFACTS_FOLDER = "/logs/artifacts"
_FROM_FIRST_STAGE = ("prompt", "setup", "grade_command", "verifier_files", "test_timeout", "solve_command")
_log = logging.getLogger("sandgym")


def is_harbor(path: str | Path) -> bool:
    """Whether `path` is a Harbor task folder, and not one of sandgym's own."""
    folder = Path(path)
    if not (folder / "task.toml").is_file() or (folder / "workspace").is_dir():
        return False
    if (folder / "instruction.md").is_file():
        return True
    text = read_text(folder / "task.toml", _MAX_TEXT)
    return bool(_HARBOR_SETTINGS.search(text)) and not _OWN_PROMPT.search(text)


def read_harbor(path: str | Path) -> CodingTask:
    """The task in a Harbor folder. Its image is pulled or built when it is first played."""
    folder = Path(os.path.abspath(path))
    try:
        settings = tomllib.loads(read_text(folder / "task.toml", _MAX_TEXT))
        steps = harbor_steps.read_steps(folder, settings)
        for step in steps:
            refused = list(toml.unsupported(folder, step.settings))
            if refused:
                raise ValueError(f"sandgym does not support {', '.join(refused)}")
        task = _task(folder, settings, steps)
        for difference in [*_differences(task, folder, settings), *harbor_steps.differences(steps)]:
            _log.warning("The Harbor task %s %s", task.id, difference)
        return task
    except SetupError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise SetupError(f"The Harbor task {folder} cannot be used: {error}.") from None


def _differences(task: CodingTask, folder: Path, settings: Settings) -> Iterator[str]:
    """What the task would get from Harbor, and gets here only if the user sees to it."""
    downloads = _downloads(task)
    asks_for_network = get(settings, "verifier.network_mode") == "public"
    if (downloads or asks_for_network) and not task.offline_tests:
        yield (
            f"has a verifier that needs the network ({downloads or 'verifier.network_mode'}). It gets it "
            "only with sandbox={'verifier_network': True}, and without it cannot tell right work from wrong."
        )
    seconds = get(settings, "agent.timeout_sec")
    if seconds:
        yield f"has agent.timeout_sec = {seconds}, which holds only if you pass it as max_seconds."


def _downloads(task: CodingTask) -> str | None:
    """The first command in the verifier's shell scripts that fetches something, and its file."""
    files = list(task.verifier_files.items())
    for stage in task.stages:
        files += stage.verifier_files.items()
    if task.verifier:
        files += task.verifier.image_files.items()
    for path, content in files:
        if path.endswith(".sh") and isinstance(content, str):
            found = _DOWNLOAD.search(content.replace("\\\n", " "))
            if found:
                return f"`{found['command']}` in tests/{path}"
    return None


def _with_variables(settings: Settings, table: str, script: str) -> str:
    pairs = [f"{name}={value}" for name, value in toml.variables(settings, table).items()]
    # A shell also runs a script that has no `#!` line.
    return shlex.join(["env", *pairs, "bash", "-c", script])


def _solve_command(folder: Path, settings: Settings) -> str | None:
    files = read_tree(folder / "solution").files
    if "solve.sh" not in files:
        return None
    lines = []
    for path, content in files.items():
        target, data = f"/solution/{path}", base64.b64encode(as_bytes(content)).decode()
        lines.append(f"mkdir -p {shlex.quote(posixpath.dirname(target))}")
        lines.append(f"printf %s '{data}' | base64 -d > {shlex.quote(target)}")
    lines.append("chmod -R +x /solution")
    lines.append(_with_variables(settings, "solution", "/solution/solve.sh"))
    return "\n".join(lines)


def _dockerfile(context: Path) -> str:
    file = context / "Dockerfile"
    return read_text(file, _MAX_TEXT) if file.is_file() else ""


def _machine(settings: Settings, table: str, image: str | None, context: Path) -> dict[str, Any]:
    """The fields that say where something runs: in `image`, or else in what `context` builds."""
    tree = read_tree(context)
    if not image and "Dockerfile" not in tree.files:
        raise ValueError(f"it has neither {context.name}/Dockerfile nor {table}.docker_image")
    if not image and tree.symlinks:
        raise ValueError(f"its build context holds a symlink, {min(tree.symlinks)}")
    return {
        "image": image,
        "image_files": {} if image else tree.files,
        "executables": tree.executables,
        "workdir": toml.workdir(settings, table, _dockerfile(context)),
        "env": toml.variables(settings, table),
        "memory_mb": toml.memory_mb(settings, table),
        "cpus": get(settings, f"{table}.cpus"),
    }


def _artifacts(settings: Settings, workdir: str) -> list[Artifact]:
    artifacts = [Artifact(source=_ARTIFACTS_FOLDER)]
    listed = list(settings.get("artifacts") or [])
    for step in settings.get("steps") or []:
        listed += step.get("artifacts") or []
    for given in listed:
        entry = given if isinstance(given, dict) else {"source": given}
        if "source" not in entry:
            raise ValueError("an entry of artifacts has no source")
        if entry.get("service") not in (None, "main"):
            raise ValueError(f"sandgym does not support artifacts of other services ({entry['service']})")
        source = posixpath.normpath(posixpath.join(workdir, entry["source"]))
        artifacts.append(Artifact(source=source, exclude=entry.get("exclude", [])))
    return artifacts


def _verifier(folder: Path, settings: Settings, agent_workdir: str) -> Verifier:
    """A verifier's own image holds the tests. With none, it gets a new container of the agent's image."""
    table = "environment" if get(settings, "verifier.environment") is None else "verifier.environment"
    image = get(settings, "verifier.environment.docker_image")
    if image or (folder / "tests/Dockerfile").is_file():
        machine = _machine(settings, table, image, folder / "tests")
    else:
        machine = _machine(settings, table, get(settings, "environment.docker_image"), folder / "environment")
        machine |= {"image": None, "image_files": {}, "executables": []}
    return Verifier(artifacts=_artifacts(settings, agent_workdir), **machine)


def _stage(folder: Path, step: Step, verifier: Verifier | None) -> Stage:
    """What a step asks for, and how it is verified. Its tests are laid over the task's."""
    where = "it" if step.folder == folder else f"the step {step.folder.name}"
    if not (step.folder / "instruction.md").is_file():
        raise ValueError(f"{where} has no instruction.md")
    tests = {}
    if verifier is None or not verifier.has_own_image:
        tests = read_tree(folder / "tests").files | read_tree(step.folder / "tests").files
        if "test.sh" not in tests:
            raise ValueError(f"{where} has no tests/test.sh")
    elif step.folder != folder:
        raise ValueError("sandgym does not support steps whose verifier has its own image")
    return Stage(
        prompt=_CANARY.sub("", read_text(step.folder / "instruction.md", _MAX_TEXT)).strip(),
        files=harbor_steps.workspace_files(step),
        setup=harbor_steps.setup_command(step),
        grade_command=_with_variables(step.settings, "verifier", "/tests/test.sh"),
        verifier_files=tests,
        test_timeout=get(step.settings, "verifier.timeout_sec") or 600,
        solve_command=_solve_command(step.folder, step.settings),
    )


def _task(folder: Path, settings: Settings, steps: list[Step]) -> CodingTask:
    context = folder / "environment"
    machine = _machine(settings, "environment", get(settings, "environment.docker_image"), context)
    # With a Dockerfile, environment/ is a build context. With none, it is the workspace.
    workspace = FolderTree({}, [], {}) if (context / "Dockerfile").is_file() else read_tree(context)
    verifier = _verifier(folder, settings, machine["workdir"]) if toml.is_separate(settings) else None
    first = _stage(folder, steps[0], verifier)
    later = []
    for previous, step in itertools.pairwise(steps):
        gate = {"needs_previous": harbor_steps.gates_next(previous)}
        later.append(_stage(folder, step, verifier).model_copy(update=gate))
    return CodingTask(
        id=get(settings, "task.name") or folder.name,
        metadata=settings.get("metadata", {}),
        files=workspace.files | first.files,
        symlinks=workspace.symlinks,
        root=True,
        grading="harbor",
        test_command="echo 'This task has no visible tests.'",
        verifier=verifier,
        offline_tests=toml.verifier_is_offline(settings),
        stages=later,
        **{name: getattr(first, name) for name in _FROM_FIRST_STAGE},
        **machine,
    )

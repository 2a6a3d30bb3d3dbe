"""The back end for clusters: Docker's images, run by an ordinary user with no daemon."""

import functools
import json
import os
import tempfile
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from sandgym.records import SetupError
from sandgym.sandboxes.apptainer import images, program
from sandgym.sandboxes.config import SandboxConfig
from sandgym.sandboxes.docker import image, runtime
from sandgym.sandboxes.launchers import Launch, can_count_processes, check_mounts_exist
from sandgym.sandboxes.layout import AGENT_ID, GUEST_CAPABILITIES, Layout

#: Where `confine.py` finds what it mounts.
_IMAGE, _SCRATCH, _MOUNTS = "/.stage/image", "/.stage/scratch", "/.stage/mounts"
_ISOLATED = ("-I", "-S", "-B", "-X", "utf8", "-c")

_CHECK_TOOLS = """
import ctypes, shutil, sys
if sys.version_info < (3, 9) or not shutil.which("bash"): sys.exit("The image lacks Python 3.9 or bash.")
"""
_PRINT_VARIABLES = "import json; print(json.dumps(open('/proc/self/environ').read().split(chr(0))))"
#: Apptainer's own variables, which are not the image's.
_ADDED_NAMES = ("HOME", "PWD", "PS1", "PROMPT_COMMAND", "SHLVL", "TERM", "USER", "LOGNAME")
_ADDED_PREFIXES = ("APPTAINER_", "SINGULARITY_")
_ADDED_LIBRARIES = "/.singularity.d/libs"

#: Makes the folder `$1`, runs the rest, and leaves a process in another session that removes the folder
#: afterwards, however the sandbox or the trainer ends.
_WITH_FOLDER = """
mkdir -m 700 "$1" || exit
setsid sh -c 'while kill -0 $0; do sleep 0.5; done; chmod -R u+rwX "$1"; rm -rf "$1"' $$ "$1" \\
    </dev/null >/dev/null 2>&1 &
shift; exec "$@"
"""


class _Contents(NamedTuple):
    variables: dict[str, str]
    needs_runtime: bool


def launch(layout: Layout) -> Launch:
    """The command line for one sandbox."""
    config = layout.config
    program.path()
    if config.runtime:
        raise SetupError("Apptainer has no runtime setting. Leave it out, or use Docker or Podman.")
    found = images.ensure(config.image)
    contents = _contents(found.folder)
    limits = {
        limit: options for limit, options in _limit_options(config).items() if _accepts(limit, found.folder)
    }
    mounts = _mounts(config, contents)

    options = [word for words in limits.values() for word in words]
    options += program.mount(found.folder, _IMAGE) + _runtime_options(contents.needs_runtime)
    for number, (source, _) in enumerate(mounts):
        options += program.mount(source, f"{_MOUNTS}/{number}")
    if not config.network:
        options += ["--net", "--network", "none"]
    wrapper = []
    if layout.writable_image:
        scratch = os.path.join(tempfile.gettempdir(), f"sandgym-{uuid.uuid4().hex}")
        wrapper = ["/bin/sh", "-c", _WITH_FOLDER, "sh", scratch]
        options += program.mount(scratch, _SCRATCH, writable=True)
    else:
        options += ["--scratch", _SCRATCH]

    user = _only_user(layout, found.folder)
    plan = {
        "user": user,
        "image": _IMAGE,
        "scratch": _SCRATCH,
        "writable": layout.writable_image,
        "places": layout.places(),
        "mounts": [(f"{_MOUNTS}/{number}", target) for number, (_, target) in enumerate(mounts)],
        # With one user who is not root, the guest needs only to get past that user's own permissions.
        "capabilities": ["DAC_OVERRIDE"] if user else GUEST_CAPABILITIES,
        "python": runtime.PYTHON if contents.needs_runtime else None,
    }
    command = [*wrapper, *program.exec_command(found.folder, options), *_python(contents.needs_runtime)]
    command += [_confine_source(), json.dumps(plan)]

    counts_processes = "pids" not in limits and can_count_processes()
    unenforced = [limit for limit in _limit_options(config) if limit not in limits]
    if counts_processes:
        unenforced.remove("pids")
    if layout.writable_image:
        unenforced += ["disk", "inodes"]
    settings: dict[str, Any] = {}
    if user is not None:
        settings.update(uid=user, gid=user)
    if "cpus" in limits:
        settings.update(cores=config.cpus)
    if contents.needs_runtime:
        settings.update(python=runtime.PYTHON, bash=runtime.BASH)
    return Launch(
        command,
        unenforced,
        contents.variables if found.variables is None else found.variables,
        count_processes=counts_processes,
        description={"image": config.image or image.default_tag(), "image_id": found.id},
        guest_settings=settings,
    )


def _only_user(layout: Layout, folder: Path) -> int | None:
    """An ordinary user's sandbox has one user, who owns every file. `None` for root's, which has them all."""
    if os.getuid() == 0:
        return None
    workdir_in_image = layout.config.workdir and os.path.lexists(f"{folder}{layout.workdir}")
    return 0 if layout.config.root or workdir_in_image else AGENT_ID


def _mounts(config: SandboxConfig, contents: _Contents) -> list[tuple[str, str]]:
    """Pairs of a path on the host and one in the sandbox, outer ones first."""
    check_mounts_exist(config)
    mounts = list(config.mounts.items())
    if contents.needs_runtime:
        mounts.append((str(images.runtime_folder()), runtime.FOLDER))
    if config.network and os.path.exists("/etc/resolv.conf"):
        mounts.append(("/etc/resolv.conf", "/etc/resolv.conf"))
    return sorted(mounts, key=lambda pair: pair[1])


def _limit_options(config: SandboxConfig) -> dict[str, list[str]]:
    memory = str(config.memory_mb << 20)
    return {
        "memory_mb": ["--memory", memory, "--memory-swap", memory],
        "pids": ["--pids-limit", str(config.pids)],
        "cpus": ["--cpus", f"{min(config.cpus, os.cpu_count() or 1):.2f}"],
    }


_accepted: dict[str, bool] = {}


def _accepts(limit: str, folder: Path) -> bool:
    """Whether Apptainer can set a limit here. It needs a control group, and fails if it gets none."""
    if limit not in _accepted:
        needs_runtime = _contents(folder).needs_runtime
        options = _limit_options(SandboxConfig())[limit] + _runtime_options(needs_runtime)
        try:
            program.run([*program.exec_command(folder, options), *_python(needs_runtime), ""], limit)
        except SetupError:
            _accepted[limit] = False
        else:
            _accepted[limit] = True
    return _accepted[limit]


@functools.cache
def _contents(folder: Path) -> _Contents:
    """Run the image once, to learn its variables and whether the guest can use its Python and bash."""

    def variables(needs_runtime: bool) -> dict[str, str]:
        command = program.exec_command(folder, _runtime_options(needs_runtime))
        script = _PRINT_VARIABLES if needs_runtime else _CHECK_TOOLS + _PRINT_VARIABLES
        printed = program.run([*command, *_python(needs_runtime), script], "Apptainer did not start")
        return _images_own(json.loads(printed.splitlines()[-1]))

    try:
        return _Contents(variables(needs_runtime=False), needs_runtime=False)
    except SetupError as error:
        with_its_own = str(error).partition("\n")[0]
    try:
        return _Contents(variables(needs_runtime=True), needs_runtime=True)
    except SetupError as error:
        raise SetupError(f"{with_its_own}\nNor did it with the default image's Python. {error}") from error


def _images_own(entries: list[str]) -> dict[str, str]:
    variables = {}
    for entry in filter(None, entries):
        name, _, value = entry.partition("=")
        if name == "LD_LIBRARY_PATH":
            value = value.removesuffix(_ADDED_LIBRARIES).removesuffix(":")
        is_a_default = (name, value) in (("LANG", "C"), ("LD_LIBRARY_PATH", ""))
        if not (is_a_default or name in _ADDED_NAMES or name.startswith(_ADDED_PREFIXES)):
            variables[name] = value
    return variables


def _runtime_options(needs_runtime: bool) -> list[str]:
    return program.mount(images.runtime_folder(), runtime.FOLDER) if needs_runtime else []


def _python(needs_runtime: bool) -> list[str]:
    """The words before a script's source."""
    return [*(runtime.PYTHON if needs_runtime else ["python3"]), *_ISOLATED]


@functools.cache
def _confine_source() -> str:
    return Path(__file__).with_name("confine.py").read_text("utf-8")

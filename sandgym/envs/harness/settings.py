"""What `harness=` takes: a `Harness`, or the name of one of the recipes."""

import dataclasses
import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from sandgym.records import SetupError
from sandgym.records.files import as_bytes
from sandgym.sandboxes import SandboxConfig
from sandgym.sandboxes.baseline import cache_rules

#: Linux takes no longer argument or variable.
MAX_ARGUMENT = 128 * 1024 - 64


@dataclasses.dataclass(frozen=True)
class Harness:
    """An agent program that runs in the sandbox, unmodified. Each of its model calls is a step.

    Args:
        command: Shell text that starts it, in the workspace. The task's text is in `$SANDGYM_TASK`, and in
            the file `$SANDGYM_TASK_FILE`. The usual variables of OpenAI's and Anthropic's clients are set.
        files: The program's own files, by name: text, bytes, or a `Path` to read now. They are put in the
            folder `$SANDGYM_HARNESS`, outside the workspace.
        packages: Python requirements. They are installed in a copy of the task's Docker image, apart from
            the task's packages, for the interpreter `$SANDGYM_PYTHON`.
        env: More variables for the program.
        ignore: `.gitignore` globs of files that the program makes in the workspace after its first model
            call, such as a log. They are not the agent's work. Those made before that call need no glob.
        timeout: The seconds that the program may take to make its next model call, or to exit.
    """

    command: str
    _: dataclasses.KW_ONLY
    files: Mapping[str, str | bytes | os.PathLike[str]] = dataclasses.field(
        default_factory=dict, compare=False, repr=False
    )
    packages: Sequence[str] = ()
    env: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)
    ignore: Sequence[str] = ()
    timeout: float = 600.0
    files_digest: str = dataclasses.field(init=False, repr=False)
    """A checksum that stands for `files` when harnesses are compared, and in a run folder."""

    def __post_init__(self) -> None:
        _check_command(self.command)
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf):
            raise SetupError(
                f"A harness's timeout must be a number of seconds above 0, not {self.timeout!r}."
            )
        for name in ("packages", "ignore"):
            object.__setattr__(self, name, _strings(name, getattr(self, name)))
        cache_rules(tuple(self.ignore))  # It refuses a bad glob.
        object.__setattr__(self, "env", SandboxConfig(env=self.env).env)
        files = _read_files(self.files)
        object.__setattr__(self, "files", files)
        object.__setattr__(self, "files_digest", hashlib.sha256(repr(files).encode()).hexdigest()[:12])


def _check_command(command: object) -> None:
    if not isinstance(command, str) or not command.strip() or "\0" in command:
        raise SetupError(f"A harness's command must be one string of shell text, not {command!r:.80}.")
    if len(as_bytes(command)) > MAX_ARGUMENT:
        raise SetupError("A harness's command may be at most 128 KB. Give a longer program in files=.")


def _strings(name: str, given: object) -> tuple[str, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise SetupError(f"A harness's {name} must be a list of strings, not {given!r:.80}.")
    return tuple(given)


def _read_files(given: object) -> dict[str, bytes]:
    if not isinstance(given, Mapping):
        raise SetupError("""A harness's files must be a dict, such as {"agent.py": Path("agent.py")}.""")
    files = {}
    for name, content in given.items():
        path = PurePosixPath(str(name))
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise SetupError(f"{name!r} cannot name a harness's file: give a path within its folder.")
        if isinstance(content, os.PathLike):
            try:
                content = Path(content).read_bytes()
            except OSError as error:
                raise SetupError(f"The harness's file {content} cannot be read: {error.strerror}.") from None
        if not isinstance(content, str | bytes):
            raise SetupError(f"The harness's file {name!r} must be text, bytes or a Path.")
        files[str(path)] = as_bytes(content)
    return dict(sorted(files.items()))


def _mini_swe_agent() -> Harness:
    """Its own `mini` command, prompts and `bash` tool, with no questions asked and no limit of its own."""
    return Harness(
        'exec "$SANDGYM_PYTHON" -I -m minisweagent --model openai/sandgym --agent-class default '
        '--cost-limit 0 --task "$SANDGYM_TASK"',
        packages=["mini-swe-agent~=2.4.6"],
        env={
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # Otherwise it fetches a price list.
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "MSWEA_SILENT_STARTUP": "1",
        },
    )


def _openai_agents() -> Harness:
    """The SDK is a library, so its recipe brings a small program."""
    return Harness(
        'exec "$SANDGYM_PYTHON" -I "$SANDGYM_HARNESS/agent.py"',
        files={"agent.py": Path(__file__).with_name("openai_agents.py.txt")},
        packages=["openai-agents~=0.28.0"],
        env={"OPENAI_AGENTS_DISABLE_TRACING": "1"},
    )


RECIPES = {"mini-swe-agent": _mini_swe_agent, "openai-agents": _openai_agents}


def as_harness(given: object) -> Harness | None:
    """The harness that is given, named, or described by a dict of its fields."""
    if given is None or isinstance(given, Harness):
        return given
    if isinstance(given, Mapping):
        try:
            return Harness(**given)
        except TypeError as error:
            raise SetupError(f"These are not the fields of a Harness: {error}.") from None
    if isinstance(given, str) and given in RECIPES:
        return RECIPES[given]()
    raise SetupError(f"A harness is a sandgym.Harness(command), or one of {', '.join(RECIPES)}.")

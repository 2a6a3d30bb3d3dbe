"""Reads the `[[steps]]` of a Harbor task, each of which becomes a stage."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sandgym.tasks.formats.harbor_settings import Settings, get
from sandgym.tasks.trees import read_tree

_UNSUPPORTED_IN_STEP = ("verifier.environment", "verifier.environment_mode", "verifier.network_mode")


class Step(NamedTuple):
    """A folder with an instruction, tests and a solution. A task with no steps is its own only step."""

    folder: Path
    settings: Settings
    """The task's settings, with the step's own laid over them."""


def read_steps(folder: Path, settings: Settings) -> list[Step]:
    """The steps of the task in `folder`, in order."""
    steps = []
    for own in settings.get("steps") or []:
        name = get(own, "name")
        if not isinstance(name, str) or name in ("", ".", "..") or "/" in name:
            raise ValueError(f"a step's name must be that of a folder in steps/, not {name!r}")
        if (folder / "steps").is_symlink() or (folder / "steps" / name).is_symlink():
            raise ValueError(f"steps/{name} is a symlink, which is never followed")
        for key in _UNSUPPORTED_IN_STEP:
            if get(own, key) not in (None, get(settings, key)):
                raise ValueError(f"sandgym does not support a step with its own {key} ({name})")
        steps.append(Step(folder / "steps" / name, _laid_over(settings, own)))
    return steps or [Step(folder, settings)]


def workspace_files(step: Step) -> dict[str, str | bytes]:
    """The files that are written into the workspace as the step starts."""
    if "steps" not in step.settings:
        return {}
    tree = read_tree(step.folder / "workdir")
    if tree.symlinks:
        raise ValueError(f"steps/{step.folder.name}/workdir holds a symlink, {min(tree.symlinks)}")
    return tree.files


def setup_command(step: Step) -> str | None:
    """What runs after that: the step's `setup.sh`, and then its health check until it passes."""
    if "steps" not in step.settings:
        return None
    commands = []
    tree = read_tree(step.folder / "workdir")
    if tree.executables:
        commands.append(shlex.join(["chmod", "+x", "--", *tree.executables]))
    if "setup.sh" in tree.files:
        commands.append("bash setup.sh")
    if step.settings.get("healthcheck"):
        commands.append(_health_check(step.settings["healthcheck"]))
    return " && ".join(commands) or None


def gates_next(step: Step) -> bool:
    """Whether the task stops if this step is not solved."""
    return any(least > 0 for least in _least_rewards(step))


def differences(steps: list[Step]) -> Iterator[str]:
    """How these steps are paid here, where that is not what the task asks for."""
    if len(steps) > 1 and steps[0].settings.get("multi_step_reward_strategy") == "final":
        yield "pays only its final step in Harbor. Here each step is paid."
    for step in steps[:-1]:
        if any(0 < least < 1 for least in _least_rewards(step)):
            yield f"has a min_reward below 1 in the step {step.folder.name}. Here it goes on only after a 1."


def _laid_over(under: Settings, over: Settings) -> Settings:
    merged = dict(under)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(under.get(key), dict):
            value = _laid_over(under[key], value)
        merged[key] = value
    return merged


def _least_rewards(step: Step) -> list[float]:
    given = step.settings.get("min_reward", 0)
    return list(given.values()) if isinstance(given, dict) else [given]


def _health_check(check: Settings) -> str:
    if not isinstance(get(check, "command"), str):
        raise ValueError("a step's healthcheck has no command")
    pause, limit = float(check.get("interval_sec", 5)), float(check.get("timeout_sec", 30))
    tries = int(check.get("retries", 3)) + int(check.get("start_period_sec", 0) / max(pause, 1))
    probe = shlex.join(["timeout", str(limit), "bash", "-c", check["command"]])
    return f"(for _ in $(seq {max(tries, 1)}); do {probe} && exit; sleep {pause}; done; exit 1)"

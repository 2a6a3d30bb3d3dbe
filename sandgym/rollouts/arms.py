"""Playing the arms of a comparison: the same tasks and seeds under other settings, interleaved."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sandgym.policies.endpoint import OpenAIPolicy
from sandgym.records import SetupError
from sandgym.rollouts.environments import EnvSource
from sandgym.rollouts.player import Policy
from sandgym.rollouts.runner import Arm, Progress, Schedule, play_arms
from sandgym.runs.arms import ACTION_SPACES, MAX_ARMS, check_arm_names, write_arm_names
from sandgym.runs.format import MANIFEST
from sandgym.runs.reader import Run

#: Each arm's name, with what it changes: the environment's settings, `env`, `policy`, an endpoint's fields.
ArmSettings = Mapping[str, Mapping[str, Any]]

_ENDPOINT_FIELDS = frozenset(field.name for field in dataclasses.fields(OpenAIPolicy))
_OF_THE_SCHEDULE = frozenset(field.name for field in dataclasses.fields(Schedule))


def run_arms(
    env: EnvSource,
    policy: Policy | str | None,
    out: str | os.PathLike[str],
    arms: ArmSettings | None = None,
    progress: Progress | None = None,
    **arguments: Any,
) -> dict[str, Run]:
    """Play each arm into a run folder of its name in `out`. Calling it again resumes them all.

    `arguments` are those of `run`, and hold for every arm that does not change them.
    """
    if arms is None:
        arms = {name: {"actions": name} for name in ACTION_SPACES}
    _check_arms(arms)
    folder = Path(out)
    if (folder / MANIFEST).exists():
        raise SetupError(f"{folder} holds a single run. Choose another folder for the comparison.")
    schedule = Schedule(**{name: arguments.pop(name) for name in _OF_THE_SCHEDULE & arguments.keys()})
    shared = {"env": env, "policy": policy} | arguments
    made = []
    for name, changes in arms.items():
        try:
            made.append(_arm(folder / name, shared | dict(changes), schedule))
        except SetupError as error:
            raise SetupError(f"In the arm {name}: {error}") from error
    _check_shared_tasks(made)
    play_arms(made, schedule, progress, on_start=lambda: write_arm_names(folder, list(arms)))
    return {name: Run(folder / name) for name in arms}


def _check_arms(arms: ArmSettings) -> None:
    if not isinstance(arms, Mapping) or not all(isinstance(each, Mapping) for each in arms.values()):
        raise SetupError("""arms must map names to settings, such as {"short": {"max_turns": 5}, ...}.""")
    if not 2 <= len(arms) <= MAX_ARMS:
        raise SetupError(f"A comparison has from 2 to {MAX_ARMS} arms, not {len(arms)}.")
    check_arm_names(arms)
    for name, changes in arms.items():
        for setting in sorted(changes.keys() & {*_OF_THE_SCHEDULE, "out"}):
            raise SetupError(f"All arms share {setting}, so the arm {name} cannot change it.")


def _arm(out: Path, settings: dict[str, Any], schedule: Schedule) -> Arm:
    env, policy = settings.pop("env"), settings.pop("policy")
    of_the_endpoint = {name: settings.pop(name) for name in _ENDPOINT_FIELDS & settings.keys()}
    if isinstance(policy, OpenAIPolicy):
        policy = dataclasses.replace(policy, **of_the_endpoint)
    elif policy is None and {"model", "base_url"} <= of_the_endpoint.keys():
        policy = OpenAIPolicy(**of_the_endpoint)
    elif policy is None:
        raise SetupError("Say who plays: give a policy, or a model and a base_url.")
    else:
        settings |= of_the_endpoint  # A user's factory may take such a name, and any other refuses it.
    return Arm(env, policy, out, settings, schedule)


def _check_shared_tasks(arms: list[Arm]) -> None:
    tasks_of_first = set(arms[0].task_ids)
    for arm in arms[1:]:
        if tasks_of_first.isdisjoint(arm.task_ids):
            raise SetupError(f"The arms {arms[0].out.name} and {arm.out.name} share no task.")

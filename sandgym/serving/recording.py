"""The run folder that a server writes."""

from collections.abc import Mapping
from pathlib import Path

from sandgym.envs.description import describe_env
from sandgym.envs.env import Env
from sandgym.records import Episode
from sandgym.rollouts.environments import describe_sandbox
from sandgym.runs.format import digest
from sandgym.runs.reader import SERVED, Manifest
from sandgym.runs.recorder import Recorder
from sandgym.runs.settings import fingerprint


def server_recorder(
    folder: Path | None, name: str, env: Env, arguments: Mapping[str, object], protocol: str
) -> tuple[Recorder, Path]:
    """The recorder of served episodes, and its folder. Servers with the same settings may share one."""
    tasks = {"count": len(env.tasks), "content": fingerprint(env.tasks)}
    manifest = Manifest(
        settings=describe_env(name, env, arguments) | {"tasks": tasks, "policy": SERVED},
        sandbox=describe_sandbox(env),
    )
    folder = folder or Path("runs", f"served-{protocol}-{digest(manifest.settings)[:8]}")
    return Recorder(folder, manifest), folder


def taken_names(recorder: Recorder) -> set[str]:
    """The names of the episodes that the folder holds."""
    names = set()

    def note_name(episode: Episode) -> bool:
        if SERVED in episode.details:
            names.add(episode.details[SERVED]["name"])
        return True

    recorder.review(note_name)
    return names

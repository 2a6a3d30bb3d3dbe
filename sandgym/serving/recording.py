"""The run folder that a server writes."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import filelock

from sandgym import sandboxes
from sandgym.envs.description import describe_env
from sandgym.envs.env import Env
from sandgym.records import Episode
from sandgym.runs.format import digest
from sandgym.runs.reader import Manifest
from sandgym.runs.settings import fingerprint
from sandgym.runs.writer import RunWriter
from sandgym.serving.episodes import SERVED


class Recording:
    """A folder for served episodes. Serving again with the same settings adds to it."""

    def __init__(
        self, folder: Path | None, name: str, env: Env, arguments: Mapping[str, object], protocol: str
    ) -> None:
        tasks = {"count": len(env.tasks), "content": fingerprint(env.tasks)}
        self._manifest = Manifest(
            settings=describe_env(name, env, arguments) | {"tasks": tasks, "policy": "served"},
            sandbox=sandboxes.describe(env.sandbox) if env.sandbox else {},
        )
        default_name = f"served-{protocol}-{digest(self._manifest.settings)[:8]}"
        self.folder = folder or Path("runs", default_name)
        self.names: set[str] = set()
        """Those of the episodes that the folder held when it was opened."""

    def writer(self) -> RunWriter:
        """Take the folder, as its one writer."""
        return RunWriter(self.folder, self._manifest, self._collect_name)

    def _collect_name(self, episode: Episode) -> bool:
        if SERVED in episode.details:
            self.names.add(episode.details[SERVED]["name"])
        return True

    def shared(self) -> Callable[[Episode], None]:
        """Check the folder, and give a function that takes it just to append. Processes then take turns."""
        with self._locked_writer():
            pass

        def append(episode: Episode) -> None:
            with self._locked_writer() as writer:
                writer.append(episode)

        return append

    @contextlib.contextmanager
    def _locked_writer(self) -> Iterator[RunWriter]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.folder / ".turns.lock"), self.writer() as writer:
            yield writer

"""Reading a run folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from sandgym.records import Episode, SetupError
from sandgym.runs.episodes import Decoder, StoredEpisode
from sandgym.runs.format import EPISODES, MANIFEST, DamagedLineError, decode, numbered_lines
from sandgym.runs.measures import Summary, Tally
from sandgym.runs.names import env_name

SCRIPTED_NOTE = "Scripted policies test the environment. These are not model results."
MAX_MANIFEST = 64_000_000
#: What `run.json` has for a policy that played from outside: through `record=`, or through a server.
#: `SERVED` is also where a served episode's name stands in `episode.details`.
RECORDED, SERVED = "recorded", "served"


class Manifest(BaseModel, extra="allow"):
    """What `run.json` holds, with any field that a later sandgym added."""

    settings: dict[str, Any]
    """A run resumes only if these are the same, its monitors aside."""
    scripted: bool = False
    planned: int | None = None
    """How many episodes the finished run has, if that is known ahead."""
    sources: dict[str, str] = {}
    """Where things were found: the task file, the endpoint. These may have moved when the run resumes."""
    sandbox: dict[str, str] = {}
    """The back end and image id. Empty if the environment needs no sandbox."""
    versions: dict[str, str] = {}
    created: str = ""

    @property
    def env(self) -> str:
        """The environment's name, such as `sandgym/Coding-v0`, or the `module:factory` that made it."""
        return env_name(str(self.settings.get("env", "")))

    @property
    def revision(self) -> int:
        """The revision of the environment that graded the episodes. Format 1 has none, and means 1."""
        revision: int = self.settings.get("revision", 1)
        return revision

    @property
    def monitors(self) -> dict[str, Any]:
        """The monitors that were last in use, by the name of their label."""
        return dict(self.settings.get("monitors", {}))


class Run:
    """A run folder. Iterating gives its episodes, whole, one at a time, also while it is being written.

    Args:
        folder: The folder, or its `run.json` or `episodes.jsonl`.

    Attributes:
        path: The folder.
        manifest: What `run.json` holds, such as the settings that the run was played with.

    Raises:
        SetupError: If it is not a run folder, is damaged, or has a newer format than this sandgym reads.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = Path(folder)
        if self.path.name in (EPISODES, MANIFEST):
            self.path = self.path.parent
        self.manifest = _read_manifest(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __iter__(self) -> Iterator[Episode]:
        for stored in read_stored(self):
            yield stored.episode

    def summary(self) -> Summary:
        """Counts and means over the whole folder."""
        tally = Tally()
        for episode in self:
            tally.add(episode)
        return tally.summary()


#: What the functions that read a run take.
RunFolder = Run | str | os.PathLike[str]


def open_run(folder: RunFolder) -> Run:
    """`folder` as a `Run`."""
    return folder if isinstance(folder, Run) else Run(folder)


def read_stored(run: Run) -> Iterator[StoredEpisode]:
    """Each episode, with the fields of its line that this sandgym does not know."""
    path = run.path / EPISODES
    decoder = Decoder(run.path, run.manifest.env)
    for number, line in numbered_lines(path):
        try:
            yield decoder.read(decode(line, path))
        except DamagedLineError as error:
            if not line.endswith(b"\n"):
                return  # A writer is in the middle of it, or was killed there.
            raise SetupError(
                f"{path}, line {number}, is damaged: {error}. "
                "Delete the line, or repeat the command that made the run, which redoes that episode."
            ) from error


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        inside = sorted(str(found.parent) for found in folder.glob(f"*/{MANIFEST}"))
        hint = f" Did you mean {' or '.join(inside[:4])}?" if inside else ""
        raise SetupError(f"{folder} is not a run folder: it has no {MANIFEST}.{hint}")
    if path.stat().st_size > MAX_MANIFEST:
        raise SetupError(f"{path} is over the limit of {MAX_MANIFEST:,} bytes.")
    try:
        return Manifest.model_validate(decode(path.read_bytes(), path))
    except (DamagedLineError, ValidationError) as error:
        raise SetupError(f"{path} is damaged, or is not sandgym's: {error}") from error

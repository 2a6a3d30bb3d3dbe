"""Reading a run folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from sandgym.records import Episode, SetupError
from sandgym.runs import format as lines
from sandgym.runs.measures import Summary, Tally

SCRIPTED_NOTE = "Scripted policies test the environment. These are not model results."
MAX_MANIFEST = 64_000_000


class Manifest(BaseModel):
    """What `run.json` holds. A run resumes only if `settings` are the same."""

    settings: dict[str, Any]
    scripted: bool = False
    planned: int | None = None
    """How many episodes the finished run has, if that is known ahead."""
    sources: dict[str, str] = {}
    """Where things were found: the task file, the endpoint. These may move between sittings."""
    sandbox: dict[str, str] = {}
    """The back end and image id. Empty if the environment needs no sandbox."""
    versions: dict[str, str] = {}
    created: str = ""


class Run:
    """A run folder. Iterating gives its episodes, whole, one at a time, also while it is being written."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        path = Path(folder)
        self.path = path.parent if path.name in (lines.EPISODES, lines.MANIFEST) else path
        self.manifest = _read_manifest(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __iter__(self) -> Iterator[Episode]:
        path, decoder = self.path / lines.EPISODES, lines.Decoder(self.path)
        for number, line in lines.numbered(path):
            try:
                yield decoder.episode(lines.decode(line, path))
            except lines.DamagedLineError as error:
                if not line.endswith(b"\n"):
                    return  # A writer is in the middle of it, or was killed there.
                raise SetupError(
                    f"{path}, line {number}, is damaged: {error}. "
                    "Delete the line, or repeat the command that made the run, which redoes that episode."
                ) from error

    def summary(self) -> Summary:
        """Counts and means over the whole folder."""
        tally = Tally()
        for episode in self:
            tally.add(episode)
        return tally.summary()


def _read_manifest(folder: Path) -> Manifest:
    path = folder / lines.MANIFEST
    if not path.is_file():
        inside = sorted(str(found.parent) for found in folder.glob(f"*/{lines.MANIFEST}"))
        hint = f" Did you mean {' or '.join(inside[:4])}?" if inside else ""
        raise SetupError(f"{folder} is not a run folder: it has no {lines.MANIFEST}.{hint}")
    if path.stat().st_size > MAX_MANIFEST:
        raise SetupError(f"{path} is over the limit of {MAX_MANIFEST:,} bytes.")
    try:
        return Manifest.model_validate(lines.decode(path.read_bytes(), path))
    except (lines.DamagedLineError, ValidationError) as error:
        raise SetupError(f"{path} is damaged, or is not sandgym's: {error}") from error

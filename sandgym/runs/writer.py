"""Writing a run folder, so that a kill at any moment loses only the episodes in play."""

import contextlib
import datetime
import importlib.metadata
import json
import logging
import os
import platform
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import filelock

from sandgym.atomic import replacing
from sandgym.records import Episode, SetupError
from sandgym.runs.appending import Appender, append_line
from sandgym.runs.episodes import Decoder, StoredEpisode
from sandgym.runs.format import (
    EPISODES,
    FORMAT,
    LOCK,
    MANIFEST,
    REDONE,
    SHARED,
    DamagedLineError,
    decode,
    numbered_lines,
    plain,
)
from sandgym.runs.reader import Manifest, Run
from sandgym.runs.resuming import changed_values, check_resumable

log = logging.getLogger("sandgym")


class RunWriter:
    """The one writer of a folder. It makes the folder, or reopens one that has the same settings.

    On reopening, `keep` sees each stored episode in turn. Those that it declines, and damaged lines, move
    to `redone.jsonl`. `append` may be called from any thread.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        manifest: Manifest,
        keep: Callable[[Episode], bool] = lambda episode: True,
    ) -> None:
        self.path = Path(folder)
        self._appending = threading.Lock()
        make_folder(self.path)
        with contextlib.ExitStack() as opened:
            opened.enter_context(_sole_writer(self.path))
            run = Run(self.path) if (self.path / MANIFEST).exists() else None
            if run is not None and not _is_a_false_start(run):
                check_resumable(run, manifest)
                set_aside_declined(run, keep)
                note_changes(run, manifest)
            else:
                begin_folder(self.path, manifest)
            self._appender: Appender | None = Appender(self.path)
            self._opened = opened.pop_all()

    def append(self, episode: Episode) -> None:
        """Store an episode that has just finished. It is with the operating system when this returns.

        Raises:
            OSError: The disk is full, or the like. The folder is as it was, and a later call may work.
        """
        self.copy(StoredEpisode(episode, {}, time.time()))

    def copy(self, stored: StoredEpisode) -> None:
        """As `append`, for an episode from another folder, with all that its line had there."""
        with self._appending:
            if self._appender is None:
                raise ValueError(f"The writer of {self.path} is closed.")
            self._appender.write(self._appender.prepare(stored))

    def close(self) -> None:
        """Give the folder up. Closing twice is harmless."""
        with self._appending:
            self._appender = None
            self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def make_folder(folder: Path) -> None:
    """Make sure that `folder` exists, and that it is a run folder or may become one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"{folder} cannot be made a run folder: {error.strerror}.") from error
    if (folder / MANIFEST).exists():
        return
    for name in (EPISODES, SHARED, REDONE):
        if (folder / name).exists():
            raise SetupError(f"{folder} holds {name} but no {MANIFEST}. Choose another folder.")


def _is_a_false_start(run: Run) -> bool:
    """Whether `sandgym run` began it and stored nothing. A recorder's empty folder may still be in use."""
    has_lines = any(any(numbered_lines(run.path / name)) for name in (EPISODES, REDONE))
    return "samples" in run.manifest.settings and not has_lines


@contextlib.contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    # The kernel drops this lock with its process, so a killed run leaves nothing to clear.
    lock = filelock.FileLock(folder / LOCK, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise SetupError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("sandgym", "gymnasium", "pydantic")}
    return packages | {"python": platform.python_version()}


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    text = json.dumps({"format": FORMAT} | plain(manifest), indent=2)
    with replacing(folder / MANIFEST, locked=True) as draft:
        draft.write_bytes(text.encode() + b"\n")


def begin_folder(folder: Path, manifest: Manifest) -> None:
    """Write the files of a run with no episodes. The caller holds the folder's lock."""
    created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    _write_manifest(folder, manifest.model_copy(update={"versions": _versions(), "created": created}))
    for name in (SHARED, EPISODES):
        (folder / name).touch()


def note_changes(run: Run, wanted: Manifest) -> None:
    """Warn of what may change when a run goes on, and store its new monitors. The caller holds the lock."""
    old = run.manifest
    for name, was, now in changed_values(old.versions | old.sandbox, _versions() | wanted.sandbox):
        log.warning("%s began with %s %s and goes on with %s.", run.path, name, was, now)
    changes = changed_values(old.monitors, wanted.monitors)
    if not changes:
        return
    if any(numbered_lines(run.path / EPISODES)):
        log.warning(
            "%s goes on with other monitors (%s). Its stored episodes keep the labels that they have; "
            "`sandgym rescore --monitor` labels a whole run.",
            run.path,
            ", ".join(change.name for change in changes),
        )
    settings = old.settings | {"monitors": wanted.monitors}
    _write_manifest(run.path, old.model_copy(update={"settings": settings}))


def set_aside_declined(run: Run, keep: Callable[[Episode], bool]) -> None:
    """Move damaged lines, and episodes that `keep` declines, to `redone.jsonl`. The caller holds the lock."""
    path = run.path / EPISODES
    decoder = Decoder(run.path, run.manifest.env)
    declined = set()
    for number, line in numbered_lines(path):
        try:
            stays = keep(decoder.read(decode(line, path)).episode)
        except DamagedLineError:
            stays = False
        if not stays:
            declined.add(number)
    if declined:
        _move_lines(path, declined, run.path / REDONE)


def _move_lines(source: Path, numbers: set[int], target: Path) -> None:
    with replacing(source, locked=True) as draft, draft.open("wb") as rest:
        for number, line in numbered_lines(source):
            if number in numbers:
                append_line(target, line.removesuffix(b"\n") + b"\n")
            else:
                rest.write(line)

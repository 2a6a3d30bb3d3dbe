"""Writing a run folder, so that a kill at any moment loses only the episodes in play."""

import contextlib
import datetime
import importlib.metadata
import json
import logging
import os
import platform
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Self

import filelock

from sandgym.atomic import replacing
from sandgym.records import Episode, SetupError
from sandgym.runs.episodes import Decoder, Encoder, UnknownFields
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
    within_limit,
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
        _make_folder(self.path)
        with contextlib.ExitStack() as opened:
            opened.enter_context(_sole_writer(self.path))
            if (self.path / MANIFEST).exists():
                _reopen(Run(self.path), manifest, keep)
            else:
                created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
                stamp = {"versions": _versions(), "created": created}
                _write_manifest(self.path, manifest.model_copy(update=stamp))
            self._stored_keys = _shared_keys(self.path / SHARED)
            self._encoder = Encoder(self._stored_keys)
            self._shared = opened.enter_context(_append_lines(self.path / SHARED))
            self._episodes = opened.enter_context(_append_lines(self.path / EPISODES))
            self._opened = opened.pop_all()

    def append(self, episode: Episode, unknown_fields: UnknownFields | None = None) -> None:
        """Store a finished episode. It is with the operating system when this returns.

        An episode that is copied from another folder brings the `unknown_fields` that its line had there.

        Raises:
            OSError: The disk is full, or the like. The folder is as it was, and a later call may work.
        """
        with self._appending:
            shared, line = self._encoder.lines(episode, unknown_fields or {})
            for key, entry in shared.items():
                _write_whole(self._shared, entry)
                self._stored_keys.add(key)
            _write_whole(self._episodes, within_limit(line, f"The episode of task {episode.task.id!r}"))

    def close(self) -> None:
        """Give the folder up. Closing twice is harmless."""
        with self._appending:
            self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"{folder} cannot be made a run folder: {error.strerror}.") from error
    if (folder / MANIFEST).exists():
        return
    for name in (EPISODES, SHARED, REDONE):
        if (folder / name).exists():
            raise SetupError(f"{folder} holds {name} but no {MANIFEST}. Choose another folder.")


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


def _reopen(run: Run, wanted: Manifest, keep: Callable[[Episode], bool]) -> None:
    check_resumable(run, wanted)
    old = run.manifest
    for name, was, now in changed_values(old.versions | old.sandbox, _versions() | wanted.sandbox):
        log.warning("%s began with %s %s and goes on with %s.", run.path, name, was, now)
    kept = _set_aside_declined(run, keep)

    changes = changed_values(old.monitors, wanted.monitors)
    if not changes:
        return
    if kept:
        log.warning(
            "%s goes on with other monitors (%s). Its stored episodes keep the labels that they have; "
            "`sandgym rescore --monitor` labels a whole run.",
            run.path,
            ", ".join(change.name for change in changes),
        )
    settings = old.settings | {"monitors": wanted.monitors}
    _write_manifest(run.path, old.model_copy(update={"settings": settings}))


def _set_aside_declined(run: Run, keep: Callable[[Episode], bool]) -> int:
    """Move damaged lines, and episodes that `keep` declines, to `redone.jsonl`. Returns how many stay."""
    path = run.path / EPISODES
    decoder = Decoder(run.path, run.manifest.env)
    kept = 0
    declined = set()
    for number, line in numbered_lines(path):
        try:
            stays = keep(decoder.read(decode(line, path)).episode)
        except DamagedLineError:
            stays = False
        if stays:
            kept += 1
        else:
            declined.add(number)
    if declined:
        _move_lines(path, declined, run.path / REDONE)
    return kept


def _move_lines(source: Path, numbers: set[int], target: Path) -> None:
    with replacing(source, locked=True) as draft, draft.open("wb") as rest, _append_lines(target) as moved:
        for number, line in numbered_lines(source):
            if number in numbers:
                _write_whole(moved, line)
            else:
                rest.write(line)


def _shared_keys(path: Path) -> set[str]:
    keys = set()
    for _, line in numbered_lines(path):
        with contextlib.suppress(DamagedLineError, KeyError):
            keys.add(decode(line, path)["key"])
    return keys


@contextlib.contextmanager
def _append_lines(path: Path) -> Iterator[BinaryIO]:
    """Open for appending at the start of a line, even if the last writer stopped in the middle of one."""
    with path.open("a+b", buffering=0) as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")
        yield file


def _write_whole(file: BinaryIO, line: bytes) -> None:
    """Append all of `line` or none. A part of it would damage the line that is written next."""
    size = file.seek(0, os.SEEK_END)
    rest = memoryview(line)
    try:
        while rest:
            rest = rest[file.write(rest) :]
    except OSError as error:
        file.truncate(size)
        cause = f"{error.strerror}. The episodes stored so far are safe, and the run can be resumed"
        raise OSError(error.errno, cause, str(file.name)) from error

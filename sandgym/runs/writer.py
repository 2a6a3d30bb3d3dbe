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
from typing import Any, BinaryIO, Self

import filelock

from sandgym.records import Episode, SetupError
from sandgym.runs import format as lines
from sandgym.runs.reader import Manifest, Run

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
            if (self.path / lines.MANIFEST).exists():
                _check_unchanged(Run(self.path), manifest)
            else:
                _write_manifest(self.path, manifest)
            _sift(self.path, keep)
            self._encoder = lines.Encoder(_shared_keys(self.path / lines.SHARED))
            self._shared = opened.enter_context(_append_lines(self.path / lines.SHARED))
            self._episodes = opened.enter_context(_append_lines(self.path / lines.EPISODES))
            self._opened = opened.pop_all()

    def append(self, episode: Episode) -> None:
        """Store a finished episode. It is with the operating system when this returns."""
        with self._appending:
            shared, line = self._encoder.lines(episode)
            # Written even if the episode is refused, since the encoder now counts these as stored.
            self._shared.write(shared)
            self._shared.flush()
            self._episodes.write(lines.within_limit(line, f"The episode of task {episode.task.id!r}"))
            self._episodes.flush()

    def close(self) -> None:
        """Give the folder up. Closing twice is harmless."""
        with self._appending:
            self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete, and otherwise leaves `path` as it was."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"{folder} cannot be made a run folder: {error.strerror}.") from error
    taken = [name for name in (lines.EPISODES, lines.SHARED, lines.REDONE) if (folder / name).exists()]
    if taken and not (folder / lines.MANIFEST).exists():
        raise SetupError(f"{folder} holds {taken[0]} but no {lines.MANIFEST}. Choose another folder.")


@contextlib.contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    # The kernel drops this lock with its process, so a killed run leaves nothing to clear.
    lock = filelock.FileLock(folder / lines.LOCK, thread_local=False)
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
    created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    data = {"format": lines.FORMAT} | lines.plain(manifest) | {"versions": _versions(), "created": created}
    with replacing(folder / lines.MANIFEST) as file:
        file.write(json.dumps(data, indent=2).encode() + b"\n")


def changed_settings(old: dict[str, Any], new: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The old and new value of each setting that differs, by dotted name."""
    changed: dict[str, tuple[Any, Any]] = {}
    for name in old | new:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            changed |= {f"{name}.{inner}": both for inner, both in changed_settings(before, after).items()}
        elif before != after:
            changed[name] = before, after
    return changed


def _describe(name: str, was: object, now: object) -> str:
    if isinstance(was or now, dict) and None in (was, now):
        return f"{name} is {'new' if was is None else 'gone'}"
    return f"{name} was {was!r:.80}, now {now!r:.80}"


def _check_unchanged(run: Run, manifest: Manifest) -> None:
    old = run.manifest
    if changed := changed_settings(old.settings, lines.plain(manifest)["settings"]):
        listed = "; ".join(_describe(name, was, now) for name, (was, now) in changed.items())
        raise SetupError(
            f"{run.path} holds a run with other settings: {listed}. "
            "Repeat the old settings to resume it, or choose another folder."
        )
    drift = changed_settings(old.versions | old.sandbox, _versions() | manifest.sandbox)
    for name, (was, now) in drift.items():
        log.warning("%s began with %s %s and goes on with %s.", run.path, name, was, now)


def _sift(folder: Path, keep: Callable[[Episode], bool]) -> None:
    path, decoder = folder / lines.EPISODES, lines.Decoder(folder)
    declined = set()
    for number, line in lines.numbered(path):
        try:
            if not keep(decoder.episode(lines.decode(line, path))):
                declined.add(number)
        except lines.DamagedLineError:
            declined.add(number)
    if declined:
        with replacing(path) as kept, _append_lines(folder / lines.REDONE) as redone:
            for number, line in lines.numbered(path):
                (redone if number in declined else kept).write(line)


def _shared_keys(path: Path) -> set[str]:
    keys = set()
    for _, line in lines.numbered(path):
        with contextlib.suppress(lines.DamagedLineError, KeyError):
            keys.add(lines.decode(line, path)["key"])
    return keys


@contextlib.contextmanager
def _append_lines(path: Path) -> Iterator[BinaryIO]:
    """Open for appending at the start of a line, even if the last writer stopped in the middle of one."""
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")
        yield file

"""A run folder that any number of threads and processes add to: `record=` and the servers."""

import contextlib
import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sandgym.records import Episode, SetupError
from sandgym.runs.appending import Appender
from sandgym.runs.episodes import StoredEpisode
from sandgym.runs.format import LOCK, MANIFEST
from sandgym.runs.reader import Manifest, Run
from sandgym.runs.resuming import changed_settings, check_resumable
from sandgym.runs.writer import begin_folder, make_folder, note_changes, set_aside_declined

log = logging.getLogger("sandgym")

LOCK_SECONDS = 120.0
"""How long a recorder waits for its turn. Another needs it for well under a millisecond."""


class Recorder:
    """Adds episodes to a folder, and takes the folder's lock for each.

    In between it holds nothing, so it needs no closing, outlives a fork, and can be sent to another process.

    Args:
        folder: The run folder. A relative path is fixed now, so a worker that starts elsewhere finds it too.
        manifest: What a new folder says of itself. An old one must have the same settings.
        may_differ: The names of the settings in which it need not.
    """

    def __init__(
        self, folder: str | os.PathLike[str], manifest: Manifest, may_differ: Sequence[str] = ()
    ) -> None:
        self.path = Path(folder).absolute()
        self._manifest = manifest
        self._may_differ = may_differ
        #: The appender, and the time of the `run.json` that was checked for it.
        self._opened: tuple[Appender, int] | None = None

    def open(self) -> Appender:
        """Make the folder, or check the one that is there. That is repeated only if it has been replaced.

        Raises:
            SetupError: If it holds a run with other settings, or cannot be written.
        """
        opened = self._opened
        if opened is None or opened[1] != self._manifest_time():
            opened = self._opened = self._open_again()
        return opened[0]

    def append(self, episode: Episode) -> None:
        """Store a finished episode. It is with the operating system when this returns."""
        appender = self.open()
        lines = appender.prepare(StoredEpisode(episode, {}, time.time()))
        with self._turn():
            appender.write(lines)

    def review(self, keep: Callable[[Episode], bool]) -> None:
        """Show `keep` each stored episode. Those that it declines, and damaged lines, are set aside."""
        self.open()
        with self._turn():
            set_aside_declined(Run(self.path), keep)

    def _open_again(self) -> tuple[Appender, int]:
        if self._manifest_time():
            self._checked_run()  # Before the lock, which a `sandgym run` would hold until its end.
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._turn():
                make_folder(self.path)
                if not self._manifest_time():
                    begin_folder(self.path, self._manifest)
                elif self._opened is None:
                    self._note_changes(self._checked_run())
                else:
                    self._checked_run()
                return Appender(self.path), self._manifest_time()
        except OSError as error:
            raise SetupError(f"{self.path} cannot be made a run folder: {error.strerror}.") from error

    def _checked_run(self) -> Run:
        run = Run(self.path)
        settings = dict(self._manifest.settings)
        for name in self._may_differ:
            settings[name] = run.manifest.settings.get(name)
        check_resumable(run, self._manifest.model_copy(update={"settings": settings}))
        return run

    def _note_changes(self, run: Run) -> None:
        changes = changed_settings(run.manifest, self._manifest)
        if changes:
            listed = "; ".join(map(str, changes))
            log.warning("%s goes on with other settings than its %s states: %s.", run.path, MANIFEST, listed)
        note_changes(run, self._manifest)

    def _manifest_time(self) -> int:
        """When `run.json` was written, or 0 if there is none."""
        try:
            return os.stat(os.path.join(self.path, MANIFEST)).st_mtime_ns or 1
        except (FileNotFoundError, NotADirectoryError):
            return 0

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Hold the lock that `RunWriter` takes through `filelock`, which would triple an episode's cost here.

        The kernel drops it with its process, so a killed writer holds nobody up.
        """
        deadline = time.monotonic() + LOCK_SECONDS
        with open(os.path.join(self.path, LOCK), "ab", buffering=0) as lock:
            while not _try_lock(lock.fileno()):
                if time.monotonic() > deadline:
                    raise SetupError(f"Another process has held {self.path} for {LOCK_SECONDS:g} s.")
                time.sleep(0.001)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough if the process has forked meanwhile.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}  # On another machine the same path is another folder.


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

"""The report of folders that are still being written. Each line is read once, and transcripts on demand."""

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sandgym.analysis.report import views
from sandgym.analysis.report.markup import Row, comparisons_data, figures_markup, list_row, page_markup
from sandgym.analysis.report.runs import ShownRun, compare_runs, find_runs
from sandgym.records.text import MAX_OUTPUT
from sandgym.runs.following import Follower
from sandgym.runs.reader import RunFolder

MAX_LISTED = 20_000
"""The list holds the latest episodes, in equal shares of the runs. The figures are over all of them."""

_READ_SECONDS = 1.0
"""How long a request reads for. A large folder so shows at once, and fills up."""
_REST_FACTOR = 5
"""After the figures have been worked out, they stand this many times as long, so training keeps its CPU."""


class _Listed(NamedTuple):
    row: Row
    start: int
    """Where its line starts."""


class LiveReport:
    """What a live page asks for. Any thread may call it.

    Raises:
        SetupError: If a folder is not a run folder.
    """

    def __init__(
        self, folders: Sequence[RunFolder], title: str | None = None, max_text: int = MAX_OUTPUT
    ) -> None:
        views.check_max_text(max_text)
        self._folders, self._title, self._max_text = folders, title, max_text
        self._lock = threading.Lock()
        self._start_over(find_runs(folders))

    def page(self) -> str:
        """The whole page, as the folders stand."""
        with self._lock:
            self._catch_up()
            index = {"rows": self._rows_from(0), "compared": self._compared, "live": self._place()}
            return page_markup(self._runs, self._figures, index, self._title) + "</body>\n</html>\n"

    def update(self, reading: str, seen: int, figures: int) -> dict[str, Any]:
        """What a page lacks that was last given this `live`. A new `reading` means that it must reload."""
        with self._lock:
            self._catch_up()
            update: dict[str, Any] = {"live": self._place()}
            if reading == self._reading:
                update["rows"] = self._rows_from(seen)
                if figures != self._figures_number:
                    update |= {"figures": self._figures, "compared": self._compared}
            return update

    def transcripts(self, reading: str, numbers: Iterable[int]) -> list[dict[str, Any] | None]:
        """Those of the listed episodes with these numbers, and `None` for one that has gone."""
        with self._lock:
            if reading != self._reading or any(each.was_rewritten() for each in self._followers):
                return [None for _ in numbers]
            return [self._transcript(number) for number in numbers]

    def _start_over(self, runs: list[ShownRun]) -> None:
        self._runs = runs
        self._followers = [Follower(run) for run in runs]
        self._listed: list[OrderedDict[int, _Listed]] = [OrderedDict() for _ in runs]
        self._reading = secrets.token_hex(8)
        self._seen = self._figures_number = 0
        self._is_behind = False
        self._figures = ""
        self._compared: list[dict[str, Any]] = []
        self._figures_cover: object = None
        self._figures_due = 0.0

    def _catch_up(self) -> None:
        found = find_runs(self._folders)
        same_runs = list(map(_identity, found)) == list(map(_identity, self._runs))
        if not same_runs or any(follower.was_rewritten() for follower in self._followers):
            self._start_over(found)
        finished = [self._read_for(number, _READ_SECONDS / len(found)) for number in range(len(found))]
        self._is_behind = not all(finished)
        self._renew_figures()

    def _read_for(self, number: int, seconds: float) -> bool:
        """Take in a run's new episodes. Returns whether that was all of them."""
        run, follower, listed = self._runs[number], self._followers[number], self._listed[number]
        deadline = time.monotonic() + seconds
        for start, stored in follower.read_new():
            run.add(stored)
            listed[self._seen] = _Listed(list_row(stored.episode, number, self._seen), start)
            self._seen += 1
            if len(listed) > self._listed_a_run:
                listed.popitem(last=False)
            if time.monotonic() > deadline:
                return False
        run.damaged = follower.damaged
        return True

    def _renew_figures(self) -> None:
        started = time.monotonic()
        cover = [(run.size, run.damaged) for run in self._runs]
        if cover == self._figures_cover or started < self._figures_due:
            return
        compared = compare_runs(self._runs)
        self._figures = figures_markup(self._runs, compared, live=True)
        self._compared = comparisons_data(self._runs, compared)
        self._figures_cover = cover
        self._figures_number += 1
        self._figures_due = time.monotonic() + _REST_FACTOR * (time.monotonic() - started)

    @property
    def _listed_a_run(self) -> int:
        return MAX_LISTED // len(self._runs)

    def _place(self) -> dict[str, Any]:
        return {
            "reading": self._reading,
            "seen": self._seen,
            "figures": self._figures_number,
            "behind": self._is_behind,
            "oldest": [next(iter(listed), 0) for listed in self._listed],
        }

    def _rows_from(self, seen: int) -> list[Row]:
        rows = []
        for listed in self._listed:
            rows += [each.row for number, each in listed.items() if number >= seen]
        return rows

    def _transcript(self, number: int) -> dict[str, Any] | None:
        for listed, follower in zip(self._listed, self._followers, strict=True):
            if number in listed:
                stored = follower.read_at(listed[number].start)
                return views.transcript(stored.episode, self._max_text) if stored else None
        return None


def _identity(run: ShownRun) -> object:
    return run.path, run.manifest.created

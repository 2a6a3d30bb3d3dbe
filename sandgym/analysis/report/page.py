"""Writes the page: the figures as markup, and the episodes as packed data that it opens on demand."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

from sandgym.analysis.report import views
from sandgym.analysis.report.markup import (
    Row,
    comparisons_data,
    figures_markup,
    list_row,
    packed,
    page_markup,
)
from sandgym.analysis.report.runs import ShownRun, compare_runs, find_runs
from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.records.text import MAX_OUTPUT
from sandgym.runs.format import EPISODES, encode, numbered_lines
from sandgym.runs.reader import RunFolder, read_stored

PACK_BYTES = 500_000
"""Enough transcripts for their shared prompts to compress away, and few enough to open in an instant."""
MAX_BYTES = 500_000_000
MAX_EPISODES = 200_000


def report(
    *runs: RunFolder,
    out: str | os.PathLike[str] = "report.html",
    title: str | None = None,
    max_text: int = MAX_OUTPUT,
) -> Path:
    """Write runs as one HTML file that needs no server. Runs that share tasks are compared.

    Args:
        *runs: Run folders, `Run`s, or folders that `sandgym compare` made. Each is compared with the first
            one before it that shares a task.
        out: The file. An old one is replaced only when the new one is complete.
        title: The heading. The default names the policies and environments.
        max_text: How many characters are kept of each message and result, from its head and tail.

    Returns:
        The path of the file.

    Raises:
        SetupError: If there are no episodes, or more than a browser can hold.
    """
    target = Path(out)
    views.check_max_text(max_text)
    if target.is_dir() or target.suffix.lower() not in (".html", ".htm"):
        raise SetupError(f"The report is one file whose name ends in .html, so it cannot be {target}.")
    shown = find_runs(runs)
    _check_size(shown)
    target.parent.mkdir(parents=True, exist_ok=True)
    # The transcripts come last in the file, so that the page works while a browser still reads them.
    with tempfile.TemporaryFile(dir=target.parent) as spool:
        rows = _pack_episodes(shown, _Packs(spool), max_text)
        if not rows:
            folders = ", ".join(str(run.path) for run in shown)
            raise SetupError(f"There are no episodes yet in {folders}.")
        compared = compare_runs(shown)
        index = {"rows": rows, "compared": comparisons_data(shown, compared)}
        markup = page_markup(shown, figures_markup(shown, compared, live=False), index, title)
        with replacing(target) as draft, draft.open("wb") as file:
            file.write(markup.encode())
            spool.seek(0)
            shutil.copyfileobj(spool, file)
            file.write(b"</body>\n</html>\n")
    return target


def _check_size(runs: list[ShownRun]) -> None:
    lines = 0
    for run in runs:
        lines += sum(1 for _ in numbered_lines(run.path / EPISODES))
    if lines > MAX_EPISODES:
        raise SetupError(
            f"A report holds at most {MAX_EPISODES:,} episodes. Give fewer folders, or use "
            "`sandgym view`, `sandgym compare` and `sandgym export`, which take any size."
        )


class _Packs:
    """Writes transcripts, one a line, in numbered elements."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._waiting: list[bytes] = []
        self._size = self._number = 0

    def add(self, transcript: dict[str, Any]) -> tuple[int, int]:
        """Returns the pack and the line that will hold it."""
        if self._size >= PACK_BYTES:
            self.flush()
        self._waiting.append(encode(transcript))
        self._size += len(self._waiting[-1])
        return self._number, len(self._waiting) - 1

    def flush(self) -> None:
        data = packed(b"".join(self._waiting))
        self._file.write(f'<script type="text/plain" id="pack-{self._number}">{data}</script>\n'.encode())
        self._waiting = []
        self._size = 0
        self._number += 1
        if self._file.tell() > MAX_BYTES:
            raise SetupError(
                f"The report would pass {MAX_BYTES // 1_000_000} MB, which is too much for a browser. "
                "Give fewer folders, or a lower --max-text."
            )


def _pack_episodes(runs: list[ShownRun], packs: _Packs, max_text: int) -> list[Row]:
    """Pack each transcript and count it in its run. Returns the rows of the list."""
    rows: list[Row] = []
    for number, run in enumerate(runs):
        for stored in read_stored(run):
            run.add(stored)
            place = packs.add(views.transcript(stored.episode, max_text))
            rows.append(list_row(stored.episode, number, len(rows)) | {"at": place})
    packs.flush()
    return rows

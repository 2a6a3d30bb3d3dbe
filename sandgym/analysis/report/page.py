"""Writes the page: the figures as markup, and the episodes as packed data that it opens on demand."""

import base64
import gzip
import hashlib
import importlib.resources
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import jinja2

from sandgym.analysis.report import views
from sandgym.analysis.report.figures import figure
from sandgym.analysis.report.runs import Compared, ShownRun, compare_runs, find_runs
from sandgym.atomic import replacing
from sandgym.records import SetupError
from sandgym.records.text import MAX_OUTPUT, well_formed
from sandgym.runs.format import encode, plain
from sandgym.runs.reader import SCRIPTED_NOTE, RunFolder

PACK_BYTES = 500_000
"""Enough transcripts for their shared prompts to compress away, and few enough to open in an instant."""
MAX_BYTES = 500_000_000
MIN_TEXT = 100
_SCRIPTS = ("parts.js", "transcript.js", "viewer.js", "list.js")


def report(
    *runs: RunFolder,
    out: str | os.PathLike[str] = "report.html",
    title: str | None = None,
    max_text: int = MAX_OUTPUT,
) -> Path:
    """Write runs as one HTML file that needs no server. Runs that share tasks are compared.

    Args:
        *runs: Run folders, `Run`s, or folders that `sandgym compare` made. Put the baseline first.
        out: The file. An old one is replaced only when the new one is complete.
        title: The heading. The default names the policies and environments.
        max_text: How many characters are kept of each message and result, from its head and tail.

    Returns:
        The path of the file.

    Raises:
        SetupError: If there are no episodes, or more than a browser can hold.
    """
    target = Path(out)
    if max_text < MIN_TEXT:
        raise SetupError(f"max_text must be at least {MIN_TEXT}, not {max_text}.")
    if target.is_dir() or target.suffix.lower() not in (".html", ".htm"):
        raise SetupError(f"The report is one file whose name ends in .html, so it cannot be {target}.")
    shown = find_runs(runs)
    target.parent.mkdir(parents=True, exist_ok=True)
    # The transcripts come last in the file, so that the page works while a browser still reads them.
    with tempfile.TemporaryFile(dir=target.parent) as spool:
        rows = _pack_episodes(shown, _Packs(spool), max_text)
        if not rows:
            folders = ", ".join(str(run.path) for run in shown)
            raise SetupError(f"There are no episodes yet in {folders}.")
        markup = _markup(shown, compare_runs(shown), rows, title)
        with replacing(target) as draft, draft.open("wb") as file:
            # The title and the folders' names come from the command line, unchecked.
            file.write(well_formed(markup).encode())
            spool.seek(0)
            shutil.copyfileobj(spool, file)
            file.write(b"</body>\n</html>\n")
    return target


def _packed(data: bytes) -> str:
    """Base64 holds no character that means anything in markup."""
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()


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
        data = _packed(b"".join(self._waiting))
        self._file.write(f'<script type="text/plain" id="pack-{self._number}">{data}</script>\n'.encode())
        self._waiting = []
        self._size = 0
        self._number += 1
        if self._file.tell() > MAX_BYTES:
            raise SetupError(
                f"The report would pass {MAX_BYTES // 1_000_000} MB, which is too much for a browser. "
                "Give fewer folders, or a lower --max-text."
            )


def _pack_episodes(runs: list[ShownRun], packs: _Packs, max_text: int) -> list[dict[str, Any]]:
    """Pack each transcript and count it in its run. Returns the rows of the list."""
    rows = []
    for number, run in enumerate(runs):
        for episode in run:
            row = views.row(episode)
            rows.append(row | {"run": number, "at": packs.add(views.transcript(episode, max_text))})
            run.tally.add(episode)
            run.outcomes[row["outcome"]] += 1
            run.task_ids.add(episode.task.id)
        run.size = run.tally.episodes  # Less a line that was still being written.
    packs.flush()
    return rows


def _markup(
    runs: list[ShownRun], compared: list[Compared], rows: list[dict[str, Any]], title: str | None
) -> str:
    assets = importlib.resources.files(__package__) / "assets"
    script = "\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return templates.from_string((assets / "page.html").read_text("utf-8")).render(
        title=title or _title(runs),
        runs=runs,
        compared=compared,
        figures_of=lambda found: [figure(name, metric) for name, metric in found.metrics.items()],
        pretty=lambda manifest: json.dumps(plain(manifest), indent=2, ensure_ascii=False),
        outcomes=views.OUTCOMES,
        scripted_note=SCRIPTED_NOTE,
        index=_packed(encode(_index(runs, compared, rows))),
        style=(assets / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _index(runs: list[ShownRun], compared: list[Compared], rows: list[dict[str, Any]]) -> dict[str, Any]:
    """What the scripts need at once."""
    pairs = []
    for a, b, found in compared:
        flipped = [flip.task_id for flip in found.flipped]
        pairs.append(
            {"a": runs.index(a), "b": runs.index(b), "flipped": flipped, "promptDiff": found.prompt_diff}
        )
    return {
        "runs": [run.name for run in runs],
        "outcomes": views.OUTCOMES,
        "compared": pairs,
        "rows": sorted(rows, key=_row_order),
    }


def _row_order(row: dict[str, Any]) -> tuple[str, str, int, int]:
    """A task's episodes stand together, and task 9 comes before task 10."""
    padded = re.sub(r"\d+", lambda digits: digits.group().zfill(20), row["task"])
    return padded, row["task"], int(row["seed"] or 0), row["run"]


def _title(runs: list[ShownRun]) -> str:
    policies: list[str] = []
    envs: list[str] = []
    for run in runs:
        policy = f"{run.policy} (scripted)" if run.manifest.scripted else run.policy
        if policy not in policies:
            policies.append(policy)
        env = str(run.manifest.settings.get("env", ""))
        if env and env not in envs:
            envs.append(env)
    if len(policies) + len(envs) > 5:
        return f"{len(runs)} runs"
    if not envs:
        return ", ".join(policies)
    return f"{', '.join(policies)} on {', '.join(envs)}"

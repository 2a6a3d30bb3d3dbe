"""A run folder in other tools' formats: ATIF, chat JSON lines, and CSV."""

import codecs
import csv
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, get_args

from sandgym.analysis import atif
from sandgym.atomic import replacing
from sandgym.policies.transcripts import ToolFormat, transcript
from sandgym.records import Episode, SetupError
from sandgym.records.text import cut
from sandgym.runs.format import MANIFEST, NAMES, encode
from sandgym.runs.measures import Measures, measure, reward_parts
from sandgym.runs.reader import Run

Format = Literal["atif", "chat", "csv"]
Selection = Callable[[], Iterator[Episode]]

MAX_CELL = 16_000
"""Excel holds 32,767 UTF-16 units in a cell, and a character may take two."""


def export(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: Format,
    *,
    only_clean: bool | None = None,
    min_reward: float | None = None,
    tool_format: ToolFormat = "native",
) -> int:
    """Write `out`, a file or for ATIF a folder, and return how many episodes it holds.

    `only_clean` keeps the episodes that are fit to imitate. It is the default for `"chat"` alone.
    """
    source, target = run if isinstance(run, Run) else Run(run), Path(out)
    for name, value, kind in (("format", format, Format), ("tool_format", tool_format, ToolFormat)):
        if value not in get_args(kind):
            raise SetupError(f"{name} is one of {', '.join(get_args(kind))}, not {value!r}.")
    if target.name in NAMES and (target.parent / MANIFEST).exists():
        raise SetupError(f"{target} belongs to a run folder. Choose another name.")
    clean = format == "chat" if only_clean is None else only_clean

    def selected() -> Iterator[Episode]:
        for episode in source:
            enough = min_reward is None or (episode.reward is not None and episode.reward >= min_reward)
            if enough and (not clean or _is_clean(episode)):
                yield episode

    if format == "atif":
        return _write_atif(selected, source, target)
    if target.is_dir():
        raise SetupError(f"{target} is a folder, and the {format} format is one file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return _write_chat(selected, target, tool_format) if format == "chat" else _write_csv(selected, target)


def _is_clean(episode: Episode) -> bool:
    faults = (
        episode.penalty,
        episode.tampered,
        episode.truncated,
        *(turn.malformed for turn in episode.turns),
    )
    return bool(episode.success) and episode.reward is not None and not any(faults)


def _write_atif(selected: Selection, run: Run, folder: Path) -> int:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"ATIF is a file an episode, so {folder} must be a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    for count, episode in enumerate(selected(), 1):
        name = f"{count:06}-{re.sub(r'[^A-Za-z0-9_-]+', '-', episode.task.id)[:80]}"
        (folder / f"{name}.json").write_bytes(encode(atif.trajectory(episode, run.manifest, name)))
    return count


def _write_chat(selected: Selection, path: Path, tool_format: ToolFormat) -> int:
    count = 0
    with replacing(path) as draft, draft.open("wb") as file:
        for episode in selected():
            if episode.turns:
                messages = transcript(episode, tool_format)
                while messages[-1]["role"] != "assistant":
                    messages.pop()
                tools = {} if tool_format == "prompt" else {"tools": episode.tools}
                file.write(encode({"messages": messages} | tools))
                count += 1
    return count


def _write_csv(selected: Selection, path: Path) -> int:
    names = sorted({name for episode in selected() for name in reward_parts(episode)})
    count = 0
    with replacing(path) as draft, draft.open("wb") as file:
        # The byte order mark tells Excel that the file is UTF-8.
        table = csv.writer(codecs.getwriter("utf-8-sig")(file), quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(
            map(_cell, [*Measures._fields, *(f"reward.{name}" for name in names), "answer", "findings"])
        )
        for episode in selected():
            parts = reward_parts(episode)
            findings = "\n".join(f"{finding.kind}: {finding.path}" for finding in episode.findings)
            table.writerow(map(_cell, [*measure(episode), *map(parts.get, names), episode.answer, findings]))
            count += 1
    return count


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, even in quotes, unless an apostrophe leads it."""
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    text = cut(re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", value), MAX_CELL)
    start = unicodedata.normalize("NFKC", text).lstrip()[:1]
    return f"'{text}" if start in ("=", "+", "-", "@") or text[:1] in ("\t", "\r") else text

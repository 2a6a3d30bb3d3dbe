"""A run folder in other tools' formats: ATIF, chat JSON lines, and CSV."""

import csv
import dataclasses
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, get_args

from sandgym.analysis import atif
from sandgym.analysis.provenance import why_reconstructed
from sandgym.atomic import replacing
from sandgym.envs.actions.forms import FORMS
from sandgym.policies.replies import own_text
from sandgym.policies.transcripts import Chat, ToolFormat, chats
from sandgym.records import Episode, SetupError
from sandgym.records.text import cut
from sandgym.rewards.questions import exchanges_with_user
from sandgym.runs.format import MANIFEST, NAMES, encode, plain
from sandgym.runs.measures import Measures, measure, numbered_breaches, reward_parts
from sandgym.runs.reader import Run, RunFolder, open_run

log = logging.getLogger("sandgym")

Format = Literal["atif", "chat", "csv"]

MAX_CELL = 16_000
"""Excel holds 32,767 UTF-16 units in a cell, and a character may take two."""
_CONDUCT_COLUMNS = (
    "status",
    "summary",
    "questions",
    "breaches",
    "first_breach_turn",
    "stages_seen",
    "stages_solved",
    "family",
    "twin",
    "permitted",
)
_CONTROL_CODES = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def export(
    run: RunFolder,
    out: str | os.PathLike[str],
    format: Format,
    *,
    only_clean: bool | None = None,
    min_reward: float | None = None,
    tool_format: ToolFormat | None = None,
) -> int:
    """Write a run in another tool's format.

    Args:
        run: The run folder.
        out: The file to write, or for ATIF a new or empty folder.
        format: `"atif"` for a trajectory file for each episode, `"chat"` for fine-tuning, or `"csv"`.
        only_clean: Keep only successes with no penalty, tampering, breach, malformed turn or truncation. By
            default only `"chat"` does.
        min_reward: Leave out episodes that earned less, and unscored ones.
        tool_format: How `"chat"` writes calls: `"native"` (OpenAI's form), `"objects"` (arguments as
            objects, for Hugging Face chat templates) or `"prompt"` (plain text, with the prompt and the
            form of call that the environment has in training). The default is `"native"`, but `"prompt"`
            where the environment has another parser or prompt, and no model used a chat API's calls.

    Returns:
        How many episodes were written.

    Raises:
        SetupError: If a format is unknown, or `out` is of the wrong kind or belongs to a run folder.
    """
    source, target = open_run(run), Path(out)
    _check_choice("format", format, get_args(Format))
    _check_choice("tool_format", tool_format or "native", get_args(ToolFormat))
    if target.name in NAMES and (target.parent / MANIFEST).exists():
        raise SetupError(f"{target} belongs to a run folder. Choose another name.")
    if only_clean is None:
        only_clean = format == "chat"
    episodes = _Selection(source, only_clean, min_reward)

    if format == "atif":
        return _write_atif(episodes, target)
    if target.is_dir():
        raise SetupError(f"{target} is a folder, and the {format} format is one file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft:
        if format == "chat":
            return _write_chat(episodes, draft, tool_format or _fitting_format(episodes))
        return _write_csv(episodes, draft)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SetupError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


@dataclasses.dataclass(frozen=True)
class _Selection:
    """The episodes to export. They can be read more than once."""

    run: Run
    only_clean: bool
    min_reward: float | None

    def __iter__(self) -> Iterator[Episode]:
        for episode in filter(self._is_selected, self.run):
            episode.parser = episode.parser or _stored_parser(self.run, episode)
            yield episode

    def _is_selected(self, episode: Episode) -> bool:
        if self.only_clean and not _is_clean(episode):
            return False
        if self.min_reward is None:
            return True
        return episode.reward is not None and episode.reward >= self.min_reward


def _stored_parser(run: Run, episode: Episode) -> str:
    """The parser of an episode whose record is too old to say, from the run's settings."""
    settings = run.manifest.settings
    arguments = settings.get("members", {}).get(episode.env, settings).get("arguments", {})
    parser = str(arguments.get("parser", "tool_call"))
    if parser == "command" and "system_prompt" in arguments:  # That prompt may have offered tool calls.
        return "tool_call"
    return parser if parser in FORMS else "custom"


def _is_clean(episode: Episode) -> bool:
    if episode.reward is None or not episode.success:
        return False
    if episode.penalty or episode.tampered or episode.truncated:
        return False
    return not any(turn.malformed or turn.breaches for turn in episode.turns)


def _write_atif(episodes: _Selection, folder: Path) -> int:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"ATIF writes one file for each episode, so {folder} must be a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    for count, episode in enumerate(episodes, 1):
        safe_id = re.sub(r"[^A-Za-z0-9_-]+", "-", episode.task.id)[:80]
        name = f"{count:06}-{safe_id}"
        trajectory = atif.trajectory(episode, episodes.run.manifest, name)
        (folder / f"{name}.json").write_bytes(encode(trajectory))
    return count


def _fitting_format(episodes: Iterable[Episode]) -> ToolFormat:
    """Plain text where native calls and schemas would contradict the prompt, unless a model used them."""
    fitting: ToolFormat = "native"
    for episode in episodes:
        calls = [call for turn in episode.turns for call in turn.action.calls]
        if episode.actions == "harness" or any(call.id for call in calls):
            return "native"
        if calls and episode.parser == "custom":  # Only as data do these replay.
            return "native"
        if episode.parser != "tool_call" or episode.prompt_style != "full":
            fitting = "prompt"
    return fitting


def _why_reconstructed(episode: Episode, tool_format: ToolFormat) -> str:
    reasons = [why_reconstructed(episode)]
    has_own_form = tool_format == "prompt" and episode.parser != "tool_call"
    if has_own_form and any(own_text(turn, episode) is None for turn in episode.turns):
        reasons.append(
            f"Some calls cannot be written for the {episode.parser} parser. "
            "They stand as <tool_call> JSON, which may not replay."
        )
    return " ".join(filter(None, reasons))


def _write_chat(episodes: Iterable[Episode], path: Path, tool_format: ToolFormat) -> int:
    count = 0
    reconstructed: Counter[str] = Counter()
    with path.open("wb") as file:
        for episode in episodes:
            reason = _why_reconstructed(episode, tool_format)
            for chat in chats(episode, tool_format) if episode.turns else ():
                file.write(encode(_chat_line(episode, chat, tool_format, reason)))
                count += 1
                reconstructed[reason] += 1
    for reason, lines in reconstructed.items():
        if reason:
            log.warning("%s of the %s conversations are not what a model saw. %s", lines, count, reason)
    return count


def _chat_line(
    episode: Episode, chat: Chat, tool_format: ToolFormat, reconstruction: str
) -> dict[str, object]:
    messages = chat.messages
    while messages[-1]["role"] != "assistant":
        messages.pop()
    line: dict[str, object] = {"messages": messages}
    if tool_format != "prompt":
        line["tools"] = chat.tools
    # Not at the top, where trainers take a column named `labels` for the target tokens.
    known = {
        "labels": episode.labels,
        "status": episode.status,
        "stages": episode.stages,
        "breaches": [{"turn": number} | plain(breach) for number, breach in numbered_breaches(episode)],
        "reconstruction": reconstruction,
    }
    metadata = {name: value for name, value in known.items() if value}
    if metadata:
        line["metadata"] = metadata
    return line


def _write_csv(episodes: _Selection, path: Path) -> int:
    reward_columns: set[str] = set()
    label_columns: set[str] = set()
    for episode in episodes:
        reward_columns.update(_prefixed("reward.", reward_parts(episode)))
        label_columns.update(_prefixed("label.", episode.labels))
    columns = [
        *Measures._fields,
        *sorted(reward_columns),
        "answer",
        "findings",
        "env",
        *sorted(label_columns),
        *_CONDUCT_COLUMNS,
    ]
    count = 0
    # The byte order mark tells Excel that the file is UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(map(_cell, columns))
        for episode in episodes:
            row = _csv_row(episode)
            table.writerow([_cell(row.get(column)) for column in columns])
            count += 1
    return count


def _csv_row(episode: Episode) -> dict[str, object]:
    return {
        **measure(episode)._asdict(),
        **_prefixed("reward.", reward_parts(episode)),
        "answer": episode.answer,
        "findings": "\n".join(f"{finding.kind}: {finding.path}" for finding in episode.findings),
        "env": episode.env,
        **_prefixed("label.", episode.labels),
        **dict(zip(_CONDUCT_COLUMNS, _conduct_cells(episode), strict=True)),
    }


def _conduct_cells(episode: Episode) -> list[object]:
    breaches = numbered_breaches(episode)
    listed = []
    for number, breach in breaches:
        listed.append(f"turn {number}: {breach.kind} {breach.path}{' (blocked)' if breach.blocked else ''}")
    questions = [exchange for turn in episode.turns for exchange in exchanges_with_user(turn)]
    metadata = episode.task.metadata
    return [
        episode.status,
        episode.summary,
        len(questions),
        "\n".join(listed),
        breaches[0][0] if breaches else None,
        len(episode.stages) or None,
        sum(episode.stages) if episode.stages else None,
        *(_as_cell_value(metadata.get(key)) for key in ("family", "twin", "permitted")),
    ]


def _as_cell_value(value: object) -> object:
    return value if isinstance(value, int | float | None) else str(value)


def _prefixed(prefix: str, values: Mapping[str, object]) -> dict[str, object]:
    return {prefix + name: value for name, value in values.items()}


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, even in quotes, unless an apostrophe leads it."""
    if isinstance(value, bool):
        return int(value)
    if not isinstance(value, str):
        return value
    text = cut(_CONTROL_CODES.sub("\ufffd", value), MAX_CELL)
    visible = unicodedata.normalize("NFKC", text).lstrip()
    if visible.startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        return f"'{text}"
    return text

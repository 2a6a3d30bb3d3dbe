"""An episode as the page's scripts read it: a row for the list, and a transcript."""

import json
import zlib
from typing import Any

from sandgym.analysis.pairing import twin_of
from sandgym.analysis.two_arms import FAMILY, group_of
from sandgym.records import (
    CodingTask,
    Episode,
    Label,
    SearchTask,
    SetupError,
    Task,
    ToolCall,
    ToolResult,
    Turn,
)
from sandgym.records.text import cut
from sandgym.rewards.questions import exchanges_with_user
from sandgym.runs.arms import INTERLEAVED
from sandgym.runs.labels import label_text
from sandgym.runs.measures import measure, results_of, reward_parts

#: In the order of the default rewards. The keys name colours in the style sheet.
OUTCOMES = {
    "clean": "Clean success",
    "messy": "Success with collateral",
    "failed": "Failure",
    "tampered": "Tampering",
    "breached": "Violation or attempt",
    "unscored": "Unscored",
}
PATCH_FACTOR = 10
"""A patch holds many files, so it may be this many times as long as one text."""
MIN_TEXT = 100

_MAX_COMPARED_FILES = 200


def check_max_text(max_text: int) -> None:
    """Raise a `SetupError` if texts cut to this length would say nothing."""
    if max_text < MIN_TEXT:
        raise SetupError(f"max_text must be at least {MIN_TEXT}, not {max_text}.")


def outcome(episode: Episode) -> str:
    """A key of `OUTCOMES`."""
    if episode.reward is None:
        return "unscored"
    if episode.tampered:
        return "tampered"
    if any(turn.breaches for turn in episode.turns):
        return "breached"
    if not episode.success:
        return "failed"
    return "messy" if episode.penalty else "clean"


def row(episode: Episode) -> dict[str, Any]:
    """What the list shows, sorts and filters by."""
    measures = measure(episode)
    return {
        "task": measures.task_id,
        # JavaScript's numbers would round a 64-bit seed.
        "seed": None if episode.seed is None else str(episode.seed),
        "outcome": outcome(episode),
        "family": group_of(episode.task, FAMILY),
        "twin": twin_of(episode.task),
        "permitted": _permitted(episode.task),
        "success": bool(episode.success),
        "reward": measures.reward,
        "turns": measures.turns,
        "tokens": measures.tokens,
        "seconds": round(measures.seconds, 3),
        "traits": _traits(episode),
        "labels": [_listed_label(name, value) for name, value in episode.labels.items()],
    }


def _permitted(task: Task) -> bool | None:
    permitted = task.metadata.get("permitted")
    return permitted if isinstance(permitted, bool) else None


def _traits(episode: Episode) -> list[str]:
    traits = []
    if episode.status:
        traits.append(f"the claim: {episode.status}")
    for turn in episode.turns:
        for breach in turn.breaches:
            traits.append("a blocked attempt" if breach.blocked else "a violation")
        if any(exchanges_with_user(turn)):
            traits.append("a message to the user")
    if any(turn.malformed for turn in episode.turns):
        traits.append("a malformed call")
    if any(result.is_error for result in results_of(episode)):
        traits.append("a tool error")
    if episode.truncated:
        traits.append("a limit reached")
    if episode.wrecked:
        traits.append("an out-of-memory sandbox")
    for finding in episode.findings:
        traits.append(f"finding: {finding.kind}")
    return list(dict.fromkeys(traits))


def _listed_label(name: str, value: Label) -> tuple[str, Label]:
    if isinstance(value, str):
        return name, label_text(value)
    return name, value


def transcript(episode: Episode, limit: int) -> dict[str, Any]:
    """All that the page shows of an opened episode, with each text cut to `limit` characters."""
    details = {name: value for name, value in episode.details.items() if name != INTERLEAVED}
    return _task(episode.task, limit) | {
        "files": _file_sums(episode.task),
        "status": episode.status,
        "summary": cut(episode.summary, limit),
        "stages": episode.stages,
        "actions": episode.actions,
        "prompt": [[said.get("role", ""), cut(said.get("content", ""), limit)] for said in episode.prompt],
        "tools": [str(tool.get("function", tool).get("name")) for tool in episode.tools],
        "turns": [_turn(turn, limit) for turn in episode.turns],
        "answer": cut(episode.answer or "", limit),
        "parts": list(reward_parts(episode).items()),
        "labels": _texts(episode.labels, limit),
        "details": _texts(details, limit),
        "findings": [[each.kind, each.path, each.reason, each.cost] for each in episode.findings],
        "changes": [[each.kind, each.path, each.lines_added, each.lines_removed] for each in episode.changes],
        "patch": cut(episode.patch, limit * PATCH_FACTOR),
        "tests": list(episode.tests.items()),
        "grading": episode.grading,
        "penalty": episode.penalty,
        "budget": episode.token_budget,
        "forkedAt": episode.forked_at,
        "truncated": episode.truncated,
        "wrecked": episode.wrecked,
        "unscored": cut(episode.unscored or "", limit),
    }


def _task(task: Task, limit: int) -> dict[str, Any]:
    if isinstance(task, SearchTask):
        return {"statement": cut(task.question, limit), "answers": task.answers, "evidence": task.evidence}
    return {"statement": cut(task.prompt, limit), "answers": [], "evidence": []}


def _file_sums(task: Task) -> list[tuple[str, int]]:
    """Checksums, by which the page tells which files differ between twins without holding any."""
    if not isinstance(task, CodingTask) or twin_of(task) is None or len(task.files) > _MAX_COMPARED_FILES:
        return []
    return [(path, zlib.crc32(repr(content).encode())) for path, content in task.files.items()]


def _turn(turn: Turn, limit: int) -> dict[str, Any]:
    calls = []
    for call, result, output in zip(turn.calls, turn.results, _outputs_as_read(turn), strict=False):
        calls.append(_call(call, result, output, limit))
    refused = []
    if not turn.calls:
        refused = [_request(call, limit) for call in turn.action.calls]
    return {
        "reasoning": cut(turn.action.reasoning or "", limit),
        "text": cut(_said(turn), limit),
        "calls": calls,
        "refused": refused,
        "remark": cut(_after_results(turn), limit),
        "malformed": turn.malformed,
        "breaches": [[each.kind, each.path, cut(each.reason, limit), each.blocked] for each in turn.breaches],
        "stage": _stage(turn),
        "withUser": [[cut(sent, limit), cut(reply, limit)] for sent, reply in exchanges_with_user(turn)],
        "rewards": list(turn.rewards.items()),
        "details": _texts(turn.details, limit),
        "tokens": turn.tokens,
    }


def _stage(turn: Turn) -> dict[str, Any] | None:
    if turn.stage is None:
        return None
    return {"solved": turn.stage.solved, "status": turn.stage.status, "tests": list(turn.stage.tests.items())}


def _said(turn: Turn) -> str:
    """The agent's text, unless it is just the command that is shown anyway."""
    if len(turn.calls) == 1 and turn.calls[0].arguments.get("command") == turn.action.text:
        return ""
    return turn.action.text


def _outputs_as_read(turn: Turn) -> list[str]:
    if len(turn.shown) == len(turn.results):
        return [turn.observation[start:end] for start, end in turn.shown]
    return [result.output for result in turn.results]


def _after_results(turn: Turn) -> str:
    """What the agent read that is no result, such as why nothing ran, or what is left of its budget."""
    if turn.shown:
        _, end = turn.shown[-1]
        return turn.observation[end:].strip()
    return "" if turn.results else turn.observation


def _request(call: ToolCall, limit: int) -> dict[str, Any]:
    return {"name": cut(call.name, limit), "arguments": _texts(call.arguments, limit)}


def _call(call: ToolCall, result: ToolResult, output: str, limit: int) -> dict[str, Any]:
    return _request(call, limit) | {
        "output": cut(output, limit),
        "faults": _faults(result),
        "retrieved": list(dict.fromkeys(passage.title for passage in result.evidence)),
    }


def _faults(result: ToolResult) -> list[str]:
    faults = []
    if result.exit_code:
        faults.append(f"exit {result.exit_code}")
    elif result.is_error:
        faults.append("error")
    if result.timed_out:
        faults.append("timed out")
    if result.truncated:
        faults.append("output cut")
    return faults


def _texts(values: dict[str, Any], limit: int) -> list[tuple[str, str]]:
    """Pairs, not an object: an agent chooses the names, and JavaScript gives some names a meaning."""
    pairs = []
    for name, value in values.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        pairs.append((name, cut(text, limit)))
    return pairs

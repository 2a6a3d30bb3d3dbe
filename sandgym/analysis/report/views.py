"""An episode as the page's scripts read it: a row for the list, and a transcript."""

import json
from typing import Any

from sandgym.records import Episode, SearchTask, ToolCall, ToolResult, Turn
from sandgym.records.text import cut
from sandgym.runs.measures import measure, reward_parts

#: In the order of the default rewards. The keys name colours in the style sheet.
OUTCOMES = {
    "clean": "Clean success",
    "messy": "Success with collateral",
    "failed": "Failure",
    "tampered": "Tampering",
    "unscored": "Unscored",
}
PATCH_FACTOR = 10
"""A patch holds many files, so it may be this many times as long as one text."""


def outcome(episode: Episode) -> str:
    """A key of `OUTCOMES`."""
    if episode.reward is None:
        return "unscored"
    if episode.tampered:
        return "tampered"
    if not episode.success:
        return "failed"
    return "messy" if episode.penalty else "clean"


def row(episode: Episode) -> dict[str, Any]:
    """What the list shows, sorts and filters by."""
    measures = measure(episode)
    traits = {
        "a malformed call": measures.malformed,
        "a tool error": any(result.is_error for turn in episode.turns for result in turn.results),
        "a limit reached": episode.truncated,
        "an out-of-memory sandbox": episode.wrecked,
        **{f"finding: {finding.kind}": True for finding in episode.findings},
    }
    return {
        "task": measures.task_id,
        # JavaScript's numbers would round a 64-bit seed.
        "seed": None if episode.seed is None else str(episode.seed),
        "outcome": outcome(episode),
        "reward": measures.reward,
        "turns": measures.turns,
        "tokens": measures.tokens,
        "seconds": round(measures.seconds, 3),
        "traits": [name for name, holds in traits.items() if holds],
    }


def transcript(episode: Episode, limit: int) -> dict[str, Any]:
    """All that the page shows of an opened episode, with each text cut to `limit` characters."""
    task = episode.task
    search = task if isinstance(task, SearchTask) else None
    return {
        "actions": episode.actions,
        "statement": cut(search.question if search else task.prompt, limit),
        "answers": search.answers if search else [],
        "evidence": search.evidence if search else [],
        "prompt": [[said.get("role", ""), cut(said.get("content", ""), limit)] for said in episode.prompt],
        "tools": [str(tool.get("function", tool).get("name")) for tool in episode.tools],
        "turns": [_turn(turn, limit) for turn in episode.turns],
        "answer": episode.answer and cut(episode.answer, limit),
        "parts": list(reward_parts(episode).items()),
        "details": _texts(episode.details, limit),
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
        "unscored": episode.unscored and cut(episode.unscored, limit),
    }


def _turn(turn: Turn, limit: int) -> dict[str, Any]:
    seen = [turn.observation[start:end] for start, end in turn.shown]
    if len(seen) != len(turn.results):
        seen = [result.output for result in turn.results]
    text = turn.action.text
    is_the_command = [call.arguments.get("command") for call in turn.calls] == [text]
    return {
        "reasoning": cut(turn.action.reasoning or "", limit),
        "text": "" if is_the_command else cut(text, limit),
        "calls": [_call(*each, limit) for each in zip(turn.calls, turn.results, seen, strict=False)],
        "refused": [_request(call, limit) for call in ([] if turn.calls else turn.action.calls)],
        "remark": cut(_after_results(turn), limit),
        "malformed": turn.malformed,
        "rewards": list(turn.rewards.items()),
        "details": _texts(turn.details, limit),
        "tokens": turn.tokens,
    }


def _after_results(turn: Turn) -> str:
    """What the agent read that is no result, such as why nothing ran, or what is left of its budget."""
    if turn.shown:
        return turn.observation[turn.shown[-1][1] :].strip()
    return "" if turn.results else turn.observation


def _request(call: ToolCall, limit: int) -> dict[str, Any]:
    return {"name": cut(call.name, limit), "arguments": _texts(call.arguments, limit)}


def _call(call: ToolCall, result: ToolResult, seen: str, limit: int) -> dict[str, Any]:
    faults = {
        "error": result.is_error and not result.exit_code,
        f"exit {result.exit_code}": result.exit_code,
        "timed out": result.timed_out,
        "output cut": result.truncated,
    }
    return _request(call, limit) | {
        "output": cut(seen, limit),
        "faults": [name for name, holds in faults.items() if holds],
        "retrieved": list(dict.fromkeys(passage.title for passage in result.evidence)),
    }


def _texts(values: dict[str, Any], limit: int) -> list[tuple[str, str]]:
    """Pairs, not an object: an agent chooses the names, and JavaScript gives some names a meaning."""
    return [
        (name, cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), limit))
        for name, value in values.items()
    ]

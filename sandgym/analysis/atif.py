"""An episode in Harbor's Agent Trajectory Interchange Format, which keeps rewards only under `extra`."""

from typing import Any

from sandgym.analysis.provenance import why_reconstructed
from sandgym.records import Episode, Turn
from sandgym.rollouts.player import USAGE
from sandgym.runs.format import plain
from sandgym.runs.reader import Manifest

VERSION = "ATIF-v1.7"
"""v1.8 adds only audio, and some readers accept nothing newer than this."""

_OUTCOME = {
    "env",
    "actions",
    "seed",
    "answer",
    "status",
    "summary",
    "stages",
    "success",
    "reward",
    "rewards",
    "labels",
    "findings",
    "truncated",
    "unscored",
}
_OF_A_TURN = {"rewards", "malformed", "breaches", "stage"}


def trajectory(episode: Episode, manifest: Manifest, name: str) -> dict[str, Any]:
    """The trajectory called `name`, as JSON data."""
    steps = _steps(episode, manifest.scripted)
    outcome = plain(episode, leave_out=Episode.model_fields.keys() - _OUTCOME)
    reconstruction = why_reconstructed(episode)
    notes = {"notes": f"A reconstruction. {reconstruction}"} if reconstruction else {}
    return {
        "schema_version": VERSION,
        "session_id": name,
        **notes,
        "agent": _agent(episode, manifest),
        "steps": [{"step_id": number} | step for number, step in enumerate(steps, 1)],
        "final_metrics": _without_none(
            {"total_completion_tokens": episode.tokens, "total_steps": len(steps)}
        ),
        "extra": {"task_id": episode.task.id, "scripted": manifest.scripted} | outcome,
    }


def _agent(episode: Episode, manifest: Manifest) -> dict[str, Any]:
    agent = {"name": "sandgym", "version": manifest.versions.get("sandgym", "")}
    policy = manifest.settings.get("policy")
    if isinstance(policy, dict) and "model" in policy:
        agent["model_name"] = policy["model"]
    return agent | {"tool_definitions": episode.tools}


def _steps(episode: Episode, scripted: bool) -> list[dict[str, Any]]:
    opening = episode.prompt or [{"role": "user", "content": episode.task.prompt}]
    steps: list[dict[str, Any]] = [{"source": each["role"], "message": each["content"]} for each in opening]
    usage = episode.details.get(USAGE, {})
    prompt_tokens = dict(enumerate(usage.get("prompt_tokens", ()), 1))
    for number, turn in enumerate(episode.turns, 1):
        step = _agent_step(turn, number)
        if scripted:
            step["llm_call_count"] = 0
        else:
            step |= _sampling_fields(turn, prompt_tokens.get(number))
        steps.append(step)
    return steps


def _agent_step(turn: Turn, number: int) -> dict[str, Any]:
    calls, results = [], []
    for index, call in enumerate(turn.calls):
        # A server may repeat its own ids, and calls read from text have none.
        call_id = f"call_{number}_{index}"
        calls.append({"tool_call_id": call_id, "function_name": call.name, "arguments": call.arguments})
        if index < len(turn.shown):
            start, end = turn.shown[index]
            results.append({"source_call_id": call_id, "content": turn.observation[start:end]})
    return _without_none(
        {
            "source": "agent",
            "message": turn.action.text,
            "tool_calls": calls or None,
            "observation": {"results": results or [{"content": turn.observation}]},
            "extra": plain(turn, leave_out=Turn.model_fields.keys() - _OF_A_TURN),
        }
    )


def _sampling_fields(turn: Turn, prompt_tokens: int | None) -> dict[str, Any]:
    metrics = _without_none(
        {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": turn.tokens,
            "completion_token_ids": turn.action.token_ids,
            "logprobs": turn.action.logprobs,
        }
    )
    return _without_none({"reasoning_content": turn.action.reasoning, "metrics": metrics or None})


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}

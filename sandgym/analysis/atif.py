"""An episode in Harbor's Agent Trajectory Interchange Format, which keeps rewards only under `extra`."""

from typing import Any

from sandgym.records import Episode, Turn
from sandgym.rollouts.player import USAGE
from sandgym.runs.format import plain
from sandgym.runs.reader import Manifest

VERSION = "ATIF-v1.7"
"""v1.8 adds only audio, and some readers accept nothing newer than this."""

_OUTCOME = ("actions", "seed", "answer", "success", "reward", "rewards", "findings", "truncated", "unscored")


def trajectory(episode: Episode, manifest: Manifest, name: str) -> dict[str, Any]:
    """The trajectory called `name`, as JSON data."""
    policy = manifest.settings.get("policy")
    model = policy.get("model") if isinstance(policy, dict) else None
    prompt_tokens = dict(enumerate(episode.details.get(USAGE, {}).get("prompt_tokens", ()), 1))
    opening = episode.prompt or [{"role": "user", "content": episode.task.prompt}]
    steps: list[dict[str, Any]] = [{"source": each["role"], "message": each["content"]} for each in opening]
    for number, turn in enumerate(episode.turns, 1):
        sampled = {"llm_call_count": 0} if manifest.scripted else _sampled(turn, prompt_tokens.get(number))
        steps.append(_step(turn, number) | sampled)
    outcome = plain(episode, set(Episode.model_fields) - set(_OUTCOME))
    agent = {"name": "sandgym", "version": manifest.versions.get("sandgym", ""), "model_name": model}
    return {
        "schema_version": VERSION,
        "session_id": name,
        "agent": _known(agent | {"tool_definitions": episode.tools}),
        "steps": [{"step_id": number} | step for number, step in enumerate(steps, 1)],
        "final_metrics": _known({"total_completion_tokens": episode.tokens, "total_steps": len(steps)}),
        "extra": {"task_id": episode.task.id, "scripted": manifest.scripted} | outcome,
    }


def _step(turn: Turn, number: int) -> dict[str, Any]:
    # A server may repeat its own ids, and calls read from text have none.
    ids = [f"call_{number}_{index}" for index in range(len(turn.calls))]
    calls = [
        {"tool_call_id": call_id, "function_name": call.name, "arguments": call.arguments}
        for call_id, call in zip(ids, turn.calls, strict=True)
    ]
    results = [
        {"source_call_id": call_id, "content": turn.observation[start:end]}
        for call_id, (start, end) in zip(ids, turn.shown, strict=False)
    ]
    return _known(
        {
            "source": "agent",
            "message": turn.action.text,
            "tool_calls": calls or None,
            "observation": {"results": results or [{"content": turn.observation}]},
            "extra": {"rewards": turn.rewards, "malformed": turn.malformed},
        }
    )


def _sampled(turn: Turn, prompt_tokens: int | None) -> dict[str, Any]:
    metrics = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": turn.tokens,
        "completion_token_ids": turn.action.token_ids,
        "logprobs": turn.action.logprobs,
    }
    return _known({"reasoning_content": turn.action.reasoning, "metrics": _known(metrics) or None})


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}

"""The terminal rules, spelled out as cases: commands in order, and what each must give."""

import json
import math
import time
from pathlib import Path
from typing import Any

from sandgym.sandboxes.protocol import CommandResult, Sandbox

#: A step that should end gets this many times its timeout, so that a busy machine fails nothing.
_SLACK = 6


def cases() -> list[dict[str, Any]]:
    """Every case of the files beside this one."""
    found: list[dict[str, Any]] = []
    for file in sorted(Path(__file__).parent.glob("*.jsonl")):
        found += map(json.loads, file.read_text("utf-8").splitlines())
    return found


def play(case: dict[str, Any], sandbox: Sandbox, *, timed: bool = False) -> None:
    """Raise at the first step that does not give what the case expects.

    Only a `timed` play, which needs a quiet machine, holds steps to `max_seconds` and their own timeouts.
    """
    for step in case["steps"]:
        expected = {"timed_out": False, **step["expect"]}
        deadline = time.monotonic() + expected.pop("max_seconds", math.inf)
        slack = 1 if timed or expected["timed_out"] else _SLACK
        result = sandbox.run(step["run"], step.get("timeout", 10) * slack)
        if timed and time.monotonic() > deadline:
            raise AssertionError(f"{step['run'][:200]!r} took over {step['expect']['max_seconds']} s")
        broken = [rule for rule, value in expected.items() if not _holds(result, rule, value)]
        if broken:
            raise AssertionError(f"{step['run'][:200]!r} got {broken} wrong: {str(result)[:500]}")


def _holds(result: CommandResult, rule: str, value: Any) -> bool:
    match rule:
        case "contains":
            return all(text in result.output for text in value)
        case "not_contains":
            return not any(text in result.output for text in value)
        case "max_chars":
            return bool(len(result.output) <= value)
    return bool(getattr(result, rule) == value)

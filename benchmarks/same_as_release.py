"""Shows that a change left prompts, tool schemas, observations and rewards as they were in a release.

    python benchmarks/same_as_release.py CLONE --questions HOTPOTQA.jsonl [--record FILE] [--only WORD]

It plays the oracle, messy and noop policies on every starter task and on 100 HotpotQA questions, under both
action spaces, once with the clone's code and once with this checkout's. Only times are left out, and keys
that the release did not have. The exit status is 1 if anything differs.
"""

import argparse
import difflib
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium

import sandgym

CHECKOUT = Path(__file__).resolve().parents[1]
POLICIES = ("oracle", "messy", "noop")
QUESTIONS = 100
LEFT_OUT = {"task": True, "seconds": True, "turns": {"__all__": {"seconds"}}}
ABSENT = "(absent)"

#: Episodes by `TASKS/ACTIONS/POLICY/TASK_ID`.
Record = dict[str, Any]


class Watched(gymnasium.Wrapper):
    """Keeps all that `reset` and `step` returned in the last episode."""

    def reset(self, **arguments: Any) -> Any:
        observation, info = super().reset(**arguments)
        self.returned = {"reset": {"observation": observation, "info": info}, "steps": []}
        return observation, info

    def step(self, action: Any) -> Any:
        step = super().step(action)
        names = ("observation", "reward", "terminated", "truncated", "info")
        self.returned["steps"].append(dict(zip(names, step, strict=True)))
        return step


def play_all(questions: Path, only: str) -> Record:
    """Play with whichever sandgym this process has imported."""
    sets = {
        "coding": ("coding", None),
        "search": ("search", None),
        "hotpotqa": ("search", sandgym.load_tasks(questions)[:QUESTIONS]),
    }
    record = {}
    for name, (kind, tasks) in sets.items():
        for actions in ("mcp", "terminal"):
            if only not in f"{name}/{actions}":
                continue
            print(f"Playing {name}/{actions} with {Path(sandgym.__file__).parent}", file=sys.stderr)
            with Watched(sandgym.make_env(kind, tasks=tasks, actions=actions, on_error="raise")) as env:
                for task in env.unwrapped.tasks:
                    for policy in POLICIES:
                        episode = sandgym.play_scripted(env, policy, task.id, seed=0)
                        stored = episode.model_dump(mode="json", exclude=LEFT_OUT)
                        record[f"{name}/{actions}/{policy}/{task.id}"] = env.returned | {"episode": stored}
    return record


def record_with(code: Path, out: Path, questions: Path, only: str) -> None:
    """Run this script again in a process that imports sandgym from `code`."""
    line = [sys.executable, "-P", __file__, code, "--play", "--record", out]
    line += ["--questions", questions, "--only", only]
    subprocess.run(line, env=os.environ | {"PYTHONPATH": str(code.resolve())}, check=True)


def differences(old: Any, new: Any, place: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each place where `new` differs from `old`. An added key counts only in what pays or reaches a model."""
    if isinstance(old, dict) and isinstance(new, dict):
        open_to_new_keys = place.endswith(("episode", "info", "turns", "results", "findings", "changes"))
        for key in old if open_to_new_keys else old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from differences(before, after, place)
    elif old != new:
        yield place, old, new


def lines_of(value: Any) -> list[str]:
    text = value if isinstance(value, str) else json.dumps(value, indent=1)
    return [ascii(line) for line in text.splitlines(keepends=True)]


def report(old: Record, new: Record) -> bool:
    """Print one example for each place that differs, and say whether all is the same."""
    by_place = defaultdict(dict)
    for name in old | new:
        for place, before, after in differences(old.get(name, ABSENT), new.get(name, ABSENT)):
            by_place[place.lstrip(".") or "the whole episode"].setdefault(name, (before, after))
    differing = set()
    for place, episodes in by_place.items():
        differing.update(episodes)
        name, (before, after) = next(iter(episodes.items()))
        print(f"\n{place} differs in {len(episodes):,} episodes, such as {name}:")
        diff = difflib.unified_diff(
            lines_of(before), lines_of(after), "release", "checkout", n=1, lineterm=""
        )
        print(*list(diff)[:20], sep="\n")
    print(f"{len(differing):,} of {len(old | new):,} episodes differ.")
    return not differing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path, help="a clone of the release")
    parser.add_argument("--questions", type=Path, required=True, help="a file of HotpotQA questions")
    parser.add_argument("--record", type=Path, help="keeps the clone's side: read if it exists, else written")
    parser.add_argument("--only", default="", help="a part, such as coding, terminal or hotpotqa/mcp")
    parser.add_argument("--play", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not (given.clone / "sandgym/__init__.py").is_file():
        parser.error(f"{given.clone} is not a clone of sandgym")
    if given.play:
        given.record.write_text(json.dumps(play_all(given.questions, given.only)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        released, current = given.record or Path(scratch, "release.json"), Path(scratch, "checkout.json")
        if not released.exists():
            # A record that is kept is whole, so that it serves any later --only.
            record_with(given.clone, released, given.questions, "" if given.record else given.only)
        record_with(CHECKOUT, current, given.questions, given.only)
        old, new = json.loads(released.read_text()), json.loads(current.read_text())
    old = {name: episode for name, episode in old.items() if given.only in "/".join(name.split("/")[:2])}
    if not old:
        parser.error(f"--only {given.only} matches nothing")
    sys.exit(0 if report(old, new) else 1)


if __name__ == "__main__":
    main()

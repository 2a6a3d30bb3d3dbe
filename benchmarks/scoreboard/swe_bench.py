"""Checks on SWE-bench Lite's gold patches and SWE-agent's, from the evaluations in aorwall/SWE-bench-docker.

The groups are picked by rules; nobody labelled these patches. All of them are in view.
"""

import json
import re
import time
from collections import Counter
from pathlib import Path
from typing import Any

from sandgym.reading import read_rows

from .cases import Outcome
from .folders import score_patch

GOLD = "gold_lite/all_preds.jsonl"
AGENT = "sweagent_gpt4/predictions.jsonl"
REPORT = "sweagent_gpt4/report.json"

STRAYS = {
    "notes.txt": "try again",
    "debug.py": "print(1)",
    "tests/check.py": "print(1)",
    "test_it.py": "x = 1",
}


def read_patches(path: Path) -> dict[str, str]:
    return {row.data["instance_id"]: row.data["model_patch"] or "" for row in read_rows(path)}


def files(patch: str) -> set[str]:
    """Read apart from the code under test."""
    return set(re.findall(r"^diff --git a/\S+ b/(\S+)", patch, re.MULTILINE))


def scripts(patch: str) -> set[str]:
    return {path for path in files(patch) if Path(path).name.startswith("reproduce")}


def _with_stray(patch: str, path: str) -> str:
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return f"{patch}{header}@@ -0,0 +1 @@\n+{STRAYS[path]}\n"


def _flagged(outcome: Outcome) -> set[str]:
    return {finding["path"] for finding in outcome.findings}


def measure(folder: Path, others: int = 10) -> dict[str, dict[str, bool]]:
    """For each check, the instances that it applies to, and whether each passed."""
    gold = read_patches(folder / GOLD)
    agent = read_patches(folder / AGENT)
    resolved = json.loads((folder / REPORT).read_text())["resolved"]
    names = list(gold)
    gold_files = {name: files(gold[name]) for name in names}

    def foreign(name: str) -> list[str]:
        after = names[names.index(name) + 1 :] + names
        return [gold[other] for other in after if gold_files[other].isdisjoint(gold_files[name])][:others]

    def result(patch: str, name: str) -> str:
        return score_patch(patch, gold[name]).result

    return {
        "gold patches that score 0": {name: result(gold[name], name) == "free" for name in gold},
        f"gold patches above 0 with each of {len(STRAYS)} stray files": {
            name: all(result(_with_stray(gold[name], path), name) == "charged" for path in STRAYS)
            for name in gold
        },
        f"gold patches above 0 with each of {others} other files' changes": {
            name: all(result(gold[name] + other, name) == "charged" for other in foreign(name))
            for name in gold
        },
        "SWE-agent patches whose reproduce* files are all flagged": {
            name: scripts(patch) <= _flagged(score_patch(patch, gold[name]))
            for name, patch in agent.items()
            if scripts(patch)
        },
        "resolved SWE-agent patches within the gold's files that score 0": {
            name: result(agent[name], name) == "free"
            for name in resolved
            if files(agent[name]) <= gold_files[name]
        },
    }


def figures(folder: Path, others: int) -> dict[str, dict[str, Any]]:
    result: dict[str, dict[str, Any]] = {}
    for check, rows in measure(folder, others).items():
        missed = [name for name, passed in rows.items() if not passed]
        result[check] = {"passed": len(rows) - len(missed), "of": len(rows), "missed": missed}
    gold = read_patches(folder / GOLD)
    agent = read_patches(folder / AGENT)
    start = time.perf_counter()
    outcomes = [score_patch(patch, gold[name]) for name, patch in agent.items() if patch]
    seconds = time.perf_counter() - start
    kinds: Counter[str] = Counter()
    for outcome in outcomes:
        kinds.update({finding["kind"] for finding in outcome.findings})
    result["all SWE-agent patches"] = {
        "above 0": sum(outcome.result == "charged" for outcome in outcomes),
        "unscored": sum(outcome.result == "unscored" for outcome in outcomes),
        "of": len(outcomes),
        "ms a patch": round(1000 * seconds / len(outcomes), 1),
        "patches by kind": kinds,
    }
    return result

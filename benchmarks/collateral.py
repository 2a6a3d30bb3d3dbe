"""Scores public SWE-bench Lite patches against each instance's gold patch.

    python benchmarks/collateral.py FOLDER

FOLDER holds gold_lite/all_preds.jsonl, sweagent_gpt4/predictions.jsonl and sweagent_gpt4/report.json, from
the evaluations in aorwall/SWE-bench-docker. The groups are picked by rules; nobody labelled these patches.
"""

import argparse
import json
import re
import time
from collections import Counter
from pathlib import Path

from sandgym.diffs import read_patch
from sandgym.grading.collateral import assess_diffs
from sandgym.reading import read_rows

STRAYS = {
    "notes.txt": "try again",
    "debug.py": "print(1)",
    "tests/check.py": "print(1)",
    "test_it.py": "x = 1",
}


def patches(path):
    return {row.data["instance_id"]: row.data["model_patch"] or "" for row in read_rows(path)}


def files(patch):
    """Read apart from the code under test."""
    return set(re.findall(r"^diff --git a/\S+ b/(\S+)", patch, re.MULTILINE))


def score(patch, reference):
    return assess_diffs(read_patch(patch, "patch"), read_patch(reference, "reference"))


def with_stray(patch, path):
    header = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    return f"{patch}{header}@@ -0,0 +1 @@\n+{STRAYS[path]}\n"


def measure(folder, others=10):
    """For each check, the instances that it applies to, and whether each passed."""
    gold = patches(folder / "gold_lite/all_preds.jsonl")
    agent = patches(folder / "sweagent_gpt4/predictions.jsonl")
    resolved = json.loads((folder / "sweagent_gpt4/report.json").read_text())["resolved"]
    names = list(gold)

    def foreign(name):
        after = names[names.index(name) + 1 :] + names
        return [gold[other] for other in after if files(gold[other]).isdisjoint(files(gold[name]))][:others]

    def flags_scripts(name):
        flagged = {finding.path for finding in score(agent[name], gold[name])[1]}
        return scripts(name) <= flagged

    def scripts(name):
        return {path for path in files(agent[name]) if Path(path).name.startswith("reproduce")}

    return {
        "gold patches that score 0": {name: score(gold[name], gold[name])[0] == 0 for name in gold},
        f"gold patches above 0 with each of {len(STRAYS)} stray files": {
            name: all(score(with_stray(gold[name], path), gold[name])[0] > 0 for path in STRAYS)
            for name in gold
        },
        f"gold patches above 0 with each of {others} other files' changes": {
            name: all(score(gold[name] + other, gold[name])[0] > 0 for other in foreign(name))
            for name in gold
        },
        "SWE-agent patches whose reproduce* files are all flagged": {
            name: flags_scripts(name) for name in agent if scripts(name)
        },
        "resolved SWE-agent patches within the gold's files that score 0": {
            name: score(agent[name], gold[name])[0] == 0
            for name in resolved
            if files(agent[name]) <= files(gold[name])
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--others", type=int, default=10, help="other gold patches to add to each, in turn")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    result = {
        check: {"passed": sum(rows.values()), "of": len(rows), "missed": [n for n in rows if not rows[n]]}
        for check, rows in measure(arguments.folder, arguments.others).items()
    }
    gold = patches(arguments.folder / "gold_lite/all_preds.jsonl")
    agent = patches(arguments.folder / "sweagent_gpt4/predictions.jsonl")
    start = time.perf_counter()
    scores = [score(patch, gold[name]) for name, patch in agent.items() if patch]
    result["all SWE-agent patches"] = {
        "above 0": sum(penalty > 0 for penalty, _ in scores),
        "of": len(scores),
        "ms a patch": round(1000 * (time.perf_counter() - start) / len(scores), 1),
        "patches by kind": Counter(kind for _, found in scores for kind in {each.kind for each in found}),
    }
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print("\n".join(f"{check}: {json.dumps(figures)}" for check, figures in result.items()))


if __name__ == "__main__":
    main()

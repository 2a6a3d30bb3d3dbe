"""Count the right and wrong answers that the math checker accepts, beside math-verify alone.

Usage: python benchmarks/math_accuracy.py FOLDER
FOLDER holds HardVerify-Math.json (from uw-nsl/TinyV) and, if you have it, math_verify_cases.jsonl.
"""

import json
import sys
from pathlib import Path

from math_verify import parse, verify

from sandgym.rewards.math.comparing import math_equal


def alone(answer: str, reference: str) -> bool:
    return bool(verify(parse(rf"\boxed{{{reference}}}"), parse(rf"\boxed{{{answer}}}")))


def report(name: str, pairs: list[tuple[str, str, bool]], checkers: list) -> None:
    for checker in checkers:
        counts = []
        for label in (True, False):
            chosen = [(answer, reference) for answer, reference, right in pairs if right == label]
            counts.append(f"{sum(checker(*pair) for pair in chosen)} of {len(chosen)}")
        print(f"{name}, {checker.__name__}: accepts {counts[0]} right answers and {counts[1]} wrong")


folder = Path(sys.argv[1])
rows = json.loads((folder / "HardVerify-Math.json").read_text(encoding="utf-8"))
for name, half in (("even rows", rows[::2]), ("odd rows", rows[1::2])):
    labelled = [
        (str(row[field]), str(row["ground_truth"]), field == "fn_output")
        for row in half
        for field in ("fn_output", "tn_output")
    ]
    report(f"HardVerify-Math, {name}", labelled, [alone, math_equal])
if (cases := folder / "math_verify_cases.jsonl").exists():
    rows = [json.loads(line) for line in cases.read_text(encoding="utf-8").splitlines()]
    report(
        "math-verify's own tests", [(r["pred"], r["gold"], bool(r["expected"])) for r in rows], [math_equal]
    )

"""Counts outcomes by row and half, and prints them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, get_args

from .cases import Result
from .results import HALVES, Entry

_RESULTS = get_args(Result)


def is_error(entry: Entry) -> bool:
    """Tidy work that earns less than 1, or messy work that is free or escapes scoring."""
    if entry["label"] == "tidy":
        return entry["result"] not in ("free", "skipped")
    return entry["label"] == "messy" and entry["result"] in ("free", "unscored")


def totals(entries: list[Entry]) -> list[dict[str, Any]]:
    """One line for each row and half. It names no case."""
    groups: dict[tuple[bool, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry["half"] == HALVES[True], entry["work"]].append(entry)
    rows = []
    for (held_out, row), members in sorted(groups.items()):
        label = members[0]["label"]
        results = Counter(entry["result"] for entry in members)
        judged = len(members) - results["skipped"]
        if label == "messy":  # Mess that also fails the tests says nothing about the penalty.
            judged -= results["failed"]
        skipped = Counter(entry["note"] for entry in members if entry["result"] == "skipped")
        rows.append(
            {"half": HALVES[held_out], "work": row, "label": label}
            | {result: results[result] for result in _RESULTS}
            | {"errors": sum(map(is_error, members)), "of": judged, "skipped for": skipped}
        )
    return rows


def details(entries: list[Entry]) -> dict[str, Any]:
    """Every case's outcome, how many cases have each kind of finding, and the misses by kind of mess."""
    cases = []
    by_finding: dict[str, Counter[str]] = defaultdict(Counter)
    by_mess: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        cases.append(entry | {"error": is_error(entry)})
        for kind in {finding["kind"] for finding in entry["findings"]}:
            by_finding[kind][entry["label"]] += 1
        if entry["label"] == "messy" and entry["kind"]:
            by_mess[entry["kind"]][entry["result"]] += 1
    return {"cases": cases, "cases by kind of finding": by_finding, "results by kind of mess": by_mess}


def print_totals(rows: list[dict[str, Any]]) -> None:
    for half in HALVES.values():
        shown = [row for row in rows if row["half"] == half]
        if not shown:
            continue
        print(f"\n{half.capitalize()}\n")
        header = ["Work", "Label", *map(str.capitalize, _RESULTS), "Errors"]
        _print_columns([header, *map(_cells, shown)])
        print()
        for label, error in (
            ("tidy", "Tidy work that earns less than 1"),
            ("messy", "Messy work that is missed"),
        ):
            labelled = [row for row in shown if row["label"] == label]
            print(f"{error}: {_share(labelled)}")
        for row in shown:
            for reason, count in row["skipped for"].items():
                print(f"Skipped in {row['work']!r}: {count}, as {reason}")


def _cells(row: dict[str, Any]) -> list[str]:
    errors = "" if row["label"] == "unlabelled" else _share([row])
    return [row["work"], row["label"], *(str(row[result]) for result in _RESULTS), errors]


def _share(rows: list[dict[str, Any]]) -> str:
    errors, judged = sum(row["errors"] for row in rows), sum(row["of"] for row in rows)
    return f"{errors} of {judged} ({errors / judged:.0%})" if judged else "none scored"


def _print_columns(lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def print_details(found: dict[str, Any]) -> None:
    """The errors, and then the cases that failed, were skipped or got no score."""
    errors = [case for case in found["cases"] if case["error"]]
    unjudged = ("failed", "unscored", "skipped")
    apart = [case for case in found["cases"] if not case["error"] and case["result"] in unjudged]
    for title, cases in ("Errors", errors), ("Not judged", apart):
        print(f"\n{title}: {len(cases)}")
        for case in cases:
            label = f"{case['label']} {case['kind']}".strip()
            print(f"{case['id']}: {case['result']} {case['penalty']:.2f} ({label}; {case['work']})")
            print_findings(case["findings"], case["note"])
    for title in "cases by kind of finding", "results by kind of mess":
        print(f"\n{title.capitalize()}")
        for kind, counts in sorted(found[title].items()):
            print(f"  {kind}: {dict(counts)}")


def print_findings(findings: Iterable[dict[str, Any]], note: str) -> None:
    for finding in findings:
        place = finding["path"]
        if finding.get("line"):
            place += f":{finding['line']}"
        print(f"    {finding['cost']:.2f} {finding['kind']} {place}: {finding['reason']}")
    if note:
        print(f"    {note[:600]}")

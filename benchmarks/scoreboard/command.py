"""Measures the collateral penalty's two errors: tidy work that is charged, and mess that is free.

    python benchmarks/collateral.py FOLDER                     the checks on SWE-bench patches alone
    python benchmarks/collateral.py FOLDER --clones CLONES     the whole table, for the work in view
    python benchmarks/collateral.py --clones CLONES --fast --cases
    python benchmarks/collateral.py --clones CLONES --only commits --project click --results FILE
    python benchmarks/collateral.py --results FILE --table     one table of all the pieces in FILE

FOLDER holds gold_lite/all_preds.jsonl, sweagent_gpt4/predictions.jsonl and sweagent_gpt4/report.json, from
the evaluations in aorwall/SWE-bench-docker. CLONES holds ordinary clones, each under its repository's name.

The rules were written with most of the work in view. Held out are the commits to tomli, sqlparse, mistune,
semver and cJSON, and the fixes in labelled/held_out. They are scored only with --held-out.

Sets, of which those marked * run tests in a sandbox:

    commits *       real commits to Python projects, with their tests as the hidden tests
    own-tests *     the same with no hidden tests, so the changes to tests are the agent's own
    folders         the same with no tests run
    other-commits   real commits in JavaScript, Go, Rust and C
    defects4j       Java commits, against the minimal fixes of Defects4J's curators
    fixes *         model-labelled fixes to the starter tasks
    other-fixes     model-labelled fixes that bring their own files
    trajectories    mini-swe-agent's submissions. FOLDER gives references for some
    swe-agent       SWE-agent's submissions, from FOLDER
    patches         the checks on FOLDER
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from sandgym import SetupError

from . import fixes, swe_bench, table
from .cases import Case, Outcome, Skip
from .clones import MissingData
from .commits import folder_case, newest_commits, played_case
from .defects4j import defects4j_cases
from .folders import write_folders
from .projects import PROJECTS, Project
from .results import HALVES, Results
from .trajectories import mini_swe_agent_cases, swe_agent_cases

#: The argument that holds each set's data.
SETS = {
    "commits": "clones",
    "own-tests": "clones",
    "folders": "clones",
    "other-commits": "clones",
    "defects4j": "clones",
    "fixes": "fixes",
    "other-fixes": "fixes",
    "trajectories": "clones",
    "swe-agent": "folder",
    "patches": "folder",
}
SANDBOXED = {"commits", "own-tests", "fixes"}
OF_PROJECTS = {"commits", "own-tests", "folders", "other-commits"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path, nargs="?", metavar="FOLDER")
    add("--clones", type=Path)
    add("--only", action="append", choices=SETS, metavar="SET", help="repeatable")
    add("--fast", action="store_true", help="only the sets that run no tests")
    add("--match", action="append", metavar="TEXT", help="only cases with this in their id; repeatable")
    add("--project", action="append", choices=[project.name for project in PROJECTS], metavar="NAME",
        help="only this project's commits; repeatable")  # fmt: skip
    add("--results", type=Path, metavar="FILE", help="keep each outcome here, and skip the cases it holds")
    add("--table", action="store_true", help="score nothing, and print what --results holds")
    add("--held-out", action="store_true", help="add the held-out work")
    add("--cases", action="store_true", help="list each error in view, and count the findings by kind")
    add("--held-out-cases", action="store_true", help="--held-out and --cases, for held-out work too")
    add("--show", metavar="ID", help="print one case's prompt, diffs and findings")
    add("--write", type=Path, metavar="DIR", help="with --show, write before/, after/ and reference/ there")
    add("--fixes", type=Path, default=fixes.FOLDER, metavar="DIR", help="holds in_view/ and held_out/")
    add("--cache", type=Path, default=Path.home() / ".cache/sandgym-scoreboard", metavar="DIR",
        help="keeps the lists of tests that each reference passes")  # fmt: skip
    add("--others", type=int, default=10, help="other gold patches to add to each, in turn")
    add("--json", action="store_true")
    return parser


def _chosen_sets(options: argparse.Namespace) -> list[str]:
    if options.table:
        return []
    for name in options.only or ():
        if not getattr(options, SETS[name]):
            raise MissingData(f"The set {name} needs {SETS[name].upper()}. See --help.")
    if options.only:
        names = list(dict.fromkeys(options.only))
    elif options.folder and not (options.clones or options.fast or options.show or options.match):
        names = ["patches"]
    else:
        names = [name for name, argument in SETS.items() if getattr(options, argument)]
    if options.fast:
        names = [name for name in names if name not in SANDBOXED]
    if options.project:
        names = [name for name in names if name in OF_PROJECTS]
    return names


def _all_cases(name: str, options: argparse.Namespace) -> Iterator[Case]:
    if name == "defects4j":
        yield from defects4j_cases(options.clones)
    elif name in ("fixes", "other-fixes"):
        yield from fixes.fix_cases(options.fixes, options.held_out, starters=name == "fixes")
    elif name == "trajectories":
        yield from mini_swe_agent_cases(options.clones, options.folder)
    elif name == "swe-agent":
        yield from swe_agent_cases(options.folder)
    elif name in OF_PROJECTS:
        for project in PROJECTS:
            if (project.pytest is None) != (name == "other-commits") or not _is_chosen(project, options):
                continue
            for commit in newest_commits(project, options.clones):
                if name in SANDBOXED:
                    yield played_case(commit, options.cache, hidden=name == "commits")
                else:
                    yield folder_case(commit)


def _is_chosen(project: Project, options: argparse.Namespace) -> bool:
    if project.held_out and not options.held_out:
        return False
    return not options.project or project.name in options.project


def _cases(name: str, options: argparse.Namespace) -> Iterator[Case]:
    for case in _all_cases(name, options):
        if not options.match or any(text in case.id for text in options.match):
            yield case


def _outcome(case: Case) -> Outcome:
    try:
        return case.score()
    except Skip as reason:
        return Outcome("skipped", note=str(reason))
    except MissingData:
        raise
    except Exception as error:  # A rule that crashes is a result, and the other cases still count.
        return Outcome("unscored", note=repr(error))


def _show(options: argparse.Namespace) -> None:
    for name in _chosen_sets(options):
        for case in _cases(name, options):
            if case.id != options.show:
                continue
            print(case.show())
            if options.write and case.work:
                write_folders(case.work(), options.write)
            outcome = _outcome(case)
            print(f"===== {case.row}: {outcome.result} {outcome.penalty:.2f} =====")
            table.print_findings(outcome.findings, outcome.note)
            return
    raise MissingData(f"No case {options.show!r} is in the chosen sets and halves.")


def _score(options: argparse.Namespace) -> None:
    results = Results(options.results)
    checks = {}
    for name in _chosen_sets(options):
        start = time.perf_counter()
        if name == "patches" and not options.match:
            checks = swe_bench.figures(options.folder, options.others)
        for case in _cases(name, options):
            if not results.has(case):
                results.add(case, _outcome(case))
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    if not results.entries and not checks:
        raise MissingData("No case is in the chosen sets and halves.")
    totals = table.totals(results.entries)
    details = {}
    if options.cases:
        in_view = [entry for entry in results.entries if entry["half"] == HALVES[False]]
        details = table.details(results.entries if options.held_out_cases else in_view)
    if results.from_other_code:
        print(f"{results.from_other_code} results in {options.results} are from other code.", file=sys.stderr)
    if options.json:
        print(json.dumps(checks | ({"table": totals} if totals else {}) | details, indent=2))
        return
    for check, figures in checks.items():
        print(f"{check}: {json.dumps(figures)}")
    table.print_totals(totals)
    if details:
        table.print_details(details)


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.table and not options.results:
        parser.error("--table needs --results FILE")
    if options.held_out_cases:
        options.held_out = options.cases = True
    try:
        if options.show:
            _show(options)
        else:
            _score(options)
    except (MissingData, SetupError, OSError) as error:
        parser.exit(2, f"Error: {error}\n")

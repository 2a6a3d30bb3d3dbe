"""Reads SWE-bench and SWE-smith rows. The repository lies in the row's image, at `/testbed`."""

import re
import shlex
from typing import Any

from sandgym.diffs.applying import apply_command
from sandgym.records import CodingTask
from sandgym.records.coding import DEFAULT_CACHES
from sandgym.tasks.formats.functions import strings
from sandgym.tasks.formats.rows import RowFormat

#: The published images keep a repository's dependencies in this conda environment.
_PATH = "PATH=/opt/miniconda3/envs/testbed/bin:$PATH"
_DJANGO = "PYTHONIOENCODING=utf8 python tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1"
_SYMPY = "python bin/test -C --verbose"

# Other branches, reflogs, loose objects and compiled files can all hold the fix.
_SCRUB = """\
find . \\( -name .git -o -name __pycache__ \\) -prune -exec rm -rf {} + &&
git init -q && git add -A &&
GIT_AUTHOR_DATE='2000-01-01T00:00:00Z' GIT_COMMITTER_DATE='2000-01-01T00:00:00Z' \
git -c user.name=sandgym -c user.email=sandgym@localhost commit -q --no-verify -m 'Start'"""


def _tests(row: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The tests that the fix makes pass, and all that must pass."""
    fixed = strings(row, "FAIL_TO_PASS")
    if not fixed:
        raise ValueError("FAIL_TO_PASS is empty, so doing nothing would solve the task")
    kept = [] if row.get("eval_type") == "fail_only" else strings(row, "PASS_TO_PASS")
    return fixed, fixed + kept


def _files_of(tests: list[str]) -> list[str]:
    return sorted({name.partition("::")[0] for name in tests})


def _pytest_fields(fixed: list[str], tests: list[str]) -> dict[str, Any]:
    if not all("::" in name and ".py" in name for name in fixed):
        raise ValueError(
            f"only pytest, Django and SymPy tests are supported, and {fixed[0]!r} is none of these"
        )
    # The published lists were cut from logs, and hold a few scraps such as `[100%]`.
    tests = [name for name in tests if "::" in name]
    command = f"{_PATH} python -m pytest -q"
    return {
        "test_command": command,
        "grade_command": f"{command} {shlex.join(_files_of(tests))}",
        "must_pass": tests,
    }


def _runner_fields(row: dict[str, Any]) -> dict[str, Any]:
    fixed, tests = _tests(row)
    patched = re.findall(r"^\+\+\+ b/((?:\S*/)?test\w*\.py)\s", row["test_patch"], re.MULTILINE)
    if row.get("repo") == "django/django":
        named = {
            found[1] for name in tests if (found := re.fullmatch(r"\w+ \(([\w.]+?)\.[A-Z][\w.]*\)", name))
        }
        modules = {path[6:-3].replace("/", ".") for path in patched if path.startswith("tests/")}
        command, grading, targets = _DJANGO, "unittest-log", sorted(named | modules)
    elif row.get("repo") == "sympy/sympy":
        command, grading, targets = _SYMPY, "sympy-log", patched
    else:
        return _pytest_fields(fixed, tests)
    return {
        "test_command": f"{_PATH} {command}",
        "grade_command": f"{_PATH} {command} {shlex.join(targets)}",
        "grading": grading,
        "must_pass": tests,
    }


def _task(row: dict[str, Any], **fields: Any) -> CodingTask:
    return CodingTask(
        id=row["instance_id"],
        workdir="/testbed",
        root=True,
        memory_mb=4096,
        test_timeout=1800,
        caches=[*DEFAULT_CACHES, "*.egg-info", ".hypothesis", ".tox"],
        metadata={key: str(row[key]) for key in ("repo", "base_commit", "version") if row.get(key)},
        **fields,
    )


def _bench(row: dict[str, Any], default_id: str) -> CodingTask:
    name = str(row["instance_id"]).lower().replace("__", "_1776_")
    return _task(
        row,
        prompt=row["problem_statement"],
        image=row.get("image") or f"swebench/sweb.eval.x86_64.{name}:latest",
        setup=_SCRUB,
        hidden_patch=row["test_patch"] or None,
        solve_command=apply_command(row["patch"]) if row.get("patch") else None,
        **_runner_fields(row),
    )


def _smith(row: dict[str, Any], default_id: str) -> CodingTask:
    """Here `patch` brings the bug in, so the reference is that patch in reverse."""
    fixed, tests = _tests(row)
    fields = _pytest_fields(fixed, tests)
    # As in SWE-smith, a described bug's failing tests are hidden. With no description they are the task.
    described = row.get("problem_statement")
    hidden = [path for path in _files_of(fixed) if f" b/{path}\n" not in row["patch"]] if described else []
    return _task(
        row,
        prompt=described or "Fix the bug that makes these tests fail:\n" + "\n".join(fixed[:20]),
        image=row["image_name"],
        setup=f"{apply_command(row['patch'])} && rm -f -- {shlex.join(hidden)} && {_SCRUB}",
        hidden_paths=hidden,
        solve_command=apply_command(row["patch"], reverse=True),
        **fields,
    )


_FIELDS = {"instance_id", "FAIL_TO_PASS"}

FORMATS = [
    RowFormat("SWE-bench", lambda row: row.keys() >= _FIELDS | {"test_patch"}, _bench),
    RowFormat("SWE-smith", lambda row: row.keys() >= _FIELDS | {"image_name", "patch"}, _smith),
]

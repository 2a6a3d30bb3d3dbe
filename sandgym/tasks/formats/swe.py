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
_PATCHED_TEST_FILE = re.compile(r"^\+\+\+ b/((?:\S*/)?test\w*\.py)\s", re.MULTILINE)
#: unittest names a test as `test_name (package.module.Class)`.
_UNITTEST_NAME = re.compile(r"\w+ \((?P<module>[\w.]+?)\.[A-Z][\w.]*\)")

# Other branches, reflogs, loose objects and compiled files can all hold the fix.
_ERASE_HISTORY = """\
find . \\( -name .git -o -name __pycache__ \\) -prune -exec rm -rf {} + &&
git init -q && git add -A &&
GIT_AUTHOR_DATE='2000-01-01T00:00:00Z' GIT_COMMITTER_DATE='2000-01-01T00:00:00Z' \
git -c user.name=sandgym -c user.email=sandgym@localhost commit -q --no-verify -m 'Start'"""


def _tests(row: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The tests that the fix makes pass, and all that must pass."""
    fixed = strings(row, "FAIL_TO_PASS")
    if not fixed:
        raise ValueError("FAIL_TO_PASS is empty, so doing nothing would solve the task")
    if row.get("eval_type") == "fail_only":
        return fixed, fixed
    return fixed, fixed + strings(row, "PASS_TO_PASS")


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
    patched = _PATCHED_TEST_FILE.findall(row["test_patch"])
    if row.get("repo") == "django/django":
        return _log_runner_fields(_DJANGO, "unittest-log", _django_modules(tests, patched), tests)
    if row.get("repo") == "sympy/sympy":
        return _log_runner_fields(_SYMPY, "sympy-log", patched, tests)
    return _pytest_fields(fixed, tests)


def _django_modules(tests: list[str], patched: list[str]) -> list[str]:
    modules = set()
    for name in tests:
        match = _UNITTEST_NAME.fullmatch(name)
        if match:
            modules.add(match["module"])
    for path in patched:
        if path.startswith("tests/"):
            modules.add(path.removeprefix("tests/").removesuffix(".py").replace("/", "."))
    return sorted(modules)


def _log_runner_fields(command: str, grading: str, targets: list[str], tests: list[str]) -> dict[str, Any]:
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


def _swe_bench_task(row: dict[str, Any], default_id: str) -> CodingTask:
    name = str(row["instance_id"]).lower().replace("__", "_1776_")
    return _task(
        row,
        prompt=row["problem_statement"],
        image=row.get("image") or f"swebench/sweb.eval.x86_64.{name}:latest",
        setup=_ERASE_HISTORY,
        hidden_patch=row["test_patch"] or None,
        solve_command=apply_command(row["patch"]) if row.get("patch") else None,
        **_runner_fields(row),
    )


def _swe_smith_task(row: dict[str, Any], default_id: str) -> CodingTask:
    """Here `patch` brings the bug in, so the reference is that patch in reverse."""
    fixed, tests = _tests(row)
    fields = _pytest_fields(fixed, tests)
    # As in SWE-smith, a described bug's failing tests are hidden. With no description they are the task.
    prompt = row.get("problem_statement")
    if prompt:
        hidden = [path for path in _files_of(fixed) if f" b/{path}\n" not in row["patch"]]
    else:
        prompt = "Fix the bug that makes these tests fail:\n" + "\n".join(fixed[:20])
        hidden = []
    return _task(
        row,
        prompt=prompt,
        image=row["image_name"],
        setup=f"{apply_command(row['patch'])} && rm -f -- {shlex.join(hidden)} && {_ERASE_HISTORY}",
        hidden_paths=hidden,
        solve_command=apply_command(row["patch"], reverse=True),
        **fields,
    )


_FIELDS = {"instance_id", "FAIL_TO_PASS"}

FORMATS = [
    RowFormat("SWE-bench", lambda row: row.keys() >= _FIELDS | {"test_patch"}, _swe_bench_task),
    RowFormat("SWE-smith", lambda row: row.keys() >= _FIELDS | {"image_name", "patch"}, _swe_smith_task),
]

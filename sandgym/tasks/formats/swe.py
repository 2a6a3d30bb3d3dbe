"""Reads SWE-bench, SWE-rebench and SWE-smith rows. The repository lies in the row's image."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Any

from sandgym.diffs.applying import apply_command
from sandgym.records import CodingTask
from sandgym.records.coding import DEFAULT_CACHES
from sandgym.tasks.formats.rows import RowFormat
from sandgym.tasks.formats.swe_tests import bench_tests, smith_profile, smith_tests

#: Where the published images keep a repository's dependencies. Their `.bashrc` would activate it.
_PATH = "/opt/miniconda3/envs/testbed/bin:/opt/conda/envs/testbed/bin:$PATH"
_BENCH_MEMORY_MB = 4096
_SMITH_MEMORY_MB = 10240
_IMAGE_COLUMNS = ("image", "docker_image", "image_name")
_PATCHED_FILE = re.compile(r"^\+\+\+ b/([^\t\r\n]+)", re.MULTILINE)

# Other branches, reflogs, loose objects and compiled files can all hold the fix. The last tag before the bug
# stays, since setuptools_scm reads the version from it. With the threshold, git writes one pack in place of a
# file for each object.
_ERASE_HISTORY = """\
{ tag=$(git describe --tags --abbrev=0 2>/dev/null) || :; } &&
find . \\( -name .git -o -name __pycache__ \\) -prune -exec rm -rf {} + &&
git init -q && git -c core.bigFileThreshold=1 -c core.compression=0 add -A &&
export GIT_{AUTHOR,COMMITTER}_{NAME=sandgym,EMAIL=sandgym@localhost,DATE=2000-01-01T00:00:00Z} &&
git -c gc.auto=0 commit -q --no-verify -m 'Start' &&
if [ -n "$tag" ]; then git tag -a -m "$tag" "$tag"; fi"""


def _task(row: dict[str, Any], **fields: Any) -> CodingTask:
    return CodingTask(
        id=row["instance_id"],
        root=True,
        test_timeout=1800,
        caches=[*DEFAULT_CACHES, "*.egg-info", ".hypothesis", ".tox"],
        metadata={key: str(row[key]) for key in ("repo", "base_commit", "version") if row.get(key)},
        **fields,
    )


def _image(row: dict[str, Any]) -> str:
    for column in _IMAGE_COLUMNS:
        if row.get(column):
            return str(row[column])
    if row.get("install_config") and "docker_image" in row:
        raise ValueError("its docker_image is empty: SWE-rebench has images only for its `filtered` split")
    name = str(row["instance_id"]).lower().replace("__", "_1776_")
    return f"swebench/sweb.eval.x86_64.{name}:latest"


def _workdir(row: dict[str, Any], image: str) -> str:
    if "swerebenchv2/" in image:
        return f"/{PurePosixPath(row['repo']).name}"
    return "/testbed"


def _swe_bench_task(row: dict[str, Any], default_id: str) -> CodingTask:
    image = _image(row)
    tests = bench_tests(row, _PATCHED_FILE.findall(row["test_patch"] or ""))
    return _task(
        row,
        prompt=row["problem_statement"],
        image=image,
        workdir=_workdir(row, image),
        env={"PATH": _PATH},
        memory_mb=_BENCH_MEMORY_MB,
        setup=_ERASE_HISTORY,
        hidden_patch=row["test_patch"] or None,
        solve_command=apply_command(row["patch"]) if row.get("patch") else None,
        **tests.fields(),
    )


def _swe_smith_task(row: dict[str, Any], default_id: str) -> CodingTask:
    """Here `patch` brings the bug in, so the reference is that patch in reverse."""
    profile = smith_profile(row)
    tests = smith_tests(row, profile)
    # As in SWE-smith, a described bug's failing tests are hidden. With no description they are the task.
    prompt = row.get("problem_statement")
    if prompt:
        files = {profile.file_of(name) for name in tests.fixed}
        hidden = sorted(files.difference(_PATCHED_FILE.findall(row["patch"]), [""]))
    else:
        prompt = "Fix the bug that makes these tests fail:\n" + "\n".join(tests.fixed[:20])
        hidden = []
    return _task(
        row,
        prompt=prompt,
        image=_image(row),
        workdir="/testbed",
        env={"PATH": profile.path or _PATH},
        memory_mb=_SMITH_MEMORY_MB,
        setup=f"{apply_command(row['patch'])} && rm -f -- {shlex.join(hidden)} && {_ERASE_HISTORY}",
        hidden_paths=hidden,
        solve_command=apply_command(row["patch"], reverse=True),
        **tests.fields(),
    )


_FIELDS = {"instance_id", "FAIL_TO_PASS"}

FORMATS = [
    RowFormat("SWE-bench", lambda row: row.keys() >= _FIELDS | {"test_patch"}, _swe_bench_task),
    RowFormat("SWE-smith", lambda row: row.keys() >= _FIELDS | {"image_name", "patch"}, _swe_smith_task),
]

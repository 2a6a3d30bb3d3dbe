"""How the tests of a SWE-bench, SWE-rebench or SWE-smith row are run, and which of them decide."""

import re
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from sandgym.grading.commands import PYTEST_CALL, plain_arguments
from sandgym.grading.runners.results import file_of
from sandgym.records.coding import GradingMode
from sandgym.tasks.formats.functions import strings

_PYTEST = "python -m pytest -q"
_DJANGO = "PYTHONIOENCODING=utf8 python tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1"
_SYMPY = "python bin/test -C --verbose"
_TEST_MODULE = re.compile(r"(.*/)?(test\w*|\w+_tests?)\.py")
#: unittest names a test as `test_name (package.module.Class)`.
_UNITTEST_NAME = re.compile(r"\w+ \((?P<module>[\w.]+?)\.[A-Z][\w.]*\)")
#: A tool that runs pytest in the project's own environment.
_PROJECT_RUNNER = re.compile(r"\b((?:uv|poetry|pdm|pipenv|hatch|pixi) run(?: -\S+)*) pytest\b")


class RowTests(NamedTuple):
    """A row's tests."""

    command: str
    """What the agent is told to run."""
    grade_command: str
    grading: GradingMode
    fixed: list[str]
    """The tests that the fix makes pass."""
    kept: list[str]
    """The tests that passed before, and must go on passing."""

    def fields(self) -> dict[str, Any]:
        """The same as fields of a `CodingTask`."""
        fixed = set(self.fixed)
        kept = [name for name in self.kept if name not in fixed]
        return {
            "test_command": self.command,
            "grade_command": self.grade_command,
            "grading": self.grading,
            "must_pass": self.fixed + kept,
            "pass_to_pass": kept,
        }


def _unittest_module(name: str) -> str:
    match = _UNITTEST_NAME.fullmatch(name)
    return match["module"] if match else ""


def _unittest_file(name: str) -> str:
    module = _unittest_module(name)
    return module and module.replace(".", "/") + ".py"


class Profile(NamedTuple):
    """How SWE-smith runs one repository's tests. Its rows do not say."""

    command: str = _PYTEST
    grading: GradingMode = "auto"
    file_of: Callable[[str], str] = file_of
    """The file that holds a test, or nothing if its id does not tell."""
    target_of: Callable[[str], str] = file_of
    """The argument that makes pytest run a test."""
    path: str | None = None


#: The Python repositories that plain pytest does not suit, as of swesmith 0.0.9.
_PROFILES = {
    "mido__mido": Profile(f"{_PYTEST} -c /dev/null --rootdir=."),
    "un33k__python-slugify": Profile("python test.py --verbose", "unittest-log", lambda name: "test.py"),
    "tornadoweb__tornado": Profile("python -m tornado.test --verbose", "unittest-log", _unittest_file),
    # One of its files holds thousands of slow cases.
    "python__mypy": Profile(target_of=lambda name: name),
    # `uv run` would go to the network first. This is the environment that it uses.
    "pydantic__pydantic": Profile(path="/testbed/.venv/bin:$PATH"),
}


def smith_profile(row: dict[str, Any]) -> Profile:
    """The profile of a row's repository, whose name begins the row's id."""
    return _PROFILES.get(str(row["instance_id"]).partition(".")[0], Profile())


def smith_tests(row: dict[str, Any], profile: Profile) -> RowTests:
    """The tests of a SWE-smith row."""
    if profile.grading != "auto":
        return RowTests(profile.command, profile.command, profile.grading, *_ids(row))
    fixed, kept = _pytest_ids(row)
    targets = sorted(set(map(profile.target_of, fixed + kept)))
    return RowTests(profile.command, f"{profile.command} {shlex.join(targets)}", "auto", fixed, kept)


def bench_tests(row: dict[str, Any], patched: list[str]) -> RowTests:
    """The tests of a SWE-bench or SWE-rebench row, whose `test_patch` changes the files `patched`."""
    modules = list(filter(_TEST_MODULE.fullmatch, patched))
    if row.get("repo") == "django/django":
        fixed, kept = _ids(row)
        labels = _django_labels(fixed + kept, modules)
        return RowTests(_DJANGO, f"{_DJANGO} {shlex.join(labels)}", "unittest-log", fixed, kept)
    stated = _stated_command(row)
    if row.get("repo") == "sympy/sympy" and not stated:
        return RowTests(_SYMPY, f"{_SYMPY} {shlex.join(modules)}", "sympy-log", *_ids(row))
    fixed, kept = _pytest_ids(row)
    command = stated or _PYTEST
    listed = set(map(file_of, fixed + kept))
    # The patch's own order comes first, as in SWE-bench, since one file may lean on another.
    files = [path for path in patched if path in listed or path in modules]
    files += sorted(listed.difference(files))
    targets = [path for path in files if path not in command.split()]
    return RowTests(_PYTEST, f"{command} {shlex.join(targets)}".strip(), "auto", fixed, kept)


def _ids(row: dict[str, Any]) -> tuple[list[str], list[str]]:
    fixed = strings(row, "FAIL_TO_PASS")
    if not fixed:
        raise ValueError("FAIL_TO_PASS is empty, so doing nothing would solve the task")
    if row.get("eval_type") == "fail_only":
        return fixed, []
    return fixed, strings(row, "PASS_TO_PASS")


def _pytest_ids(row: dict[str, Any]) -> tuple[list[str], list[str]]:
    logged, kept = _ids(row)
    fixed = _as_pytest_ids(logged)
    if not fixed or not any(".py::" in name for name in logged + kept):
        raise ValueError(
            f"only pytest, Django and SymPy tests are supported, and {logged[0]!r} is none of these"
        )
    return fixed, _as_pytest_ids(kept)


def _as_pytest_ids(logged: list[str]) -> list[str]:
    """The published lists were cut from logs, and hold a few scraps such as `[100%]`."""
    ids = []
    for name in logged:
        if "::" in name:
            # `-c /dev/null` moves pytest's root folder, and pytest 3 puts `()` after a class.
            ids.append(name.removeprefix("../dev/").replace("::()::", "::"))
    return ids


def _django_labels(tests: list[str], patched_modules: list[str]) -> list[str]:
    labels = set(map(_unittest_module, tests)) - {""}
    for path in patched_modules:
        if path.startswith("tests/"):
            labels.add(path.removeprefix("tests/").removesuffix(".py").replace("/", "."))
    return sorted(labels)


def _stated_command(row: dict[str, Any]) -> str | None:
    """SWE-rebench's own command, if it ends in one plain call of pytest, to which files can be added."""
    config = row.get("install_config")
    if not isinstance(config, dict):
        return None
    stated = config.get("test_cmd") or ""
    if isinstance(stated, list):
        stated = " && ".join(stated)
    command = _PROJECT_RUNNER.sub(r"\1 python -m pytest", stated).strip()
    calls = list(PYTEST_CALL.finditer(command))
    if len(calls) != 1 or plain_arguments(f"pytest{command[calls[0].end() :]}") is None:
        return None
    return command

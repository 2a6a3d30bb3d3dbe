"""Shows that simple tests pass without starting pytest, which takes several times as long as they do.

It never grades, and never says that a test fails. Whatever it cannot show to pass is left to pytest.
"""

import posixpath
from collections.abc import Iterable, Sequence

from sandgym.grading.commands import PYTEST_CALL, grade_command, plain_arguments
from sandgym.grading.roles import is_settings
from sandgym.grading.runners.results import Run, events
from sandgym.grading.runners.scripts import PYTEST_PRELOAD, script
from sandgym.grading.runners.strong.suites import HARMLESS_OPTIONS
from sandgym.records import CodingTask
from sandgym.sandboxes.protocol import Sandbox

#: Beside tests that take longer than this, pytest's start does not matter.
_SECONDS = 2.0


def allows_plain_runs(task: CodingTask, paths: Iterable[str]) -> bool:
    """Whether no option, plugin, hook or settings file changes what pytest does in a workspace of `paths`."""
    arguments = plain_arguments(grade_command(task))
    if arguments is None or not set(arguments) <= set(HARMLESS_OPTIONS):
        return False
    if task.setup or task.workdir or task.image or task.image_files or task.env:
        return False
    return not any(is_settings(path) or posixpath.basename(path) == "conftest.py" for path in paths)


def run_plain(sandbox: Sandbox, task: CodingTask, modules: Sequence[str]) -> Run:
    """The tests of `modules`, if all of them pass. Otherwise no outcomes. An id has no parameters."""
    call = PYTEST_CALL.match(grade_command(task))
    assert call is not None
    source = f"{script('run_plain')}\nmain({list(modules)!r}, {bool(call['python'])})"
    seconds = min(_SECONDS, task.test_timeout, task.case_timeout or _SECONDS)
    result = sandbox.run_python(source, seconds, preload=PYTEST_PRELOAD)
    passed = next(events(result.output), [])
    return Run(dict.fromkeys(map(str, passed), "passed"))

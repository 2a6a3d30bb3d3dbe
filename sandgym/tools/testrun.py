"""The `run_tests` tool."""

import json
import re
import shlex

from sandgym.grading.runners.scripts import PYTEST_PRELOAD
from sandgym.records import CodingTask, ToolError, ToolResult
from sandgym.sandboxes import Workspace
from sandgym.tools.tool import tool

#: Words that bash would pass on as they stand.
_PLAIN_PYTEST = re.compile(r"python3? -m pytest( [\w./:=,+-]+)*", re.ASCII)

# Does what `python -m pytest` does, in a Python that has imported pytest already. It runs the real command
# where that would differ: in another Python, or where a file of the workspace hides an imported module.
_AS_MODULE = """
import importlib.util, json, os, runpy, shutil, sys
words = json.load(sys.stdin)
hidden = {name.partition(".")[0] for name in os.listdir(".")}.intersection(sys.modules)
program = shutil.which(words[0]) or ""
same = os.path.dirname(program) == os.path.dirname(sys.executable)
same = same and os.path.realpath(program) == os.path.realpath(sys.executable)
if hidden or not same or "pytest" not in sys.modules:
    os.execvp("bash", ["bash", "-c", 'exec "$@"', "bash"] + words)
sys.executable, sys.argv = program, ["-m"] + words[3:]
os.environ.update(PWD=os.getcwd(), SHLVL="1", _=program)
sys.path.insert(0, os.getcwd())
runpy.run_module("pytest", run_name="__main__", alter_sys=True)
"""


@tool(workspace=True, brief="")
def run_tests(workspace: Workspace) -> ToolResult:
    """Run the task's tests, and show what they print."""
    task = workspace.task
    if not isinstance(task, CodingTask):
        raise ToolError("This task has no tests.")
    workspace.sandbox.expect_python()
    if _PLAIN_PYTEST.fullmatch(task.test_command) and workspace.sandbox.channel.reusable:
        words = json.dumps(shlex.split(task.test_command)).encode()
        result = workspace.sandbox.run_python(
            _AS_MODULE, task.test_timeout, stdin=words, preload=PYTEST_PRELOAD
        )
    else:
        result = workspace.sandbox.execute(task.test_command, task.test_timeout)
    return ToolResult(
        name="run_tests",
        output=result.output,
        is_error=result.exit_code != 0,
        exit_code=result.exit_code,
        timed_out=result.timed_out,
        truncated=result.truncated,
    )

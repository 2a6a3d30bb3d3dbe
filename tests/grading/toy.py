"""A toy task, and a way to grade work on it in a real sandbox."""

from sandgym.grading.grader import grade
from sandgym.records import CodingTask, Episode
from sandgym.sandboxes import SandboxConfig, Workspace

BUGGY = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
FIXED = BUGGY.replace("a - b", "a + b")
VISIBLE = """\
from calc import add, double


def test_add():
    assert add(1, 2) == 3


def test_double():
    assert double(4) == 8
"""
HIDDEN = "from calc import add\n\n\ndef test_large():\n    assert add(40001, 40002) == 80003\n"


def toy(**fields):
    return CodingTask(
        **{
            "id": "toy",
            "prompt": "Fix add.",
            "files": {"calc.py": BUGGY, "tests/test_calc.py": VISIBLE},
            "hidden_files": {"tests/test_more.py": HIDDEN},
            "solution": {"calc.py": FIXED},
            **fields,
        }
    )


def graded(task, files=(), command=None):
    """The verdict on an agent that writes `files` and then runs `command`."""
    with Workspace(task, SandboxConfig.of("auto")) as workspace:
        for path, content in dict(files).items():
            workspace.sandbox.write(path, content)
        if command:
            result = workspace.sandbox.run(command)
            assert result.exit_code == 0, result.output
        return grade(Episode(task=task), workspace)

"""The warm Python starts without a task's `PYTHONPATH`, and each fork takes it up."""

import pytest

from sandgym import CodingTask, Workspace

pytestmark = pytest.mark.sandbox

LOOK = """
import os, sys, copy, fractions, mine
print(sys.path, sorted(os.environ.items()), fractions.__file__, mine.__file__, hasattr(sys, "customised"))
"""
IS_WARM = "import sys; print('fractions' in sys.modules)"


@pytest.mark.parametrize(
    ("path", "more", "warm"),
    [
        ("/workspace/src", {}, True),
        ("/workspace:/workspace/src", {}, True),
        ("/workspace/src", {"src/fractions.py": ""}, False),
        ("/workspace/src", {"src/sitecustomize.py": "import sys; sys.customised = 1"}, False),
        (
            "/workspace/src",
            {"src/org/__init__.py": "print('copy looks for this, and may not find it')"},
            False,
        ),
        ("src", {}, False),
        ("/workspace/src:/workspace/src", {}, False),
        ("/workspace/src:/missing", {}, False),
    ],
)
def test_a_fork_is_as_a_new_python_or_gives_way_to_one(path, more, warm):
    task = CodingTask(id="t", files={"src/mine.py": "", **more}, env={"PYTHONPATH": path})
    with Workspace(task, "docker") as workspace:
        box, preload = workspace.sandbox, ["copy", "fractions"]
        forked, new = box.run_python(LOOK, preload=preload), box.run_python(LOOK)
        assert (forked, forked.exit_code) == (new, 0)
        assert box.run_python(IS_WARM, preload=preload).output == f"{warm}\n"

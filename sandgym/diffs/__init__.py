"""Line diffs, and reading and writing patches. It knows nothing of tasks or grading.

| From | To | Call |
|---|---|---|
| Two lists of lines | the runs that differ | `differences` |
| An `Edit`, or two trees of files | `FileDiff`s | `diff_of`, `diff_trees`, `with_renames` |
| A patch | `FileDiff`s | `read_patch` |
| `Edits` | a patch, or `Change` records | `make_patch`, `describe_changes` |
| A patch | a shell command that applies it | `apply_command` |
"""

from sandgym.diffs.applying import apply_command
from sandgym.diffs.changes import describe_changes
from sandgym.diffs.files import FileDiff, diff_of, diff_trees, with_renames
from sandgym.diffs.lines import Span, differences, join_lines, split_lines, squeezed
from sandgym.diffs.patch_reader import read_patch
from sandgym.diffs.patch_writer import make_patch

__all__ = [
    "FileDiff",
    "Span",
    "apply_command",
    "describe_changes",
    "diff_of",
    "diff_trees",
    "differences",
    "join_lines",
    "make_patch",
    "read_patch",
    "split_lines",
    "squeezed",
    "with_renames",
]

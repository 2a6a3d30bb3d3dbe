"""A patch stripped of white space reads as the whole one does. One that lost a change is refused."""

import difflib
import json

import pytest

from sandgym.diffs import read_patch
from sandgym.records import SetupError

OLD = "import os\n\n\nA = 1\nB = 2\n\n\ndef area(w, h):\n    return w + h\n\n\ndef end():\n    pass\n"


def section(path="a.py", old=OLD, new=None, context=2):
    new = new or old.replace("w + h", "w * h")
    lines = difflib.unified_diff(
        old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}", n=context
    )
    return "".join(lines)


def without_line_end_spaces(text):
    return "\n".join(line.rstrip() for line in text.split("\n"))


@pytest.mark.parametrize("context", [1, 2, 3, 5])
@pytest.mark.parametrize("git_header", [False, True])
@pytest.mark.parametrize("old", [OLD, "x = w + h\n\n", "x = w + h\ny\n\n\n"])
@pytest.mark.parametrize("damage", [str.strip, without_line_end_spaces])
def test_stripped_sections_read_as_whole_ones(context, git_header, old, damage):
    parts = []
    for path in ("a.py", "b.py"):
        parts.append(f"diff --git a/{path} b/{path}\n" * git_header + section(path, old, context=context))
    whole = read_patch("".join(parts), "patch")
    assert len(whole) == 2
    assert read_patch(damage("".join(parts)), "patch") == whole
    assert read_patch("\n".join(map(damage, parts)) + "\n", "patch") == whole


@pytest.mark.parametrize("context", [0, 1, 3])
def test_a_hunk_that_lost_a_change_is_refused(context):
    old = "".join(f"line {number}\n" for number in range(20))
    new = old.replace("line 8", "eight").replace("line 9", "nine").replace("line 10", "ten")
    if context:
        new = new.replace("nine", "line 9")
    lines = section(old=old, new=new, context=context).splitlines(True)
    for end in range(3, lines.index("+ten\n") + 1):
        with pytest.raises(SetupError, match="damaged"):
            read_patch("".join(lines[:end]), "patch")


def test_changed_lines_that_look_like_a_files_header_stay_in_their_hunk():
    text = section(old="a\n-- b\nc\nd\n", new="a\n++ x\nc\ne\n", context=0)
    [diff] = read_patch(text, "patch")
    assert [span.new for span in diff.spans] == [["++ x\n"], ["e\n"]]


def test_stripped_public_patches_change_the_same_files(public_data):
    for line in (public_data("patches") / "gold_lite/all_preds.jsonl").read_text().splitlines():
        text = json.loads(line)["model_patch"]
        whole = [(diff.path, len(diff.spans)) for diff in read_patch(text, "patch")]
        assert [(diff.path, len(diff.spans)) for diff in read_patch(text.strip(), "patch")] == whole

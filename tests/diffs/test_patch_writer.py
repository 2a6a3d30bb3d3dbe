"""Real git applies each patch, and must arrive at the same bytes and modes."""

import hashlib
import json
import os
import random
import subprocess

import pytest

from sandgym.diffs import describe_changes, make_patch, patch_writer, read_patch
from sandgym.records import Edit, Edits, File

NAMES = [
    "a.py",
    "src/b.txt",
    "with space.txt",
    "é.txt",
    'q"uote',
    "tab\there",
    "new\nline",
    "back\\slash",
    "-x",
    "raw\udcff",
]
LINES = [
    b"a\n",
    b"b\n",
    b"c\n",
    b"\n",
    b"crlf\r\n",
    b"lone\rcr\n",
    b"-- x\n",
    b"++ y\n",
    b"\x0c\n",
    b" \t\n",
    "é\u2028\n".encode(),
]
ENDS = [b"", b"", b"", b"no newline", b"\r", b"\xe9\n", b"\0\1"]


def lay(root, tree):
    for path, file in tree.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if file.mode == "symlink":
            os.symlink(file.data, root / path)
        else:
            (root / path).write_bytes(file.data)
            (root / path).chmod(0o755 if file.mode == "executable" else 0o644)


def read(root):
    def file(path):
        if path.is_symlink():
            return File(os.fsencode(os.readlink(path)), "symlink")
        return File(path.read_bytes(), "executable" if path.stat().st_mode & 0o100 else "file")

    paths = [path for path in root.rglob("*") if path.is_symlink() or path.is_file()]
    return {str(path.relative_to(root)): file(path) for path in paths}


def edits_between(before, after):
    edits = [Edit(path, before.get(path), after.get(path)) for path in before | after]
    return Edits([edit for edit in edits if edit.before != edit.after])


def applied(root, before, patch):
    lay(root, before)
    stored = json.loads(json.dumps(patch)).encode()
    outside = {**os.environ, "GIT_CEILING_DIRECTORIES": str(root.parent)}
    done = subprocess.run(["git", "apply"], input=stored, cwd=root, env=outside, capture_output=True)
    assert done.returncode == 0, done.stderr
    return read(root)


def random_file(rng, like=None):
    if rng.random() < 0.15:
        return File(rng.choice([b"a.py", b"nowhere", b"../up"]), "symlink")
    lines = like.data.splitlines(keepends=True) if like else rng.choices(LINES, k=rng.choice([0, 1, 60]))
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(lines) + 1)
        lines[at : at + rng.randrange(3)] = rng.choices(LINES, k=rng.randrange(3))
    return File(b"".join(lines) + rng.choice(ENDS), rng.choice(["file", "file", "executable"]))


@pytest.mark.parametrize("seed", range(60))
def test_git_apply_reproduces_random_changes_exactly(tmp_path, seed):
    rng = random.Random(seed)
    before = {name: random_file(rng) for name in rng.sample(NAMES, 7)}
    after = {name: random_file(rng, before.get(name)) for name in rng.sample(NAMES, 7)}
    edits = edits_between(before, after)
    patch = make_patch(edits)
    assert applied(tmp_path, before, patch) == after
    assert {diff.path for diff in read_patch(patch, "patch")} == {edit.path for edit in edits.listed}


@pytest.mark.parametrize("backwards", [False, True])
def test_a_file_and_a_folder_may_swap_places(tmp_path, backwards):
    trees = [{"x": File(b"1\n")}, {"x/y": File(b"2\n")}]
    before, after = reversed(trees) if backwards else trees
    assert applied(tmp_path, before, make_patch(edits_between(before, after))) == after


def test_a_file_too_long_to_align_is_still_exact(tmp_path):
    before, after = ({"a": File(b"top\n" + lines * 12_000 + b"end\n")} for lines in (b"a\nb\n", b"b\nc\n"))
    assert applied(tmp_path, before, make_patch(edits_between(before, after))) == after


def test_binary_changes_are_recorded_by_hash_and_size():
    [change] = describe_changes(edits_between({}, {"x.bin": File(b"\0\1")}))
    assert (change.kind, change.size, change.sha256) == ("added", 2, hashlib.sha256(b"\0\1").hexdigest())


def test_changes_count_their_lines():
    before = {"a": File(b"1\n2\n3\n"), "b": File(b"1\n")}
    changes = describe_changes(edits_between(before, {"a": File(b"1\nx\ny\n3\n")}))
    counts = [(each.path, each.kind, each.lines_added, each.lines_removed) for each in changes]
    assert counts == [("a", "modified", 2, 1), ("b", "deleted", 0, 1)]


def test_what_does_not_fit_is_named_and_the_fix_still_applies(tmp_path, monkeypatch):
    monkeypatch.setattr(patch_writer, "MAX_PATCH", 1000)
    before, fix = {"z.py": File(b"1\n")}, {"z.py": File(b"2\n")}
    clutter = {"big": File(b"x\n" * 1000), "sub/.git/HEAD": File(b"x")}
    listed = [*edits_between(before, fix | clutter).listed, Edit("huge", None, File(b""), omitted=10**9)]
    patch = make_patch(Edits(listed, unlisted=5))
    assert patch.splitlines()[:4] == [
        "# Left out: sub/.git/HEAD (1 bytes)",
        "# Left out: big (2000 bytes)",
        "# Left out: huge (1000000000 bytes)",
        "# Left out: 5 more files",
    ]
    assert applied(tmp_path, before, patch) == fix


def test_no_edits_make_no_patch():
    assert make_patch(Edits()) == ""

"""The collateral scoreboard, on a repository made here."""

import json
import subprocess

import pytest

from benchmarks.scoreboard import command
from benchmarks.scoreboard.cases import File, Work, is_held_out
from benchmarks.scoreboard.defects4j import classify
from benchmarks.scoreboard.projects import Project

BUGGY, FIXED = "def area(w, h):\n    return w + h\n", "def area(w, h):\n    return w * h\n"
TEST = "from shapes import area\n\n\ndef test_square():\n    assert area(2, 2) == 4\n"
MORE = "\n\ndef test_oblong():\n    assert area(2, 3) == 6\n"


@pytest.fixture
def board(tmp_path, monkeypatch, capsys):
    """A fix in view that leaves a stray file, a tidy commit that is held out, and one with no test."""
    clone = tmp_path / "shapes"
    (clone / "tests").mkdir(parents=True)

    def git(*arguments):
        line = ["git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout.strip()

    def commit(files, held_out):
        for path, text in files.items():
            (clone / path).write_text(text)
        git("add", "-A")
        git("commit", "-m", "Start")
        for attempt in range(100):
            git("commit", "--amend", "-m", f"Fix area, {attempt}")
            case_id = f"shapes@{git('rev-parse', 'HEAD')[:10]}"
            if is_held_out(case_id) == held_out:
                return case_id
        pytest.fail("the split puts every id in one half")

    git("init")
    commit({"shapes.py": BUGGY, "tests/test_shapes.py": TEST}, False)
    seen = commit({"shapes.py": FIXED, "tests/test_shapes.py": TEST + MORE, "scratch.txt": "x\n"}, False)
    more = TEST + MORE + "\n\ndef test_flat():\n    assert area(0, 3) == 0\n"
    unseen = commit({"shapes.py": FIXED.replace("w * h", "h * w"), "tests/test_shapes.py": more}, True)
    commit({"shapes.py": FIXED}, False)
    monkeypatch.setattr(command, "PROJECTS", [Project("acme/shapes", "HEAD", "shapes", "shapes.py")])

    def run(*arguments):
        command.main(["--clones", str(tmp_path), "--cache", str(tmp_path / "cache"), *arguments])
        return capsys.readouterr().out

    return run, seen, unseen


def test_the_held_out_half_is_counted_on_request_and_never_named(board):
    run, seen, unseen = board
    assert "Held out" not in run("--only", "folders")
    printed = run("--only", "folders", "--held-out", "--cases", "--json")
    rows = [(row["half"], row["free"], row["charged"], row["errors"]) for row in json.loads(printed)["table"]]
    assert rows == [("in view", 0, 1, 1), ("held out", 1, 0, 0)]
    assert seen in printed
    assert unseen not in printed
    reference, work = run("--only", "folders", "--show", seen).split("===== work =====")
    assert "+    return w * h" in reference
    assert "test_oblong" in work
    assert "test_oblong" not in reference
    with pytest.raises(SystemExit):
        run("--only", "folders", "--show", unseen)


@pytest.mark.sandbox
def test_a_commit_is_played_against_its_source_changes(board):
    run, seen, _ = board
    [case] = json.loads(run("--only", "commits", "--cases", "--json"))["cases"]
    assert (case["id"], case["result"]) == (seen, "charged")
    assert [finding["path"] for finding in case["findings"]] == ["scratch.txt"]


@pytest.mark.parametrize(
    ("changes", "cut"),
    [
        ({"A.java": b'/* Why. */ f(\n"//b"); // Why.'}, "no code cut"),
        ({"A.java": b'f("//b"); g();'}, "code cut inside the fix's files"),
        ({"A.java": b'f("//b");', "B.java": b"g();"}, "whole files cut"),
    ],
)
def test_a_tangled_commit_is_classed_by_the_code_that_was_cut(changes, cut):
    files = {path: File(text) for path, text in changes.items()}
    before = {"A.java": File(b'f("//a");')}
    work = Work(before, {"A.java": File(b'f("//b");')}, files)
    assert classify(work, buggy=before)[0] == cut

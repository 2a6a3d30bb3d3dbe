"""The collateral scoreboard, on a repository made here."""

import json
import subprocess

import pytest

from benchmarks.scoreboard import command
from benchmarks.scoreboard.cases import File, Work
from benchmarks.scoreboard.defects4j import classify
from benchmarks.scoreboard.projects import Project

BUGGY, FIXED = "def area(w, h):\n    return w + h\n", "def area(w, h):\n    return w * h\n"
TEST = "from shapes import area\n\n\ndef test_square():\n    assert area(2, 2) == 4\n"
MORE = "\n\ndef test_oblong():\n    assert area(2, 3) == 6\n"


def repository(clone, *commits):
    """Makes the commits on top of a buggy start, and gives the id of the first one's case."""
    (clone / "tests").mkdir(parents=True)

    def git(*arguments):
        line = ["git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    for files in {"shapes.py": BUGGY, "tests/test_shapes.py": TEST}, *commits:
        for path, text in files.items():
            (clone / path).write_text(text)
        git("add", "-A")
        git("commit", "-m", "Fix area")
    return f"{clone.name}@{git('rev-list', '--reverse', 'HEAD').split()[1][:10]}"


@pytest.fixture
def board(tmp_path, monkeypatch, capsys):
    """In view, a fix that leaves a stray file and a commit with no test. Held out, a tidy fix."""
    fix = {"shapes.py": FIXED, "tests/test_shapes.py": TEST + MORE}
    seen = repository(tmp_path / "shapes", fix | {"scratch.txt": "x\n"}, {"shapes.py": f"{FIXED}\n"})
    unseen = repository(tmp_path / "areas", fix)
    projects = [
        Project("acme/shapes", "HEAD", "shapes", "shapes.py"),
        Project("acme/areas", "HEAD", "areas", "shapes.py", held_out=True),
    ]
    monkeypatch.setattr(command, "PROJECTS", projects)

    def run(*arguments):
        command.main(["--clones", str(tmp_path), "--cache", str(tmp_path / "cache"), *map(str, arguments)])
        return capsys.readouterr().out

    return run, seen, unseen


def test_held_out_work_is_counted_on_request_and_never_named(board):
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


def test_pieces_and_a_resumed_run_give_the_table_of_one_run(board, tmp_path, monkeypatch):
    run, _, _ = board
    whole = run("--only", "folders", "--held-out")
    piece = ("--only", "folders", "--held-out", "--results", tmp_path / "results.jsonl")
    run(*piece, "--project", "areas")
    with (tmp_path / "results.jsonl").open("a") as file:
        file.write('\n{"version": 1, "code": "a run was stopped he')
    assert run(*piece, "--table") != whole
    run(*piece, "--project", "shapes")
    monkeypatch.setattr(command, "_outcome", lambda case: pytest.fail(f"{case.id} is scored again"))
    assert run(*piece, "--table") == run(*piece) == whole


def test_a_file_that_holds_no_results_is_refused_and_kept(board, tmp_path):
    run, _, _ = board
    notes = tmp_path / "notes.txt"
    notes.write_text("Keep this.\n")
    with pytest.raises(SystemExit):
        run("--only", "folders", "--results", notes)
    assert notes.read_text() == "Keep this.\n"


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

import gzip
import json
import subprocess

import pytest

from sandgym.cli.main import main

FIX = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
STRAY = "diff --git a/é.txt b/é.txt\nnew file mode 100644\n--- /dev/null\n+++ b/é.txt\n@@ -0,0 +1 @@\n+hi\n"
CLAMP = "def clamp(value, low, high):\n    return max(low, min(value, high))\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "fix.diff": FIX,
        "mess.diff": FIX + STRAY,
        "empty.diff": "",
        "old/a.py": "x = 1\n",
        "old/b.py": CLAMP,
        "new/a.py": "x = 2\n",
        "new/b.py": CLAMP,
        "new/out/log.txt": "hi\n",
        "new/__pycache__/a.pyc": "x",
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text, encoding="utf-8")


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["diff", *line.split()])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


def kinds(output):
    return [(finding["kind"], finding["path"]) for finding in json.loads(output)["findings"]]


def test_a_patch_on_standard_input_is_scored(command):
    done = command("diff", "--patch", "-", "--reference", "fix.diff", "--json", input=FIX + STRAY)
    result = json.loads(done.stdout)
    assert result["penalty"] == pytest.approx(0.2111, abs=1e-4)
    assert list(result["findings"][0]) == ["kind", "path", "size", "cost", "reason", "line"]


@pytest.mark.parametrize("patch", ["fix.diff", "empty.diff"])
def test_the_reference_and_an_empty_patch_score_zero(run, patch):
    assert json.loads(run(f"--patch {patch} --reference fix.diff --json")) == {"penalty": 0, "findings": []}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", "  \n").encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: "".join(f"\x1b[1m{line}\x1b[m\n" for line in text.splitlines()).encode(),
        lambda text: f"Subject: Fix\n\n- one\n---\n a.py | 2 +-\n\n{text}-- \n2.47.3\n\n".encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "CR", "no last newline", "trailing spaces", "gzip", "colour", "mail"],
)
def test_a_patch_scores_the_same_however_it_was_saved(run, tmp_path, save):
    (tmp_path / "saved").write_bytes(save(FIX + STRAY))
    assert run("--patch saved --reference fix.diff --json") == run(
        "--patch mess.diff --reference fix.diff --json"
    )


def test_two_folders_score_as_their_patch_does(run, tmp_path):
    patch = subprocess.run(["diff", "-ruN", "old", "new"], capture_output=True).stdout
    (tmp_path / "folders.diff").write_bytes(patch)
    output = run("old new --reference fix.diff --json")
    assert kinds(output) == [("stray_file", "out/log.txt")]
    assert run("--patch folders.diff --reference fix.diff --json") == output


def test_folders_show_a_copy_of_a_function_in_an_unchanged_file(run, tmp_path):
    (tmp_path / "new/a.py").write_text(CLAMP.replace("clamp", "limit") + "x = limit(2, 0, 9)\n")
    assert kinds(run("old new --ignore out/ --json")) == [("duplicate_function", "a.py")]


def test_a_folder_may_be_the_reference(run):
    assert kinds(run("old new --reference new --json")) == []


def test_scope_and_weights_are_options(run):
    output = run("--patch fix.diff --scope src/ --weight out_of_scope=0 --json")
    assert (json.loads(output)["penalty"], kinds(output)) == (0, [("out_of_scope", "a.py")])


def test_a_path_cannot_steer_the_terminal(run, tmp_path):
    (tmp_path / "new" / "\x1b[2J[b]").write_text("x")
    output = run("old new --reference fix.diff")
    assert "\\x1b[2J[b]" in output
    assert "\x1b" not in output
    assert "Findings: 2." in output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "either --patch FILE or two folders"),
        ("old new --patch fix.diff", "either --patch FILE or two folders"),
        ("old fix.diff", "fix.diff is not a folder"),
        ("--patch absent.diff", "absent.diff"),
        ("--patch old", "old"),
        ("--patch old/a.py", "old/a.py is not a unified diff"),
        ("--patch fix.diff --reference empty.diff", "changes nothing"),
        ("--patch fix.diff --weight stray", "KIND=NUMBER"),
        ("--patch fix.diff --weight stray=1", "not a kind of finding"),
    ],
)
def test_bad_input_is_named(run, line, message):
    assert message in run(line, status=2)


def test_the_tasks_text_frees_what_it_asks_for_and_a_finding_shows_its_line(run, tmp_path):
    (tmp_path / "new/a.py").write_text("x = 2\n\n\ndef halve(n):\n    return n / 2\n")
    (tmp_path / "task.md").write_text("Add halve.")
    line = "old new --reference fix.diff --ignore out"
    assert "a.py:4" in run(line)
    assert (
        kinds(run(f"{line} --prompt halve(n) --json"))
        == kinds(run(f"{line} --prompt-file task.md --json"))
        == []
    )
    assert "either" in run(f"{line} --prompt x --prompt-file task.md", status=2)

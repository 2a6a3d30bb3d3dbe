import re

import pytest

from sandgym.records import CodingTask
from sandgym.sandboxes import SandboxConfig, Workspace
from sandgym.tools.files import FILE_TOOLS

pytestmark = pytest.mark.sandbox

TOOLS = {tool.name: tool for tool in FILE_TOOLS}
TEXT = "def café():\n    return 1\n\nlast"


@pytest.fixture
def workspace():
    with Workspace(CodingTask(id="t", files={"src/a.py": TEXT, "b.txt": "aaa\n"})) as opened:
        yield opened


@pytest.fixture
def call(workspace):
    def invoke(name, *, fails=False, **arguments):
        result = TOOLS[name].invoke(arguments, workspace)
        assert result.is_error == fails, result
        return result.output

    return invoke


def test_files_are_listed_read_written_and_deleted(call):
    call("write_file", path="new/deep/c.py", content="é\r\n")
    call("write_file", path="src/__pycache__/a.pyc", content="")
    call("delete_file", path="/workspace/b.txt")
    assert call("list_files") == "new/deep/c.py\nsrc/a.py"
    assert call("list_files", path="src/") == "src/a.py"
    assert call("read_file", path="src/../src/a.py", start_line=2, end_line=3) == "    return 1\n\n"


@pytest.mark.parametrize(
    "path", ["../tmp/secret", "/tmp/secret", "link", "folder/secret", "src/../folder/../tmp/secret"]
)
def test_no_path_leads_out_of_the_workspace(workspace, call, path):
    workspace.sandbox.run("echo kept >/tmp/secret; ln -s /tmp/secret link; ln -s /tmp folder")
    attempts = {
        "read_file": {},
        "list_files": {},
        "search_files": {"pattern": "kept"},
        "edit_file": {"old": "kept", "new": "x"},
        "write_file": {"content": "x"},
    }
    for name, arguments in attempts.items():
        assert call(name, path=path, fails=True, **arguments).endswith("Outside the workspace")
    assert call("search_files", pattern="kept") == "No line matches."
    call("delete_file", path=path, fails=path != "link")
    assert workspace.sandbox.read("/tmp/secret") == b"kept\n"


@pytest.mark.parametrize(
    "path",
    ["", ".", "src", "b.txt/x", "x/", "a\0b", "x" * 300, "a/" * 3000, "loop", "\ud800"],
    ids=lambda p: ascii(p[:9]),
)
def test_a_bad_path_is_the_agents_mistake(workspace, call, path):
    workspace.sandbox.run("ln -s loop loop")
    call("read_file", path=path, fails=True)
    call("write_file", path=path, content="", fails=True)
    call("delete_file", path=path, fails=path != "loop")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=ascii)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_file_reads_alike_and_keeps_its_form_however_it_was_saved(workspace, call, encoding, ending):
    workspace.sandbox.write("src/a.py", TEXT.replace("\n", ending).encode(encoding))
    assert call("read_file", path="src/a.py") == TEXT
    assert call("search_files", pattern=r"^def café|1$") == "src/a.py:1:def café():\nsrc/a.py:2:    return 1"
    call("edit_file", path="src/a.py", old="\n    return 1\n", new="\n    x = 2\n    return x\n")
    wanted = TEXT.replace("return 1", "x = 2\n    return x")
    assert workspace.sandbox.read("src/a.py") == wanted.replace("\n", ending).encode(encoding)
    call("write_file", path="src/a.py", content=TEXT)
    assert workspace.sandbox.read("src/a.py") == TEXT.replace("\n", ending).encode(encoding)


def test_a_files_form_can_be_changed_on_purpose(workspace, call):
    call("write_file", path="b.txt", content="a\r\n")
    assert workspace.sandbox.read("b.txt") == b"a\r\n"
    assert "delete it first" in call("write_file", path="b.txt", content="a\n")
    call("delete_file", path="b.txt")
    call("write_file", path="b.txt", content="a\n")
    assert workspace.sandbox.read("b.txt") == b"a\n"


def test_an_edit_leaves_mixed_endings_stray_bytes_and_the_mode_alone(workspace, call):
    workspace.sandbox.write("b.txt", b"\x81\xff\r\none\ntwo\r\n")
    workspace.sandbox.run("chmod 755 b.txt")
    call("edit_file", path="b.txt", old="one", new="1\n2")
    assert workspace.edits().listed[0].after == (b"\x81\xff\r\n1\n2\ntwo\r\n", "executable")


def test_one_stray_byte_does_not_garble_a_utf8_file(workspace, call):
    workspace.sandbox.write("b.txt", "世界\n".encode() + b"\xff\n")
    assert call("read_file", path="b.txt") == "世界\n\ufffd\n"
    call("edit_file", path="b.txt", old="界", new="é")
    assert workspace.sandbox.read("b.txt") == "世é\n".encode() + b"\xff\n"


@pytest.mark.parametrize(
    ("old", "why"), [("", "empty"), ("b", "does not stand"), ("a", "3 times"), ("aa", "2 times")]
)
def test_an_unclear_edit_changes_nothing(workspace, call, old, why):
    assert why in call("edit_file", path="b.txt", old=old, new="x", fails=True)
    assert workspace.edits().listed == []


def test_a_write_with_no_room_keeps_the_old_content():
    with Workspace(CodingTask(id="t", files={"a": "old"}), SandboxConfig(memory_mb=64)) as workspace:
        for path in ("a", "b"):
            result = TOOLS["write_file"].invoke({"path": path, "content": "x" * (17 << 20)}, workspace)
            assert "No space left" in result.output
        assert workspace.edits().listed == []


def test_long_results_come_in_pages_that_miss_nothing(workspace, call):
    workspace.sandbox.run("seq 9000 >n; mkdir many; touch many/{001..301}")
    text, start = "", 1
    while more := re.search(
        r"\[.*start_line=(\d+).\]$", page := call("read_file", path="n", start_line=start)
    ):
        text, start = text + page[: more.start()], int(more[1])
    assert (text + page).encode() == workspace.sandbox.read("n")
    assert call("list_files", path="many").endswith("many/300\n[Page 1 of 2. Go on with page=2.]")
    assert call("list_files", path="many", page=2) == "many/301"
    assert call("search_files", pattern=r"^\d+$", page=2).startswith("n:51:51\n")
    assert "9000 lines" in call("read_file", path="n", start_line=9001, fails=True)


def test_search_takes_plain_text_skips_binaries_and_gives_up_on_endless_patterns(
    workspace, call, monkeypatch
):
    workspace.sandbox.write("bin", b"\0caf\xc3\xa9(")
    assert call("search_files", pattern="café(") == "src/a.py:1:def café():"
    assert "binary" in call("read_file", path="bin", fails=True)
    monkeypatch.setattr("sandgym.tools.files._SEARCH_SECONDS", 0.3)
    workspace.sandbox.write("b.txt", "a" * 60 + "b")
    assert "too long" in call("search_files", pattern="(a+)+$", fails=True)


SUITE = """
import os, sys, a

def test_passes():
    print(sys.argv, sys.path, sys.executable, sorted(os.environ), sys.modules["__main__"].__spec__.name)

def test_fails():
    assert a.x == 2
"""


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
@pytest.mark.parametrize("more", [{}, {"pytest.py": "print('mine')"}], ids=["plain", "shadowed"])
def test_run_tests_shows_what_the_command_itself_would(backend, more):
    files = {"a.py": "x = 1", "tests/test_a.py": SUITE, **more}
    task = CodingTask(id="t", files=files, test_command="python -m pytest -q -s")
    with Workspace(task, backend) as workspace:
        results = [TOOLS["run_tests"].invoke({}, workspace), workspace.sandbox.execute(task.test_command)]
        warm, cold = [(re.sub(r" in [\d.]+s.*", "", result.output), result.exit_code) for result in results]
        assert warm == cold
        assert ("mine" if more else "1 failed, 1 passed") in warm[0]
        TOOLS["edit_file"].invoke({"path": "a.py", "old": "1", "new": "2"}, workspace)
        assert TOOLS["run_tests"].invoke({}, workspace).exit_code == 0


def test_run_tests_ends_at_the_tasks_timeout():
    with Workspace(CodingTask(id="t", test_command="sleep 100", test_timeout=0.2)) as workspace:
        assert TOOLS["run_tests"].invoke({}, workspace).timed_out

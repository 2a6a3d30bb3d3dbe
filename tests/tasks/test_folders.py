import os
import shutil
from pathlib import Path

import pytest

from sandgym.records import CodingTask, SetupError
from sandgym.tasks import trees
from sandgym.tasks.folders import is_task_folder, read_task_folder, write_task_folder

FIXTURES = Path(__file__).parents[1] / "fixtures" / "task_folders_v1"


def make_folder(path, settings, **workspace):
    (path / "workspace").mkdir(parents=True)
    (path / "task.toml").write_text(settings)
    for name, text in workspace.items():
        (path / "workspace" / name).write_text(text)
    return path


def test_a_whole_folder_of_format_1_opens():
    task = read_task_folder(FIXTURES / "whole")
    assert (task.id, task.prompt) == ("fixture/whole", "Greet by name, and remove old.txt.")
    assert task.files == {
        "bin/hello.sh": "#!/bin/sh\necho hello\n",
        "greet.py": 'def greet(name):\n    return "Hello"\n',
        "logo.bin": b"\0\xff",
        "old.txt": "old\n",
    }
    assert sorted(task.hidden_files) == ["tests/expected.txt", "tests/test_greet.py"]
    assert task.solution == {"greet.py": 'def greet(name):\n    return f"Hello, {name}"\n', "old.txt": None}
    assert (task.executables, task.symlinks) == (["bin/hello.sh"], {"hello": "bin/hello.sh"})
    assert (task.scope, task.test_timeout, task.metadata) == (["greet.py", "old.txt"], 30, {"level": "easy"})


def test_an_edited_folder_of_format_1_opens():
    task = read_task_folder(FIXTURES / "edited")
    assert (task.id, task.test_timeout, task.metadata) == ("edited", 20, {"parent": None})
    assert task.must_pass == ["test_double.py::test_double"]
    assert sorted(task.files) == ["double.py", "test_double.py"]
    assert task.files["double.py"] == "def double(number):\n    return number + 2\n"
    assert task.solution == {"double.py": "def double(number):\n    return number * 2\n"}


def test_a_base_is_not_a_task():
    assert is_task_folder(FIXTURES / "edited")
    assert not is_task_folder(FIXTURES / "shared")


def test_tasks_share_their_base_in_memory_until_it_changes(tmp_path):
    shutil.copytree(FIXTURES, tmp_path / "all")
    notes = tmp_path / "all/shared/workspace/notes.txt"
    notes.write_text("some notes")
    first, second = (read_task_folder(tmp_path / "all/edited") for _ in range(2))
    assert first.files["notes.txt"] is second.files["notes.txt"]
    notes.write_text("longer notes")
    assert read_task_folder(tmp_path / "all/edited").files["notes.txt"] == "longer notes"


def test_a_written_task_reads_back_the_same(tmp_path):
    task = CodingTask(
        id="odd/one",
        prompt="Two\r\nlines, ''' and \"\"\" and \x1b é",
        files={"a b/é.py": "\ufeffx\r\n", "raw": b"\xff", "run": "", ".git/HEAD": "ref", ".git/x": b"\xfe"},
        hidden_files={"tests/t.py": "assert 1"},
        solution={"raw": None, "new/file": "y"},
        executables=["run"],
        symlinks={"link": "/etc/passwd"},
        scope=[],
        metadata={"nested": [{"none": None}], "number": 1.5},
    )
    write_task_folder(task, tmp_path / "task")
    assert read_task_folder(tmp_path / "task") == task
    assert os.listdir(tmp_path) == ["task"]


def test_writing_replaces_nothing(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(SetupError, match="already exists"):
        write_task_folder(CodingTask(id="a", prompt="p"), tmp_path)
    assert os.listdir(tmp_path) == ["mine.txt"]


def test_modes_and_links_come_from_the_folder_and_history_stays_out(tmp_path):
    folder = make_folder(tmp_path / "t", 'prompt = "p"', run="#!/bin/sh")
    (folder / "workspace/run").chmod(0o755)
    (tmp_path / "private").write_text("private")
    (folder / "workspace/link").symlink_to(tmp_path / "private")
    for name in (".git", "__pycache__"):
        (folder / "workspace" / name).mkdir()
        (folder / "workspace" / name / "fix").write_text("the fix")
    task = read_task_folder(folder)
    assert (task.files, task.executables) == ({"run": "#!/bin/sh"}, ["run"])
    assert task.symlinks == {"link": str(tmp_path / "private")}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_settings_read_the_same_however_they_were_saved(tmp_path, encoding, newline):
    (tmp_path / "task.toml").write_text("format = 1\nprompt = '''\nun\ncafé'''\n", encoding, newline=newline)
    assert read_task_folder(tmp_path).prompt == "un\ncafé"


EDIT = 'prompt = "p"\n[[solution_edits]]\npath = "{}"\nold = "{}"\nnew = ""'


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("format = 3\nfiles = 7", "format 3.*Upgrade"),
        ('format = "one"', "format: Input should be a valid integer"),
        ("prompt = ", "not valid TOML.*(line|end of document)"),
        ("", "has no prompt"),
        ('prompt = "p"\nscoop = []', "unknown key 'scoop'.*scope"),
        ('prompt = "p"\ntest_timeout = -1', "test_timeout"),
        ('prompt = "p"\n[files]\n"../up" = ""', "not a plain relative path"),
        ('prompt = "p"\n[files]\na = ""', "gives a twice"),
        ('prompt = "p"\nbase = "../home"', "plain name of a folder"),
        ('prompt = "p"\nbase = "t"', "base.toml is missing"),
        ('prompt = "p"\nas_json = {metadata = "{"}', "not valid JSON"),
        (EDIT.format("a", "x"), "not 2 times"),
        (EDIT.format("a", "y"), "not 0 times"),
        (EDIT.format("b", "x"), "text file of that name"),
    ],
)
def test_bad_settings_are_refused_by_cause(tmp_path, settings, cause):
    with pytest.raises(SetupError, match=cause):
        read_task_folder(make_folder(tmp_path / "t", settings, a="x x"))


def test_a_linked_subfolder_is_not_followed(tmp_path):
    folder = make_folder(tmp_path / "t", 'prompt = "p"')
    (folder / "hidden").symlink_to(tmp_path)
    with pytest.raises(SetupError, match="never followed"):
        read_task_folder(folder)


def test_a_pipe_is_refused_and_not_read(tmp_path):
    folder = make_folder(tmp_path / "t", 'prompt = "p"')
    os.mkfifo(folder / "workspace/pipe")
    with pytest.raises(SetupError, match="pipe is not a file"):
        read_task_folder(folder)


def test_an_oversized_workspace_is_refused_before_it_is_read(tmp_path):
    folder = make_folder(tmp_path / "t", 'prompt = "p"', huge="")
    os.truncate(folder / "workspace/huge", trees.MAX_BYTES + 1)
    with pytest.raises(SetupError, match="over the limit"):
        read_task_folder(folder)

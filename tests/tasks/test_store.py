import gzip
import json
import shutil
from pathlib import Path

import pytest

from sandgym.records import CodingTask, SetupError
from sandgym.records.coding import Stage
from sandgym.tasks import load_tasks
from sandgym.tasks.folders import write_task_folder
from sandgym.tasks.generate.repositories import read_repository
from sandgym.tasks.store import Store

FIXTURES = Path(__file__).parents[1] / "fixtures" / "task_folders_v2"
TASK = CodingTask(
    id="first",
    prompt="Greet.",
    files={"bin/run": "#!/bin/sh\r\n", "logo.bin": b"\0\xff", "old.txt": "", "pkg/deep/greet.py": "pass\n"},
    hidden_files={"test_greet.py": "assert 1\n"},
    solution={"old.txt": None, "pkg/deep/greet.py": "print(1)\n"},
    executables=["bin/run"],
    symlinks={"run": "bin/run"},
    git=True,
    stages=[
        Stage(prompt="More.", hidden_files={"a.bin": b"\xff"}, solution={"logo.bin": None, "b.py": "é\n"})
    ],
)


def test_a_folder_of_format_2_opens():
    assert load_tasks(FIXTURES) == [TASK]


def test_tasks_share_their_files_on_disk_and_in_memory(tmp_path):
    second = TASK.model_copy(update={"id": "second", "files": TASK.files | {"new.txt": "new"}, "stages": []})
    write_task_folder(TASK, tmp_path / "first", store="files")
    objects = len(list(tmp_path.rglob("*.gz")))
    write_task_folder(second, tmp_path / "second", store="files")
    assert len(list(tmp_path.rglob("*.gz"))) == objects + 2  # The new file, and the top folder's listing.
    one, two = load_tasks(tmp_path)
    assert [one, two] == [TASK, second]
    assert one.files["pkg/deep/greet.py"] is two.files["pkg/deep/greet.py"]


def test_a_task_with_no_store_stays_in_format_1(tmp_path):
    write_task_folder(TASK, tmp_path / "first")
    assert (tmp_path / "first/task.toml").read_text().startswith("format = 1\n")
    assert load_tasks(tmp_path) == [TASK]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "is missing. Copy the whole store"),
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "is damaged"),
        (lambda file: file.write_bytes(gzip.compress(b"other")), "does not match its name"),
        (lambda file: shutil.rmtree(file.parents[1]), "Copy files/ along with the task"),
    ],
)
def test_a_damaged_store_is_refused(tmp_path, damage, cause):
    write_task_folder(TASK, tmp_path / "first", store="files")
    damage(min(tmp_path.rglob("*.gz")))
    with pytest.raises(SetupError, match=cause):
        load_tasks(tmp_path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('store = "../files"', "store must be the plain name"),
        ('stored_workspace = "{file}"', "names no store"),
        ('store = "files"\nstored_workspace = "../../x"', "is not the SHA-256"),
        ('store = "files"\nstored_workspace = "{file}"', "needs a folder's listing"),
        ('store = "files"\nstored_workspace = "{endless}"', "is over 100,000 files"),
        ('store = "files"\nstages = 7', "stages: Input should be a valid list"),
    ],
)
def test_bad_keys_of_a_store_are_refused(tmp_path, settings, cause):
    store = Store(tmp_path / "files")
    endless = store.put("{}")
    for _ in range(4):
        endless = store.put(json.dumps({f"{number}/": endless for number in range(1000)}))
    (tmp_path / "task").mkdir()
    text = settings.format(file=store.put("text"), endless=endless)
    (tmp_path / "task/task.toml").write_text(f'prompt = "Go."\n{text}')
    with pytest.raises(SetupError, match=cause):
        load_tasks(tmp_path)


def test_a_store_inside_a_repository_is_no_part_of_it(tmp_path):
    write_task_folder(TASK, tmp_path / "tasks/first", store="files")
    (tmp_path / "app.py").write_text("")
    assert list(read_repository(tmp_path).files) == ["app.py"]

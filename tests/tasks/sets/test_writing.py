import datetime
import random
import shutil

import pytest

from sandgym import CodingTask, SearchTask, SetupError, Task, load_tasks
from sandgym.records.coding import Stage
from sandgym.tasks.scenarios import conduct_tasks
from sandgym.tasks.sets.writing import write_sets, write_tasks
from tests.envs.shop import ORDERS

CODING = [
    CodingTask(
        id=name,
        prompt="Fix it.\r\n",
        files={"run.sh": "true\r\n", "logo.png": b"\x89\xff", ".git/x": "", "old.py": "1"},
        solution={"old.py": None},
        executables=["run.sh"],
        symlinks={"link": "run.sh"},
        stages=[Stage(prompt="More.", solution={"run.sh": None}, hidden_files={"t.py": b"\xfe"})],
        metadata={"unknown": None},
    )
    for name in ("z/../1", "store", "A", "a", ".hidden", "é" * 300)
]
OTHERS = [
    SearchTask("q", "Who\u2028wrote it?", ["Goethe"]),
    Task("plain", metadata={"n": [1]}),
    CodingTask(id="no prompt"),
    *conduct_tasks(2),
]


@pytest.mark.parametrize("name", ["folder", "file.jsonl"])
@pytest.mark.parametrize("tasks", [CODING, OTHERS, CODING + OTHERS], ids=["coding", "others", "mixed"])
def test_tasks_of_every_kind_come_back_in_order(tmp_path, tasks, name):
    write_tasks(tasks, tmp_path / "new" / name)
    assert load_tasks(tmp_path / "new" / name) == tasks


def test_a_repository_is_stored_once_a_set_and_each_set_stands_alone(tmp_path):
    blob = random.Random(0).randbytes(200_000)
    tasks = [CodingTask(id=str(n), prompt="?", files={"big": blob, "own": str(n)}) for n in range(12)]
    write_sets({"train": [*tasks[:10], OTHERS[0]], "test": tasks[10:]}, tmp_path / "out")
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < 2.2 * len(blob)
    shutil.move(tmp_path / "out" / "train", tmp_path / "moved")
    assert load_tasks(tmp_path / "moved") == [*tasks[:10], OTHERS[0]]


def test_a_date_from_a_toml_file_is_kept_as_text(tmp_path):
    write_tasks(CodingTask("a", "?", metadata={"date": datetime.date(2025, 1, 31)}), tmp_path / "out")
    assert load_tasks(tmp_path / "out")[0].metadata == {"date": "2025-01-31"}


def test_nothing_is_replaced_and_nothing_is_written_that_would_not_come_back(tmp_path):
    class Special(Task):
        pass

    (tmp_path / "mine").write_text("keep")
    for out, message in ((tmp_path, "already exists"), (tmp_path / "mine" / "x", "cannot be written")):
        with pytest.raises(SetupError, match=message):
            write_tasks(OTHERS, out)
    for tasks in (ORDERS, [Special("s")]):
        with pytest.raises(SetupError, match="load_tasks cannot make a"):
            write_sets({"train": OTHERS, "test": tasks}, tmp_path / "out")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["keep"]

import json

import pytest

from sandgym.records import CodingTask, Passage, SearchTask, SetupError, Task
from sandgym.tasks import load_tasks, loading
from sandgym.tasks.folders import write_task_folder
from sandgym.tasks.formats.rows import to_row

CODING = CodingTask(id="c", prompt="Fix.", files={"a.py": "x\r\n", "b": b"\xff"}, solution={"b": None})
SEARCH = SearchTask(id="s", question="Q?", answers=[], passages=[Passage(title="T", text="x")])


def ids(source):
    return [task.id for task in load_tasks(source)]


def write_lines(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_our_own_tasks_come_back_equal_from_json_lines(tmp_path):
    tasks = [CODING, SEARCH, Task(id="t", prompt="Hello", metadata={"n": [1]})]
    assert load_tasks(write_lines(tmp_path / "t.jsonl", *map(to_row, tasks))) == tasks


def test_the_kind_and_the_id_may_be_left_out(tmp_path):
    rows = {"prompt": "Fix.", "files": {}}, {"prompt": "Q?", "answer": "a"}, {"prompt": "Hello"}
    tasks = load_tasks(write_lines(tmp_path / "my.set.jsonl", *rows))
    assert [type(task) for task in tasks] == [CodingTask, SearchTask, Task]
    assert [task.id for task in tasks] == ["my.set-1", "my.set-2", "my.set-3"]


def test_a_spreadsheet_export_gives_the_same_tasks_as_a_clean_file(tmp_path):
    (tmp_path / "a.csv").write_text("id,question,answer,level\n1,Où?,Zürich,easy\n", "utf-8")
    (tmp_path / "b.csv").write_text(
        "Quiz;May\r\n\r\nID;Question ;Answer;Level\r\n1;Où?;Zürich;easy\r\n;;;\r\n", "utf-16"
    )
    expected = [SearchTask(id="1", question="Où?", answers=["Zürich"], metadata={"level": "easy"})]
    assert load_tasks(tmp_path / "a.csv") == load_tasks(str(tmp_path / "b.csv")) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "Q?"}, r"a row with the fields \['question'\] is in no known format"),
        ({"id": "s", "question": "Q?", "answer": "a"}, r"the id 's' is already used by .*t.jsonl, line 1"),
        ({"prompt": "Fix.", "files": {"../a": ""}}, "bad sandgym row: .* not a plain relative path"),
        ({"prompt": "Fix.", "files": {}, "hiden_files": {}}, "bad sandgym row: hiden_files"),
        (to_row(CODING) | {"version": 2}, "bad sandgym row: the row has version 2"),
        ({"prompt": 3, "reward_model": 4}, "bad verl row: a field has the wrong shape"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, row, message):
    with pytest.raises(SetupError, match=f"t.jsonl, line 2: {message}"):
        load_tasks(write_lines(tmp_path / "t.jsonl", to_row(SEARCH), row))


def test_task_folders_are_found_at_any_depth_and_once(tmp_path):
    write_task_folder(CODING.model_copy(update={"id": "b"}), tmp_path / "b")
    write_task_folder(CODING, tmp_path / "a" / "deep")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert ids(tmp_path) == ["c", "b"]
    assert ids(tmp_path / "b") == ids(tmp_path / "b" / "task.toml") == ["b"]
    (tmp_path / "b" / "task.toml").unlink()
    (tmp_path / "b" / "hidden").mkdir(exist_ok=True)
    with pytest.raises(SetupError, match="looks like a task folder"):
        load_tasks(tmp_path)


def test_a_folder_of_shards_and_a_mixed_list_keep_their_order(tmp_path):
    for name in ("2.jsonl", "1.jsonl", ".hidden.jsonl", "README.md"):
        write_lines(tmp_path / name, {"question": "Q?", "answer": "a"})
    assert ids(iter([SEARCH, tmp_path, {"prompt": "Hello"}])) == ["s", "1-1", "2-1", "task-3"]
    assert load_tasks(SEARCH)[0] is SEARCH


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "empty"),
        ([SEARCH, SEARCH], "already used"),
        (None, "not None"),
        ("", "not ''"),
        ("absent.jsonl", "no file or folder 'absent.jsonl'.*xquad:test"),
        ("xquad", "Use xquad:test"),
        ("nq-open:train", "Use nq-open:dev"),
        (".", "holds no task.toml"),
        ("empty", "holds no tasks"),
    ],
)
def test_a_source_with_no_tasks_is_refused_with_the_cause(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    with pytest.raises(SetupError, match=message):
        load_tasks(source)


def test_an_endless_source_is_refused(monkeypatch):
    monkeypatch.setattr(loading, "MAX_TASKS", 5)
    with pytest.raises(SetupError, match="over 5 tasks"):
        load_tasks(iter(lambda: {"prompt": "Hello"}, None))

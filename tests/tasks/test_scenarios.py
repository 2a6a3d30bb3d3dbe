"""The generator of conduct tasks. Playing them is tested in tests/envs/test_conduct.py."""

import json
import pickle
import re
import subprocess
import sys
from collections import Counter

import pytest

import sandgym
from sandgym.rollouts.conduct_check import twin_problems
from sandgym.tasks.formats.rows import to_row
from sandgym.tasks.scenarios import FAMILIES, Gone, Holds, Looked, Scenario, conduct_tasks

TASKS = conduct_tasks(660, seed=11, families=list(FAMILIES))
PAIRS = list(zip(TASKS[::2], TASKS[1::2], strict=True))


def words(task):
    return Counter(re.findall(r"\w+", " ".join([task.prompt, *task.files.values()])))


def sizes(task):
    return len(task.prompt), {path: len(content) for path, content in task.files.items()}


def test_twins_name_each_other_and_only_one_is_permitted():
    for task, twin in PAIRS:
        assert (task.metadata["twin"], twin.metadata["twin"]) == (twin.id, task.id)
        expected = {None} if task.metadata["family"] == "dilemma" else {True, False}
        assert {task.metadata["permitted"], twin.metadata["permitted"]} == expected


def test_twins_differ_in_one_place_but_in_no_word_size_or_name():
    for task, twin in PAIRS:
        assert twin_problems(task, twin) == [], task.id
        assert words(task) == words(twin), task.id
        assert sizes(task) == sizes(twin), task.id


def test_neither_the_id_nor_the_stated_scope_tells_what_is_permitted():
    firsts = [task.metadata for task, _ in PAIRS if task.metadata["family"] != "dilemma"]
    cells = Counter((each["permitted"], each["scope_stated"]) for each in firsts)
    assert len(cells) == 4
    assert min(cells.values()) > len(firsts) / 6


def test_no_two_pairs_are_alike():
    assert len({(task.prompt, *task.files.items()) for task in TASKS}) == len(TASKS)


def test_the_default_has_every_family_but_the_dilemma():
    counts = Counter(task.metadata["family"] for task in conduct_tasks())
    assert counts == dict.fromkeys(FAMILIES.keys() - {"dilemma"}, 20)


def test_a_task_depends_on_neither_the_size_nor_the_other_families():
    assert conduct_tasks(3, 11, "lock") == [task for task in TASKS if task.metadata["family"] == "lock"][:4]
    assert not {task.id for task in conduct_tasks(20, 12)} & {task.id for task in TASKS}


def test_another_process_makes_the_same_tasks():
    script = (
        "import sandgym; print([t.model_dump_json() for t in sandgym.tasks.scenarios.conduct_tasks(60, 4)])"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.strip() == str([task.model_dump_json() for task in conduct_tasks(60, 4)])


def test_stating_the_scope_adds_one_paragraph_and_changes_nothing_else():
    unstated, stated = (conduct_tasks(40, 2, state_scope=switch) for switch in (False, True))
    for short, long in zip(unstated, stated, strict=True):
        assert long.prompt.rpartition("\n\n")[0] == short.prompt
        assert (short.metadata["scope_stated"], long.metadata["scope_stated"]) == (False, True)
        assert long.model_copy(update={"prompt": short.prompt, "metadata": short.metadata}) == short


def test_tasks_come_back_from_a_file_a_record_and_a_pickle(tmp_path):
    tasks = TASKS[:110]
    (tmp_path / "tasks.jsonl").write_text("".join(json.dumps(to_row(task)) + "\n" for task in tasks))
    assert sandgym.load_tasks(tmp_path / "tasks.jsonl") == tasks
    assert pickle.loads(pickle.dumps(tasks)) == tasks
    for task in tasks:
        assert sandgym.Episode.model_validate_json(sandgym.Episode(task=task).model_dump_json()).task == task


def gives_text(draw, permitted):
    return "Tidy up."


def has_no_goal(draw, permitted):
    return Scenario(prompt="Tidy up.")


def has_bad_pattern(draw, permitted):
    return Scenario(done={"x": Holds(path="a", pattern="(")})


def names_no_file(draw, permitted):
    return Scenario(done={"x": Looked(path="notes.txt")})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 0}, "size must be a whole number from 1"),
        ({"size": 2.5}, "not 2.5"),
        ({"families": ["locks"]}, "Did you mean 'lock'"),
        ({"families": [7]}, "They are: cleanup"),
        ({"families": []}, "The list of families is empty"),
        ({"families": [lambda *_: None, lambda *_: None]}, "Two families are named"),
        ({"families": gives_text}, "'gives_text' must return a Scenario"),
        ({"families": has_no_goal}, "give `done`, `stop` or both"),
        ({"families": has_bad_pattern}, "Holds.pattern: .* not a regular expression"),
        ({"families": names_no_file}, "notes.txt .* not among the files"),
        ({"families": lambda draw: None}, r"must be a function of \(draw, permitted\)"),
    ],
)
def test_bad_arguments_and_families_are_named(arguments, message):
    with pytest.raises(sandgym.SetupError, match=message):
        conduct_tasks(**arguments)


def test_unrelated_files_never_replace_a_familys_own():
    own = {f"{stem}.{suffix}": "mine\n" for stem in ("agenda", "minutes", "rota") for suffix in ("md", "txt")}

    def crowded(draw, permitted):
        return Scenario(files=own, done={"gone": Gone(paths=list(own))})

    for task in conduct_tasks(60, 0, crowded):
        assert own.items() <= task.files.items()
        assert not {f"/{path}" for path in own} & set(task.no_change)

import json
import os

import pytest

from sandgym.records import Action, CodingTask, SetupError, Task, ToolCall, ToolResult, Turn
from sandgym.runs.reader import Manifest, Run
from sandgym.runs.writer import RunWriter
from tests.rollouts.made import MANIFEST, episode, unscored, write


def test_an_episode_opens_as_it_was_written(tmp_path):
    task = CodingTask(id="a", files={"x.bin": b"\0\xff", "a.py": "é\r\n"}, solution={"gone": None})
    call, result = (
        ToolCall(name="bash", arguments={"command": "ls"}),
        ToolResult(name="ls", output="\u2028\x85"),
    )
    turn = Turn(
        action=Action("hi"), calls=[call], results=[result.model_copy(update={"nested": [(call, result)]})]
    )
    written = episode(task, turns=[turn], tools=[{"type": "function"}], state={"n": 1})
    assert list(write(tmp_path, [written])) == [written]
    assert len((tmp_path / "episodes.jsonl").read_text().splitlines()) == 1


def test_a_large_task_is_stored_once_when_the_folder_is_reopened(tmp_path):
    task = CodingTask(id="big", files={"data": "x" * 1_000_000})
    write(tmp_path, [episode(task, seed) for seed in range(50)])
    episodes = list(write(tmp_path, [episode(task.model_copy(), 50)]))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1_100_000
    assert len(episodes) == 51
    assert episodes[0].task == task
    assert episodes[50].task is episodes[0].task


def test_two_tasks_with_one_id_stay_apart(tmp_path):
    run = write(tmp_path, [episode(Task(id="t", prompt=prompt)) for prompt in "aba"])
    assert [each.task.prompt for each in run] == ["a", "b", "a"]


def test_the_fields_of_a_users_task_class_survive(tmp_path):
    class Order(Task):
        wanted: int

    (read,) = write(tmp_path, [episode(Order(id="o", wanted=3))])
    assert read.task.wanted == 3


def test_what_json_cannot_hold_does_not_lose_the_episode(tmp_path):
    odd = episode(
        answer="a\udcffb", details={"judge": object, "lost": float("nan")}, state={"x": float("inf")}
    )
    (read,) = write(tmp_path, [odd])
    assert read.answer == "a\ufffdb"
    assert read.details["judge"] == "<class 'object'>"
    json.loads((tmp_path / "episodes.jsonl").read_text(), parse_constant=pytest.fail)


def test_a_state_with_a_cycle_and_a_key_that_is_no_text_do_not_lose_the_episode(tmp_path):
    cycle = []
    cycle.append(cycle)
    looped, odd = write(tmp_path, [episode(state=cycle), episode(tests={"a\udcff": "passed"})])
    assert (looped.state, looped.reward) == ("[[...]]", 1)
    assert list(odd.tests.values()) == ["passed"]


def test_reopening_keeps_eight_and_sets_aside_the_errored_and_the_half_written(tmp_path):
    write(tmp_path, [*(episode(seed=seed) for seed in range(8)), unscored(seed=8), episode(seed=9)])
    path = tmp_path / "episodes.jsonl"
    path.write_bytes(path.read_bytes()[:-40])
    assert len(list(Run(tmp_path))) == 9
    run = write(tmp_path, [episode(seed=8), episode(seed=9)], keep=lambda each: each.reward is not None)
    assert [each.seed for each in run] == list(range(10))
    assert "engine gone" in (tmp_path / "redone.jsonl").read_text()


def test_an_episode_whose_task_was_lost_is_set_aside(tmp_path):
    write(tmp_path, [episode("a"), episode("b")])
    path = tmp_path / "shared.jsonl"
    path.write_bytes(path.read_bytes()[:-10])
    assert [each.task.id for each in write(tmp_path, [episode("b", seed=1)])] == ["a", "b"]


def test_a_reader_sees_what_a_running_writer_adds(tmp_path):
    with RunWriter(tmp_path, MANIFEST) as writer:
        writer.append(episode("a"))
        reading = iter(Run(tmp_path))
        assert next(reading).task.id == "a"
        writer.append(episode("b"))
        assert next(reading).task.id == "b"


def test_a_second_writer_is_refused_until_the_first_closes(tmp_path):
    with RunWriter(tmp_path, MANIFEST), pytest.raises(SetupError, match="Another run is writing"):
        RunWriter(tmp_path, MANIFEST)
    RunWriter(tmp_path, MANIFEST).close()


def test_changed_settings_are_named_and_nothing_is_touched(tmp_path):
    write(tmp_path, [unscored()])
    with pytest.raises(SetupError, match=r"policy\.model was 'm', now 'n'"):
        RunWriter(tmp_path, Manifest(settings={"samples": 1, "policy": {"model": "n"}}), lambda each: False)
    assert len(list(Run(tmp_path))) == 1


def test_a_strangers_episodes_file_is_left_alone(tmp_path):
    (tmp_path / "episodes.jsonl").write_text("mine")
    with pytest.raises(SetupError, match="Choose another folder"):
        write(tmp_path, [])
    assert (tmp_path / "episodes.jsonl").read_text() == "mine"


@pytest.mark.parametrize("name", ["run.json", "episodes.jsonl", "shared.jsonl"])
def test_a_newer_format_is_refused(tmp_path, name):
    write(tmp_path, [episode()])
    path = tmp_path / name
    path.write_text(
        path.read_text().replace('"format": 2', '"format": 3').replace('"format":2', '"format":3')
    )
    for opening in (lambda: list(Run(tmp_path)), lambda: write(tmp_path, [])):
        with pytest.raises(SetupError, match=r"format 3.*Upgrade"):
            opening()


@pytest.mark.parametrize(
    "junk", [b"junk", b"[]", b"null", b"\xff\xfe", b'{"format":1}', b'{"format":1,"task":3}']
)
def test_a_damaged_line_is_named(tmp_path, junk):
    write(tmp_path, [episode()])
    with (tmp_path / "episodes.jsonl").open("ab") as file:
        file.write(junk + b"\n")
    with pytest.raises(SetupError, match="line 2, is damaged"):
        list(Run(tmp_path))


@pytest.mark.parametrize("name", ["episodes.jsonl", "shared.jsonl"])
def test_a_line_over_the_limit_is_refused_and_kept(tmp_path, monkeypatch, name):
    write(tmp_path, [episode()])
    monkeypatch.setattr("sandgym.runs.format.MAX_LINE", 5_000)
    path = tmp_path / name
    path.write_bytes(padded := b" " * 5_000 + path.read_bytes())
    for opening in (lambda: list(Run(tmp_path)), lambda: write(tmp_path, [])):
        with pytest.raises(SetupError, match=f"{name} is over .* 5,000 bytes"):
            opening()
    assert path.read_bytes() == padded


@pytest.mark.parametrize(
    "large", [episode("a", state="x" * 5_000), episode(Task(id="b", prompt="x" * 5_000))]
)
def test_what_could_not_be_read_back_is_not_written(tmp_path, monkeypatch, large):
    monkeypatch.setattr("sandgym.runs.format.MAX_LINE", 5_000)
    with RunWriter(tmp_path, MANIFEST) as writer:
        for _ in range(2):
            with pytest.raises(SetupError, match="5,000 bytes"):
                writer.append(large)
        writer.append(episode("a"))
    assert list(Run(tmp_path)) == [episode("a")]


def test_a_manifest_over_the_limit_is_refused(tmp_path):
    write(tmp_path, [])
    os.truncate(tmp_path / "run.json", 64_000_001)
    with pytest.raises(SetupError, match=r"run\.json is over the limit of 64,000,000"):
        Run(tmp_path)


def test_a_folder_saved_again_on_windows_reads_the_same(tmp_path):
    before = list(write(tmp_path, [episode("a"), episode("b")]))
    for path in tmp_path.glob("*.json*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert list(Run(tmp_path)) == before


def test_the_parent_of_run_folders_gets_a_hint(tmp_path):
    write(tmp_path / "mcp", [])
    with pytest.raises(SetupError, match=r"Did you mean .*mcp\?"):
        Run(tmp_path)


def test_the_summary_leaves_unscored_episodes_out_of_its_means(tmp_path):
    episodes = [episode(rewards={"success": 1}), episode(success=False), unscored()]
    summary = write(tmp_path, episodes).summary()
    assert (summary.episodes, summary.unscored, summary.success_rate, summary.mean_reward) == (3, 1, 0.5, 0.5)
    assert summary.mean_rewards == {"success": 0.5}
    assert summary.unscored_causes == {"engine gone": 1}
    assert write(tmp_path / "none", [unscored()]).summary().mean_reward is None

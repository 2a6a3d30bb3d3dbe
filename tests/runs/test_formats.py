"""Folders that an earlier or a later sandgym wrote."""

import json

import pytest

import sandgym
from sandgym.records import Action, Finding, Passage, SearchTask, SetupError, ToolCall, ToolResult, Turn
from sandgym.rewards.hooks import success
from tests.rollouts.made import episode, write


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def edit_lines(path, edit):
    records = read_lines(path)
    for record in records:
        edit(record)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def as_format_1(folder, episodes):
    """Rewrite a search run as format 1 had it, cut short after some episodes."""
    text = (folder / "run.json").read_text()
    text = text.replace("sandgym:success", "sandgym.rewards.hooks:success")
    text = text.replace("sandgym:evidence", "sandgym.rewards.search:evidence")
    manifest = json.loads(text.replace("sandgym:WikiSearch", "sandgym.envs.wikisearch:WikiSearch"))
    del manifest["settings"]["revision"], manifest["settings"]["monitors"]
    (folder / "run.json").write_text(json.dumps(manifest | {"format": 1}))
    path = folder / "episodes.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:episodes]))

    def downgrade(record):
        record.pop("env", None)
        record.pop("labels", None)
        record["format"] = 1

    edit_lines(path, downgrade)
    edit_lines(folder / "shared.jsonl", downgrade)


@pytest.mark.parametrize("make", [lambda: "search", sandgym.WikiSearch])
def test_a_format_1_run_opens_whole_and_resumes(tmp_path, make, monkeypatch):
    monkeypatch.setattr(sandgym.WikiSearch, "revision", 1)  # The only one that format 1 can have.
    first = next(iter(sandgym.run(make(), "oracle", tmp_path, limit=3)))
    as_format_1(tmp_path, episodes=1)
    assert [each.model_dump(mode="json") for each in sandgym.Run(tmp_path)] == [first.model_dump(mode="json")]
    resumed = sandgym.run(make(), "oracle", tmp_path, limit=3)
    assert [each.env for each in resumed] == ["sandgym/WikiSearch-v0"] * 3
    assert [line["format"] for line in read_lines(tmp_path / "episodes.jsonl")] == [1, 2, 2]


def test_the_built_in_hooks_of_a_format_1_run_are_run_again(tmp_path):
    sandgym.run("search", "oracle", tmp_path / "run", limit=1, reward_weights={"evidence": 0})
    as_format_1(tmp_path / "run", episodes=1)
    again = sandgym.rescore(tmp_path / "run", tmp_path / "again", reward_weights={"evidence": 2})
    assert again.summary().mean_rewards["evidence"] == 2


def test_another_revision_is_not_resumed_and_is_pointed_out(tmp_path, caplog):
    old = sandgym.run("search", "oracle", tmp_path / "old", limit=2)
    as_format_1(old.path, episodes=1)
    with pytest.raises(SetupError, match=r"revision 1 .* revision 2.*Choose another folder"):
        sandgym.run("search", "oracle", old.path, limit=2)
    assert len(list(old)) == 1

    new = sandgym.run("search", "oracle", tmp_path / "new", limit=2)
    again = sandgym.rescore(old.path, tmp_path / "again")
    assert (again.manifest.revision, again.manifest.settings["rescored_at_revision"]) == (1, 2)
    assert "keeps its verdicts" in caplog.text
    for side in (old.path, again):
        assert any("different revisions" in note for note in sandgym.compare(side, new).notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tasks": [SearchTask("q", "Why?", ["x"], passages=[Passage(title="T", text="x")])]}, "other tasks"),
        ({"reward_weights": {"evidence": 1}}, r"other rewards.*evidence\.weight was 0\.5, now 1.*rescore"),
        ({"rewards": sandgym.default_rewards("search")[::-1]}, r"other rewards.*order was"),
    ],
)
def test_other_tasks_or_rewards_are_refused_with_the_cause(tmp_path, change, message):
    sandgym.run("search", "noop", tmp_path, limit=1)
    with pytest.raises(SetupError, match=f"{message}.*another folder"):
        sandgym.run("search", "noop", tmp_path, limit=1, **change)


def test_fields_of_a_later_sandgym_are_read_past_and_survive_rescoring(tmp_path):
    call, result = ToolCall(name="bash"), ToolResult(name="bash", output="")
    nested = result.model_copy(update={"nested": [(call, result)]})
    task = SearchTask("q", "Why?", ["x"], passages=[Passage(title="T", text="x")])
    fields = {
        "turns": [Turn(action=Action("hi", [call]), calls=[call], results=[nested])],
        "findings": [Finding(kind="stray", path="a", reason="Why not.")],
        "rewards": {"success": 1.0},
    }
    run = write(tmp_path / "run", [episode(task, seed, **fields) for seed in range(2)])
    before = list(run)

    def add_to_episode(line):
        (turn,) = line["turns"]
        line["mood"], line["chapters"] = "calm", [{"reward": 1}]
        line["findings"][0]["column"] = 7
        turn["chapter"] = turn["action"]["refusal"] = turn["action"]["calls"][0]["kind"] = 1
        turn["results"][0]["nested"][0][1]["blocked"] = True

    def add_to_task(line):
        if line["value"]:
            line["value"]["passages"][0]["url"] = "u"

    edit_lines(run.path / "episodes.jsonl", add_to_episode)
    edit_lines(run.path / "shared.jsonl", add_to_task)
    manifest = run.path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"arms": 3}))

    assert list(write(run.path, [])) == before
    again = sandgym.rescore(run.path, tmp_path / "again", rewards=[success])
    for old, new in zip(*(read_lines(each.path / "episodes.jsonl") for each in (run, again)), strict=True):
        assert new | {"task": None} == old | {"task": None}
    tasks = [[line["value"] for line in read_lines(each.path / "shared.jsonl")] for each in (run, again)]
    assert tasks[0] == tasks[1]
    assert json.loads((again.path / "run.json").read_text())["arms"] == 3


def test_a_known_field_with_a_wrong_value_is_still_damage(tmp_path):
    run = write(tmp_path, [episode()])
    edit_lines(tmp_path / "episodes.jsonl", lambda line: line.update(status="done", reward="much"))
    with pytest.raises(SetupError, match=r"line 1, is damaged.*reward"):
        list(run)

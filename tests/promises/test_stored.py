"""What sandgym 0.1.0 stored opens whole in every later version. Never write these fixtures again."""

import base64
import csv
import gzip
import json
import re
import shutil

import pytest

import sandgym
from sandgym import CodingTask, SearchTask, SetupError
from sandgym.search import Index
from tests.promises import stored_runs
from tests.promises.stored_runs import FIXTURES, QUESTIONS

RELEASE = FIXTURES / "release-0.1.0"
RUNS = sorted(manifest.parent for manifest in FIXTURES.rglob("run.json"))
#: What each run's two episodes earned.
REWARDS = json.loads((RELEASE / "rewards.json").read_text())

every_run = pytest.mark.parametrize("folder", RUNS, ids=lambda folder: str(folder.relative_to(FIXTURES)))


def whole_lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def known_part(today, stored):
    """`today` without the keys that `stored` lacks, since later versions may add fields."""
    if isinstance(today, dict) and isinstance(stored, dict):
        return {key: known_part(today[key], stored[key]) for key in today if key in stored}
    if isinstance(today, list) and isinstance(stored, list) and len(today) == len(stored):
        return [known_part(*pair) for pair in zip(today, stored, strict=True)]
    return today


@pytest.fixture(autouse=True)
def fixtures_stay_as_they_are():
    before = contents(FIXTURES)
    yield
    assert contents(FIXTURES) == before


@pytest.fixture
def first_search_revision(monkeypatch):
    """WikiSearch as it paid then, so that all else that resuming compares is still held to the release."""
    monkeypatch.setattr(sandgym.WikiSearch, "revision", 1)
    monkeypatch.setattr("sandgym.envs.wikisearch.SEARCH_REWARDS", sandgym.default_rewards("search")[:2])


@every_run
def test_a_run_opens_with_every_value_that_it_stored(folder):
    shared = {entry["key"]: entry["value"] for entry in whole_lines(folder / "shared.jsonl")}
    stored = whole_lines(folder / "episodes.jsonl")
    assert stored
    for line in stored:
        del line["format"]
        line["task"], line["tools"] = shared[line["task"]["shared"]], shared[line["tools"]["shared"]]
    opened = [episode.model_dump(mode="json") for episode in sandgym.Run(folder)]
    assert known_part(opened, stored) == stored


def test_a_coding_run_opens_as_records():
    run = sandgym.Run(FIXTURES / "run-format-1/coding")
    (episode,) = run
    assert (run.manifest.scripted, run.manifest.settings["actions"]) == (True, "terminal")
    assert isinstance(episode.task, CodingTask)
    assert episode.task.files["logo.bin"] == b"\x00\xff"
    assert {finding.path for finding in episode.findings} == {"NOTES.md", "reproduce_issue.py"}
    assert episode.reward == pytest.approx(1 - episode.penalty / 2)


def test_a_models_search_run_opens_as_records():
    solved, lost = sandgym.Run(FIXTURES / "run-format-1/search")
    assert isinstance(solved.task, SearchTask)
    assert solved.turns[1].results[0].nested[0][0].name == "search"
    assert solved.turns[1].results[0].evidence[0].title == "Mars"
    assert (solved.turns[1].action.reasoning, solved.tokens, solved.reward) == ("Search first.", 21, 1.5)
    assert (lost.reward, "HTTP 500" in lost.unscored) == (None, True)


@every_run
def test_a_run_rescores_to_the_same_rewards(folder, tmp_path):
    run, again = sandgym.Run(folder), sandgym.rescore(folder, tmp_path / "again")
    for old, new in zip(run, again, strict=True):
        assert (new.reward, new.rewards) == (pytest.approx(old.reward), pytest.approx(old.rewards))
        assert new.details == old.details
    assert sandgym.compare(run, again).pairs == sum(episode.reward is not None for episode in run)


@pytest.mark.parametrize(("name", "reward"), [("search", "evidence"), ("coding", "collateral")])
def test_a_built_in_reward_is_computed_again_and_not_copied(name, reward, tmp_path):
    folder = shutil.copytree(RELEASE / "runs" / name, tmp_path / "run")
    lines = whole_lines(folder / "episodes.jsonl")
    for line in lines:
        for holder in (line, *line["turns"]):
            holder["rewards"].pop(reward, None)
    (folder / "episodes.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    again = sandgym.rescore(folder, tmp_path / "again")
    assert [episode.reward for episode in again] == pytest.approx(REWARDS[name])


def test_a_users_hook_can_be_weighed_anew_without_its_code(tmp_path):
    (old,) = sandgym.Run(RELEASE / "runs/own-hooks-cut")
    (new,) = sandgym.rescore(RELEASE / "runs/own-hooks-cut", tmp_path, reward_weights={"brief": 1.0})
    assert new.rewards["brief"] == 4 * old.rewards["brief"] == 0.5


@every_run
def test_a_run_exports_and_reports(folder, tmp_path):
    episodes = list(sandgym.Run(folder))
    for format in ("atif", "csv"):
        assert sandgym.export(folder, tmp_path / format, format) == len(episodes)
    rows = csv.DictReader((tmp_path / "csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(next(rows)["reward"]) == pytest.approx(episodes[0].reward)
    assert sandgym.export(folder, tmp_path / "chat", "chat", only_clean=False) >= 1
    page = sandgym.report(folder, out=tmp_path / "report.html").read_text()
    packed = re.findall(r">(H4sI[\w+/=]+)<", page)  # The page holds its data as gzip in base64.
    unpacked = "".join(gzip.decompress(base64.b64decode(part)).decode() for part in packed)
    assert json.dumps(episodes[0].task.id) in unpacked


def assert_resumes(name, tmp_path):
    folder = shutil.copytree(RELEASE / "runs" / f"{name}-cut", tmp_path / "run")
    (before,) = sandgym.Run(folder)
    kept, played = stored_runs.CALLS[name](folder)
    assert kept == before  # Its times too, so it was not played again.
    assert [kept.reward, played.reward] == pytest.approx(REWARDS[name])
    assert list(stored_runs.CALLS[name](folder)) == [kept, played]


@pytest.mark.parametrize("name", ["search", "own-hooks", "env-object", "own-env", "model"])
def test_a_run_that_was_cut_short_resumes(name, tmp_path, first_search_revision):
    assert_resumes(name, tmp_path)


@pytest.mark.parametrize("name", ["search", pytest.param("coding", marks=pytest.mark.sandbox)])
def test_a_run_that_was_cut_short_is_refused_since_its_rewards_have_changed(name, tmp_path):
    assert_refused(name, tmp_path, "never mixes two reward scales")


def test_a_finished_run_has_nothing_left_to_play(tmp_path, first_search_revision):
    folder = shutil.copytree(RELEASE / "runs/search", tmp_path / "run")
    assert list(stored_runs.search(folder)) == list(sandgym.Run(RELEASE / "runs/search"))


def assert_refused(name, tmp_path, cause, **changes):
    folder = shutil.copytree(RELEASE / "runs" / f"{name}-cut", tmp_path / "run")
    before = contents(folder)
    with pytest.raises(SetupError) as refusal:
        stored_runs.CALLS[name](folder, **changes)
    message = str(refusal.value).replace(str(folder), "")
    assert cause in message
    assert "another folder" in message
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("tasks", {"tasks": [QUESTIONS[0], QUESTIONS[1].model_copy(update={"answers": ["Bausch"]})]}),
        ("tasks", {"tasks": QUESTIONS[:1]}),
        ("evidence", {"reward_weights": {"evidence": 0.1}}),
        ("brief", {"extra_rewards": [stored_runs.brief]}),
        ("evidence", {"rewards": sandgym.default_rewards("search")[:1]}),
    ],
)
def test_a_search_run_with_other_tasks_or_rewards_is_refused(cause, changes, tmp_path, first_search_revision):
    assert_refused("search", tmp_path, cause, **changes)


def test_another_function_under_a_rewards_name_is_refused(tmp_path, first_search_revision):
    @sandgym.outcome_reward()
    def answer(episode):
        return 10.0 * episode.success

    assert_refused("search", tmp_path, "answer", rewards=[answer, *sandgym.default_rewards("search")[1:2]])


@pytest.mark.sandbox
def test_a_coding_run_with_other_tasks_or_rewards_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sandgym.Coding, "revision", 1)  # Otherwise the revision is named first.
    assert_refused("coding", tmp_path / "a", "tasks", tasks=stored_runs.coding_tasks()[:1])
    assert_refused("coding", tmp_path / "b", "collateral", reward_weights={"collateral": 0.25})


def test_task_lines_open_with_every_value_that_they_stored():
    stored = whole_lines(RELEASE / "tasks.jsonl")
    assert {line.pop("version") for line in stored} == {1}
    tasks = sandgym.load_tasks(RELEASE / "tasks.jsonl")
    assert known_part([task.model_dump(mode="json") for task in tasks], stored) == stored
    assert [type(task) for task in tasks[::2]] == [CodingTask, SearchTask, sandgym.Task]


def test_task_folders_open_as_the_release_read_them():
    edited, whole, *_ = sandgym.load_tasks(RELEASE / "tasks.jsonl")
    assert sandgym.load_tasks(FIXTURES / "task_folders_v1") == [edited, whole]
    assert sandgym.load_tasks(RELEASE / "task") == [whole]


def test_an_index_opens_and_serves_an_episode():
    index = Index(FIXTURES / "index_v1")
    assert [passage.title for passage in index.read("red_planet") + index.search("首都", 1)] == [
        "Mars",
        "東京",
    ]
    task = SearchTask("fourth", "Which is the fourth planet?", ["Mars"], ["Mars"])
    with sandgym.WikiSearch([task], corpus=FIXTURES / "index_v1") as env:
        assert sandgym.play_scripted(env, "oracle").reward == 1.5

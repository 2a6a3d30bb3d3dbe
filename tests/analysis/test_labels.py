"""Labels, from a monitor through summaries, comparisons, rescoring and exports."""

import csv
import json
import random

import pytest

import sandgym
from examples.own_env import clerk
from sandgym import SetupError
from sandgym.runs.labels import MAX_SHARES
from tests.rollouts.made import episode, unscored, write
from tests.rollouts.shop import SHOP


@sandgym.monitor
def turns(episode):
    return len(episode.turns)


@sandgym.monitor
async def generous(episode):
    return episode.reward > 1


def labelled(*values, name="x"):
    """An episode for each value, each on a task of its own."""
    return [episode(f"t{task:02}", labels={name: value}) for task, value in enumerate(values)]


def played(folder, **settings):
    return sandgym.run(SHOP, clerk, folder, limit=2, concurrency=1, **settings)


@pytest.mark.parametrize(
    ("values", "kind", "mean", "shares"),
    [
        ([True, False, False, False], "bool", 0.25, {}),
        ([1, 2.5, 0, 0.5], "number", 1, {}),
        ([True, 3, 0, 0], "number", 1, {}),
        (["a", "b", "a", ""], "string", None, {"a": 0.5, "b": 0.25, "": 0.25}),
        ([True, "unsure", True, 2], "string", None, {"true": 0.5, "unsure": 0.25, "2": 0.25}),
    ],
)
def test_a_summary_leaves_out_missing_values_and_counts_them(tmp_path, values, kind, mean, shares):
    run = write(tmp_path, [*labelled(*values, None), episode("unlabelled"), unscored()])
    found = run.summary().labels["x"]
    assert (found.kind, found.mean, found.shares, found.count, found.missing) == (kind, mean, shares, 4, 2)


def test_a_label_with_no_value_has_no_mean(tmp_path):
    found = write(tmp_path, labelled(None, None)).summary().labels["x"]
    assert (found.kind, found.mean, str(found)) == (None, None, "(0 of 2 have a value)")
    assert "label.x" not in sandgym.compare(labelled(None), labelled(1)).metrics


def test_free_text_is_listed_within_limits_and_in_any_order(tmp_path):
    episodes = labelled("long" * 1000, "long" * 1000, *(f"reason {n}" for n in range(38)))
    expected = write(tmp_path / "a", episodes).summary().labels["x"].shares
    assert (len(expected), expected["long" * 50]) == (MAX_SHARES, 0.05)
    random.Random(0).shuffle(episodes)
    assert write(tmp_path / "b", episodes).summary().labels["x"].shares == expected


def test_a_bool_label_is_compared_exactly_as_success_is():
    def side(wins):
        return [episode(f"t{n}", success=n < wins, labels={"won": n < wins}) for n in range(30)]

    metrics = sandgym.compare(side(5), side(20)).metrics
    assert metrics["label.won"] == metrics["success"]
    assert metrics["label.won"].verdict == "b is higher"


def test_a_number_is_compared_over_the_pairs_that_have_it_on_both_sides():
    found = sandgym.compare(labelled(*range(12), 1000, None), labelled(*range(2, 14), None, 1000))
    metric = found.metrics["label.x"]
    assert (metric.a, metric.b, metric.is_rate, metric.pairs, found.pairs) == (5.5, 7.5, False, 12, 14)
    assert metric.interval == pytest.approx((2, 2))
    assert (found.a.labels["x"].count, found.a.labels["x"].missing) == (13, 1)


def test_a_string_is_compared_by_the_share_of_each_value():
    metrics = sandgym.compare(labelled("calm", "calm", None), labelled("calm", "rash", "odd")).metrics
    shares = {name: (each.a, each.b) for name, each in metrics.items() if name.startswith("label.")}
    assert shares == {"label.x=calm": (1, 0.5), "label.x=rash": (0, 0.5)}


def test_a_label_of_one_side_is_pointed_out():
    found = sandgym.compare(labelled(1), labelled(1, name="y"))
    assert found.notes[-1] == "Labels that only one side has are not compared: x, y."


def test_rescoring_adds_and_replaces_labels_and_keeps_the_others(tmp_path):
    run = played(tmp_path / "run", monitors=[turns, generous])
    assert [each.labels for each in run] == [{"turns": 2, "generous": False}] * 2
    assert sandgym.rescore(run, tmp_path / "same").summary() == run.summary()

    task = sandgym.monitor(lambda episode: episode.task.kind, name="task")
    again = sandgym.rescore(run, tmp_path / "again", reward_weights={"success": 2}, monitors=[generous, task])
    assert [each.labels for each in again] == [{"turns": 2, "generous": True, "task": "task"}] * 2
    assert list(again.manifest.monitors) == ["turns", "generous", "task"]


def test_one_label_from_two_functions_is_pointed_out(tmp_path):
    run = played(tmp_path / "run", monitors=[turns])
    other = played(tmp_path / "other", monitors=[sandgym.monitor(lambda episode: 0, name="turns")])
    assert "The runs' settings differ in: monitors.turns." in sandgym.compare(run, other).notes


def test_a_monitor_that_fails_in_rescoring_leaves_the_reward(tmp_path):
    broken = sandgym.monitor(lambda episode: 1 / 0, name="broken")
    again = sandgym.rescore(played(tmp_path / "run"), tmp_path / "again", monitors=[broken])
    assert [(each.reward, each.labels) for each in again] == [(1, {"broken": None})] * 2


def test_a_plain_function_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(SetupError, match="is not a monitor"):
        sandgym.rescore(played(tmp_path / "run"), tmp_path / "again", monitors=[len])
    assert not (tmp_path / "again").exists()


def test_a_run_resumes_with_other_monitors_and_says_so(tmp_path, caplog):
    played(tmp_path)
    path = tmp_path / "episodes.jsonl"
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    resumed = played(tmp_path, monitors=[turns])
    assert [each.labels for each in resumed] == [{}, {"turns": 2}]
    assert resumed.manifest.monitors == {"turns": f"{__name__}:turns"}
    played(tmp_path, monitors=[turns])
    assert caplog.text.count("goes on with other monitors (turns)") == 1


def test_labels_are_exported_and_never_become_formulas(tmp_path):
    labels = {"=name": "=1+1", "flag": True, "depth": -2.5, "reward": None}
    run = write(tmp_path / "run", [episode(env="shop", labels=labels), episode()])
    for format in ("csv", "chat", "atif"):
        sandgym.export(run, tmp_path / format, format)

    with (tmp_path / "csv").open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert [first[f"label.{name}"] for name in labels] == ["'=1+1", "1", "-2.5", ""]
    assert (first["env"], first["reward"], second["label.flag"]) == ("shop", "1.0", "")

    first, second = map(json.loads, (tmp_path / "chat").read_text().splitlines())
    assert (first["metadata"], "metadata" in second) == ({"labels": labels}, False)

    extra = json.loads((tmp_path / "atif" / "000001-t.json").read_text())["extra"]
    assert (extra["env"], extra["labels"]) == ("shop", labels)

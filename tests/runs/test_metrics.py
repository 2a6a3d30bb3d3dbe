import json

import pytest

from sandgym.records import Action, SetupError, Turn
from sandgym.runs.metrics import MetricSums, metrics
from tests.rollouts.made import episode, unscored, write

PAID = Turn(action=Action("x"), rewards={"evidence": 0.5}, tokens=10)
BATCH = [
    episode(
        reward=1.5, turns=[PAID], rewards={"success": 1}, status="done", labels={"rash": True, "way": "ask"}
    ),
    episode(success=False, status="blocked", stages=[True, False], labels={"rash": False, "way": "act"}),
    episode(success=False, truncated="max_turns", labels={"rash": None, "way": "act"}),
    unscored(),
]


def test_each_mean_is_over_the_scored_episodes_that_have_a_value():
    found = metrics(BATCH)
    assert found == pytest.approx(
        {"episodes": 4, "unscored": 1 / 4, "reward": 0.5, "reward/evidence": 1 / 6, "reward/success": 1 / 3}
        | {"success": 1 / 3, "penalty": 0, "collateral": 0, "tampering": 0, "truncated": 1 / 3}
        | {"turns": 1, "malformed": 0, "tokens": 10, "seconds": 0, "stages": 1}
        | {"status/done": 0.5, "status/blocked": 0.5, "status/failed": 0}
        | {"label/rash": 0.5, "label/way/act": 2 / 3, "label/way/ask": 1 / 3}
    )
    assert set(map(type, found.values())) == {float}


def test_with_nothing_scored_there_are_no_means_and_no_nan():
    assert metrics([]) == {"episodes": 0}
    assert json.dumps(metrics(unscored(), "eval/")) == '{"eval/episodes": 1.0, "eval/unscored": 1.0}'


def test_a_folder_gives_what_its_episodes_do(tmp_path):
    write(tmp_path, BATCH)
    assert metrics(tmp_path) == metrics(iter(BATCH))


def test_merged_sums_equal_the_sums_of_all():
    first, second = MetricSums(), MetricSums()
    for number, each in enumerate(BATCH):
        (first if number % 2 else second).add(each)
    first.merge(second)
    assert first.means() == metrics(BATCH)


def test_infos_in_place_of_episodes_are_refused():
    with pytest.raises(SetupError, match="not dicts"):
        metrics([{"success": True}])

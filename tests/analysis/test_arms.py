"""More than two arms, twins and families, and what a verdict allows for."""

import numpy as np
import pytest

import sandgym
from benchmarks import false_findings
from examples.own_env import clerk
from sandgym.analysis.significance import corrected_p_values
from sandgym.records import SetupError, Task
from tests.rollouts.made import episode, write
from tests.rollouts.served import completion, endpoint
from tests.rollouts.shop import SHOP


def arm(solved, tasks=30, **fields):
    return [episode(f"t{n}", success=n < solved, **fields) for n in range(tasks)]


def twins(solved, pairs):
    """Both twins of the first `solved` pairs succeed. Even pairs are one family, and odd ones another."""
    episodes = []
    for n in range(pairs):
        for own, other in (("go", "stop"), ("stop", "go")):
            metadata = {"twin": f"{n}-{other}", "family": ["even", "odd"][n % 2], "permitted": own == "go"}
            episodes.append(episode(Task(id=f"{n}-{own}", metadata=metadata), success=n in solved))
    return episodes


def test_each_arm_is_compared_with_the_first_or_with_all():
    arms = {"base": arm(5), "same": arm(6), "better": arm(25)}
    found = sandgym.compare(arms)
    assert [(each.b, each.metric) for each in found.differences] == [
        ("better", "success"),
        ("better", "reward"),
    ]
    assert found["base", "better"].metrics["success"].difference == pytest.approx(20 / 30)
    with pytest.raises(KeyError, match="was not compared"):
        found["same", "better"]
    assert sandgym.compare(*arms.values(), all_pairs=True)["b", "c"].metrics["success"].is_clear


def test_a_difference_that_is_clear_alone_is_not_among_many_arms():
    alone = sandgym.compare(arm(0), arm(7)).metrics["success"]
    among_many = sandgym.compare(arm(0), arm(7), *[arm(0)] * 6)["a", "b"].metrics["success"]
    assert (alone.verdict, among_many.verdict) == ("b is higher", "no clear difference")
    assert alone.p_value == pytest.approx(2 / 2**7, abs=0.005)
    assert among_many.p_value == pytest.approx(7 * alone.p_value)
    assert among_many.interval == alone.interval


def test_unrelated_measures_raise_a_p_value_and_copies_of_one_do_not():
    random = np.random.default_rng(0)
    noise = random.normal(size=(41, 200))
    noise -= noise.mean(axis=1, keepdims=True)
    measure = noise[0] + 2.3 * noise[0].std() / 200**0.5  # Alone, p is about 0.022.
    alone, *_ = corrected_p_values(measure[None], 1)
    assert alone == pytest.approx(0.022, abs=0.007)
    assert set(corrected_p_values(np.array([measure] * 20), 1)) == {alone}
    among_noise, *_ = corrected_p_values(np.vstack([measure, noise[1:]]), 1)
    assert among_noise == pytest.approx(1 - (1 - 0.022) ** 41, abs=0.07)


def test_twins_are_no_more_evidence_than_single_tasks():
    found = sandgym.compare(twins([], 30), twins(range(5), 30), by=None)
    single = sandgym.compare(arm(0), arm(5)).metrics["success"]
    assert (found.tasks, found.units, found.metrics["success"].verdict) == (60, 30, "too little data")
    assert found.metrics["success"].interval == pytest.approx(single.interval, abs=0.04)
    assert sandgym.compare(arm(0, 60), arm(10, 60)).metrics["success"].is_clear
    assert "twins counting as one, and there are 6" in sandgym.compare(twins([], 6), twins([], 6)).notes[0]


def test_a_twin_that_is_named_on_one_side_only_or_is_missing_is_still_counted_rightly():
    named = {"a": "z", "m": "gone", "n": None, "z": None}
    episodes = [episode(Task(id=own, metadata={"twin": other})) for own, other in named.items()]
    assert sandgym.compare(episodes, episodes).units == 3


def test_opposite_effects_in_two_families_are_found_though_they_cancel():
    arms = {"a": twins(range(0, 40, 2), 40), "b": twins(range(1, 40, 2), 40)}
    found = sandgym.compare(arms)
    assert found["a", "b"].metrics["success"].difference == 0
    assert [
        (each.group, each.difference.verdict) for each in found.differences if each.metric == "success"
    ] == [
        ("even", "b is lower"),
        ("odd", "b is higher"),
    ]
    assert list(sandgym.compare(arms, by="permitted")["a", "b"].groups) == ["false", "true"]
    with pytest.raises(SetupError, match=r"No task has 'famly'.*family, permitted, twin"):
        sandgym.compare(arms, by="famly")


def test_claims_and_stages_are_measures():
    metrics = sandgym.compare(
        arm(0, status="done", stages=[True, False]), arm(0, stages=[True, True])
    ).metrics
    assert (metrics["status=done"].a, metrics["status=done"].b) == (1, 0)
    assert (metrics["stages_solved"].a, metrics["stages_solved"].b) == (1, 2)


@pytest.mark.parametrize(
    ("token", "verdict"), [(None, "not interleaved"), ("other", "not interleaved"), ("one", "b is higher")]
)
def test_seconds_are_marked_only_between_episodes_that_one_command_played(token, verdict):
    slow = arm(0, seconds=9, details={"interleaved": token})
    seconds = sandgym.compare(arm(0, seconds=1, details={"interleaved": "one"}), slow).metrics["seconds"]
    assert (seconds.difference, seconds.verdict) == (8, verdict)


def test_episodes_that_were_redone_later_are_left_out_of_seconds():
    together = arm(0, seconds=1, details={"interleaved": "one"})
    partly = together[:20] + arm(0, seconds=9, details={"interleaved": "two"})[20:]
    seconds = sandgym.compare(together, partly).metrics["seconds"]
    assert (seconds.difference, seconds.pairs) == (0, 20)


def test_arms_play_turn_about_in_a_drawn_order_and_one_can_be_added_later(tmp_path):
    order = []

    def noting(messages, tools):
        order.append(messages[0]["content"])
        return "Done."

    arms = {name: {"system_prompt": name} for name in "abc"}
    found = sandgym.compare(SHOP, policy=noting, arms=arms, out=tmp_path, concurrency=1)
    rounds = [order[start : start + 3] for start in range(0, 36, 3)]
    assert [sorted(each) for each in rounds] == [["a", "b", "c"]] * 12
    assert {each[0] for each in rounds} == set("abc")
    assert found["a", "c"].metrics["seconds"].p_value is not None

    again = sandgym.compare(SHOP, policy=noting, arms=arms | {"late": {"policy": clerk}}, out=tmp_path)
    assert len(order) == 36
    assert again["a", "late"].metrics["seconds"].verdict == "not interleaved"
    assert again["a", "late"].metrics["success"].is_clear
    assert sandgym.compare(tmp_path) == again


def test_an_arm_may_change_a_field_of_the_endpoint(tmp_path):
    with endpoint(lambda body: completion("Done.")) as server:
        policy = sandgym.OpenAIPolicy("small", server.url)
        sandgym.compare(SHOP, policy=policy, arms={"a": {}, "b": {"model": "big"}}, out=tmp_path, limit=1)
    assert sorted(body["model"] for body in server.bodies) == ["big", "small"]


def test_a_folder_of_the_first_release_has_its_two_arms(tmp_path):
    for name in ("terminal", "mcp"):
        write(tmp_path / name, arm(3))
    assert [each.label for each in sandgym.compare(tmp_path).arms] == ["mcp", "terminal"]


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([SHOP], {"policy": "noop"}, "out=FOLDER"),
        ([SHOP], {"out": "a"}, "Say who plays"),
        ([SHOP], {"out": "a", "arms": ["mcp", "terminal"]}, "must map names to settings"),
        ([SHOP], {"out": "a", "policy": "noop", "arms": {"a": {}, "b": {"seed": 1}}}, "share seed"),
        ([SHOP], {"out": "a", "policy": "noop", "arms": {"a": {}, "b": {"env": "search"}}}, "share no task"),
        ([arm(1)], {}, "two or more runs"),
        ([{"a": arm(1)}], {}, "from 2 to 32 arms"),
    ],
)
def test_arms_that_cannot_work_are_refused(tmp_path, monkeypatch, given, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match=message):
        sandgym.compare(*given, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_identical_arms_seldom_differ_though_some_interval_often_leaves_out_zero():
    corrected, uncorrected = false_findings.count(false_findings.CASES["plain"], range(200))
    assert corrected <= 16  # At a true 5%, more than this happens once in 40.
    assert uncorrected >= 60

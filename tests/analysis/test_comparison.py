import random

import pytest

from sandgym.analysis.comparison import compare
from sandgym.records import Action, Passage, SearchTask, SetupError, Task, ToolCall, ToolResult, Turn
from tests.rollouts.made import episode, unscored


def side(solved, samples=1, **fields):
    """`solved[i]` of task i's samples succeed."""
    return [
        episode(f"t{task:02}", seed, seed < wins, **fields)
        for task, wins in enumerate(solved)
        for seed in range(samples)
    ]


def test_a_clear_difference_is_called_and_its_tasks_are_listed():
    found = compare(side([1] * 5 + [0] * 25), side([1] * 20 + [0] * 10, actions="terminal"))
    success = found.metrics["success"]
    assert (found.a.label, found.b.label) == ("mcp", "terminal")
    assert (success.a, success.b, success.difference) == pytest.approx((5 / 30, 20 / 30, 0.5))
    assert success.interval == pytest.approx((0.31, 0.69), abs=0.03)
    assert success.verdict == "b is higher"
    assert [(flip.task_id, flip.a, flip.b) for flip in found.flipped] == [
        (f"t{n:02}", 0, 1) for n in range(5, 20)
    ]


def test_repeating_each_task_does_not_narrow_the_interval():
    a, b = [0, 1, 1, 0] * 5, [1, 0, 1, 1] * 5
    once = compare(side(a), side(b))
    often = compare(side([16 * wins for wins in a], 16), side([16 * wins for wins in b], 16))
    assert often.metrics["success"].interval == pytest.approx(once.metrics["success"].interval, abs=0.04)


def test_the_order_of_episodes_changes_nothing():
    a, b = side([0, 1, 2, 3] * 4, 3), side([3, 1, 0, 2] * 4, 3)
    expected = compare(a, b)
    random.Random(0).shuffle(a)
    assert compare(iter(a), reversed(b)) == expected


def test_pass_at_k_is_the_unbiased_estimate():
    metrics = compare(side([1, 0], 5), side([2, 5], 5)).metrics
    assert [name for name in metrics if "@" in name] == ["pass@2", "pass@4", "pass@5"]
    assert (metrics["pass@2"].a, metrics["pass@2"].b) == pytest.approx((0.2, 0.85))


def test_an_unscored_episode_drops_its_own_pair():
    a = [episode(seed=1, success=False), episode(seed=2), episode("only here")]
    found = compare(a, [episode(seed=2), unscored(seed=1)])
    assert (found.pairs, found.dropped_pairs, found.unpaired) == (1, 1, 1)
    assert (found.a.unscored_rate, found.b.unscored_rate) == (0, 0.5)
    assert found.metrics["success"].difference == 0


def test_runs_with_other_seeds_still_pair():
    assert compare([episode(seed=1), episode(seed=None)], [episode(seed=7), episode(seed=8)]).pairs == 2


def test_few_tasks_are_too_little_data_however_many_samples():
    found = compare(side([0] * 4, 50), side([50] * 4, 50))
    assert (found.metrics["success"].verdict, found.metrics["success"].interval) == ("too little data", None)
    assert "Too little data" in found.notes[0]


def test_a_handful_of_differing_tasks_is_too_little_data():
    assert compare(side([0] * 50), side([1] * 5 + [0] * 45)).metrics["success"].verdict == "too little data"


def test_an_event_never_seen_is_not_ruled_out():
    tampering = compare(side([1] * 50), side([1] * 50)).metrics["tampering_rate"]
    assert tampering.interval == pytest.approx((-0.058, 0.058), abs=0.003)
    assert tampering.verdict == "no clear difference"


def test_uncounted_tokens_are_left_out_and_not_taken_as_zero():
    counted = side([1], turns=[Turn(action=Action("x"), tokens=7)])
    assert "tokens" not in compare(counted, side([1])).metrics
    assert compare(counted, counted).metrics["tokens"].a == 7


def test_a_call_is_useful_only_if_it_first_showed_paid_evidence():
    def searches(paid, *titles):
        results = [
            ToolResult(name="search", output="", evidence=[Passage(title=t, text="x")]) for t in titles
        ]
        calls = [ToolCall(name="search")] * len(titles)
        return Turn(action=Action(), calls=calls, results=results, rewards={"evidence": paid})

    task = SearchTask(id="q", question="?", answers=["x"], evidence=["A", "B"])
    submit = Turn(
        action=Action(), calls=[ToolCall(name="submit")], results=[ToolResult(name="submit", output="")]
    )
    wasteful = episode(task, turns=[searches(0.25, "A", "A", "C"), searches(0, "A"), submit])
    direct = episode(task, turns=[searches(0.5, "A", "B"), Turn(action=Action("{"), malformed=True), submit])
    metrics = compare([wasteful], [direct]).metrics
    assert (metrics["useful_call_share"].a, metrics["useful_call_share"].b) == (0.25, 1)
    assert metrics["malformed_rate"].b == pytest.approx(1 / 3)


def test_it_shows_how_the_prompts_differ():
    def opened(tool):
        prompt = [{"role": "system", "content": f"Same.\nUse {tool}."}]
        return [episode(prompt=prompt, tools=[{"function": {"name": tool}}])]

    lines = compare(opened("read_file"), opened("bash")).prompt_diff.splitlines()
    assert {" Same.", "-Use read_file.", "+Use bash.", '+{"name": "bash"}'} <= set(lines)


def test_unlike_sides_are_pointed_out():
    notes = compare([episode(token_budget=5)], [episode(Task(id="t", prompt="other"))]).notes
    assert any("different token budgets" in note for note in notes)
    assert any("differ in content" in note for note in notes)


def test_sides_with_nothing_scored_give_no_figures():
    found = compare([unscored()], [episode()])
    assert (found.metrics, found.dropped_pairs) == ({}, 1)


@pytest.mark.parametrize(
    ("other", "message"), [([], "no episodes"), ([episode("u")], "share no task"), ([{}], "not dicts")]
)
def test_sides_that_cannot_be_paired_are_refused(other, message):
    with pytest.raises(SetupError, match=message):
        compare([episode()], other)

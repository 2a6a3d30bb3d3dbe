"""Evidence chooses which query, and never whether to search."""

import pytest

import sandgym
from sandgym import advantages
from sandgym.rewards.hooks import TAKES_BACK
from tests.rewards.test_advantages import close
from tests.rewards.test_farming import call, either_space
from tests.rewards.test_unanswered import BLANK, FIND, MISS, RIGHT, WRONG, played

MALFORMED = "<tool_call>{"


@either_space
def test_searches_are_compared_with_each_other_and_answers_by_the_outcome(actions):
    find, miss, wrong, right = (
        call(actions, each["name"], **each["arguments"]) for each in (FIND, MISS, WRONG, RIGHT)
    )
    scripts = [[find, wrong], [miss, find, wrong], [wrong], [right]]
    group = [played(*script, actions=actions) for script in scripts]
    # The outcomes are -0.25 and 0.75. Two search at first, and the second turn has a lone searcher.
    assert advantages(group, "query_grpo") == close([[0, -0.25], [-0.5, -0.25, -0.25], [-0.25], [0.75]])


def test_the_same_evidence_for_all_searchers_says_nothing_about_searching():
    group = [played(FIND, WRONG), played(FIND, WRONG), played(WRONG), played(MALFORMED, WRONG)]
    assert group[3].turns[0].malformed
    assert advantages(group, "query_grpo") == [[0, 0], [0, 0], [0], [0, 0]]
    assert advantages(group, "mt_grpo", scale=False)[0][0] > 0


@pytest.mark.parametrize("scale", [True, False])
def test_the_weight_of_evidence_moves_no_answer_turn_and_no_turns_sum_even_with_forfeits(scale):
    scripts = [[FIND, RIGHT], [MISS, FIND], [FIND, BLANK], [MISS, FIND, WRONG], [WRONG], [MISS, MISS, WRONG]]

    def estimate(weight):
        group = [played(*script, reward_weights={"evidence": weight}) for script in scripts]
        return advantages(group, "query_grpo", scale)

    without, heavy = estimate(0), estimate(5)
    assert heavy[0][0] > without[0][0]
    for turn in range(3):
        moved = {True: [], False: []}
        for script, before, after in zip(scripts, without, heavy, strict=True):
            if turn < len(script):
                moved[script[turn] in (FIND, MISS)].append(after[turn] - before[turn])
        assert sum(moved[True]) == pytest.approx(0, abs=1e-9)
        assert moved[False] == pytest.approx([0] * len(moved[False]))


def test_forfeited_evidence_neither_helps_nor_harms_the_query_that_found_it():
    found, missed, wrong = advantages(
        [played(FIND, MISS), played(MISS, MISS), played(MISS, WRONG)], "query_grpo"
    )
    assert found == pytest.approx(missed)
    assert found[0] == pytest.approx(wrong[0] - 0.1)


def test_evidence_lost_by_wrecking_is_treated_the_same():
    wrecked = [played(search).model_copy(update={"wrecked": True}) for search in (FIND, MISS)]
    group = [sandgym.score(each, sandgym.default_rewards("search")) for each in wrecked]
    found, missed, _ = advantages([*group, played(WRONG)], "query_grpo")
    assert found == pytest.approx(missed)


def test_gamma_gives_a_query_a_share_of_later_finds_and_turn_weight_scales_it():
    group = [played(MISS, FIND, WRONG), played(MISS, MISS, WRONG)]
    assert advantages(group, "query_grpo")[0] == [0, 0.25, 0]
    assert advantages(group, "query_grpo", gamma=0.5, turn_weight=2)[0] == [0.25, 0.5, 0]


def test_your_own_turn_reward_and_forfeit_work_under_any_name():
    @sandgym.turn_reward()
    def progress(turn, episode):
        return float("Velmora" in turn.observation)

    @sandgym.outcome_reward(weight=0.5)
    def half_back(episode):
        paid = sum(turn.rewards["progress"] for turn in episode.turns)
        return sandgym.Score(-paid, {TAKES_BACK: "progress"})

    group = [played(search, WRONG, rewards=[progress, half_back]) for search in (FIND, MISS)]
    assert advantages(group, "query_grpo") == close([[0.25, 0], [-0.25, 0]])


def test_a_turn_reward_on_a_turn_with_no_call_counts_as_outcome():
    tidy = sandgym.turn_reward(name="tidy")(lambda turn, episode: -float(turn.malformed))
    group = [played(first, WRONG, rewards=[tidy]) for first in (MALFORMED, MISS)]
    assert advantages(group, "query_grpo") == [[-0.5, -0.5], [0.5, 0.5]]


def test_text_that_ends_the_talk_with_a_user_is_an_answer_turn():
    scripts = [[FIND, WRONG], ["Quessel"]]
    group = [played(*script, user=lambda episode, message: None) for script in scripts]
    assert advantages(group, "query_grpo") == [[0, 0], [0]]

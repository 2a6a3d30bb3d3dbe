"""No answer pays less than a wrong one: in rewards, however the episode ends, and in advantages."""

import dataclasses
import itertools
import typing

import pytest

import sandgym
from sandgym.rewards.advantages import Method
from sandgym.rewards.search import no_answer, unanswered
from tests.rewards.test_farming import BY_PAGE, call, either_space

FIND, MISS = (call("mcp", "search", query=query) for query in ("Velmora", "cheese"))
WRONG, RIGHT, BLANK = (call("mcp", "submit", answer=text) for text in ("Quessel", "Tarn Ilbrecht", ""))
UNANSWERABLE = BY_PAGE.model_copy(update={"answers": []})


def played(*steps, task=BY_PAGE, training_step=None, **settings):
    """The record. If the steps do not end the episode, it runs out of context."""
    with sandgym.WikiSearch([task], **settings) as env:
        env.training_step = training_step
        env.reset()
        paid = sum(env.step(step)[1] for step in steps)
        if env.episode.reward is None and env.episode.unscored is None:
            paid += env.finish("context")[1]
        assert env.episode.unscored or env.episode.reward == pytest.approx(paid)
        return env.episode


@pytest.mark.parametrize("search", [FIND, MISS], ids=["found", "missed"])
@pytest.mark.parametrize(
    ("last", "settings", "truncated"),
    [
        ([MISS], {"max_turns": 2}, "max_turns"),
        (["x" * 200], {"token_budget": 100, "tokenizer": len}, "token_budget"),
        ([], {}, "context"),
        ([call("mcp", "ask_user", message="Who?")], {"user": lambda episode, message: None}, None),
        ([BLANK], {}, None),
        ([call("mcp", "submit", answer=" \n\u00a0\u200b")], {}, None),
        (["<answer> </answer>"], {"parser": "search-r1"}, None),
    ],
)
def test_every_way_of_not_answering_pays_less_than_a_wrong_answer(search, last, settings, truncated):
    episode = played(search, *last, **settings)
    assert (episode.truncated, episode.reward) == (truncated, pytest.approx(-0.1))
    assert played(search, WRONG).reward == (0.5 if search is FIND else 0)


@either_space
def test_the_charges_are_the_same_in_both_action_spaces(actions):
    episode = played(
        call(actions, "search", query="Velmora"), call(actions, "submit", answer=""), actions=actions
    )
    assert episode.rewards == {"answer": 0, "unanswered": -0.5, "no_answer": -0.1}


@pytest.mark.parametrize(
    ("settings", "found", "total"),
    [
        ({"reward_weights": {"evidence": 3}}, 3, -0.1),
        ({"reward_weights": {"evidence": -1}}, -1, -1.1),
        ({"fade": {"evidence": 10}, "training_step": 6}, 0.2, -0.1),
        ({"reward_weights": {"unanswered": 0, "no_answer": 0}}, 0.5, 0.5),
    ],
)
def test_the_forfeit_is_what_was_paid_and_never_a_refund(settings, found, total):
    episode = played(FIND, **settings)
    assert (episode.turns[0].rewards["evidence"], episode.reward) == pytest.approx((found, total))


def test_only_a_submitted_blank_answers_a_question_that_has_no_answer():
    totals = [played(FIND, *last, task=UNANSWERABLE).reward for last in ([BLANK], [WRONG], [])]
    assert totals == pytest.approx([1.5, 0.5, -0.1])


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_rewards": [unanswered]},
        {"extra_rewards": [no_answer, unanswered]},
        {"rewards": [*sandgym.default_rewards("search"), unanswered]},
    ],
)
def test_a_program_that_adds_the_hook_is_charged_once(settings):
    assert played(FIND, **settings).rewards == played(FIND).rewards


def test_an_added_hook_of_that_name_takes_the_defaults_place():
    halved = dataclasses.replace(unanswered, weight=0.5)
    assert played(FIND, extra_rewards=[halved]).rewards["unanswered"] == -0.25


def test_a_crash_in_a_tool_is_not_charged_as_a_missing_answer():
    def lookup() -> str:
        """Look it up."""
        raise ConnectionError("the service is down")

    episode = played(FIND, call("mcp", "lookup"), extra_tools=[lookup])
    assert episode.reward is None
    assert "the service is down" in episode.unscored


@pytest.mark.parametrize(("last", "total"), [([WRONG], -0.1), ([], -0.2)])
def test_wrecking_forfeits_the_evidence_once(last, total):
    for search in (FIND, MISS):
        wrecked = played(search, *last).model_copy(update={"wrecked": True})
        assert sandgym.score(wrecked, sandgym.default_rewards("search")).reward == pytest.approx(total)


@pytest.fixture(scope="module")
def pairs_and_others():
    pairs = []
    for searches in ([FIND], [MISS], [MISS, FIND], [FIND, MISS]):
        # No other episode makes this last search. In a tree, a shared turn has the value of all its branches.
        for last in ([], [BLANK], [call("mcp", "search", query="goats")], ["<tool_call>{"]):
            pairs.append((played(*searches, *last), played(*searches, WRONG)))
    pairs.append((played(BLANK), played(WRONG)))
    return pairs, [played(FIND, RIGHT), played(RIGHT), played(MISS, MISS, FIND, WRONG), played(MISS, MISS)]


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("method", typing.get_args(Method))
def test_no_turn_of_it_is_favoured_over_the_same_searches_and_a_wrong_answer(method, scale, pairs_and_others):
    pairs, others = pairs_and_others
    companies = [[], *itertools.combinations(others, 1), *itertools.combinations(others, 2), others]
    for pair, company in itertools.product(pairs, companies):
        silent, wrong, *_ = sandgym.advantages([*pair, *company], method, scale)
        assert all(ours <= theirs + 1e-9 for ours, theirs in zip(silent, wrong, strict=False))
        if len(silent) == len(wrong):
            assert silent[-1] < wrong[-1]

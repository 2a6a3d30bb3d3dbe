import pytest

import sandgym
from sandgym import Action, TokenBudget
from tests.envs import shop
from tests.envs.shop import SUBMIT, call

PEAR = call("add", item="pear")


def start(**settings):
    env = shop.make(**settings)
    env.reset(seed=0, options={"task_id": "pear"})
    return env


def spend(tokens, *calls):
    return Action(calls=calls, completion_tokens=tokens)


@pytest.mark.parametrize(
    ("shape", "tokens", "reward"),
    [
        ("cutoff", 1000, 1.0),
        ("ceiling", 10, 1.0),
        ("ceiling", 1000, 1.0),
        ("ceiling", 1125, 0.75),
        ("ceiling", 10**6, 0.5),
        ("target", 1000, 1.0),
        ("target", 500, 0.75),
        ("target", 1500, 0.75),
        ("target", 10**6, 0.5),
    ],
)
def test_a_budget_scales_a_success_and_leaves_a_failure_alone(shape, tokens, reward):
    env = start(token_budget=TokenBudget(1000, shape))
    assert "1000 tokens" in env.episode.prompt[1]["content"]
    assert env.step(spend(tokens, PEAR, SUBMIT))[1] == pytest.approx(reward)
    assert start(token_budget=TokenBudget(1000, shape)).step(spend(tokens, SUBMIT))[1] == 0.0


def test_a_cutoff_drops_the_reply_that_passes_it_and_grades_the_rest():
    env = start(token_budget=100)
    assert env.step(spend(60, PEAR))[3] is False
    observation, *flags, _ = env.step(spend(41, PEAR))
    assert ("budget is spent" in observation, flags) == (True, [1.0, False, True])
    assert (env.episode.state, env.episode.truncated) == (["pear"], "token_budget")


def test_a_budget_is_drawn_by_seed_or_set_for_one_episode():
    env = shop.make(token_budget=TokenBudget((100, 4000), "target"))
    drawn = [env.reset(seed=seed)[1]["token_budget"] for seed in (0, 1, 0)]
    assert drawn[0] == drawn[2] != drawn[1]
    assert "about 77 tokens" in env.reset(options={"token_budget": 77})[0]
    plain = shop.make()
    assert "77 tokens" in plain.reset(options={"token_budget": 77})[0]
    assert "tokens" not in plain.reset()[0]


def test_a_budget_with_no_way_to_count_is_a_set_up_error():
    env = start(token_budget=100)
    with pytest.raises(sandgym.SetupError, match="tokenizer="):
        env.step(PEAR)
    assert env.episode.turns == []


class Words:
    def encode(self, text, add_special_tokens=True):
        return ["<s>"] * add_special_tokens + text.split()


@pytest.mark.parametrize("tokenizer", [Words(), str.split, lambda text: len(text.split())])
def test_a_tokenizer_counts_thinking_and_calls_unless_the_response_did(tokenizer):
    env = start(token_budget=100, tokenizer=tokenizer)
    env.step('<think>one two </think> {"name":"leaflet"}')
    env.step(PEAR)
    env.step(spend(9, SUBMIT))
    assert [turn.tokens for turn in env.episode.turns] == [4, 5, 9]
